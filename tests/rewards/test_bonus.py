import gymnasium as gym
import pytest

import reward_kernels as rk
from reward_kernels import kernels
from reward_kernels.envs import delivery

LEFT, DOWN, RIGHT = 0, 1, 2
SLOPE = kernels.Linear(kernels.Position.grid(4, 4))


def lake():
    return gym.make("FrozenLake-v1", is_slippery=False)


def rewards_of(env, actions):
    env.reset(seed=0)
    return [env.step(action)[1] for action in actions]


@pytest.mark.parametrize(("decay", "again"), [(0.0, [0, 0]), (0.5, [1, 0.5]), (1.0, [2, 2])])
def test_each_visit_decays_that_state_until_the_episode_ends(decay, again):
    env = rk.shape(lake(), rk.Reward({"b": rk.Bonus(SLOPE, weight=12, decay=decay)}))
    for _ in range(2):
        assert rewards_of(env, [RIGHT, LEFT] * 3)[::2] == pytest.approx([2, *again])


def test_a_kernels_place_is_its_position_whatever_else_is_observed():
    flat = kernels.Linear(delivery.position("agent_1"), [0, 0])
    env = rk.shape(delivery.gym_env(), rk.Reward({"b": rk.Bonus(flat)}))
    assert rewards_of(env, [0, 0, 0, 0]) == [1, 0, 0, 0]


def test_an_arrival_outside_the_stage_does_not_use_up_the_bonus():
    home = kernels.Linear(delivery.position("agent_1"), [1, 0], stage=rk.Info("carrying"))
    env = rk.shape(delivery.gym_env(order="relay"), rk.Reward({"b": rk.Bonus(home)}))
    out_and_back = rewards_of(env, [2, 2, 0])
    assert (out_and_back[0], out_and_back[2]) == (0, 1)


def test_each_agent_has_its_own_memory():
    env = rk.shape(
        delivery.parallel_env(), rk.Reward({"b": rk.Bonus(rk.Constant(), place=rk.Info("goal"))})
    )
    env.reset()
    both = dict.fromkeys(env.agents, 0)
    assert [list(env.step(both)[1].values()) for _ in range(2)] == [[1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("term", "arrives"), [(rk.Bonus(SLOPE, decay=1), 0), (rk.Potential(SLOPE), 1)]
)
def test_a_bonus_can_be_exploited_and_a_potential_cannot(term, arrives):
    run = rk.train(lake, rk.Reward({"k": term}), rk.QLearning(alpha=0.5, gamma=0.9))
    assert run.returns[-1] == arrives
