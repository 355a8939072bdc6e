"""The error rates of the sequential test, on simulated scores whose true means are known."""

import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.search.plan import Plan
from reward_kernels.search.pruning import Patience
from reward_kernels.search.selection.decision import SequentialTest

TWO = rk.Objective("final_return"), rk.Objective("mean_return")
LIMIT = (rk.Limit("final_length", at_most=10),)


def sequential(objectives=TWO, constraints=(), race=5):
    seeds, rest = {"race": race}, ("tpe", 4, 4, Patience(0, 0), "live", "", 0, 0.0)
    return SequentialTest(Plan(objectives, constraints, None, [], 0, seeds, *rest))


def decide(test, challenger, rivals):
    """Whether the challenger wins, and on how many seeds."""
    for seeds in test.looks:
        runs = challenger[:seeds], [rival[:seeds] for rival in rivals]
        if (won := test.win(*runs)) or not test.may_win(*runs):
            break
    return bool(won), seeds


def win_rate(test, gains, rivals=((0, 0, 0),), count=400):
    rng = np.random.default_rng(0)

    def draw(shift):
        return rng.normal(np.add(10, shift), 1, (test.looks[-1], 3))

    return np.mean([decide(test, draw(gains), list(map(draw, rivals)))[0] for _ in range(count)])


@pytest.mark.parametrize(("objectives", "race"), [(TWO[:1], 5), (TWO, 2), (TWO, 5), (TWO, 30)])
def test_a_placebo_seldom_wins(objectives, race):
    assert win_rate(sequential(objectives, race=race), (0, 0, 0)) <= 0.035


def test_a_gain_that_the_challengers_own_learner_has_too_is_no_win():
    assert win_rate(sequential(), (3, 3, 0), [(0, 0, 0), (3, 3, 0)], 300) <= 0.03


@pytest.mark.parametrize(("gains", "power"), [((2, 0, 0), 0.95), ((0, 2, 0), 0.8)])
def test_a_gain_of_two_standard_deviations_is_found_against_both_rivals(gains, power):
    assert win_rate(sequential(), gains, [(0, 0, 0)] * 2, 300) >= power


@pytest.mark.parametrize(("tolerance", "loss"), [(None, 2), (0.5, 0.5), (0, 0.1)])
def test_a_later_gain_never_buys_a_loss_beyond_the_tolerance(tolerance, loss):
    test = sequential((TWO[0].replace(tolerance=tolerance), TWO[1]))
    assert win_rate(test, (-loss, 10, 0)) <= 0.05


def test_a_gain_within_a_given_tolerance_is_a_tie():
    test = sequential((TWO[0].replace(tolerance=4),))
    assert win_rate(test, (2, 0, 0), count=100) < 0.05
    assert win_rate(test, (6, 0, 0), count=100) > 0.95


def test_a_clear_case_ends_at_the_first_look():
    wins, fails = np.full((20, 2), 1.0), np.zeros((20, 2))
    assert decide(sequential(), wins, [fails]) == (True, 5)
    assert decide(sequential(), fails, [wins]) == (False, 5)
    assert decide(sequential(), wins, [wins]) == (False, 5)


def test_runs_that_fail_now_and_then_are_not_taken_for_a_tie():
    rng, baseline = np.random.default_rng(0), np.tile([1.0, 0.0], (20, 1))
    erratic = (np.stack([rng.random(20) > 0.2, np.ones(20)], axis=1) for _ in range(300))
    assert np.mean([decide(sequential(), one, [baseline])[0] for one in erratic]) <= 0.05


def test_a_limit_must_be_shown_to_hold_and_beats_any_objective():
    test = sequential(constraints=LIMIT)
    assert win_rate(test, (5, 5, 0.05), [(0, 0, -3)]) <= 0.03
    assert win_rate(test, (5, 5, -2), [(0, 0, -3)], 100) > 0.95
    assert win_rate(test, (-5, -5, -2), [(0, 0, 2)], 100) > 0.95
    assert win_rate(test, (0, 0, -0.5), [(0, 0, -0.5)]) <= 0.03


def test_the_default_tolerance_is_no_smaller_than_the_spread_or_a_hundredth_of_the_mean():
    runs = np.random.default_rng(0).normal([0, 1000], 1, (20, 2))
    spread, scale = sequential().tolerances(runs)
    assert runs[:, 0].std(ddof=1) < spread < 1.25 * runs[:, 0].std(ddof=1)
    assert scale == pytest.approx(runs[:, 1].mean() / 100)
