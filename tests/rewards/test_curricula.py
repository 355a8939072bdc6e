"""Schedules that wait, follow a curve, wait for success or span a whole training."""

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk

ONE = rk.Feature(rk.Constant())


class Errand(gym.Env):
    """Two steps. The last action says whether the episode is a success."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at += 1
        return self.at, 0.0, self.at == 2, False, {"is_success": bool(action)}


def played(term, outcomes):
    env, rewards = rk.shape(Errand(), rk.Reward({"term": term})), []
    for outcome in outcomes:
        env.reset()
        rewards += [env.step(outcome)[1], env.step(outcome)[1]]
    return rewards


@pytest.mark.parametrize(
    ("curve", "middle"),
    [("linear", 0.25), ("cosine", 0.1464), ("exponential", 0.6907), ("step", 0), (np.sqrt, 0.5)],
)
def test_a_schedule_waits_and_then_follows_its_curve(curve, middle):
    rewards = played(rk.Scheduled(ONE, start=0, end=2, steps=4, delay=2, curve=curve), [0] * 4)
    assert rewards[:3] == [0, 0, 0] and rewards[6:] == pytest.approx([2, 2])
    assert rewards[3] == pytest.approx(2 * middle, abs=1e-3)


def test_a_schedule_moves_on_once_enough_of_the_last_twenty_episodes_succeed():
    outcomes = [1] * 9 + [0] * 20 + [1] * 10 + [0] * 3
    assert played(rk.Scheduled(ONE, success=0.5, steps=4), outcomes)[:-6] == [1] * 78
    assert played(rk.Scheduled(ONE, success=0.5, steps=4), outcomes)[-6:] == [
        1,
        0.75,
        0.5,
        0.25,
        0,
        0,
    ]
    assert played(rk.Scheduled(ONE, success=0.5), outcomes)[-8:] == [1, 1] + [0] * 6
    failed = rk.Scheduled(ONE, success=0.5, succeeded=lambda t: t.action == 0)
    assert played(failed, outcomes).index(0) == 2 * 19


def test_a_fraction_spans_the_training_of_tabular_q():
    reward = rk.Reward({"help": rk.Scheduled(ONE, fraction=0.5, delay=0.25)})
    run = rk.train(Errand, reward, rk.QLearning(episodes=8))
    assert run.terms["help"].tolist() == [2, 2, 2, 1.5, 1, 0.5, 0, 0]


@pytest.mark.parametrize("copies", [1, 4])
def test_a_fraction_spans_the_training_of_sb3_whatever_the_copies(copies):
    from stable_baselines3 import A2C
    from stable_baselines3.common.vec_env import DummyVecEnv

    reward = rk.Reward({"help": rk.Scheduled(ONE, fraction=0.5, curve="step")})
    run = rk.train(Errand, reward, rk.SB3("A2C", steps=32, copies=copies, n_steps=4))
    assert run.terms["help"].tolist() == [2] * 8 + [0] * 8
    envs = rk.shape(DummyVecEnv([Errand] * copies), reward)
    A2C("MlpPolicy", envs, n_steps=4).learn(32, rk.ShapingCallback())
    assert envs.shaping.terms["help"].steps == 16 / copies


def test_a_fraction_with_no_known_length_is_an_error():
    with pytest.raises(rk.TermError, match="fraction of training, whose length is not known"):
        played(rk.Scheduled(ONE, fraction=0.5), [0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 1, "fraction": 0.5}, "either steps, episodes or fraction"),
        ({"fraction": 2}, "fraction must be at most 1"),
        ({"steps": 1, "curve": "cosin"}, "Did you mean 'cosine'"),
        ({"success": 80}, "success must be at most 1"),
        ({"steps": 1, "succeeded": bool}, "only with success"),
    ],
)
def test_bad_input_names_the_cause(options, cause):
    with pytest.raises(rk.InputError, match=cause):
        rk.Scheduled(ONE, **options)
