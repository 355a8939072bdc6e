import numpy as np
import pytest
from scipy import stats

from reward_kernels.search.plan import pool_seeds
from reward_kernels.search.ranking import Score, preferred, standings, undominated
from reward_kernels.search.study import POOLS


def test_the_interval_is_students():
    samples = [3.0, 5.0, 4.5, 9.0]
    assert Score.of(samples)[1:] == pytest.approx(
        stats.ttest_1samp(samples, 0).confidence_interval()
    )


def test_a_tolerance_passes_the_choice_to_the_next_objective():
    costs = np.array([[12.0, 30], [12.05, 27], [12.5, 20]])
    assert preferred(costs, [0, 0]).tolist() == [0, 1, 2]
    assert preferred(costs, [0.1, 0]).tolist() == [1, 0, 2]


def test_the_front_is_what_nothing_beats():
    costs = np.random.default_rng(0).random((60, 3))
    expected = [i for i, row in enumerate(costs) if not (costs < row).all(axis=1).any()]
    assert undominated(costs).tolist() == expected


def noisy(*means, seed=0):
    return np.random.default_rng(seed).normal(means, 1, (50, len(means)))


def test_standings_follow_the_first_objective_that_is_no_tie():
    costs = np.array([noisy(0, 5), noisy(3, 0, seed=1), noisy(0.1, 2, seed=2)])
    assert standings(costs, [0, 0]) == [2, 0, 1]


def test_the_pools_of_seeds_never_overlap():
    pools = [{s for seed in range(20) for s in pool_seeds(seed, p, -1, 500)} for p in POOLS]
    assert len(set.union(*pools)) == sum(map(len, pools))
