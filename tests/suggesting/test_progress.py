"""`fit_potential`: what it learns from demonstrations, and that a saved reward keeps it."""

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.suggesting import network


def walks(seed, count):
    """Straight walks of 0.05 a step to a random goal, which the observation shows."""
    rng, episodes = np.random.default_rng(seed), []
    for start, goal in rng.uniform(-1, 1, (count, 2, 2)):
        places = np.linspace(start, goal, int(np.linalg.norm(goal - start) / 0.05) + 2)
        episodes.append([{"at": place, "goal": goal, "mission": "go"} for place in places])
    return episodes


@pytest.fixture(scope="module")
def potential():
    return rk.fit_potential(walks(0, 60), horizon=20)


def test_it_carries_over_to_new_starts_and_goals(potential):
    seen = [obs for episode in walks(1, 20) for obs in episode]
    values = [potential.fn(rk.State(obs, {})) for obs in seen]
    wanted = [np.exp(-np.linalg.norm(obs["at"] - obs["goal"])) for obs in seen]
    assert np.abs(np.subtract(values, wanted)).mean() < 0.05


def test_a_saved_reward_holds_the_weights(potential, tmp_path):
    rk.Reward({"near": potential}).save(tmp_path / "reward.json")
    assert rk.Reward.load(tmp_path / "reward.json").terms["near"] == potential
    assert rk.fit_potential(walks(0, 60), horizon=20) == potential


def test_failures_are_far_from_success():
    good, bad = [[[x] for x in range(10)]] * 4, [[[-x] for x in range(1, 10)]] * 4
    near = rk.fit_potential(good, bad, horizon=10).fn
    assert near(rk.State([-6], {})) < 0.1 and near(rk.State([9], {})) > 0.9


def test_a_batch_gets_what_each_row_gets():
    episodes = np.random.default_rng(0).normal(size=(8, 20, 4)) / 20
    reward = rk.Reward({"near": rk.fit_potential(episodes)})

    def build():
        return rk.shape(gym.make("CartPole-v1"), reward, gamma=0.9)

    batch, played = rk.shape(gym.make_vec("CartPole-v1", 8, "sync"), reward, gamma=0.9), []
    for envs in (batch, gym.vector.SyncVectorEnv([build] * 8)):
        envs.reset(seed=0)
        played.append([envs.step(np.ones(8, int))[1] for _ in range(20)])
    assert np.allclose(*played) and np.std(played[0]) > 0


def test_the_gradients_are_the_errors_slopes():
    rng = np.random.default_rng(0)
    matrices = [rng.normal(size=shape) for shape in ((4, 5), (6, 1))]
    x, y = rng.normal(size=(7, 3)), rng.normal(size=7)

    def error():
        return np.mean((network._activations(matrices, x)[-1][:, 0] - y) ** 2) / 2

    for matrix, gradient in zip(matrices, network._gradients(matrices, x, y), strict=True):
        for index in np.ndindex(matrix.shape):
            before = error()
            matrix[index] += 1e-7
            assert (error() - before) / 1e-7 == pytest.approx(gradient[index], abs=1e-4)
            matrix[index] -= 1e-7


@pytest.mark.parametrize(
    ("successes", "message"),
    [
        ([[[0], [1]]] * 3, "at least 4 episodes"),
        ([[[0], [1]]] * 4 + [[]], "one or more observations"),
        ([[[0], [1]]] * 4 + [[[0, 1]]], "same size"),
        ([[[0], [np.nan]]] * 4, "NaN"),
        ([[[1], [1]]] * 4, "never change"),
        ([[[start]] * 9 for start in range(4)], "reuses its observation array"),
        ([1, 2, 3, 4], "must list episodes"),
        ([{"at": np.eye(3), "goal": np.eye(3)}] * 4, "an episode is a dict"),
    ],
)
def test_bad_demonstrations_are_named(successes, message):
    with pytest.raises(rk.InputError, match=message):
        rk.fit_potential(successes)


def test_the_horizon_cannot_be_searched():
    with pytest.raises(rk.InputError, match="horizon is never searched"):
        rk.fit_potential([[[0], [1]]] * 4, horizon=rk.Range(1, 3))


def test_goal_states_alone_may_stand_for_the_successes():
    near = rk.fit_potential([[[9]]] * 4, [[[x] for x in range(5)]] * 4).fn
    assert near(rk.State([2], {})) < 0.1 and near(rk.State([9], {})) > 0.9


def test_an_observation_that_is_too_short_is_named():
    with pytest.raises(rk.InputError, match="entry 2 of the observation, which has only 2"):
        network.Network([2], ["1 0"])(rk.State([0, 0], {}))
