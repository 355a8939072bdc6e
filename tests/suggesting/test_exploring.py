"""The explorer and the binner of `suggest`."""

import random
from functools import partial

import gymnasium as gym
import numpy as np

import reward_kernels as rk
from reward_kernels.interaction.binning import Binner
from reward_kernels.interaction.exploring import Explorer
from reward_kernels.mdp.actions import finite_actions
from reward_kernels.wrappers.views import by_agent
from tests.suggesting.subjects import DILEMMA, Game, Idle


class Lock(gym.Env):
    """Twelve right actions in a row open it, and a wrong one starts it again."""

    observation_space, action_space = gym.spaces.Discrete(13), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at = self.at + 1 if action == self.at % 4 else 0
        return self.at, float(self.at == 12), self.at == 12, False, {}


def explorer(env, max_length=50):
    env = by_agent(rk.shape(env, rk.Reward()))
    return Explorer(env, partial(finite_actions, env, draws=8), random.Random(0), max_length)


def test_exploring_opens_a_lock_that_random_play_does_not():
    one = explorer(Lock())
    assert not any(episode[-1].reward for episode in one.play_at_random(3000))
    assert any(episode[-1].reward for episode in list(one.explore(3000)))


def test_each_step_has_its_own_agents_reward():
    steps = explorer(Game(DILEMMA, rounds=3)).episode(0, lambda state, _: state[0] == "column")
    assert [(step.agent, step.length, step.reward) for step in steps] == [
        (agent, length, reward)
        for length in (1, 2, 3)
        for agent, reward in [("row[0]", 5), ("column", 0)]
    ]
    assert not any(step.terminated for step in steps)


def test_episodes_are_cut_at_their_limit_and_at_the_budget():
    one = explorer(Idle(), max_length=7)
    assert list(map(len, one.play_at_random(10))) == [7, 7]
    assert list(map(len, one.explore(10, cut=True))) == [7, 3]
    assert one.was_cut and one.steps == one.env_steps == 24


def test_only_continuous_observations_are_binned():
    exact = Binner([{"at": (0, 1)}, {"at": (500, 2)}])
    assert exact.discrete and exact({"at": (0, 1)}) != exact({"at": (1, 1)})
    points = np.random.default_rng(0).normal(size=(1000, 3))
    binned = Binner(points)
    assert not binned.discrete and 30 < len(set(map(binned, points))) <= 100
    assert binned(points[0]) == binned(points[0] + 1e-9)
