"""Each feature through each interface that users call, at one size and at ten times that.

    python benchmarks/wide.py [PART ...]

The parts are wrappers, terms, kernels, q, sb3, tune, suggest, audit, readers and start. Each
prints a table, in under a minute. It needs the development set-up.
"""

import resource
import subprocess
import sys
import tracemalloc
from pathlib import Path

import wide_jobs
import wide_steps
from stepping import least_times

CASES = {**wide_steps.PARTS, **wide_jobs.PARTS}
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
    print("| Feature | Size | CPU time | Peak memory, MB | Baseline | Ours ÷ baseline |")
    print("|---|---|---|---|---|---|")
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


def both(figures):
    return " → ".join(f"{float(f'{figure:.{2 + (figure >= 1)}g}'):,g}" for figure in figures)


def start():
    def python(script):
        return [sys.executable, "-c", script]

    command = Path(sys.executable).with_name("reward-kernels")
    libraries = "import gymnasium, pettingzoo"
    numba = f"{libraries}, numba; numba.njit(lambda: 0)()"
    training = "import reward_kernels as rk; rk.train('Taxi-v4', None, rk.QLearning(episodes=1))"
    print("| In a new process | CPU time | Baseline | Ours ÷ baseline |\n|---|---|---|---|")
    for name, ours, theirs in (
        ("`import reward_kernels`", python("import reward_kernels"), libraries),
        ("`reward-kernels --help`", [command, "--help"], f"{libraries}, typer"),
        ("A first `train` on Taxi, from cached code", python(training), numba),
    ):
        rounds = [[process_seconds(ours), process_seconds(python(theirs))] for _ in range(3)]
        own, other = map(min, zip(*rounds, strict=True))
        print(f"| {name} | {own:.2f} s | `{theirs}` | {own / other:.2f} |", flush=True)


def process_seconds(line):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(line, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    parts = sys.argv[1:] or [*CASES, "start"]
    if not set(parts) <= {*CASES, "start"}:
        sys.exit(__doc__)
    for part in parts:
        print(f"\n### {part}\n")
        start() if part == "start" else table(CASES[part]())
