"""What a trial costs beyond its training: sampling, bookkeeping and durable storage.

    python -m benchmarks trial_cost stock    beside Optuna's own journal, after 1,000 trials
    python -m benchmarks trial_cost long     20,000 trials beside 2,000, and their report

The space, sampler and batch are those of examples/transport.toml. A formula takes the place of
training, so that only the rest is timed.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from benchmarks.harness.options import add_parts
from benchmarks.harness.studies import example
from benchmarks.harness.tables import print_header
from reward_kernels.core.values import suggested_by
from reward_kernels.interaction.task import Task
from reward_kernels.report.page import write_report
from reward_kernels.search.jobs import Outcome
from reward_kernels.search.pilot import make_plan
from reward_kernels.search.plan import Plan
from reward_kernels.search.schedulers.samplers import sampler_per_batch
from reward_kernels.search.schedulers.sampling import Sampling
from reward_kernels.search.search import Search
from reward_kernels.search.storage.folder import JOURNAL, read_setup
from reward_kernels.search.storage.journal import Journal
from reward_kernels.search.workers.pool import InProcess
from reward_kernels.tuning.study_run import run_study

STUDY = example("transport")
TIMED_BATCHES = 12


def formula(params):
    """Two objectives that pull apart."""
    numbers = [float(value) for value in params.values()]
    return [sum((number - centre) ** 2 for number in numbers) for centre in (0.2, 0.6)]


class Instant:
    """Workers that take no time. They note when each batch reaches them."""

    def __init__(self):
        self.arrivals = []

    def run(self, jobs, timeout):
        if jobs:
            self.arrivals.append(time.perf_counter())
        return enumerate(Outcome([formula(job.params)], steps=1, tie_costs=[[]]) for job in jobs)


def ours(plan, folder, trials):
    """The milliseconds per trial of each whole batch."""
    workers = Instant()
    Sampling().run(Search(STUDY, plan, workers, folder / JOURNAL, baseline=False), trials)
    return 1e3 * np.diff(workers.arrivals) / plan.batch


def stock(plan, folder, trials):
    """The same for `optuna.Study.optimize`, on Optuna's own journal."""
    space, ends = STUDY.space(), []
    study = optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(folder / "stock.log"))),
        sampler=sampler_per_batch(None, space, plan)(0),
        directions=list(plan.directions.values()),
    )
    study.optimize(
        lambda trial: formula(space.draw(suggested_by(trial))),
        trials,
        callbacks=[lambda study, trial: ends.append(time.perf_counter())],
    )
    return 1e3 * np.diff(ends[:: plan.batch]) / plan.batch


def beside_stock(folder, quick):
    plan = make_plan(STUDY, Task(STUDY.env), InProcess(STUDY))
    trials = 3 * plan.batch if quick else 1000 + (TIMED_BATCHES + 2) * plan.batch
    theirs, own = (side(plan, folder, trials)[-TIMED_BATCHES:].mean() for side in (stock, ours))
    print(f"Sampler {plan.sampler}, in batches of {plan.batch}.\n")
    print_header("Storage | ms per trial, after 1,000 | Fraction of stock")
    print(f"| Optuna's journal | {theirs:.2f} | 1 |\n| Ours | {own:.2f} | {own / theirs:.3f} |")
    # TPE takes up the stored trials, and draws three more batches.
    tpe = ours(replace(plan, sampler="tpe"), folder, (trials // plan.batch + 3) * plan.batch)[-1]
    print(f"\nOurs with TPE, the default on live envs: {tpe:.0f} ms per trial.")


def long_study(folder, quick):
    # A small real study leaves a result, so that the report has all its sections.
    few = {"search": 1, "race": 3, "report": 3}
    result = run_study(STUDY.replace(trials=26, seeds=few), workers=0, out=folder, quiet=True)
    plan = Plan.from_data(read_setup(folder)["plan"], STUDY, Task(STUDY.env))
    print(f"Sampler {result.plan.sampler}, in batches of {plan.batch}.\n")
    print_header("Trials | ms per trial | In the last tenth | Journal | Opens in | Report | Takes")
    for trials in (3 * plan.batch,) if quick else (2000, 20_000):
        (folder / JOURNAL).unlink()
        costs = ours(plan, folder, trials)
        started = time.perf_counter()
        Journal(folder / JOURNAL, plan.directions)
        opened = time.perf_counter()
        report = write_report(folder)
        print(
            f"| {trials:,} | {costs.mean():.2f} | {costs[-len(costs) // 10 :].mean():.2f} "
            f"| {(folder / JOURNAL).stat().st_size / 1e6:.0f} MB | {opened - started:.1f} s "
            f"| {report.stat().st_size / 1e6:.2f} MB | {time.perf_counter() - opened:.1f} s |"
        )


PARTS = {"stock": beside_stock, "long": long_study}


def arguments(parser):
    add_parts(parser, PARTS)


def main(options):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch), options.quick)
