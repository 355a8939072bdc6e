"""Gymnasium's vector envs and SB3's, beyond the contract."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import reward_kernels as rk
from reward_kernels.wrappers import FeatureReward
from tests.wrappers.interfaces import pole, taxi
from tests.wrappers.playing import FEATURE, GAMMA, POTENTIAL, REWARD, assert_shaped_correctly, play
from tests.wrappers.stubs import Visitors, Walk

KINDS = {
    **{mode.value: partial(SyncVectorEnv, autoreset_mode=mode) for mode in AutoresetMode},
    "sb3": DummyVecEnv,
    "sb3 under a wrapper": lambda makers: VecMonitor(DummyVecEnv(makers)),
}
each_kind = pytest.mark.parametrize("vectorise", KINDS.values(), ids=KINDS)


def legal(s):
    return s.info["action_mask"].sum() + s.info["prob"]


@each_kind
def test_shaping_the_vector_equals_shaping_each_copy(vectorise):
    terms = {
        "legal": rk.Potential(legal),
        "new": rk.Bonus(rk.Constant(), decay=0.5),
        "rare": rk.Novelty(rk.Constant(), decay=0.5),
        "fading": rk.Scheduled(rk.Feature(legal), steps=30),
    }
    shape = partial(rk.shape, reward=rk.Reward(terms), gamma=GAMMA)
    whole, each = shape(vectorise([taxi] * 3)), vectorise([lambda: shape(taxi())] * 3)
    for ours, theirs in zip(play(whole), play(each), strict=True):
        assert ours.reward == theirs.reward
        assert ours.info["reward_terms"] == theirs.info["reward_terms"]


@each_kind
def test_a_stack_may_span_the_vector(vectorise):
    inner = rk.Reward({"height": POTENTIAL})
    copies = vectorise([lambda: rk.shape(pole(), inner, gamma=GAMMA)] * 2)
    with pytest.raises(rk.InputError, match="already has a term named 'height'"):
        rk.shape(copies, inner, gamma=GAMMA)
    with pytest.raises(rk.InputError, match=r"gamma is 0\.5 here"):
        rk.shape(copies, rk.Reward({"other": POTENTIAL}), gamma=0.5)
    env = rk.shape(copies, rk.Reward({"effort": FEATURE}, env_weight=0.5))
    assert_shaped_correctly(play(env), play(vectorise([pole] * 2)))


@each_kind
@pytest.mark.parametrize("kind", [rk.Feature, rk.Potential])
def test_reading_the_env_says_to_shape_each_copy(vectorise, kind):
    reward = rk.Reward({"peek": kind(lambda shown: shown.env is None)})
    with pytest.raises(rk.TermError, match="Shape each copy"):
        play(rk.shape(vectorise([pole]), reward, gamma=GAMMA))


def test_a_whole_number_from_the_first_copy_does_not_round_the_others():
    env = SyncVectorEnv([lambda: FeatureReward(Walk(), lambda t: t.action and 0.7)] * 2)
    env.reset()
    assert env.step(np.array([0, 1]))[4]["reward_terms"]["feature"].tolist() == [0, 0.7]


def test_the_terms_sum_to_the_reward_of_a_copy_that_has_just_reset():
    env = rk.shape(
        SyncVectorEnv([partial(Walk, 1), Walk], autoreset_mode="SameStep"), REWARD, gamma=1
    )
    env.reset()
    _, rewards, _, _, infos = env.step(np.array([0, 1]))
    terms = infos["reward_terms"]
    assert terms["env"] + terms["height"] + terms["effort"] == pytest.approx(rewards)
    assert infos["final_info"]["_reward_terms"].tolist() == [True, False]


@pytest.mark.parametrize("info", ["nested", "flat"])
def test_its_infos_have_the_keys_and_masks_of_shaped_copies(info):
    shape = partial(rk.shape, reward=REWARD, gamma=GAMMA, info=info)
    vectorise = partial(SyncVectorEnv, autoreset_mode="SameStep")
    whole, each = shape(vectorise([Walk] * 2)), vectorise([lambda: shape(Walk())] * 2)
    np.testing.assert_equal(whole.reset(seed=0)[1], each.reset(seed=0)[1])
    np.testing.assert_equal(whole.step(np.array([0, 1]))[4], each.step(np.array([0, 1]))[4])


class Pool(SyncVectorEnv, gym.Env):
    """Like an EnvPool: it has both base classes, one copy's spaces, and short partial resets."""

    is_async = False

    def __init__(self):
        super().__init__([Walk] * 2)
        self.observation_space = self.single_observation_space

    def reset(self, *, seed=None, options=None):
        mask = (options or {}).get("reset_mask", np.ones(2, bool))
        return super().reset(seed=seed, options=options)[0][mask], {}


def test_an_envpool_is_a_vector_env():
    env = rk.shape(Pool(), rk.Reward({"p": rk.Potential(lambda s: s.obs[0] ** 2)}), gamma=1)
    env.reset()
    assert env.step(np.array([0, 0]))[1].tolist() == [2, 2]
    env.reset(options={"reset_mask": np.array([False, True])})
    assert env.step(np.array([0, 0]))[1].tolist() == [4, 2]
    env.env.is_async = True
    with pytest.raises(rk.InputError, match="batch_size equal to num_envs"):
        rk.shape(env.env, None)


def test_unshaped_copies_in_other_processes_survive_being_looked_into():
    env = AsyncVectorEnv([pole] * 2)
    with pytest.raises(rk.InputError, match="No shaped env"):
        rk.set_weights(env, {"height": 1})
    assert len(play(env, 3)) == 6


def test_a_vector_env_that_cannot_be_read_is_refused():
    env = SyncVectorEnv([pole])
    with pytest.raises(rk.InputError, match="DictInfoToList around"):
        rk.shape(gym.wrappers.vector.DictInfoToList(env), None)
    del env.metadata["autoreset_mode"]
    with pytest.raises(rk.InputError, match="autoreset_mode"):
        rk.shape(env, None)


def test_over_to_sb3_terms_know_agents_joint_actions_and_first_infos():
    late = rk.Reward({"joint": rk.Feature(lambda t: sum(t.actions.values()))})
    reward = rk.Reward({"t": rk.Potential(rk.Info("t"), offset=1)}, per_agent={"late": late})
    whole = rk.shape(rk.to_sb3(Visitors, 2), reward, gamma=GAMMA)
    each = rk.to_sb3(lambda: rk.shape(Visitors(), reward, gamma=GAMMA), 2)
    for ours, theirs in zip(play(whole), play(each), strict=True):
        assert ours.info["reward_terms"] == theirs.info["reward_terms"]
