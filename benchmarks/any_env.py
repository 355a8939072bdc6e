"""`tune --env` with no configuration: what its reward learns, how soon, and what a study costs.

    python -m benchmarks any_env [--seeds S ...] [--time T] [--out DIR] [SET or ENV ...]

The sets are `small`, `hard` and `held-out`. Each study is the command itself, in a process of its
own, and all results are those of its test seeds. The last two sets need the `benchmarks` extra.
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from scipy.optimize import isotonic_regression

from benchmarks.harness.tables import print_header, print_row
from reward_kernels.interaction.task import Task
from reward_kernels.search.ranking import Score
from reward_kernels.wrappers.time_limit import limited
from reward_kernels.wrappers.views import as_parallel

# The return to reach in each env of the `hard` set, on which the proposal was developed. A team's
# is the mean over its agents. Elsewhere it is 90% of the way from random play to the better side.
TARGETS = {
    "envpool:MiniGrid-DoorKey-8x8-v0": 0.85,
    "envpool:MiniGrid-KeyCorridorS3R3-v0": 0.75,
    "minigrid:MiniGrid-MultiRoom-N4-S5-v0": 0.5,
    "envpool:MiniGrid-UnlockPickup-v0": 0.8,
    "envpool:MountainCar-v0": -120,
    "envpool:MountainCarContinuous-v0": 90,
    "envpool:PointMaze_Medium-v3": None,
    "rware:rware-tiny-2ag-v2": 5,
    "envpool:MiniGrid-ObstructedMaze-2Dlh-v0": 0.5,
}
SETS = {
    "small": ("FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1"),
    "hard": tuple(TARGETS),
    # These were run once on a frozen design. A later design needs a new set.
    "held-out": (
        "envpool:MiniGrid-LavaCrossingS9N3-v0",
        "envpool:MiniGrid-RedBlueDoors-8x8-v0",
        "envpool:CartpoleSwingupSparse-v1",
        "envpool:BallInCupCatch-v1",
        "envpool:FetchReach-v4",
        "lbforaging:Foraging-10x10-2p-1f-coop-v3",
    ),
}
RANDOM_STEPS, LONGEST_EPISODE = 10_000, 1000
QUICK = {"envs": ["FrozenLake-v1"], "workers": 0}


class Cost(NamedTuple):
    minutes: float
    cpu_minutes: float
    peak_gb: float


def run_study(env: str, seed: int, folder: Path, settings: Any) -> Cost:
    """Run the command, and watch its whole tree of processes."""
    command = [sys.executable, "-c", "from reward_kernels.cli import main; main()", "tune"]
    options = ["--env", env, "--out", folder, "--seed", seed, "--workers", settings.workers]
    options += ["--trials", 2] * settings.quick + ["--time", settings.time] * bool(settings.time)
    started = time.monotonic()
    process = psutil.Popen([*command, *map(str, options)], stdout=sys.stderr)
    seconds, peak = {}, 0
    while process.poll() is None:
        try:
            tree = [process, *process.children(recursive=True)]
            seconds |= {one.pid: sum(one.cpu_times()[:2]) for one in tree}
            peak = max(peak, sum(one.memory_info().rss for one in tree))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost((time.monotonic() - started) / 60, sum(seconds.values()) / 60, peak / 1e9)


def random_return(env_id: str) -> float:
    """The mean return of random play."""
    env = as_parallel(limited(Task(env_id).make(), LONGEST_EPISODE))
    for number, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(number)
    total, episodes, steps = 0.0, 0, 0
    while steps < RANDOM_STEPS:
        _, infos = env.reset(seed=episodes)
        episodes += 1
        while env.agents:
            actions = {
                a: env.action_space(a).sample(infos[a].get("action_mask")) for a in env.agents
            }
            _, rewards, _, _, infos = env.step(actions)
            total, steps = total + sum(rewards.values()), steps + 1
    return total / episodes / len(env.possible_agents)


def curves_of(folder: Path) -> dict[str, list[np.ndarray]]:
    """For the baseline and the best, each test run's steps and its smoothed training returns.

    The smoothing is the best non-decreasing fit, which has no window to choose.
    """
    points = defaultdict(list)
    with (folder / "curves.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            points[row["candidate"], row["seed"]].append([row["env_steps"], row["return"]])
    curves = defaultdict(list)
    for (candidate, _), rows in points.items():
        steps, returns = np.array(rows, float).T
        curves[candidate].append(np.array([steps, isotonic_regression(returns).x]))
    return {"baseline": curves["baseline"], "best": curves["best"] or curves["baseline"]}


def steps_to(level: float, curves: list[np.ndarray]) -> tuple[float, int]:
    """The mean steps to `level`, and the runs that never got there, which count with all theirs."""
    hits = [np.flatnonzero(returns >= level) for _, returns in curves]
    steps = [curve[0, hit[0] if len(hit) else -1] for curve, hit in zip(curves, hits, strict=True)]
    return float(np.mean(steps)), sum(not len(hit) for hit in hits)


def shown(score: dict[str, float]) -> str:
    return f"{score['mean']:.3g} ± {score['high'] - score['mean']:.2g}"


def row_of(env: str, folder: Path, cost: Cost) -> tuple[list[str], float]:
    """A study's row, and the ratio of its best's steps to its baseline's."""
    result, curves = json.loads((folder / "result.json").read_text()), curves_of(folder)
    scores = [result[side]["scores"] for side in curves]
    if (level := TARGETS.get(env)) is None:
        low = random_return(env)
        level = low + 0.9 * (max(np.mean([c[1, -1] for c in one]) for one in curves.values()) - low)
    (before, _), (after, _) = both = [steps_to(level, one) for one in curves.values()]
    count, best = len(curves["best"]), result["best"]
    row = [
        *(shown(next(iter(one.values()))) for one in scores),
        f"{level:.3g}",
        *(f"{mean:,.0f}" + f" ({never} of {count} never)" * bool(never) for mean, never in both),
        ", ".join(f"`{name}`" for name in best["reward"]["terms"]) or "none",
        f"{np.mean([steps[-1] for steps, _ in curves['best']]):,.0f}",
        f"{sum(result['steps'].values()) / 1e6:,.1f}",
        f"{cost.minutes:.1f}, {cost.cpu_minutes:.1f}",
        f"{cost.peak_gb:.1f}",
    ]
    for column, one in enumerate(scores):
        row[column] += f"; success {shown(one['success_rate'])}" if "success_rate" in one else ""
    return row, after / before


def arguments(parser):
    parser.add_argument("envs", nargs="*", default=["small"], metavar="SET or ENV")
    parser.add_argument("--seeds", type=int, nargs="+", default=[301], help="one study for each")
    parser.add_argument("--time", help="each study's time; by default the command's")
    parser.add_argument("--out", type=Path, help="keep the studies in this folder")
    parser.add_argument("--workers", type=int, default=2)


def main(options):
    print_header(
        "Env | Seed | Return, baseline | Return, best | Level | Steps, baseline | Steps, best | "
        "Terms | Steps of a run | Million steps in all | Minutes: wall, CPU | Peak GB"
    )
    ratios = defaultdict(list)
    for env in (env for name in options.envs for env in SETS.get(name, [name])):
        name = env.rpartition(":")[2]
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(options.out or scratch, f"{name}-{seed}")
                row, ratio = row_of(env, folder, run_study(env, seed, folder, options))
            print_row(f"`{name}`", seed, *row)
            ratios[name].append(ratio)
    for name, each in ratios.items() if len(options.seeds) > 1 else ():
        mean, low, high = np.exp(Score.of(np.log(each)))
        print(f"{name}: {mean:.2g} of the baseline's steps ({low:.2g} to {high:.2g} over studies).")
