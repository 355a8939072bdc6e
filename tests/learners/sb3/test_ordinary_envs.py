"""Envs that users have, and that SB3 alone would fail on or get wrong."""

from functools import partial
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from pettingzoo import ParallelEnv

import reward_kernels as rk
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation import evaluated

PPO = rk.SB3("PPO", steps=8, n_steps=8, batch_size=8, n_epochs=1)
DQN = rk.SB3("DQN", steps=8, learning_starts=2, buffer_size=8, batch_size=2)
TWO, SCALAR = Discrete(2), Box(0, 1, ())


def image(*shape):
    return Box(0, 255, shape, np.uint8)


class Noise(gym.Env):
    """Two steps, each rewarded with 1 if its action lies in the action space."""

    def __init__(self, observations=TWO, actions=TWO):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        self.at, self.given_seed = 0, seed
        return self.observation_space.sample(), {}

    def step(self, action):
        self.at += 1
        reward = float(action in self.action_space)
        return self.observation_space.sample(), reward, False, self.at == 2, {}


class Knockout(ParallelEnv):
    """Agents see their number and are rewarded with the sum of all actions. One leaves per step."""

    metadata: ClassVar = {"name": "knockout"}
    possible_agents: ClassVar = [0, 1]
    render_mode = None

    def __init__(self, how="terminated"):
        self.how = how

    def observation_space(self, agent):
        return Discrete(9)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = [0, 1]
        return {0: 1, 1: 2}, {0: {}, 1: {}}

    def step(self, actions):
        played, self.agents = self.agents, self.agents[1:]
        ends = (
            {agent: agent == played[0] and self.how == how for agent in played}
            for how in ("terminated", "truncated")
        )
        rewards = dict.fromkeys(played, float(sum(actions.values())))
        return dict.fromkeys(self.agents, 3), rewards, *ends, {agent: {} for agent in played}


@pytest.mark.parametrize("learner", [PPO, DQN])
@pytest.mark.parametrize(
    "space",
    [
        Dict(view=image(7, 7, 3), direction=Discrete(4)),
        Dict(view=image(36, 36, 1), map=image(5, 5, 1), fuel=SCALAR),
        Dict(fuel=SCALAR, place=Box(0, 1, (2,)), room=Discrete(3)),
        Dict({"items": MultiBinary(3), "arm.angle": Box(0, 1, (1,))}),
        Dict(inner=Dict(fuel=SCALAR), cells=MultiDiscrete([[2, 2], [2, 2]])),
        Tuple([SCALAR, Discrete(3, start=1)]),
        SCALAR,
        image(7, 7, 3),
    ],
)
def test_ordinary_observations_train_and_are_evaluated(learner, space):
    run = rk.train(partial(Noise, space), None, learner, evaluation=rk.Evaluation(1))
    assert (run.returns.tolist(), run.evaluation.returns.tolist()) == ([2] * 4, [2])


@pytest.mark.parametrize("space", [SCALAR, Box(-2, 2, (2,), np.int64), Box(0, 1, (2, 2))])
def test_actions_lie_in_the_envs_own_space(space):
    run = rk.train(partial(Noise, TWO, space), None, PPO, evaluation=rk.Evaluation(1))
    assert (run.returns.tolist(), run.evaluation.returns.tolist()) == ([2] * 4, [2])


class Masked(Noise):
    def action_masks(self):
        return [True, False]


def with_nan():
    env = Noise(Box(0, 1, (1,)))
    return gym.wrappers.TransformObservation(env, lambda obs: obs * np.nan, None)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (lambda: gym.wrappers.TimeLimit(Masked(), 5), r"action_masks\(\) method.*QLearning"),
        (partial(Noise, Dict(mission=gym.Space())), "fixed size.*FilterObservation"),
        (with_nan, "observation with a NaN"),
    ],
)
def test_what_cannot_train_names_the_cause(env, cause):
    with pytest.raises(rk.InputError, match=cause):
        rk.train(env, None, PPO)


@pytest.mark.parametrize("how", ["terminated", "truncated", "silently"])
def test_an_agent_may_leave_without_a_last_observation(how):
    envs = rk.to_sb3(partial(Knockout, how))
    envs.reset()
    _, rewards, dones, (info, _) = envs.step(np.array([1, 2]))
    assert (rewards.tolist(), dones.tolist()) == ([3, 3], [True, False])
    assert (info["terminal_observation"], info["TimeLimit.truncated"]) == (1, how == "truncated")
    assert rk.train(partial(Knockout, how), None, PPO).lengths.tolist() == [2] * 4


def test_others_play_the_rest_of_a_parallel_env():
    envs = rk.to_sb3(Knockout, others=lambda obs: 2 * obs)
    assert (envs.reset().tolist(), envs.slot_agents, envs.slot_envs) == ([1, 2], [0, 1], [0, 1])
    steps = [[part.tolist() for part in envs.step(np.array([1, 5]))[:3]] for _ in range(2)]
    assert steps[0] == [[1, 3], [1 + 4, 2 + 5], [True, False]]
    assert steps[1] == [[1, 2], [1 + 4, 5], [True, True]]
    with pytest.raises(rk.InputError, match="one agent"):
        rk.to_sb3(Noise, others=lambda obs: 0)


def test_reset_seeds_fit_a_signed_integer():
    envs = rk.to_sb3(Noise, copies=20)
    envs.seed(0)
    envs.reset()
    seeds = envs.get_attr("given_seed")
    assert len(set(seeds)) == 20
    assert max(seeds) < 2**31


class Dice(gym.Env):
    """All copies share the class's spaces, and every step draws from each shared generator."""

    observation_space, action_space = Discrete(3), Discrete(6)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        reward = action + self.action_space.sample() + np.random.random()
        return self.observation_space.sample(), float(reward), True, False, {}


@pytest.mark.parametrize("learner", [PPO.replace(steps=24), DQN.replace(steps=24)])
def test_a_paused_run_is_not_disturbed_by_an_evaluation_or_another_run(learner):
    through, task = rk.train(Dice, None, learner), Task(Dice)
    paused = learner.start(task, rk.Reward(), 0)
    run, sampled = paused.advance(0.3), rk.Evaluation(5, deterministic=False)
    first, second = (evaluated(run, task, sampled, 0).evaluation.returns for _ in range(2))
    assert first.tolist() == second.tolist()
    rk.train(Dice, None, learner, seed=1)
    run = paused.advance()
    assert run.returns.tolist() == through.returns.tolist()
    weights = (one.policy.model.policy.parameters() for one in (run, through))
    assert all(map(torch.equal, *weights))


class Echo(Noise):
    def step(self, action):
        return 0, float(np.sum(action)), True, False, {}

    def reset(self, *, seed=None, options=None):
        return 0, {}


@pytest.mark.parametrize(
    ("learner", "actions", "deterministic", "varies"),
    [
        (PPO, TWO, None, True),
        (PPO, TWO, True, False),
        (PPO, Box(-1, 1, (1,)), None, False),
        (PPO, Box(-1, 1, (1,)), False, True),
        (DQN, TWO, None, False),
        (DQN.replace(exploration_final_eps=1.0), TWO, False, True),
    ],
)
def test_only_a_discrete_policy_gradient_samples_by_default(
    learner, actions, deterministic, varies
):
    evaluation = rk.Evaluation(deterministic=deterministic)
    run = rk.train(partial(Echo, TWO, actions), None, learner, evaluation=evaluation)
    assert (len(set(run.evaluation.returns)) > 1) == varies
    run.policy.reset()
    assert len({float(np.sum(run.policy(0))) for _ in range(20)}) == 1
