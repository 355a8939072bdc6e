"""Wrap an existing env, see its rewards, and compare learning with and without the reward."""

import argparse

import gymnasium as gym
import numpy as np

import reward_kernels as rk


def closeness(s: rk.State) -> float:
    row, column = divmod(s.obs, 8)
    return (row + column) / 14


def fell(t: rk.Transition) -> bool:
    return t.terminated and t.reward == 0


REWARD = rk.Reward({"closer": rk.Potential(closeness), "fell": rk.Feature(fell, weight=-0.1)})


def main(seeds: int) -> None:
    env = rk.shape(gym.make("FrozenLake8x8-v1"), REWARD, gamma=0.99)
    env.reset(seed=0)
    _, shaped, _, _, info = env.step(2)
    print(f"One step's reward is {shaped:.3f}: {info['reward_terms']}")

    learner = rk.QLearning(alpha=0.2, episodes=2000)
    for name, reward in (("Unshaped", None), ("Shaped", REWARD)):
        runs = rk.evaluate("FrozenLake8x8-v1", reward, learner, range(seeds))
        success = np.mean([run.returns[-200:] for run in runs])
        print(f"{name}: {success:.0%} of the last episodes reach the goal, over {seeds} seeds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a tiny budget")
    main(seeds=3 if parser.parse_args().quick else 100)
