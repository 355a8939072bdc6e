"""Which agents are scored, and how a declared flag counts, on every backend."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper

import reward_kernels as rk
from reward_kernels.envs.population import Population, PopulationEnv, Step
from reward_kernels.interaction.task import Task
from tests.learners.tabular.test_backends import hidden


class Walk(gym.Env):
    """Four steps, whatever the actions."""

    metadata: ClassVar = {"metrics": ["success", "home", "early", "cell", "never"]}
    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at += 1
        done = self.at == 4
        info = {"success": float(done), "home": np.bool_(done), "cell": self.at}
        if self.at < 3:
            info["early"] = self.at == 2
        return self.at, 0.0, done, False, info

    def state_key(self):
        return self.at

    def restore_state(self, key):
        self.at = key


class Queue(Population):
    """Agent i leaves after i + 1 steps, and all but the last are served as they leave."""

    size, choices = 3, (2,)
    metadata: ClassVar = {"metrics": ["served"]}

    def names(self):
        return ["hunter_0", "hunter_1", "prey"]

    def reset(self, seed=None):
        self.clock = 0
        return np.zeros(3, int), {}

    def step(self, agents, actions):
        leaves, self.clock = agents == self.clock, self.clock + 1
        return Step(0 * agents, 0.0, leaves, info={"served": leaves & (agents < 2)})


def queue():
    return PopulationEnv(Queue())


@pytest.mark.parametrize(("factory", "path"), [(Walk, "compiled"), (hidden(Walk), "live")])
def test_a_flag_counts_by_its_last_value(factory, path):
    run = rk.train(factory, None, rk.QLearning(episodes=2))
    assert run.path == path
    for found, values in (run.metrics, [1, 1, 1, 2.5]), (run.metric_means, [0.25, 0.25, 0.5, 2.5]):
        np.testing.assert_array_equal(list(found.values()), np.c_[[*values, np.nan]].repeat(2, 1))


@pytest.mark.parametrize("factory", [queue, lambda: BaseParallelWrapper(queue())])
@pytest.mark.parametrize(
    ("agents", "last", "mean"),
    [(None, 2 / 3, 2 / 6), ("hunter_*", 1, 2 / 3), ("*1|prey", 0.5, 0.2)],
)
def test_a_flag_is_the_mean_of_the_scored_agents_last_values(factory, agents, last, mean):
    run = rk.train(factory, None, rk.QLearning(episodes=2), agents=agents)
    assert run.metrics["served"] == pytest.approx([last] * 2)
    assert run.metric_means["served"] == pytest.approx([mean] * 2)


@pytest.mark.parametrize("agents", ["wolf_*", ["prey", "prey|wolf_*"]])
def test_a_pattern_that_matches_no_agent_is_an_error(agents):
    with pytest.raises(rk.InputError, match=r"Unknown agent 'wolf_\*'"):
        Task(queue, agents)
