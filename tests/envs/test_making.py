import gymnasium as gym
import pytest
from pettingzoo import AECEnv, ParallelEnv

import reward_kernels as rk
from reward_kernels.envs.making import make


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("Taxi-v4", gym.Env),
        ("minigrid:MiniGrid-Empty-5x5-v0", gym.Env),
        ("reward_kernels/Transport-v0", ParallelEnv),
        ("reward_kernels.envs.transport:env", AECEnv),
        ("reward_kernels.envs:transport", ParallelEnv),
        ("classic/tictactoe-v3", AECEnv),
        ("pettingzoo.classic.tictactoe:tictactoe", AECEnv),
    ],
)
def test_ids_and_import_paths_name_envs(name, kind):
    assert isinstance(make(name), kind)


@pytest.mark.parametrize(
    ("factory", "cause"),
    [
        ("FrozenLak-v1", "Did you mean 'FrozenLake-v1'"),
        ("no_such_module:Env-v0", "Cannot import"),
        (rk.Env("Taxi-v4", {"colour": 1}), "Cannot build.*colour"),
        (gym.make("Taxi-v4"), "a function that builds the env"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_an_env_that_cannot_be_built_names_the_cause(factory, cause):
    with pytest.raises(rk.InputError, match=cause):
        make(factory)


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ({"is_slippery": rk.Choice([False, True])}, "options.is_slippery"),
        ({"reward_schedule": [1, rk.Range(-1, 0), 0]}, "options.reward_schedule.1"),
    ],
)
def test_a_range_or_choice_is_never_handed_to_the_env(options, path):
    with pytest.raises(rk.InputError, match=f"search space, over {path}. Pass it to tune"):
        make(rk.Env("FrozenLake-v1", options))
