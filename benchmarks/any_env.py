"""`tune --env` with no configuration: how much sooner its reward learns, and what a study costs.

    python -m benchmarks any_env [--seed S] [--workers W] [--out DIR] [ENV ...]

Each study is the command itself, in a process of its own. Its best and its baseline then train on
seeds that no study uses. By default it runs seven envs, which need minigrid, lbforaging, mpe2 and
the sb3 extra.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from gymnasium.spaces import Discrete
from scipy.optimize import isotonic_regression

import reward_kernels as rk
from benchmarks.harness.tables import print_header, print_row
from reward_kernels.core import serialization
from reward_kernels.search.ranking import Score
from reward_kernels.wrappers.time_limit import limited
from reward_kernels.wrappers.views import as_parallel

ENVS = (
    "FrozenLake8x8-v1",
    "Taxi-v4",
    "CliffWalking-v1",
    "minigrid:MiniGrid-DoorKey-6x6-v0",
    "MountainCar-v0",
    "lbforaging:Foraging-5x5-2p-1f-coop-v3",
    "mpe2:simple_spread_v4",
)
# A study's own seeds are all above 2**29.
FIRST_SEED = 2000
SEEDS = {"QLearning": 30, "PPO": 6, "SB3": 6}
FLOOR_STEPS = 24_000
WINDOW = 20
RESAMPLES = 2000
QUICK = {"envs": ["FrozenLake-v1"], "workers": 0}


class Cost(NamedTuple):
    cpu_minutes: float
    peak_gb: float


def run_study(env: str, seed: int, workers: int, folder: Path, quick: bool) -> Cost:
    """Run the command, and watch its whole tree of processes."""
    command = [sys.executable, "-c", "from reward_kernels.cli import main; main()", "tune"]
    options = ["--env", env, "--out", folder, "--seed", seed, "--workers", workers]
    options += ["--trials", 2] * quick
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
    return Cost(sum(seconds.values()) / 60, peak / 1e9)


def floor(env_id: str, max_length: int | None) -> float:
    """The better of random play and the best constant action: for a Box, its middle or a corner."""
    env = rk.Env(env_id)()
    env = as_parallel(limited(env, max_length) if max_length else env)
    space = env.action_space(env.possible_agents[0])
    for number, agent in enumerate(env.possible_agents):
        env.action_space(agent).seed(number)
    if isinstance(space, Discrete):
        constants = list(range(space.start, space.start + space.n))
    else:
        constants = [space.low, (space.low + space.high) / 2, space.high]

    def at_random(agent: Any, info: dict[str, Any]) -> Any:
        return env.action_space(agent).sample(info.get("action_mask"))

    def mean_return(act: Callable[[Any, Any], Any], steps: int) -> float:
        total, episodes = 0.0, 0
        while steps > 0:
            _, infos = env.reset(seed=FIRST_SEED + episodes)
            episodes += 1
            while env.agents:
                _, rewards, _, _, infos = env.step({a: act(a, infos[a]) for a in env.agents})
                total, steps = total + sum(rewards.values()), steps - 1
        return total / episodes / len(env.possible_agents)

    policies = [at_random, *(lambda *_, action=action: action for action in constants)]
    best = max(policies, key=lambda act: mean_return(act, FLOOR_STEPS // 6))
    return mean_return(best, FLOOR_STEPS)


def rising(returns: np.ndarray) -> np.ndarray:
    """The best non-decreasing fit, which smooths with no window to choose."""
    return isotonic_regression(returns).x


def windowed(returns: np.ndarray) -> np.ndarray:
    """The mean of the last `WINDOW` episodes, once there are that many."""
    means = np.convolve(returns, np.ones(WINDOW) / WINDOW, "valid")
    return np.append(np.full(WINDOW - 1, -np.inf), means)


def steps_to(level: float, runs: list[rk.Run], smooth: Callable[[Any], Any]) -> np.ndarray:
    """Each run's steps until it reached `level`. One that never did counts as all its steps."""
    hits = [np.flatnonzero(smooth(run.returns) >= level) for run in runs]
    return np.array([r.ends[h[0]] if len(h) else r.steps for r, h in zip(runs, hits, strict=True)])


