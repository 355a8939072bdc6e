import dataclasses
import random
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

import reward_kernels as rk
from reward_kernels.core import serialization
from reward_kernels.envs.population import Population, PopulationEnv, Step
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation import evaluated

TWO = gym.spaces.Discrete(2)
QUICK = rk.QLearning(episodes=2)


class Climb(gym.Env):
    """Three steps, each rewarded with its action. The height goes 1, 5, 3."""

    observation_space, action_space = gym.spaces.Discrete(4), TWO

    def reset(self, *, seed=None, options=None):
        self.at, self.lucky = 0, bool((seed or 0) % 2)
        return 0, {"height": 100}

    def step(self, action):
        self.at += 1
        info = {"height": np.float32([1, 5, 3][self.at - 1]), "name": "text"}
        info["is_success"] = self.lucky if self.at == 3 else not self.lucky
        if self.lucky and self.at == 2:
            info |= {"fell": True, "bonus": 4.0}
        return self.at, float(action), self.at == 3, False, info


class Pair(ParallelEnv):
    """Two steps, in which a is rewarded with its action and b with ten times its own."""

    metadata: ClassVar = {"name": "pair"}
    possible_agents: ClassVar = ["a", "b"]
    render_mode = None

    def observation_space(self, agent):
        return TWO

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.at = ["a", "b"], 0
        return {"a": 0, "b": 0}, {"a": {"cost": 100}, "b": {"cost": 100}}

    def step(self, actions):
        self.at += 1
        ended = dict.fromkeys("ab", self.at == 2)
        self.agents = [] if self.at == 2 else self.agents
        rewards = {"a": float(actions["a"]), "b": 10.0 * actions["b"]}
        infos = {"a": {"cost": 1}, "b": {"cost": 3}}
        return {"a": 1, "b": 1}, rewards, ended, dict.fromkeys("ab", False), infos


class ListPair(gym.Env):
    observation_space = action_space = gym.spaces.Tuple([TWO, TWO])

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return (0, 0), {}

    def step(self, action):
        self.at += 1
        return (1, 1), [float(action[0]), 10.0 * action[1]], self.at == 2, False, {"cost": 2}


class Crowd(Population):
    size, choices = 2, (2,)

    def reset(self, seed=None):
        self.at = 0
        return np.zeros(2, int), {}

    def step(self, agents, actions):
        self.at += 1
        return Step([0, 0], actions * [1, 10], self.at == 2, info={"cost": np.array([1, 3])})


class Fixed:
    """A user's learner, whose policy is given."""

    gamma = 0.9

    def __init__(self, policy, max_length=None):
        self.policy, self.max_length = policy, max_length

    def start(self, task, reward, seed):
        self.run = rk.train(Climb, None, QUICK)
        return self

    def advance(self, until=1.0, max_steps=None):
        return dataclasses.replace(self.run, policy=self.policy)

    def close(self):
        pass


def always_one(obs, info, agent):
    return 1


def play(env, policy=always_one, seed=0, agents=None, **options):
    evaluation = rk.Evaluation(**options)
    return rk.train(env, None, Fixed(policy), seed, agents=agents, evaluation=evaluation)


@pytest.mark.parametrize(
    "env", [Pair, lambda: parallel_to_aec(Pair()), ListPair, lambda: PopulationEnv(Crowd())]
)
def test_every_multi_agent_interface_gives_the_same_result(env):
    result = play(env, episodes=2).evaluation
    assert (result.returns.tolist(), result.lengths.tolist()) == ([11, 11], [2, 2])
    assert [own.tolist() for own in result.agent_returns.values()] == [[2, 2], [20, 20]]
    assert result.metric("cost", "sum").tolist() == [4, 4]


def test_only_scored_agents_count_but_all_are_listed():
    result = play(Pair, agents=["b"], episodes=1).evaluation
    assert (result.returns[0], result.metrics["cost"][0]) == (20, 3)
    assert result.agent_returns["a"][0] == 2


def test_returns_are_the_envs_own_even_if_the_factory_shapes_it():
    bribe = rk.Reward({"bribe": rk.Feature(rk.Constant(), 7.0)})
    assert rk.Objective("eval_return")(play(lambda: rk.shape(Climb(), bribe))) == 3


@pytest.mark.parametrize(
    ("over", "value"), [("last", 3), ("sum", 9), ("mean", 3), ("max", 5), ("min", 1)]
)
def test_a_metric_reduces_the_steps_of_an_episode(over, value):
    assert rk.Metric("height", over)(play(Climb, episodes=2)) == value


