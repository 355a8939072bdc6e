"""The info keys in both forms, an env's own entries under them, and rewards that are not finite."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from pettingzoo.utils import BaseParallelWrapper, parallel_to_aec
from stable_baselines3.common.vec_env import DummyVecEnv

import reward_kernels as rk
from tests.wrappers.interfaces import ONE_OF_EACH, foraging, spread, tictactoe
from tests.wrappers.playing import FEATURE, GAMMA, POTENTIAL, REWARD, play
from tests.wrappers.stubs import Pair, Walk

FLAT = ["env_reward", "reward_terms/env", "reward_terms/height", "reward_terms/effort"]


class Says(gym.Wrapper):
    def __init__(self, env, reward, info):
        super().__init__(env)
        self.reward, self.info = reward, info

    def step(self, action):
        obs, _, terminated, truncated, _ = self.env.step(action)
        return obs, self.reward, terminated, truncated, {**self.info}


class AllSay(BaseParallelWrapper):
    def __init__(self, reward, info):
        super().__init__(spread())
        self.reward, self.info = reward, info

    def step(self, actions):
        obs, _, *ends, _ = self.env.step(actions)
        return obs, dict.fromkeys(obs, self.reward), *ends, dict.fromkeys(obs, self.info)


SAYING = {
    "gymnasium": lambda *said: Says(Walk(), *said),
    "vector": lambda *said: SyncVectorEnv([lambda: Says(Walk(), *said)] * 2),
    "sb3": lambda *said: DummyVecEnv([lambda: Says(Walk(), *said)] * 2),
    "parallel": AllSay,
    "aec": lambda *said: parallel_to_aec(AllSay(*said)),
}
each_saying = pytest.mark.parametrize("make", SAYING.values(), ids=SAYING)


@each_saying
@pytest.mark.parametrize("keys", [["env_reward"], ["reward_terms"], ["env_reward", "reward_terms"]])
def test_an_envs_own_entries_are_kept_and_not_taken_for_ours(make, keys):
    own = {key: {"env_reward": 7.0, "reward_terms": {"env": 1.0}}[key] for key in keys}
    double = rk.Reward({"double": rk.Feature(lambda t: t.reward, 2)})
    for row in play(rk.shape(rk.shape(make(1.0, own), double), None), 5):
        assert (row.reward, row.info["env_reward"]) == (3, 1)
        assert row.info["reward_terms"] == {"env": 1, "double": 2}
        assert {key: row.info[f"own_{key}"] for key in keys} == own


def test_a_list_envs_own_entries_are_kept():
    env = rk.shape(Says(Pair(), [1, 2], {"reward_terms": 7}), None)
    env.reset()
    info = env.step((0, 0))[4]
    assert (info["own_reward_terms"], info["env_reward"]) == (7, [1, 2])


def test_a_shaped_env_hidden_in_an_adapter_is_still_ours():
    class Adapter(gym.Env):
        observation_space, action_space = Walk.observation_space, Walk.action_space

        def __init__(self):
            self._game = rk.shape(Walk(), rk.Reward({"one": rk.Feature(rk.Constant())}))
            self.step = self._game.step

        def reset(self, **options):
            return self._game.reset(**options)

    (row,) = play(rk.shape(Adapter(), None), 1)
    assert (row.reward, row.info["env_reward"]) == (2, 1)


@each_saying
@pytest.mark.parametrize("reward", [float("nan"), float("inf"), np.float32("-inf")])
def test_a_reward_that_is_not_finite_is_blamed_on_the_env(make, reward):
    with pytest.raises(rk.InputError, match=f"^The env returned a reward of {reward}"):
        play(rk.shape(make(reward, {}), REWARD, gamma=GAMMA))


@pytest.mark.parametrize("make", ONE_OF_EACH.values(), ids=ONE_OF_EACH)
@pytest.mark.parametrize("below", [None, "nested", "flat"])
def test_flat_infos_hold_the_nested_values(make, below):
    if below:
        inner = rk.shape(make(), rk.Reward({"height": POTENTIAL}), gamma=GAMMA, info=below)
        flat = rk.shape(inner, rk.Reward({"effort": FEATURE}, env_weight=0.5), info="flat")
    else:
        flat = rk.shape(make(), REWARD, gamma=GAMMA, info="flat")
    for ours, nested in zip(play(flat), play(rk.shape(make(), REWARD, gamma=GAMMA)), strict=True):
        expected = [nested.info["env_reward"], *nested.info["reward_terms"].values()]
        assert [ours.info[key] for key in FLAT] == pytest.approx(expected, abs=1e-6)
        assert "reward_terms" not in ours.info


def test_flat_keys_never_change():
    flat = partial(rk.shape, reward=REWARD, gamma=GAMMA, info="flat")
    assert flat(Walk()).reset()[1] == {"at": 0, **dict.fromkeys(FLAT, 0.0)}
    assert flat(foraging()).reset(seed=0)[1] == {key: [0.0, 0.0] for key in FLAT}
    game = flat(tictactoe())
    game.reset()
    infos = [*game.infos.values(), *flat(spread()).reset(seed=0)[1].values()]
    for info in infos + [row.info for row in play(game) + play(flat(spread()), 6)]:
        assert info.keys() == {*FLAT, "TimeLimit.truncated"}
        assert {type(value) for value in info.values()} == {float}


def test_an_unknown_form_is_refused():
    with pytest.raises(rk.InputError, match="Did you mean 'flat'"):
        rk.shape(Walk(), None, info="flatt")
