"""Where the time of a PPO run on the 10×10 road goes: to the env, the kernels or the rest."""

import time

import numpy as np

import reward_kernels as rk
from benchmarks.harness.studies import example
from benchmarks.harness.tables import print_header, print_row
from reward_kernels.core.values import centre

QUICK = {"steps": 64, "repeats": 1}


def random_play(env, steps):
    """CPU µs for each step of random actions."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    env.reset(seed=0)
    start = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return (time.process_time() - start) / steps * 1e6


def training(env, reward, learner):
    """CPU µs for each env step of a training run."""
    start = time.process_time()
    steps = rk.train(env, reward, learner, seed=0).steps
    return (time.process_time() - start) / steps * 1e6


def arguments(parser):
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--repeats", type=int, default=3, help="the quickest is reported")


def main(options):
    study, steps = example("delivery"), options.steps
    reward, learner = study.reward.resolve(centre), study.learner.resolve(centre)
    learner = learner.replace(steps=steps)
    shaped = rk.shape(study.env(), reward, gamma=learner.gamma)
    work = {
        "The env alone": lambda: random_play(study.env(), steps),
        "The env with three kernel potentials": lambda: random_play(shaped, steps),
        "Training with `rk.PPO`": lambda: training(study.env, reward, learner),
        "Training with stock SB3": lambda: training(study.env, reward, learner.to_sb3()),
    }
    times = [[measure() for measure in work.values()] for _ in range(options.repeats)]
    print_header("Work | CPU µs a step")
    for name, least in zip(work, np.min(times, axis=0), strict=True):
        print_row(name, f"{least:.1f}")
