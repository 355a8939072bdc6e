"""Each feature through each interface that users call, at one size and at ten times that.

    python -m benchmarks wide [PART ...]

The parts are wrappers, terms, batches, kernels, ppo, policies, populations, q, sb3, tune, suggest,
audit, readers, start and cold. Each prints a table, in under a minute.
It needs the development set-up.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

from benchmarks.harness.options import add_parts
from benchmarks.harness.resources import cpu_seconds
from benchmarks.harness.stepping import least_times
from benchmarks.harness.tables import print_header, print_row
from benchmarks.wide_cases import jobs as job_cases
from benchmarks.wide_cases import learners as learner_cases
from benchmarks.wide_cases import steps as step_cases

CASES = {**step_cases.PARTS, **learner_cases.PARTS, **job_cases.PARTS}
UNITS = (1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")
SECONDS = 0.25  # for the repeats of one case at one size


def measured(case, size):
    """Our time per unit of work, the most that a job allocates, and the baseline's time."""
    jobs, units = (case.ours(size), case.theirs(size)), {}
    times = least_times([lambda job=job: units.update({job: job()}) for job in jobs], SECONDS)
    ours, theirs = (seconds / units[job] for job, seconds in zip(jobs, times, strict=True))
    tracemalloc.start()
    jobs[0]()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return ours, peak, theirs


def table(cases):
    print_header("Feature | Size | CPU time | Peak memory, MB | Baseline | Ours ÷ baseline")
    for case in cases:
        for build in (case.ours, case.theirs):  # Imports and compiles what the jobs need.
            build(case.size)()
        sizes = case.size, 10 * case.size
        ours, peaks, theirs = zip(*(measured(case, size) for size in sizes), strict=True)
        scale, unit = next(pair for pair in UNITS if min(ours) * pair[0] >= 1)
        cells = [
            case.feature,
            f"{sizes[0]:,} → {sizes[1]:,} {case.counts}",
            f"{both(seconds * scale for seconds in ours)} {unit} a {case.unit}",
            both(max(peak / 1e6, 0.01) for peak in peaks),
            case.baseline,
            both(own / other for own, other in zip(ours, theirs, strict=True)),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def both(results):
    return " → ".join(f"{float(f'{result:.{2 + (result >= 1)}g}'):,g}" for result in results)


def start(repeats):
    def python(script):
        return [sys.executable, "-c", script]

    command = Path(sys.executable).with_name("reward-kernels")
    libraries = "import gymnasium, pettingzoo"
    numba = f"{libraries}, numba; numba.njit(lambda: 0)()"
    training = "import reward_kernels as rk; rk.train('Taxi-v4', None, rk.QLearning(episodes=1))"
    print_header("In a new process | CPU time | Baseline | Ours ÷ baseline")
    for name, ours, theirs in (
        ("`import reward_kernels`", python("import reward_kernels"), libraries),
        ("`reward-kernels --help`", [command, "--help"], f"{libraries}, typer"),
        ("A first `train` on Taxi, from cached code", python(training), numba),
    ):
        rounds = [[process_seconds(ours), process_seconds(python(theirs))] for _ in range(repeats)]
        own, other = map(min, zip(*rounds, strict=True))
        print(f"| {name} | {own:.2f} s | `{theirs}` | {own / other:.2f} |", flush=True)


def cold():
    """A short training run with its evaluation, before and after Numba has cached its code."""
    print_header("In a new process | First time | Afterwards")
    for name, env, learner in (
        ("PPO, MountainCar", "'MountainCar-v0'", "PPO(steps=2048)"),
        ("Tabular Q, Taxi", "'Taxi-v4'", "QLearning()"),
        ("Tabular Q, a population", "'reward_kernels/Dilemma-v0'", "QLearning()"),
    ):
        call = f"rk.train({env}, None, rk.{learner}, evaluation=rk.Evaluation(1))"
        line = [sys.executable, "-c", f"import reward_kernels as rk; {call}"]
        with tempfile.TemporaryDirectory() as cache:
            times = [process_seconds(line, NUMBA_CACHE_DIR=cache) for _ in range(2)]
        print_row(name, *(f"{seconds:.1f} s" for seconds in times))


def process_seconds(line, **variables):
    before = cpu_seconds()
    subprocess.run(line, check=True, capture_output=True, env=os.environ | variables)
    return cpu_seconds() - before


def check(cases):
    """Build every case, and run its two jobs once at the smaller size."""
    print_header("Feature | Units of work, ours | Baseline")
    for case in cases:
        print_row(case.feature, *(build(case.size)() for build in (case.ours, case.theirs)))


QUICK = {"parts": list(CASES)}


def arguments(parser):
    add_parts(parser, [*CASES, "start", "cold"])


def main(options):
    for part in options.parts:
        print(f"\n### {part}\n")
        if part == "start":
            start(1 if options.quick else 3)
        elif part == "cold":
            cold()
        else:
            (check if options.quick else table)(CASES[part]())
