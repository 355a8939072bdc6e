import math

import pytest

from reward_kernels import Choice, InputError, Range


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((1, 1), "empty"),
        ((2, 1), "empty"),
        ((0, 1, True), "above 0"),
        ((0, math.inf), "finite number"),
        ((math.nan, 1), "finite number"),
        (("0", 1), "finite number"),
    ],
)
def test_a_range_that_cannot_be_searched_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Range(*arguments)


def test_the_middle_of_a_log_range_is_its_geometric_mean():
    assert Range(1e-4, 1e-2, log=True).at(0.5) == pytest.approx(1e-3)


def test_an_integer_range_gives_each_number_an_equal_fraction():
    drawn = [Range(1, 4, integer=True).at((i + 0.5) / 100) for i in range(100)]
    assert [drawn.count(number) for number in (1, 2, 3, 4)] == [25] * 4


@pytest.mark.parametrize("span", [Range(-2, 5), Range(0.01, 30, log=True)])
def test_share_undoes_at(span):
    assert span.share(span.at(0.3)) == pytest.approx(0.3)
    assert (span.at(0), span.at(1)) == pytest.approx((span.low, span.high))


def test_options_that_are_not_plain_are_numbered():
    choice = Choice([abs, round])
    assert choice.labels == (0, 1)
    assert choice[1] is round


@pytest.mark.parametrize("options", [[], "abc", 3, [1, 1]])
def test_a_choice_needs_distinct_options(options):
    with pytest.raises(InputError, match="Choice"):
        Choice(options)
