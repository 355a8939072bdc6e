from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from reward_kernels.interaction.playing import Game
from reward_kernels.interaction.random_policy import RandomPolicy
from reward_kernels.wrappers.views import as_parallel
from tests.wrappers.stubs import Echo, Forgetful, Relay


def played(env, **arguments):
    game = Game(env, 0, dict.fromkeys(env.possible_agents, 0), **arguments)
    return game, [turn for turns in game for turn in turns]


def test_an_agent_that_has_ended_takes_no_more_turns_though_the_env_lists_it():
    env = Forgetful()
    game, turns = played(env)
    ends = [[t.over for t in turns if t.agent == agent] for agent in env.possible_agents]
    assert ends == [[False, True], [False, False, False, True]]
    assert (game.length, game.cut) == (3, False)


@pytest.mark.parametrize(
    "make", [partial(Relay, "aabab"), lambda: as_parallel(gym.make("CliffWalking-v1"))]
)
def test_a_game_that_is_cut_ends_with_a_turn_that_is_over_but_not_terminated(make):
    game, turns = played(make(), max_length=2)
    assert (game.length, game.cut, turns[-1].over, turns[-1].terminated) == (2, True, True, False)


def test_random_actions_are_those_that_every_mask_allows():
    actions = [gym.spaces.Discrete(4, start=1), gym.spaces.MultiDiscrete([2, 3])]
    policy = RandomPolicy(Echo([gym.spaces.Discrete(1)] * 2, actions))
    obs, info = {"action_mask": [1, 1, 1, 0]}, {"action_mask": np.array([0, 1, 1, 1], bool)}
    assert {policy(obs, info, 0) for _ in range(30)} == {2, 3}
    by_part = {"action_mask": ([0, 1], [1, 0, 1])}
    assert {tuple(policy(0, by_part, 1)) for _ in range(30)} == {(1, 0), (1, 2)}
