"""What workers change: nothing in the result, and the time.

    python -m benchmarks workers equal       one worker, two, and Dask with a worker killed midway
    python -m benchmarks workers speed       two workers beside one, on trials of over a second
    python -m benchmarks workers dispatch    what it costs to send a trial to a worker

Dask's scheduler and workers are processes on 127.0.0.1, with no dashboard.
"""

import contextlib
import logging
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import reward_kernels as rk
from benchmarks.harness.options import add_parts
from benchmarks.harness.tables import print_header
from reward_kernels.core.values import centre
from reward_kernels.interaction.task import Task
from reward_kernels.search.jobs import Job
from reward_kernels.search.pilot import make_plan
from reward_kernels.search.schedulers.sampling import Sampling
from reward_kernels.search.search import Search
from reward_kernels.search.storage.journal import optuna_quiet
from reward_kernels.search.study import Study
from reward_kernels.search.study_file import read_study
from reward_kernels.search.trials import Trial
from reward_kernels.search.workers.pool import start_workers
from reward_kernels.tuning.study_run import run_study

TRIALS, JOBS = 12, 200


def west(t):
    """Reading `env` sends a training run to the live env."""
    return t.env.unwrapped.s % 5 == 0


def live_study(episodes):
    """Every episode takes Taxi's 200 steps, or nearly."""
    reward = rk.Reward({"west": rk.Feature(west, weight=rk.Range(0, 1))})
    learner = rk.QLearning(episodes=episodes, epsilon_decay=1)
    return Study("Taxi-v4", reward, learner, objectives="mean_return", seeds={"search": 1})


@contextlib.contextmanager
def dask(count):
    from distributed import Client, LocalCluster

    unseen = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "scheduler_kwargs": unseen, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, processes=True, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


def equal(scratch, quick):
    study = read_study(Path(__file__).with_name("kills.toml"))
    studies = {"cma-es": study, "Hyperband": study.replace(schedule=rk.Hyperband(), trials=20)}
    if quick:
        del studies["Hyperband"]
    print_header("Search | Two workers | Dask | Its worker was killed after")
    for name, study in studies.items():
        outs = [scratch / f"{name}-{number}" for number in range(3)]
        for workers, out in zip((1, 2), outs, strict=False):
            count = len(run_study(study, workers=workers, out=out, quiet=True).study.trials)
        with dask(2) as client, ThreadPoolExecutor(1) as thread:
            killing = thread.submit(
                kill_midway, client.cluster.workers[0].pid, outs[2] / "study.log"
            )
            run_study(study, workers=client, out=outs[2], quiet=True)
        first, *others = ((out / "result.json").read_bytes() for out in outs)
        two, spread = ("equal" if other == first else "differs" for other in others)
        print(f"| {name} | {two} | {spread} | {killing.result()} of {count} trials |")


def kill_midway(pid, journal):
    while (done := journal.exists() and journal.read_bytes().count(b'"distributions"')) < 25:
        time.sleep(0.01)
    psutil.Process(pid).kill()
    return done


def speed(scratch, quick):
    study, seconds = live_study(episodes=2 if quick else 400), []
    print_header("Workers | Seconds a trial | Seconds in all | Fraction of it in training | Speed")
    for count in (1,) if quick else (1, 2):
        with start_workers(study, count) as workers:
            plan = make_plan(study, Task(study.env), workers)
            search = Search(study, plan, workers, scratch / f"{count}.log", baseline=False)
            warm_up = search.job(Trial(study.space().draw(centre), until=1e-6, number=0))
            list(workers.run([warm_up] * count, None))
            started = time.perf_counter()
            Sampling().run(search, TRIALS)
            seconds.append(took := time.perf_counter() - started)
        training = sum(trial.seconds for trial in search.trials)
        results = f"{training / TRIALS:.2f} | {took:.1f} | {training / count / took:.1%}"
        print(f"| {count} | {results} | {seconds[0] / took:.2f} |")


def dispatch(scratch, quick):
    study, jobs = live_study(episodes=1), 2 if quick else JOBS
    job = Job(study.space().draw(centre), [], [])
    print_header("Workers | Start | ms per round trip | ms of the command's CPU")
    with dask(1) as client:
        for name, given in {"Local": 1, "Dask": client}.items():
            started = time.perf_counter()
            with start_workers(study, given) as workers:
                list(workers.run([job], None))
                wall, cpu = time.perf_counter(), time.process_time()
                for _ in range(jobs):
                    list(workers.run([job], None))
                trip, own = time.perf_counter() - wall, time.process_time() - cpu
            costs = f"{1e3 * trip / jobs:.2f} | {1e3 * own / jobs:.2f}"
            print(f"| {name} | {wall - started:.1f} s | {costs} |")


PARTS = {"equal": equal, "speed": speed, "dispatch": dispatch}
QUICK = {"parts": ["speed"]}


def arguments(parser):
    add_parts(parser, PARTS)


def main(options):
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder, optuna_quiet():
            PARTS[part](Path(folder), options.quick)
