import dataclasses

import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.envs import transport
from reward_kernels.learners.task import Task
from reward_kernels.search.objectives import as_objectives


@pytest.fixture(scope="module")
def run():
    """Twenty episodes: returns of 0 to 19, and lengths of 40 down to 21."""
    reward = transport.event_reward({"home": 1, "stayed": -1})
    lengths = 40 - np.arange(20)
    return dataclasses.replace(
        rk.train(transport.gym_env, reward, rk.QLearning(episodes=20)),
        returns=np.arange(20.0),
        lengths=lengths,
        ends=lengths.cumsum(),
        incentive=np.full(20, 2.0),
        metrics={"share": np.array([np.nan, 0.5] * 10)},
        step_budget=999,
    )


def longest(run):
    return run.lengths.max()


@pytest.mark.parametrize(
    ("objective", "figure", "sign"),
    [
        (rk.Objective("final_return"), 14.5, -1),
        (rk.Objective("mean_return"), 9.5, -1),
        (rk.Objective("final_length", last=1), 21, 1),
        (rk.Objective("mean_length", direction="maximize"), 30.5, -1),
        (rk.Objective("terms"), 3, 1),
        (rk.Objective("incentive"), 40, 1),
        (rk.Objective("incentive", last=3), 6, 1),
        (rk.Objective("steps_to_threshold", threshold=2, last=3), 40 + 39 + 38 + 37, 1),
        (rk.Objective("steps_to_threshold", threshold=19, last=3), 999, 1),
        (rk.Objective("share"), 0.5, -1),
        (rk.Objective(longest), 40, -1),
    ],
)
def test_each_objective_by_hand(run, objective, figure, sign):
    assert (objective(run), objective.sign) == (figure, sign)


def test_a_threshold_defaults_to_the_envs_own():
    assert rk.Objective("steps_to_threshold").fitted_to(Task("FrozenLake-v1")).threshold == 0.7
    with pytest.raises(rk.InputError, match="needs a threshold"):
        rk.Objective("steps_to_threshold").fitted_to(Task("CliffWalking-v1"))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "one or more"),
        (["terms", "terms"], "different names"),
        ({"name": "terms", "tolerence": 1}, "Did you mean 'tolerance'"),
        ({"name": "terms", "tolerance": -1}, "at least 0"),
        ({"name": "terms", "direction": "up"}, "Unknown direction"),
        (3, "a name or a function"),
    ],
)
def test_bad_objectives_name_the_cause(given, cause):
    with pytest.raises(rk.InputError, match=cause):
        as_objectives(given)


def test_an_objective_that_is_not_a_number_is_named(run):
    with pytest.raises(rk.InputError, match=r"'<lambda>' failed.*nan"):
        rk.Objective(lambda run: np.nan)(run)
