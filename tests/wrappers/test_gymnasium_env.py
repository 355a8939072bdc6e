import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import reward_kernels as rk
from reward_kernels.interaction.task import agents_of
from reward_kernels.wrappers import FeatureReward
from reward_kernels.wrappers.views import as_parallel
from tests.wrappers.interfaces import foraging, pole
from tests.wrappers.playing import FEATURE, GAMMA, POTENTIAL, REWARD, assert_shaped_correctly, play
from tests.wrappers.stubs import Pair, Walk


def place(s):
    return s.env.unwrapped.obs[0] + 1


def rewards_of(env, steps=3, action=0):
    env.reset()
    return [env.step(action)[1] for _ in range(steps)]


@pytest.mark.parametrize(
    ("terminated", "truncated", "last"), [(True, False, -3), (False, True, -1), (True, True, -3)]
)
def test_the_potential_is_kept_only_at_a_time_limit(terminated, truncated, last):
    reward = rk.Reward({"place": rk.Potential(place)}, env_weight=0)
    assert rewards_of(rk.shape(Walk(3, terminated, truncated), reward, gamma=0.5)) == [
        0,
        -0.5,
        last,
    ]


def test_an_env_may_reuse_its_observation_and_its_info():
    walk = Walk()
    env = FeatureReward(walk, lambda t: t.next_obs[0] - t.obs[0])
    env.reset()
    infos = [env.step(0)[4] for _ in range(3)]
    assert [(info["at"], info["reward_terms"]["feature"]) for info in infos] == [
        (1, 1),
        (2, 1),
        (3, 1),
    ]
    assert walk.info == {"at": 3}


def test_a_wrapper_pickled_in_mid_episode_reads_its_own_env():
    env = rk.shape(Walk(9), rk.Reward({"place": rk.Potential(place)}, env_weight=0), gamma=1)
    rewards_of(env, 2)
    clone = pickle.loads(pickle.dumps(env))
    assert [clone.step(0)[1] for _ in range(3)] == [1, 1, 1]
    assert env.unwrapped.obs[0] == 2


def test_the_env_is_never_cloned():
    class Unique(Walk):
        def __reduce_ex__(self, protocol):
            raise AssertionError("cloned")

    assert rewards_of(FeatureReward(Unique(), rk.Constant())) == [2, 2, 2]


def test_a_change_between_two_of_ours_is_a_term_of_its_own():
    inner = gym.wrappers.TransformReward(FeatureReward(Walk(), rk.Constant()), lambda r: 10 * r)
    env = rk.shape(inner, rk.Reward({"seen": rk.Feature(lambda t: t.reward)}, env_weight=3))
    env.reset()
    _, reward, _, _, info = env.step(0)
    assert info["reward_terms"] == {"env": 3, "feature": 1, "other_wrappers": 18, "seen": 1}
    assert (reward, info["env_reward"]) == (23, 1)


def test_gymnasium_rebuilds_a_stack_from_its_spec():
    env = rk.shape(pole(), rk.Reward({"height": POTENTIAL}), gamma=GAMMA)
    env = rk.shape(env, rk.Reward({"effort": FEATURE}, env_weight=0.5))
    assert_shaped_correctly(play(gym.make(env.spec)), play(pole()))
    vector = gym.make_vec(env.spec, 2, "sync")
    assert_shaped_correctly(play(vector), play(gym.vector.SyncVectorEnv([pole] * 2)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["CartPole-v1", "Taxi-v4", "Pendulum-v1", "FrozenLake-v1"])
def test_the_checkers_pass(name):
    check_env(rk.shape(gym.make(name), REWARD, gamma=GAMMA), skip_render_check=True)
    sb3_check_env(rk.shape(gym.make(name), REWARD, gamma=GAMMA))


def test_a_list_env_gives_each_agent_its_own_reward():
    second = rk.Reward({"joint": rk.Feature(lambda t: t.actions[0] + t.obs + t.agent)})
    env = rk.shape(Pair(), rk.Reward(per_agent={"1": second}))
    env.reset()
    _, rewards, _, _, info = env.step((1, 1))
    assert (rewards, info["env_reward"]) == ([1, 12], [1, 0])
    assert info["reward_terms"] == [{"env": 1}, {"env": 0, "joint": 12}]


def test_an_agent_of_a_list_env_gets_no_reward_after_its_end():
    reward = rk.Reward({"c": rk.Potential(rk.Constant())}, env_weight=0)
    env = rk.shape(Pair(ends=(1, 3)), reward, gamma=1)
    assert rewards_of(env, action=(0, 0)) == [[-1, 0], [0, 0], [0, -1]]
    view = as_parallel(env)
    view.reset()
    view.step({0: 1, 1: 1})
    assert view.agents == [1] and view.step({1: 0})[4][1]["env_reward"] == 1


@pytest.mark.parametrize("listed", [True, False])
def test_tuple_spaces_are_read_as_the_reward_says(listed):
    fits, misfits = (lambda s: s.obs + 0), (lambda s: s.obs[1])
    if not listed:
        fits, misfits = misfits, fits
    env = rk.shape(Pair(listed), rk.Reward({"p": rk.Potential(fits)}, env_weight=0), gamma=1)
    assert rewards_of(env, 1, (0, 0)) == [[1, 1] if listed else 1]
    with pytest.raises(rk.TermError, match="'p'"):
        rewards_of(
            rk.shape(Pair(listed), rk.Reward({"p": rk.Potential(misfits)}), gamma=1), 1, (0, 0)
        )


def test_a_list_without_tuple_spaces_is_refused():
    env = FeatureReward(gym.wrappers.TransformReward(Walk(), lambda r: [r, r]), rk.Constant())
    with pytest.raises(rk.InputError, match="spaces are Tuples"):
        rewards_of(env)


def test_a_reward_in_an_array_of_one_is_a_number():
    env = gym.wrappers.TransformReward(Walk(), lambda r: np.array([r]))
    assert rewards_of(FeatureReward(env, rk.Constant())) == [2, 2, 2]


def test_learners_know_the_agents_of_a_gymnasium_env():
    assert agents_of(foraging()) == agents_of(Pair()) == [0, 1]
    assert agents_of(pole()) == agents_of(Pair(listed=False)) == [None]


def test_tabular_q_learns_for_each_agent_of_a_list_env():
    run = rk.train(Pair, None, rk.QLearning(episodes=200, epsilon_decay=0.95))
    assert run.returns[-1] == 3
    assert (run.policy(0, agent=0), run.policy(10, agent=1)) == (1, 0)


class ResetsThroughAHelper(gym.Wrapper):
    def reset(self, **options):
        return self._start(**options)

    def _start(self, **options):
        return self.env.reset(**options)


class Sign(gym.RewardWrapper):
    def reward(self, reward):
        return np.sign(reward)


def test_wrappers_outside_are_found_past_a_helper_method():
    def shaped():
        reward = rk.Reward({"flat": rk.Potential(rk.Constant(), 10)})
        return ResetsThroughAHelper(rk.shape(gym.make("CartPole-v1"), reward, gamma=0.9))

    env = gym.wrappers.MaxAndSkipObservation(shaped(), 4)
    env.reset(seed=0)
    _, reward, _, _, info = env.step(0)
    assert (reward, info["env_reward"]) == (pytest.approx(3), 4)
    with pytest.raises(rk.InputError, match="Sign applies a nonlinear function"):
        Sign(shaped()).reset(seed=0)
