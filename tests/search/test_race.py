import numpy as np
import pytest
from scipy.stats import ttest_1samp

import reward_kernels as rk
from tests.durability.subjects import STEPS, Life


class Erratic(rk.Value):
    """Shaped, it earns 1. Unshaped, it earns `usual`, and nothing on every fifth seed."""

    usual: float
    gamma = 0.9

    def start(self, task, reward, seed):
        merit = 1.0 if reward.terms else self.usual * bool(seed % 5)
        return Life(reward, np.full(STEPS, merit), 1)


@pytest.mark.parametrize(("usual", "improved"), [(0.9, True), (1.1, False)])
def test_a_lead_that_a_failing_seed_hides_is_settled_by_a_rematch(usual, improved):
    leads = [1, *[1 - usual] * 4]
    assert ttest_1samp(leads, 0).pvalue > 0.05
    assert (ttest_1samp(leads * 3, 0).pvalue < 0.05) == improved
    space = rk.Reward({"any": rk.Feature(rk.Constant(), rk.Range(0, 1))})
    options = {"objectives": "mean_return", "trials": 2, "workers": 0, "quiet": True}
    result = rk.tune("FrozenLake-v1", space, Erratic(usual), seeds={"race": 5}, **options)
    assert result.improved == improved
