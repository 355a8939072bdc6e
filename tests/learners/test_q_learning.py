from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from tests.wrappers.stubs import Forgetful


class Corridor(gym.Env):
    """Walk right to the third cell for a reward of 1. Action 0 is masked, and fatal."""

    metadata: ClassVar = {"metrics": ["cell"]}
    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return 0, {"action_mask": np.array([0, 1], np.int8)}

    def step(self, action):
        assert action == 1
        self.cell += 1
        info = {"action_mask": np.array([0, 1], np.int8), "cell": self.cell}
        return self.cell, float(self.cell == 2), self.cell == 2, False, info


def test_the_update_is_watkins_with_no_future_after_the_end():
    learner = rk.QLearning(alpha=0.5, gamma=0.9, initial_q=2.0, episodes=1)
    q = rk.train(Corridor, None, learner).policy.q[None]
    assert q[:2, 1].tolist() == pytest.approx([2 + 0.5 * (0.9 * 2 - 2), 2 + 0.5 * (1 - 2)])


def test_it_bootstraps_through_a_time_limit():
    learner = rk.QLearning(alpha=1, gamma=0.9, initial_q=2.0, episodes=1)
    run = rk.train(lambda: gym.wrappers.TimeLimit(Corridor(), 1), None, learner)
    assert run.policy.q[None][0, 1] == pytest.approx(1.8)
    assert not run.terminated.any()


def test_a_run_records_the_envs_own_reward_beside_each_term_and_metric():
    reward = rk.Reward({"hurry": rk.Feature(rk.Constant(), -3)}, env_weight=10)
    run = rk.train(Corridor, reward, rk.QLearning(episodes=2))
    assert (run.returns.tolist(), run.lengths.tolist()) == ([1, 1], [2, 2])
    assert {name: received[0] for name, received in run.terms.items()} == {"env": 10, "hurry": -6}
    assert (run.incentive[0], run.metrics["cell"][0]) == (6, 1.5)


def test_the_learners_gamma_reaches_the_potential():
    reward = rk.Reward({"flat": rk.Potential(rk.Constant())})
    run = rk.train(Corridor, reward, rk.QLearning(gamma=0.5, episodes=1))
    assert run.terms["flat"][0] == (0.5 - 1) + (0 - 1)


def test_the_compiled_backend_honours_masks():
    illegal = rk.Reward({"illegal": rk.Feature(lambda t: t.reward == -10)})
    run = rk.train("Taxi-v4", illegal, rk.QLearning(episodes=100))
    assert run.path == "compiled" and not run.terms["illegal"].any()


def test_the_learned_policy_walks_the_shortest_way():
    policy = rk.train("CliffWalking-v1", None, rk.QLearning(alpha=0.5)).policy
    env = gym.make("CliffWalking-v1")
    obs, info = env.reset()
    for _ in range(13):
        obs, _, terminated, _, info = env.step(policy(obs, info))
    assert terminated


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1"])
def test_a_run_follows_from_its_seed_alone(env):
    learner = rk.QLearning(episodes=50)
    runs = rk.evaluate(env, None, learner, seeds=[1, 2])
    assert runs[1].lengths.tolist() == rk.train(env, None, learner, seed=2).lengths.tolist()
    assert runs[1].lengths.tolist() != runs[0].lengths.tolist()


@pytest.mark.parametrize(
    "space",
    [
        gym.spaces.Discrete(4, start=-2),
        gym.spaces.MultiDiscrete([2, 2], start=[3, 0]),
        gym.spaces.MultiBinary(2),
        gym.spaces.Tuple([gym.spaces.Discrete(2)] * 2),
        gym.spaces.Dict(up=gym.spaces.Discrete(2), fire=gym.spaces.MultiBinary(1)),
    ],
)
def test_every_discrete_kind_of_action_is_tried(space):
    tried = {}

    class Bandit(Corridor):
        action_space = space

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            tried[repr(action)] = action in space
            return 0, 0.0, True, False, {}

    rk.train(Bandit, None, rk.QLearning(episodes=40))
    assert list(tried.values()) == [True] * 4


def test_an_episode_ends_though_the_env_still_lists_its_agents():
    run = rk.train(Forgetful, None, rk.QLearning(episodes=2))
    assert (run.lengths.tolist(), run.returns.tolist()) == ([3, 3], [(1 + 3) / 2] * 2)


def test_an_env_with_no_time_limit_is_cut():
    run = rk.train("CliffWalking-v1", None, rk.QLearning(episodes=1, max_length=7))
    assert (run.lengths[0], run.terminated[0]) == (7, False)


@pytest.mark.parametrize(
    ("env", "arguments", "cause"),
    [
        ("CartPole-v1", {}, "discrete observations.*learner PPO"),
        ("Pendulum-v1", {}, "discrete actions.*SB3"),
        ("Taxi-v4", {"learner": rk.QLearning}, "learner must be"),
        ("Taxi-v4", {"learner": rk.QLearning(alpha=rk.Range(0.1, 1))}, "search space, over alpha"),
        ("Taxi-v4", {"reward": rk.Feature(abs)}, "must be a Reward"),
        ("Taxi-v4", {"seeds": 30}, "must list the seeds"),
        ("reward_kernels/Transport-v0", {"agents": ["agent_2"]}, "Unknown agent 'agent_2'"),
        (lambda: gym.make_vec("Taxi-v4"), {}, "not a vector"),
    ],
)
def test_bad_input_says_what_would_do(env, arguments, cause):
    with pytest.raises(rk.InputError, match=cause):
        rk.evaluate(env, **{"reward": None, "learner": rk.QLearning(), **arguments})
