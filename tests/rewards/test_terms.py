import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk


class Mdp(gym.Env):
    """A deterministic walk that a test can place anywhere. The last state is terminal."""

    def __init__(self, states):
        self.observation_space, self.action_space = (
            gym.spaces.Discrete(states),
            gym.spaces.Discrete(3),
        )

    def reset(self, *, seed=None, options=None):
        return options["at"], {}

    def step(self, action):
        to, reward = action
        return to, reward, to == self.observation_space.n - 1, False, {}


def rewards_of(term, to, reward=0.0):
    env = rk.shape(Mdp(5), rk.Reward({"term": term}), gamma=0.9)
    env.reset(options={"at": 1})
    return env.step((to, reward))[4]["reward_terms"]["term"]


def test_a_feature_adds_its_weight_times_its_value():
    assert rewards_of(rk.Feature(lambda t: t.next_obs - t.obs + t.reward, -2), 3, 0.5) == -5


def test_a_potential_adds_the_discounted_difference_and_is_zero_at_the_end():
    term = rk.Potential(lambda s: s.obs, weight=2, offset=1)
    assert rewards_of(term, 3) == pytest.approx(0.9 * 7 - 3)
    assert rewards_of(term, 4) == -3


@pytest.mark.parametrize(("to", "expected"), [(3, 10 * 3), (2, 20 * 2), (1, -1 * 1)])
def test_only_the_first_active_feature_is_rewarded(to, expected):
    features = {
        "far": rk.Feature(lambda t: t.next_obs > 2, 10),
        "moved": rk.Feature(lambda t: t.next_obs != t.obs, 20),
    }
    assert (
        rewards_of(rk.FirstActive(features, otherwise=-1, scale=lambda t: t.next_obs), to)
        == expected
    )


def optimal_policy(probabilities, rewards, gamma):
    values = np.zeros(len(probabilities) + 1)
    for _ in range(400):
        q = (probabilities * (rewards + gamma * values)).sum(axis=2)
        values[:-1] = q.max(axis=1)
    return q.argmax(axis=1).tolist()


@pytest.mark.parametrize(("kind", "changes"), [(rk.Potential, False), (rk.Bonus, True)])
def test_a_potential_keeps_the_optimal_policy_of_random_mdps_and_a_bonus_does_not(kind, changes):
    rng, changed = np.random.default_rng(0), 0
    for _ in range(40):
        probabilities = rng.dirichlet(np.full(6, 0.3), (5, 3))
        rewards, phi = rng.normal(size=probabilities.shape), rng.normal(0, 5, 6)
        term = kind(lambda s, phi=phi: phi[s.obs], rng.normal(), rng.random())
        env = rk.shape(Mdp(6), rk.Reward({"term": term}), gamma=0.9)
        shaped = np.empty_like(rewards)
        for at, action, to in np.ndindex(rewards.shape):
            env.reset(options={"at": at})
            shaped[at, action, to] = env.step((to, rewards[at, action, to]))[1]
        changed += optimal_policy(probabilities, shaped, 0.9) != optimal_policy(
            probabilities, rewards, 0.9
        )
    assert bool(changed) == changes
