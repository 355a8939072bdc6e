"""The share of a PPO run on the 10×10 road that the env and our wrappers take."""

import time
from unittest.mock import patch

from hyperband_search import example
from stable_baselines3.common.vec_env import VecEnv

import reward_kernels as rk
from reward_kernels.learners.task import Task
from reward_kernels.values import centre

STEPS = 16_384


def times(study, learner):
    """The CPU seconds of a run's steps of the vector env, and of all its training."""
    inside, step = [], VecEnv.step

    def timed(env, actions):
        start = time.process_time()
        stepped = step(env, actions)
        inside.append(time.process_time() - start)
        return stepped

    lifetime = learner.start(Task(study.env), study.reward.resolve(centre), 0)
    with patch.object(VecEnv, "step", timed):
        start = time.process_time()
        lifetime.advance()
    return sum(inside), time.process_time() - start


def main():
    study = example("delivery")
    settings = {
        "Default": {},
        "Batches of 128, 8 epochs": {"n_steps": 64, "batch_size": 128, "n_epochs": 8},
        "Batches of 256, 3 epochs": {"n_steps": 256, "batch_size": 256, "n_epochs": 3},
    }
    print("| PPO | µs a step | Env and wrappers | Their share |\n|---|---|---|---|")
    for name, chosen in settings.items():
        ours, whole = times(study, rk.SB3("PPO", steps=STEPS, copies=8, **chosen))
        print(
            f"| {name} | {whole / STEPS * 1e6:.0f} | {ours / STEPS * 1e6:.0f} | {ours / whole:.0%} |"
        )


if __name__ == "__main__":
    main()
