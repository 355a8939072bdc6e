import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

import reward_kernels as rk
from reward_kernels import kernels
from reward_kernels.envs import delivery

VARIED = [
    {},
    {"order": "relay", "blockers": 2, "rotate": True, "observation": "state"},
    {"world": "drone", "size": 3, "handover_only": True},
]
RELAY = [2, 2, 2, 2, 1, 1, 1, 0, 2, 3, 2, 1]


@pytest.mark.filterwarnings("ignore:.*(bservation|NumPy array).*")
@pytest.mark.parametrize("options", VARIED)
def test_the_interfaces_pass_their_libraries_checks(options):
    check_env(gym.make("reward_kernels/Delivery-v0", **options).unwrapped, skip_render_check=True)
    parallel_api_test(rk.Env("reward_kernels/DecentralisedDelivery-v0", options)(), 100)
    parallel_seed_test(lambda: delivery.parallel_env(**options))
    api_test(delivery.env(**options), 100)
    env = delivery.parallel_env(**options)
    env.reset(seed=0)
    assert env.state() in env.state_space


@pytest.mark.parametrize("order", ["alternating", "relay"])
def test_the_three_interfaces_play_the_same_game(order):
    one, both, turns = (
        f(order=order) for f in (delivery.gym_env, delivery.parallel_env, delivery.env)
    )
    (_, info), _, _ = one.reset(), both.reset(), turns.reset()
    for action in delivery.shortest_delivery(delivery.Setting(order=order).rules):
        mover = f"agent_{info['turn']}"
        assert turns.agent_selection == mover
        assert both.agents == ["agent_1", "agent_2"]
        obs, reward, terminated, _, info = one.step(action)
        seen, rewards, *_ = both.step({"agent_1": 0, "agent_2": 0, mover: action})
        turns.step(action)
        for number, agent in enumerate(seen, 1):
            assert np.array_equal(seen[agent][:-1], obs[:-1])
            assert np.array_equal(seen[agent], turns.observe(agent))
            assert seen[agent][-1, 0] == number
            assert rewards[agent] == turns.rewards[agent] == reward
    assert terminated
    assert not both.agents


def test_each_agents_share_metric_is_its_fraction_of_the_packages_moves():
    env = delivery.gym_env(order="relay")
    env.reset()
    infos = [env.step(action)[4] for action in RELAY]
    fractions = [
        np.mean([i[key] for i in infos if key in i]) for key in env.metadata["metrics"][:2]
    ]
    assert fractions == pytest.approx([5 / 6, 1 / 6])
    assert [infos[0]["progress"], infos[-1]["progress"]] == [0.0, 1.0]


def test_rendering_shows_the_holder_and_every_layer():
    env = delivery.gym_env(world="drone", size=3, render_mode="ansi")
    env.reset()
    env.step(2)
    assert env.render() == ".## ... ...\nA#2 ... ...\n### ... ..G\n"
    env = delivery.parallel_env(render_mode="rgb_array")
    env.reset()
    before = env.render()
    env.step({"agent_1": 2, "agent_2": 0})
    assert (before.shape, before.dtype) == ((160, 160, 3), np.uint8)
    assert (before != env.render()).any()


def test_a_bad_action_and_a_step_after_the_end_are_refused():
    env = delivery.gym_env(order="relay")
    env.reset()
    for action in (4, -1, None, np.array([1, 1])):
        with pytest.raises(rk.InputError, match="one action from 0 to 3"):
            env.step(action)
    for action in RELAY:
        env.step(np.int64(action))
    with pytest.raises(rk.InputError, match="call reset"):
        env.step(0)


def test_mors_adds_a_gradient_once_for_each_cell_and_each_agents_pickup():
    env = rk.shape(delivery.gym_env(order="relay"), delivery.mors())
    env.reset()
    terms = [env.step(action)[4]["reward_terms"] for action in RELAY]
    assert [step for step, received in enumerate(terms) if received["pickup"] == 0.62] == [1, 10]
    # Row plus column sums to 100 over the grid. Steps 8 and 11 arrive at (4, 3) again.
    expected = np.array([1, 2, 3, 4, 5, 6, 7, 0, 7, 6, 0, 8]) / 100
    assert [received["gradient"] for received in terms] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("make", "extra"),
    [(delivery.gym_env, {"rotate": True}), (delivery.parallel_env, {"handover_only": True})],
)
def test_the_table_and_the_live_env_give_the_same_run(make, extra):
    options = {"size": 3, "order": "relay", **extra}
    fetch = kernels.InverseRadial(delivery.position("mover", size=3), rk.Info("package"), noise=0.1)
    reward = rk.Reward(
        {**delivery.paper_bonus(decay=0.5, size=3).terms, "fetch": rk.Potential(fetch)}
    )

    class Undeclared(type(make())):
        pass

    learner = rk.QLearning(alpha=0.5, episodes=150)
    fast = rk.train(lambda: make(**options), reward, learner)
    live = rk.train(lambda: Undeclared(**options), reward, learner)
    assert (fast.path, live.path) == ("compiled", "live")
    assert fast.metrics["progress"].max() > 0
    assert np.array_equal(fast.lengths, live.lengths)
    for name in fast.metrics:
        np.testing.assert_allclose(fast.metrics[name], live.metrics[name], atol=1e-12)