def ratio(best: np.ndarray, baseline: np.ndarray) -> Score:
    """The ratio of the means, with a 95% bootstrap confidence interval over seeds."""
    picks = np.random.default_rng(0).integers(len(best), size=(RESAMPLES, len(best)))
    ratios = best[picks].mean(axis=1) / baseline[picks].mean(axis=1)
    return Score(best.mean() / baseline.mean(), *np.quantile(ratios, [0.025, 0.975]))


def learning_row(env: str, result: dict[str, Any], quick: bool) -> list[str]:
    sides = []
    for name in ("baseline", "best"):
        reward, learner = (
            serialization.decode(result[name][part]) for part in ("reward", "learner")
        )
        count = 2 if quick else SEEDS[type(learner).__name__]
        sides.append(rk.evaluate(env, reward, learner, range(FIRST_SEED, FIRST_SEED + count)))
    finals = [Score.of(list(map(rk.Objective("final_return"), runs))) for runs in sides]
    low = floor(env, learner.max_length)
    level = low + 0.9 * (max(final.mean for final in finals) - low)
    row = [f"{low:.3g}", *(f"{one.mean:.3g} ± {one.high - one.mean:.2g}" for one in finals)]
    if max(final.low for final in finals) <= low:
        return [*row, "", "", "", "", "neither beats the floor"]
    baseline, best = steps = [steps_to(level, runs, rising) for runs in sides]
    for runs, each in zip(sides, steps, strict=True):
        never = sum(rising(run.returns)[-1] < level for run in runs)
        row.append(f"{each.mean():,.0f}" + f" ({never} of {len(runs)} never)" * bool(never))
    both = ratio(best, baseline), ratio(*(steps_to(level, runs, windowed) for runs in sides[::-1]))
    verdict = "win" if both[0].mean <= 0.5 else "worse" if both[0].low > 1 else "no win"
    return [*row, *("{:.2g} ({:.2g} to {:.2g})".format(*one) for one in both), verdict]


def cost_row(result: dict[str, Any], cost: Cost) -> list[str]:
    best = result["best"]
    return [
        best["learner"].get("algorithm", "tabular Q"),
        ", ".join(f"`{name}`" for name in best["reward"]["terms"]) or "none",
        {None: "", True: "ok", False: "refused"}[best["audit"] and best["audit"]["ok"]],
        f"{result['trials']}",
        f"{sum(result['steps'].values()) / 1e6:,.1f}",
        f"{cost.cpu_minutes:.1f}",
        f"{cost.peak_gb:.1f}",
    ]


def print_table(header: str, rows: list[list[str]]) -> None:
    print()
    print_header(header)
    for row in rows:
        print_row(*row)


def arguments(parser):
    parser.add_argument("envs", nargs="*", default=ENVS, metavar="ENV")
    parser.add_argument("--seed", type=int, default=201, help="the studies' seed")
    parser.add_argument(
        "--out", type=Path, help="keep the studies here; one that resumes costs less"
    )
    parser.add_argument("--workers", type=int, default=2)


def main(options):
    learning, costs = [], []
    for env in options.envs:
        name = env.rpartition(":")[2]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(options.out or scratch, name)
            cost = run_study(env, options.seed, options.workers, folder, options.quick)
            result = json.loads((folder / "result.json").read_text())
        print(cost, file=sys.stderr)
        learning.append([f"`{name}`", *learning_row(env, result, options.quick)])
        costs.append([f"`{name}`", *cost_row(result, cost)])
    print_table(
        "Env | Floor | Final, baseline | Final, best | Steps, baseline | Steps, best | Ratio | "
        f"Ratio, by a window of {WINDOW} | Verdict",
        learning,
    )
    print_table(
        "Env | Learner | Terms of the best | Audit | Trials | Million env steps | CPU minutes | "
        "Peak GB",
        costs,
    )
