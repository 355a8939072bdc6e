"""The fraction of a PPO run on the 10×10 road that the env and our wrappers take."""

import time
from unittest.mock import patch

from stable_baselines3.common.vec_env import VecEnv

import reward_kernels as rk
from benchmarks.harness.studies import example
from benchmarks.harness.tables import print_header
from reward_kernels.core.values import centre
from reward_kernels.interaction.task import Task

QUICK = {"steps": 64}


def times(study, learner):
    """CPU µs for each env step: inside the vector env, and in all of training."""
    inside, step = [], VecEnv.step

    def timed(env, actions):
        start = time.process_time()
        stepped = step(env, actions)
        inside.append(time.process_time() - start)
        return stepped

    training = learner.start(Task(study.env), study.reward.resolve(centre), 0)
    with patch.object(VecEnv, "step", timed):
        start = time.process_time()
        steps = training.advance().steps
    return sum(inside) / steps * 1e6, (time.process_time() - start) / steps * 1e6


def arguments(parser):
    parser.add_argument("--steps", type=int, default=16_384)


def main(options):
    study = example("delivery")
    settings = {
        "Default": {},
        "Batches of 128, 8 epochs": {"n_steps": 64, "batch_size": 128, "n_epochs": 8},
        "Batches of 256, 3 epochs": {"n_steps": 256, "batch_size": 256, "n_epochs": 3},
    }
    if options.quick:
        settings = {"Batches of 64, 1 epoch": {"n_steps": 8, "n_epochs": 1}}
    print_header("PPO | µs a step | Env and wrappers | Their fraction")
    for name, chosen in settings.items():
        ours, whole = times(study, rk.SB3("PPO", steps=options.steps, copies=8, **chosen))
        print(f"| {name} | {whole:.0f} | {ours:.0f} | {ours / whole:.0%} |")
