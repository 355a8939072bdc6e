"""Weights that are set during training, or follow a schedule."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

import reward_kernels as rk
from tests.wrappers.playing import height, play
from tests.wrappers.stubs import Visitors, Walk

ONE = rk.Feature(rk.Constant())
FLAT = rk.Potential(rk.Constant())


def alone(term, env=None, gamma=1):
    return rk.shape(env or Walk(4), rk.Reward({"it": term}, env_weight=0), gamma=gamma)


def rewards_of(env, steps):
    return [row.reward for row in play(env, steps)]


def buried():
    return Monitor(gym.wrappers.TimeLimit(alone(ONE), 9))


@pytest.mark.parametrize(
    "make",
    [
        lambda: VecMonitor(DummyVecEnv([lambda: gym.wrappers.TimeLimit(alone(ONE), 9)] * 2)),
        partial(SubprocVecEnv, [buried] * 2, "fork"),
        partial(gym.vector.SyncVectorEnv, [buried] * 2),
        partial(gym.vector.AsyncVectorEnv, [buried] * 2),
        partial(rk.to_sb3, lambda: alone(ONE, Visitors()), 2),
    ],
)
def test_a_change_reaches_every_copy_through_other_wrappers(make):
    env = make()
    rk.set_weights(env, {"it": 3})
    assert set(rewards_of(env, 3)) == {3}


def test_a_potential_keeps_the_phi_that_it_last_computed():
    env = alone(FLAT)
    env.reset()
    env.set_weights({"it": 5})
    assert [env.step(0)[1] for _ in range(4)] == [4, 0, 0, -5]


def test_a_bonus_keeps_its_memory():
    env = alone(rk.Bonus(rk.Constant(), decay=0.5, place=rk.Constant()))
    env.reset()
    env.step(0)
    env.set_weights({"it": 10})
    assert env.step(0)[1] == 5


def test_weights_inside_groups_schedules_and_first_active_can_be_set():
    group = rk.Reward({"first": rk.FirstActive({"one": ONE}), "it": rk.Scheduled(ONE, steps=2)})
    env = rk.shape(Visitors(), rk.Reward(per_agent={"stays": group}))
    env.reset()
    env.step({"stays": 0, "returns": 0})
    env.set_weights({"first.one": 7, "it": 6})
    infos = env.step(dict.fromkeys(env.agents, 0))[4]
    assert infos["stays"]["reward_terms"] == {"env": 1, "first": 7, "it": 3}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"it": 2, "itt": 1}, "Unknown weight 'itt'. Did you mean 'it'"),
        ({"it": np.nan}, "finite number"),
        ({"it": rk.Range(0, 1)}, "must be a number"),
        (2, "must be a dict"),
    ],
)
def test_a_bad_change_changes_nothing(weights, message):
    env = alone(ONE)
    with pytest.raises(rk.InputError, match=message):
        rk.set_weights(env, weights)
    assert rewards_of(env, 1) == [1]


def test_a_schedule_counts_steps_or_episodes():
    assert rewards_of(alone(rk.Scheduled(ONE, steps=4), Walk(2)), 6) == [1, 0.75, 0.5, 0.25, 0, 0]
    rising = rk.Scheduled(ONE, start=0, end=4, episodes=2)
    assert rewards_of(alone(rising, Walk(2)), 8) == [0, 0, 2, 2, 4, 4, 4, 4]


def test_a_scheduled_potential_still_sums_to_minus_its_first_phi():
    term = rk.Scheduled(rk.Potential(height, offset=2), steps=10)
    episodes = np.reshape(rewards_of(alone(term, gamma=0.5), 12), (3, 4))
    assert episodes @ 0.5 ** np.arange(4) == pytest.approx([-2, -2 * 0.6, -2 * 0.2])


def test_a_schedule_is_searched_saved_and_learned_live(tmp_path):
    space = rk.Reward({"it": rk.Scheduled(FLAT, end=rk.Range(0, 1), episodes=9, optional=True)})
    assert list(space.parameters()) == ["it.used", "it.end"]
    space.save(tmp_path / "reward.json")
    assert rk.Reward.load(tmp_path / "reward.json") == space
    reward = rk.Reward({"it": rk.Scheduled(ONE, episodes=2)})
    run = rk.train("FrozenLake-v1", reward, rk.QLearning(episodes=3))
    assert run.path == "live" and "'it'" in run.why
    assert run.terms["it"].tolist() == (run.lengths * [1, 0.5, 0]).tolist()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: rk.Scheduled(ONE), "either steps, episodes or fraction"),
        (lambda: rk.Scheduled(ONE, steps=1, episodes=1), "either steps, episodes or fraction"),
        (lambda: rk.Scheduled(ONE, steps=0), "steps must be above 0"),
        (lambda: rk.Scheduled(height, steps=1), "term must be a Feature"),
        (lambda: rk.Scheduled(ONE.replace(optional=True), steps=1), "to the Scheduled"),
        (lambda: alone(rk.Scheduled(FLAT, steps=1), gamma=None), "needs gamma"),
    ],
)
def test_a_bad_schedule_is_refused(build, message):
    with pytest.raises(rk.InputError, match=message):
        build()
