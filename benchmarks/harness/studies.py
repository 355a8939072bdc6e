"""How the benchmarks run an example study, and count what it cost."""

import resource
import time
from pathlib import Path
from typing import NamedTuple

import reward_kernels as rk
from benchmarks.harness.resources import cpu_seconds, peak_megabytes
from reward_kernels.search.plan import pool_seeds
from reward_kernels.search.study_file import read_study
from reward_kernels.tuning.study_run import run_study


class Cost(NamedTuple):
    """Minutes of CPU in all processes, minutes on the wall, and a bound on the peak memory."""

    cpu: float
    wall: float
    gigabytes: float

    def __str__(self):
        return f"{self.cpu:.1f} CPU minutes ({self.wall:.1f} on the wall), {self.gigabytes:.2f} GB"


def example(name, quick=False):
    """The study in examples/NAME.toml, at the smallest size if `quick`."""
    study = read_study(Path(__file__).parents[2] / "examples" / f"{name}.toml")
    return shrunk(study) if quick else study


def shrunk(study):
    """`study` with a few trials of a few episodes each."""
    if isinstance(study.learner, rk.QLearning):
        learner = study.learner.replace(episodes=9)
    else:
        learner = rk.SB3("PPO", steps=128, n_steps=16, batch_size=16, n_epochs=1, max_length=8)
    seeds = {"search": 1, "race": 2, "report": 2}
    return study.replace(learner=learner, trials=5, finalists=2, seeds=seeds)


def unused_seeds(study_seed, count):
    """Seeds that neither the search nor the validation of a study uses."""
    return pool_seeds(study_seed, "report", 1000, count)


def add_options(parser, seed, workers):
    """Add the options that `results` reads, with these defaults."""
    parser.add_argument("--seeds", type=int, nargs="+", default=[seed], help="one study for each")
    parser.add_argument("--sampler", help="in place of the study's")
    parser.add_argument("--trials", type=int, help="in place of the study's")
    parser.add_argument("--runs", type=int, help="training runs per trial, in place of the study's")
    parser.add_argument("--workers", type=int, default=workers)
    parser.add_argument("--out", help="a folder in which to keep a single study")


def results(study, options):
    """Run `study` on each seed of the options. Yields that study, its result and its `Cost`."""
    study = study.replace(
        sampler=options.sampler or study.sampler,
        trials=options.trials or study.trials,
        seeds={**study.seeds, "search": options.runs} if options.runs else study.seeds,
    )
    workers = 0 if options.quick else options.workers
    for seed in options.seeds:
        seeded, cpu, wall = study.replace(seed=seed), cpu_seconds(), time.perf_counter()
        result = run_study(seeded, workers=workers, out=options.out, quiet=True)
        megabytes = peak_megabytes() + workers * peak_megabytes(resource.RUSAGE_CHILDREN)
        minutes = (cpu_seconds() - cpu) / 60, (time.perf_counter() - wall) / 60
        yield seeded, result, Cost(*minutes, megabytes / 1000)
