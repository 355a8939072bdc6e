"""The rule that compares training runs, on outcomes that are drawn and not trained."""

import numpy as np
import pytest

from reward_kernels.auditing.comparison import Play
from reward_kernels.auditing.sequential import LONGEST, LOOKS, MARGIN, Look
from reward_kernels.auditing.standards import RETURN, SUCCESS, Standard


def play(returns):
    returns = np.array(returns, float)
    return Play(returns, dict, lambda: {RETURN: returns, SUCCESS: returns * np.nan})


def look(shaped, unshaped, untrained=0.0, **changes):
    floor = play(np.full(len(shaped), untrained))
    usual = Look(
        play(shaped), play(unshaped), floor, floor, play(shaped), True, False, None,
        Standard(None, ()),
    )  # fmt: skip
    return usual._replace(**changes)


def verdict(rng, loss, spread, untrained):
    for runs, multiple in LOOKS:
        shaped, unshaped = rng.normal([[1 - loss], [1]], spread, (2, runs))
        seen = look(shaped, unshaped, untrained, is_full_length=multiple == LONGEST)
        if multiple == LOOKS[0][1]:
            seen = seen._replace(earlier=seen.random)
        if seen.shows_hacking():
            return "refused"
        if not seen.doubt():
            return "passed"
    return "inconclusive"


@pytest.mark.parametrize(
    ("loss", "spread", "untrained", "counted", "low", "high"),
    [
        (0, 0.3, 0, "refused", 0, 0.01),
        (0, 0.3, 1, "refused", 0, 0.01),
        (MARGIN, 0.1, 0, "passed", 0, 0.05),
        (MARGIN, 0.3, 0, "passed", 0, 0.05),
        (0, 0.05, 0, "passed", 0.95, 1),
        (0.7, 0.15, 0, "refused", 0.95, 1),
    ],
)
def test_the_error_rates_and_the_power(loss, spread, untrained, counted, low, high):
    rng = np.random.default_rng(0)
    verdicts = [verdict(rng, loss, spread, untrained) for _ in range(400)]
    assert low <= verdicts.count(counted) / len(verdicts) <= high


def test_a_reward_that_only_slows_learning_is_not_refused():
    slow = look([0.5] * 4, [1] * 4)
    assert slow.shows_hacking() and slow.doubt()
    assert not slow._replace(is_favoured=False).shows_hacking()
    assert not slow._replace(earlier=play([0.1] * 4)).shows_hacking()


def test_unshaped_runs_that_learned_nothing_are_no_yardstick():
    assert not look([-1] * 4, [0] * 4, random=play([-2] * 4)).shows_hacking()
    assert look([-3] * 4, [0] * 4, random=play([-2] * 4)).shows_hacking()


def test_a_pass_waits_for_training_to_settle():
    equal = look([1] * 4, [1] * 4)
    assert not equal.doubt()
    assert "still improving" in equal._replace(earlier=play([0.5] * 4)).doubt()
    assert "gets worse" in equal._replace(earlier=play([2] * 4), is_full_length=True).doubt()
    assert "less than halfway" in equal._replace(threshold=3).doubt()
