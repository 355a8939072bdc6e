import gymnasium as gym
import pytest

import reward_kernels as rk
from reward_kernels import kernels
from reward_kernels.envs import delivery
from reward_kernels.wrappers import KernelReward

SLOPE = kernels.Linear(kernels.Position.grid(4, 4))


def test_the_kernel_is_applied_as_a_potential():
    env = KernelReward(gym.make("FrozenLake-v1", is_slippery=False), SLOPE, gamma=0.5, weight=6)
    env.reset(seed=0)
    right, right_again, back, into_hole = (env.step(action)[1] for action in (2, 2, 0, 1))
    assert [right, right_again, back, into_hole] == pytest.approx([0.5, 0, -1.5, -1])


def test_nested_kernels_get_their_own_names_on_any_interface():
    own = kernels.Linear(delivery.position(), rk.Info("package"))
    env = KernelReward(KernelReward(delivery.parallel_env(), own, gamma=1), 2 * own, gamma=1)
    env.reset()
    infos = env.step({"agent_1": 2, "agent_2": 0})[4]
    assert infos["agent_1"]["reward_terms"] == {"env": 0, "kernel": 0.125, "kernel_2": 0.25}
    assert infos["agent_2"]["reward_terms"] == {"env": 0, "kernel": 0, "kernel_2": 0}


def test_a_kernel_of_the_wrong_dimension_fails_at_the_first_reset():
    flat = kernels.Linear(delivery.position())
    env = KernelReward(delivery.gym_env(world="drone"), flat, gamma=0.99)
    with pytest.raises(rk.InputError, match="returned 3 coordinates, but this Linear has 2"):
        env.reset()
