import dataclasses
import pickle

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.envs import transport
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation import evaluated
from reward_kernels.learners.evaluation_result import REDUCTIONS


class Corridor(gym.Env):
    """A walk from a random cell to cell 9, whose reward falls with the time taken."""

    observation_space, action_space = gym.spaces.Discrete(10), gym.spaces.Discrete(2)
    time_limit = 12

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.restore_state(int(self.np_random.integers(9)))
        return self.at, {}

    def step(self, action):
        self.at, self.steps = max(self.at + 2 * action - 1, 0), self.steps + 1
        home = self.at == 9
        info = {"at": self.at, "is_success": home} | ({"middle": True} if self.at == 4 else {})
        reward = self.ending_reward(1.0, self.steps) if home else 0.0
        return self.at, reward, home, self.steps == 12, info

    def ending_reward(self, reward, steps):
        return reward / steps

    def state_key(self):
        return self.at

    def restore_state(self, key):
        self.at, self.steps = key, 0


class Meeting(gym.Env):
    """Two agents with unequal actions and rewards, who move one counter until it reaches 6."""

    observation_space = gym.spaces.Tuple([gym.spaces.Discrete(9)] * 2)
    action_space = gym.spaces.Tuple([gym.spaces.Discrete(2), gym.spaces.Discrete(3)])
    n_agents, fixed_start = 2, True

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return (0, 0), {}

    def step(self, action):
        self.at += sum(action)
        rewards = [action[0] - 2.0, -1.0 - action[1] ** 2]
        return (self.at, self.at), rewards, self.at >= 6, False, {"at": self.at}

    def state_key(self):
        return self.at

    def restore_state(self, key):
        self.at = key


def both_backends(env, learner, episodes, agents=None):
    task, evaluation = Task(env, agents), rk.Evaluation(episodes)
    run = learner.start(task, rk.Reward(), 1).advance()
    compiled = evaluated(run, task, evaluation, 1, learner).evaluation
    live = evaluated(dataclasses.replace(run, path="live"), task, evaluation, 1, learner).evaluation
    assert (compiled.path, live.path) == ("compiled", "live")
    return compiled, live


@pytest.mark.parametrize(
    ("env", "learner", "agents"),
    [
        (Corridor, rk.QLearning(episodes=100), None),
        (Corridor, rk.QLearning(episodes=1), None),
        ("Taxi-v4", rk.QLearning(alpha=0.5, episodes=300), None),
        ("CliffWalking-v1", rk.QLearning(episodes=1, max_length=30), None),
        (transport.gym_env, rk.QLearning(episodes=200), None),
        (Meeting, rk.QLearning(episodes=200), None),
        (Meeting, rk.QLearning(episodes=200), slice(1, 2)),
    ],
)
def test_the_table_plays_the_live_envs_episodes(env, learner, agents):
    compiled, live = both_backends(env, learner, 8, agents and Task(env).agents[agents])
    for name in ("returns", "lengths", "seeds", "agent_returns", "metrics"):
        np.testing.assert_equal(getattr(compiled, name), getattr(live, name))
    for key in live.metrics:
        for over in REDUCTIONS:
            np.testing.assert_allclose(compiled.metric(key, over), live.metric(key, over))


def test_a_stochastic_env_has_the_same_distribution():
    learner = rk.QLearning(initial_q=1, episodes=5000)
    compiled, live = both_backends("FrozenLake-v1", learner, 400)
    assert 0.3 < live.returns.mean() < 0.9
    assert compiled.returns.mean() == pytest.approx(live.returns.mean(), abs=0.1)
    assert compiled.lengths.mean() == pytest.approx(live.lengths.mean(), rel=0.15)
    assert compiled.metric("prob", "sum") == pytest.approx(compiled.lengths / 3)


def test_a_paused_run_goes_on_as_if_it_had_not_been_evaluated():
    task, learner = Task(Corridor), rk.QLearning(episodes=50)
    paused = learner.start(task, rk.Reward(), 0)
    evaluated(paused.advance(0.1), task, rk.Evaluation(), 0)
    assert paused.advance().returns.tolist() == rk.train(Corridor, None, learner).returns.tolist()


def test_a_result_can_be_pickled():
    result, live = both_backends(Corridor, rk.QLearning(episodes=100), 3)
    np.testing.assert_equal(pickle.loads(pickle.dumps(result)).metrics, live.metrics)
