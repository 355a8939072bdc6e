"""What holds on all five interfaces."""

import gc
import pickle
import subprocess
import sys
import tracemalloc

import cloudpickle
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.wrappers import FeatureReward, KernelReward
from tests.wrappers.interfaces import ALL, ONE_OF_EACH
from tests.wrappers.playing import (
    FEATURE,
    GAMMA,
    POTENTIAL,
    REWARD,
    assert_shaped_correctly,
    digest,
    effort,
    height,
    play,
)

every_env = pytest.mark.parametrize("make", ALL.values(), ids=ALL)
each_interface = pytest.mark.parametrize("make", ONE_OF_EACH.values(), ids=ONE_OF_EACH)


@every_env
def test_every_reward_is_what_the_bare_env_implies_stacked_or_not(make):
    bare = play(make())
    assert any(row.terminated or row.truncated for row in bare)
    assert_shaped_correctly(play(rk.shape(make(), REWARD, gamma=GAMMA)), bare)

    inner = rk.shape(make(), rk.Reward({"height": POTENTIAL}, env_weight=2.0), gamma=GAMMA)
    outer = rk.shape(inner, rk.Reward({"effort": FEATURE}, env_weight=0.25))
    assert_shaped_correctly(play(outer), bare)


@each_interface
def test_one_term_forms_equal_shape(make):
    nested = FeatureReward(KernelReward(make(), height, gamma=GAMMA, weight=2), effort, weight=3)
    terms = {"height": rk.Potential(height, 2), "effort": rk.Feature(effort, 3)}
    whole = rk.shape(make(), rk.Reward(terms), gamma=GAMMA)
    for ours, theirs in zip(play(nested), play(whole), strict=True):
        assert ours.info["reward_terms"] == pytest.approx(theirs.info["reward_terms"])


@each_interface
def test_nameless_functions_get_free_names(make):
    env = FeatureReward(FeatureReward(make(), lambda t: 1), lambda t: 2)
    terms = play(env, 2)[0].info["reward_terms"]
    assert (terms["feature"], terms["feature_2"]) == (1, 2)


@each_interface
def test_a_stack_refuses_repeated_names_and_unequal_gammas(make):
    env = rk.shape(make(), REWARD, gamma=GAMMA)
    with pytest.raises(rk.InputError, match="already has a term named 'effort'"):
        rk.shape(env, rk.Reward({"effort": FEATURE}))
    with pytest.raises(rk.InputError, match=r"gamma is 0\.5 here and 0\.9"):
        rk.shape(env, rk.Reward({"other": POTENTIAL}), gamma=0.5)


@each_interface
def test_a_pickled_wrapper_gives_the_same_rewards(make):
    clone = pickle.loads(cloudpickle.dumps(rk.shape(make(), REWARD, gamma=GAMMA)))
    assert_shaped_correctly(play(clone), play(make()))


@each_interface
def test_set_weights_reaches_a_wrapper_below_another(make):
    env = rk.shape(make(), rk.Reward({"height": POTENTIAL.replace(weight=7)}), gamma=GAMMA)
    env = rk.shape(env, rk.Reward({"effort": rk.Feature(effort)}, env_weight=0.5))
    env.set_weights({"height": 2, "effort": np.float32(-0.25)})
    assert_shaped_correctly(play(env), play(make()))


@each_interface
@pytest.mark.parametrize("kind", [rk.Feature, rk.Potential])
@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda shown: 1 / 0, "ZeroDivisionError"),
        (lambda shown: float("nan"), "returned nan"),
        (lambda shown: float("-inf"), "returned -inf"),
        (lambda shown: np.zeros(3), r"an array of shape \(3,\)"),
        (lambda shown: None, "returned None"),
    ],
)
def test_a_bad_term_is_named_with_its_agent(make, kind, fn, cause):
    who = {"Visitors": "agent 'stays'", "Relay": "agent 'a'"}.get(
        type(make()).__name__, "the agent"
    )
    with pytest.raises(rk.TermError, match=f"Term 'bad' failed for {who}: .*{cause}"):
        play(rk.shape(make(), rk.Reward({"bad": kind(fn)}), gamma=GAMMA))


@each_interface
@pytest.mark.parametrize(
    ("reward", "gamma", "message"),
    [
        (REWARD, None, "'height' needs gamma"),
        (REWARD, 1.5, "gamma must be at most 1"),
        (REWARD, rk.Range(0, 1), "gamma must be a number"),
        (FEATURE, None, "must be a Reward"),
        (rk.Reward({"f": rk.Feature(effort, rk.Range(0, 1))}), None, "search space"),
        (rk.Reward(per_agent={"nobody": rk.Reward()}), None, "Unknown agent.*'nobody'"),
    ],
)
def test_a_bad_reward_is_refused_at_once(make, reward, gamma, message):
    with pytest.raises(rk.InputError, match=message):
        rk.shape(make(), reward, gamma=gamma)


@pytest.mark.parametrize("thing", [object(), None, "CartPole-v1", ONE_OF_EACH["parallel"]])
def test_what_is_no_env_is_refused(thing):
    with pytest.raises(
        rk.InputError, match=r"Gymnasium env or vector env.*VecEnv.*Parallel or AEC"
    ):
        rk.shape(thing, REWARD, gamma=GAMMA)


@each_interface
def test_the_users_env_is_not_altered(make):
    env = make()
    play(rk.shape(env, REWARD, gamma=GAMMA))
    assert vars(env).keys() >= vars(make()).keys() and not hasattr(env, "shaping")
    for used, new in zip(play(env), play(make()), strict=True):
        assert (used.reward, digest(used.next_obs)) == (new.reward, digest(new.next_obs))
        assert used.info.keys() == new.info.keys()


@each_interface
def test_memory_stays_flat(make):
    env = rk.shape(make(), rk.Reward({"c": rk.Potential(rk.Constant())}), gamma=GAMMA)
    play(env, 50)
    tracemalloc.start()
    try:
        play(env, 50)
        gc.collect()  # Only what is kept counts, whenever the collector last happened to run.
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(6):
            play(env, 50)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] - before < 30_000
    finally:
        tracemalloc.stop()


def test_shaping_loads_no_heavy_library():
    script = """
import sys, gymnasium as gym, reward_kernels as rk
for env in gym.make("CartPole-v1"), gym.make_vec("CartPole-v1", 2):
    env = rk.shape(env, rk.Reward({"c": rk.Potential(rk.Constant())}), gamma=0.9)
    env.reset(), env.step(env.action_space.sample())
rk.SB3("PPO", steps=1)
print(*{"torch", "numba", "optuna", "scipy", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
