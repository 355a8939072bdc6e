"""MountainCar with one potential, beside its unshaped run.

The reward is −1 per step, so until the car first reaches the flag every episode looks the same. Its
mechanical energy, as a potential, rewards swinging higher and leaves the optimal policy as it is.
"""

import argparse
import math

import gymnasium as gym
import numpy as np

import reward_kernels as rk


def make_env() -> gym.Env:
    """MountainCar, with position and speed both scaled to [−1, 1], as suits a network."""
    return gym.wrappers.RescaleObservation(
        gym.make("MountainCar-v0"), np.float32(-1), np.float32(1)
    )


def energy(s: rk.State) -> float:
    """The car's energy: 0 at rest in the valley, and about 1 at rest by the flag."""
    car = s.env.unwrapped
    position, speed = car.state
    height = (math.sin(3 * position) + 1) / 2
    return height + speed**2 / 2 / (2 * car.gravity / 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for a few seconds only")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    steps = 2_048 if options.quick else 100_000
    learner = rk.SB3(
        "PPO", steps=steps, copies=8, n_steps=128, batch_size=256, n_epochs=4, learning_rate=3e-3
    )
    shaped = rk.Reward({"energy": rk.Potential(energy, weight=100.0)})
    for name, reward in (("unshaped", None), ("shaped", shaped)):
        run = rk.train(make_env, reward, learner, seed=options.seed)
        print(
            f"{name:>8}: reached the flag in {run.terminated.sum()} of {len(run.returns)} "
            f"episodes; the env's return over the last 50 is {run.returns[-50:].mean():.1f}"
        )


if __name__ == "__main__":
    main()
