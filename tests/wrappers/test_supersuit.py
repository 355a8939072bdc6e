from functools import partial

import numpy as np
import pytest
from stable_baselines3 import PPO
from supersuit import (
    agent_indicator_v0,
    black_death_v3,
    concat_vec_envs_v1,
    frame_stack_v2,
    pad_action_space_v0,
    pad_observations_v0,
    pettingzoo_env_to_vec_env_v1,
    reward_lambda_v0,
)

import reward_kernels as rk
from reward_kernels.wrappers import FeatureReward
from tests.learners.sb3.test_callback import learn
from tests.wrappers.interfaces import ALL, spread
from tests.wrappers.playing import GAMMA, REWARD, assert_shaped_correctly, play
from tests.wrappers.stubs import Visitors

WRAPPERS = {
    "pad": lambda env: pad_action_space_v0(pad_observations_v0(env)),
    "indicator": lambda env: agent_indicator_v0(pad_observations_v0(env)),
    "frames": partial(frame_stack_v2, stack_size=2),
}
shape = partial(rk.shape, reward=REWARD, gamma=GAMMA)


def vectorised(env, **options):
    vector = pettingzoo_env_to_vec_env_v1(env)
    return concat_vec_envs_v1(vector, 2, base_class="stable_baselines3", **options)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("name", ["simple_spread", "simple_spread in turns"])
def test_its_wrappers_work_on_either_side(wrap, name):
    make = ALL[name]
    assert_shaped_correctly(play(shape(wrap(make())), 20), play(wrap(make()), 20))
    assert_shaped_correctly(play(wrap(shape(make())), 20), play(make(), 20))


def test_its_padding_of_unequal_agents_works_on_either_side():
    make, pad = ALL["speaker and listener"], pad_observations_v0
    assert_shaped_correctly(play(shape(pad(make())), 20), play(pad(make()), 20))
    assert_shaped_correctly(play(pad(shape(make())), 20), play(make(), 20))


def test_one_is_added_once_where_reward_lambda_adds_it_for_each_agent():
    bare = play(spread(), 1)[0].reward
    assert play(reward_lambda_v0(spread(), lambda r: r + 1), 1)[0].reward == pytest.approx(bare + 3)
    assert play(FeatureReward(spread(), rk.Constant()), 1)[0].reward == pytest.approx(bare + 1)


def test_a_time_limit_reaches_sb3_through_its_vector_env():
    env = vectorised(shape(spread()))
    env.reset()
    *_, (_, rewards, dones, infos) = [env.step(np.zeros(6, int)) for _ in range(5)]
    assert dones.all() and all(info["TimeLimit.truncated"] for info in infos)
    assert rewards == pytest.approx([sum(info["reward_terms"].values()) for info in infos])


def test_a_shaped_env_trains_through_its_vector_env():
    model = PPO("MlpPolicy", vectorised(shape(spread())), n_steps=8, batch_size=48, gamma=GAMMA)
    logged = learn(model, 96, rk.ShapingCallback({"effort": lambda left: 0.0}))
    assert logged["shaping/env_return"] < 0 == logged["shaping/terms/effort"]
    with pytest.raises(rk.InputError, match="gamma"):
        PPO("MlpPolicy", vectorised(shape(spread()))).learn(1, rk.ShapingCallback())


def test_its_vector_env_cannot_be_shaped_from_outside():
    with pytest.raises(rk.InputError, match="before it is vectorised"):
        shape(vectorised(spread()))
    with pytest.raises(rk.InputError, match="before it is vectorised"):
        shape(pettingzoo_env_to_vec_env_v1(spread()))


def test_inside_black_death_an_agent_gets_no_reward_after_its_end():
    reward = rk.Reward({"c": rk.Potential(rk.Constant())}, env_weight=0)
    bare = Visitors()
    env = black_death_v3(rk.shape(bare, reward, gamma=1))
    env.reset()
    received = [env.step(dict.fromkeys(bare.agents, 0))[1]["returns"] for _ in range(3)]
    assert received == [0, -1, 0]