def test_successes_and_rare_keys():
    run = play(Climb)
    lucky = (run.evaluation.seeds % 2).mean()
    assert 0 < lucky < 0.5 or 0.5 < lucky < 1
    assert rk.Objective("success_rate")(run) == lucky
    assert rk.Metric("fell", "max")(run) == lucky
    assert rk.Metric("bonus", "sum")(run) == 4 * lucky
    assert rk.Metric("bonus")(run) == 4
    assert set(run.evaluation.metrics) == {"height", "is_success", "fell", "bonus"}


def test_a_key_that_is_never_reported_is_named():
    run = play(Pair, episodes=1)
    with pytest.raises(rk.InputError, match=r"'is_success' or 'success'.*\['cost'\]"):
        rk.Objective("success_rate")(run)
    with pytest.raises(rk.InputError, match="under 'costs'"):
        rk.Metric("costs")(run)


def test_an_env_with_no_time_limit_is_cut():
    learner = Fixed(lambda obs, info, agent: 0, max_length=7)
    run = rk.train("CliffWalking-v1", None, learner, evaluation=rk.Evaluation(1))
    assert run.evaluation.returns.tolist() == [-7]
    assert play("CliffWalking-v1", learner.policy, episodes=1).evaluation.lengths[0] == 10_000


def test_seeds_are_new_and_follow_from_the_runs_seed():
    seen = []

    class Watched(Climb):
        def reset(self, *, seed=None, options=None):
            seen.append(seed)
            return super().reset(seed=seed)

    run = rk.train(Watched, None, rk.QLearning(episodes=200), 3, evaluation=rk.Evaluation())
    assert (
        seen[-20:] == run.evaluation.seeds.tolist() == play(Climb, seed=3).evaluation.seeds.tolist()
    )
    assert not set(seen[-20:]) & {*seen[:-20], *play(Climb, seed=4).evaluation.seeds}
    assert max(seen[-20:]) < 2**31


def test_global_generators_are_seeded_and_restored():
    run = play(Climb, lambda obs, info, agent: random.getrandbits(1) ^ np.random.randint(2))
    random.seed(5)
    np.random.seed(5)
    again = evaluated(run, Task(Climb), rk.Evaluation(), 0)
    assert again.evaluation.returns.tolist() == run.evaluation.returns.tolist()
    assert random.random() == random.Random(5).random()
    assert np.random.random() == np.random.RandomState(5).random()


def test_a_policy_is_reset_and_told_how_to_act():
    class FirstStepOnly:
        def reset(self):
            self.steps = 0

        def __call__(self, obs, info, agent, deterministic=None):
            self.steps += 1
            return int(self.steps == 1 or deterministic is False)

    assert play(Climb, FirstStepOnly()).evaluation.returns.tolist() == [1] * 20
    assert play(Climb, FirstStepOnly(), deterministic=False).evaluation.returns.mean() == 3
    assert play(Climb, deterministic=True).evaluation.returns.mean() == 3


def test_the_policy_is_given_the_masks_of_an_action_masks_method():
    class Slippery(Climb):
        """The only legal action is drawn anew for each episode, and is not in the observation."""

        def action_masks(self):
            return np.arange(2) == self.lucky

    result = rk.train(Slippery, None, QUICK, evaluation=rk.Evaluation()).evaluation
    assert result.returns.tolist() == (3 * (result.seeds % 2)).tolist()


def test_another_env_can_be_played():
    evaluation = rk.Evaluation(1, env=lambda: gym.wrappers.TimeLimit(Climb(), 2))
    run = rk.train(Climb, None, QUICK, evaluation=evaluation)
    assert (run.lengths[0], run.evaluation.lengths[0]) == (3, 2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rk.Evaluation(0), "episodes"),
        (lambda: rk.Evaluation(rk.Range(1, 5)), "never searched"),
        (lambda: rk.Evaluation(deterministic="yes"), "True, False or None"),
        (lambda: rk.Evaluation(env=Climb()), "function that builds"),
        (lambda: rk.train(Climb, None, QUICK, evaluation=20), "must be an Evaluation"),
        (lambda: rk.train(Climb, None, QUICK, evaluation=rk.Evaluation(env=Pair)), "same agents"),
        (lambda: play(Climb, deterministic=False), "no argument named deterministic"),
        (lambda: play(Climb, None), "needs the trained policy"),
    ],
)
def test_bad_input_names_the_cause(call, cause):
    with pytest.raises(rk.InputError, match=cause):
        call()


def test_an_evaluation_is_stored_whole():
    evaluation = rk.Evaluation(5, True, rk.Env("FrozenLake-v1", {"is_slippery": False}))
    assert serialization.decode(serialization.encode(evaluation)) == evaluation
