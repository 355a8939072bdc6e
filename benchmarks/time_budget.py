"""How long a study with `time=` takes on the wall, with its folder and report."""

import tempfile
import time

import numpy as np

import reward_kernels as rk
from benchmarks.halving import LAKE
from benchmarks.harness.tables import print_header, print_row
from benchmarks.zoo_study import uprightness
from reward_kernels.search.durations import as_seconds

QUICK = {"learners": ["tabular"], "trials": 4}


def cross_entropy(make_env, seed, gamma, spread, steps):
    """A user's own training function: the cross-entropy method on a linear policy."""
    env, rng, mean, taken = make_env(), np.random.default_rng(seed), np.zeros(4), 0
    env.reset(seed=seed)
    while taken < steps:
        tried, returns = mean + spread * rng.normal(size=(6, 4)), np.zeros(6)
        for index, weights in enumerate(tried):
            (obs, _), done = env.reset(), False
            while not done and taken < steps:
                obs, reward, terminated, truncated, _ = env.step(int(obs @ weights > 0))
                returns[index] += reward
                done, taken = terminated or truncated, taken + 1
        mean = tried[np.argsort(returns)[-2:]].mean(axis=0)
    return lambda obs: int(obs @ mean > 0)


POLE = rk.Reward({"upright": rk.Potential(uprightness, rk.Range(0, 20))})
RATE = rk.Range(1e-4, 1e-2, log=True)
STUDIES = {
    "tabular": ("FrozenLake8x8-v1", LAKE, rk.QLearning(alpha=rk.Range(0.05, 0.5), episodes=500)),
    "ppo": ("CartPole-v1", POLE, rk.PPO(steps=2048, copies=4, n_steps=64, learning_rate=RATE)),
    "trainer": (
        "CartPole-v1",
        POLE,
        rk.Trainer(cross_entropy, spread=rk.Range(0.1, 2), steps=1000),
    ),
}


def arguments(parser):
    parser.add_argument("--learners", nargs="+", default=list(STUDIES), choices=STUDIES)
    parser.add_argument("--time", default="1m")
    parser.add_argument("--trials", type=int, help="at most this many")
    parser.add_argument("--workers", type=int, default=1)


def main(options):
    print_header("Learner | Time | Seconds taken | Of the time | Trials | Test seeds | Notes")
    given = {"time": options.time, "trials": options.trials, "quiet": True}
    given |= {"workers": 0 if options.quick else options.workers, "evaluation": rk.Evaluation(3)}
    given |= {"seeds": {"race": 2, "report": 2}} if options.quick else {}
    for name in options.learners:
        with tempfile.TemporaryDirectory() as out:
            started = time.monotonic()
            try:
                result = rk.tune(*STUDIES[name], out=None if options.quick else out, **given)
                found = len(result.study.trials), result.plan.seeds["report"], *result.notes
            except rk.InputError as refusal:
                found = 0, 0, refusal
            seconds = time.monotonic() - started
        fraction = f"{seconds / as_seconds(options.time):.0%}"
        print_row(name, options.time, f"{seconds:.0f}", fraction, *found)
