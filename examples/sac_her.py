"""Tune a shaping reward for SAC with hindsight replay, on a point that must reach a goal.

The terms are recomputed for each relabelled goal. Run with --quick for a check of a few seconds.
"""

import sys

import gymnasium as gym
import numpy as np
from stable_baselines3 import HerReplayBuffer

import reward_kernels as rk


class Reach(gym.Env):
    """A point in a square. The reward is −1 on each step that ends away from the goal."""

    def __init__(self):
        square = gym.spaces.Box(-1.0, 1.0, (2,))
        keys = "observation", "achieved_goal", "desired_goal"
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, square))
        self.action_space = gym.spaces.Box(-1.0, 1.0, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        return self.observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + 0.15 * action, -1, 1).astype(np.float32)
        reward = float(self.compute_reward(self.position, self.goal, {}))
        return self.observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.1)

    def observe(self):
        position = self.position
        return {"observation": position, "achieved_goal": position, "desired_goal": self.goal}


def make_env():
    return gym.wrappers.TimeLimit(Reach(), 20)


def closeness(s):
    return 1 - np.linalg.norm(s.obs["achieved_goal"] - s.obs["desired_goal"]) / np.sqrt(8)


if __name__ == "__main__":
    space = rk.Reward({"closer": rk.Potential(closeness, weight=rk.Range(0.1, 30.0, log=True))})
    learner = rk.SB3(
        "SAC",
        steps=4000,
        gamma=0.9,
        learning_rate=3e-3,
        buffer_size=4000,
        batch_size=64,
        policy_kwargs={"net_arch": [64, 64]},
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs={"n_sampled_goal": 4},
    )
    options = {"trials": 8, "out": "runs/sac_her"}
    if "--quick" in sys.argv:
        learner = learner.replace(steps=24, learning_starts=21, buffer_size=100)
        options = {"trials": 2, "finalists": 1, "workers": 0, "evaluation": rk.Evaluation(1)}
        options |= {"seeds": {"search": 1, "race": 2, "report": 2}}
    objectives = ["success_rate", "mean_return"]
    result = rk.tune(make_env, space, learner, objectives=objectives, **options)
    print(result.best.reward, result.best.scores, sep="\n")
