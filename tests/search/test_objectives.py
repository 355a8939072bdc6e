import dataclasses

import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.core import serialization
from reward_kernels.envs import transport
from reward_kernels.interaction.task import Task
from reward_kernels.search.curves import curve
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


def in_steps(run, returns, lengths, **more):
    arrays = {"returns": np.array(returns, float), "lengths": np.array(lengths)}
    return dataclasses.replace(run, budget_unit="steps", **arrays, **more)


def test_short_episodes_do_not_outweigh_long_ones_where_the_budget_is_in_steps(run):
    lengths = [2] * 300 + [100] * 14
    run = in_steps(run, lengths, lengths, metrics={"won": np.array(lengths) // 100.0})
    for name in ("return", "length"):
        assert rk.Objective(f"final_{name}")(run) == pytest.approx(100)
        assert rk.Objective(f"mean_{name}")(run) == pytest.approx(0.3 * 2 + 0.7 * 100)
    assert rk.Objective("won")(run) == pytest.approx(1)
    assert rk.Objective("final_return", last=28)(run) == 51
    assert curve(run, run.returns, 10) == pytest.approx([2] * 3 + [100] * 7)
    assert rk.Objective("mean_return", definition=1)(run) == 2000 / 314
    assert rk.Objective("final_return", definition=1)(run) == (1400 + 17 * 2) / 31


def test_quick_successes_count_as_much_as_slow_failures(run):
    run = in_steps(run, [1, 0] * 500, [10, 190] * 500)
    assert rk.Objective("final_return")(run) == pytest.approx(0.5)
    assert rk.Objective("mean_return")(run) == pytest.approx(0.5)


def test_a_curve_over_episodes(run):
    assert curve(run, run.returns, 4) == [2, 7, 12, 17]
    assert curve(run, run.returns[:2], 4) == [0, 0, 1, 1]
    assert curve(run, run.returns[:0], 4) == []


def test_the_first_definition_averages_a_flag_over_infos(run):
    flags = {"metrics": {"won": np.ones(20)}, "metric_means": {"won": np.full(20, 0.25)}}
    run = dataclasses.replace(run, **flags)
    assert (rk.Objective("won")(run), rk.Objective("won", definition=1)(run)) == (1, 0.25)


@pytest.mark.parametrize(
    "given", ["eval_return", "success_rate", rk.Metric("x"), lambda run: run.evaluation.returns[0]]
)
def test_a_missing_evaluation_is_named(run, given):
    (objective,) = as_objectives(given)
    assert objective.needs_evaluation != callable(objective.name)
    with pytest.raises(rk.InputError, match=r"evaluation=Evaluation\(\)"):
        objective(run)


def test_metrics_have_distinct_labels_and_are_stored_whole():
    total = rk.Metric("a:b", "sum", "minimize", tolerance=2)
    table = {"key": "a:b", "over": "sum", "direction": "minimize", "tolerance": 2}
    objectives = as_objectives([rk.Metric("a:b"), table])
    assert [(one.label, one.sign) for one in objectives] == [("a:b", -1), ("sum(a:b)", 1)]
    assert objectives[1] == total == serialization.decode(serialization.encode(total))
    assert repr(rk.Metric("terms").replace(tolerance=1)) == "Metric('terms', tolerance=1)"
    with pytest.raises(rk.InputError, match="over"):
        rk.Metric("energy", over="median")
