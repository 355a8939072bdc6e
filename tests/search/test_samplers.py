"""Studies of a known function, which a search must learn from, and budgets by declared cost."""

from dataclasses import replace

import numpy as np
import pytest

import reward_kernels as rk
from tests.durability.studies import tune
from tests.durability.subjects import STEPS, Life

BOWL = rk.Reward({name: rk.Potential(rk.Constant(), rk.Range(0, 1)) for name in "abcd"})
BEST_WEIGHTS = [0.2, 0.8, 0.3, 0.7]
FEW = {"objectives": "mean_return", "finalists": 1, "seeds": {"search": 1, "race": 2, "report": 2}}


def squared_error(weights):
    return sum((weight - best) ** 2 for weight, best in zip(weights, BEST_WEIGHTS, strict=False))


class Bowl(rk.Value):
    """Its return falls with the weights' distance from the best, and with `rate`'s from 0.85."""

    rate: float = 0.85
    step_cost: float | None = None
    gamma = 0.9

    def start(self, task, reward, seed):
        error = squared_error(term.weight for term in reward.terms.values())
        training = Life(reward, np.full(STEPS, 9 - error - (self.rate - 0.85) ** 2), 1)
        advance = training.advance
        training.advance = lambda *pause: replace(advance(*pause), step_cost=self.step_cost)
        return training


@pytest.mark.parametrize(
    ("sampler", "trials", "learns"),
    [("cma-es", 96, True), ("tpe", 64, True), ("nsga-ii", 160, True), ("random", 96, False)],
)
def test_late_trials_are_far_better_than_random_ones(sampler, trials, learns):
    result = tune(reward=BOWL, learner=Bowl(), sampler=sampler, trials=trials, **FEW)
    late = [squared_error(trial.params.values()) for trial in result.study.trials[-24:]]
    # A uniform draw's expected squared error is its variance plus its squared bias.
    at_random = 4 / 12 + squared_error([0.5] * 4)
    assert (np.mean(late) < at_random / 2) == learns


def test_the_baselines_learner_is_tuned():
    result = tune(reward=BOWL, learner=Bowl(rk.Range(0, 1)), trials=4, baseline_trials=32, **FEW)
    assert result.baseline.learner.rate == pytest.approx(0.85, abs=0.02)


@pytest.mark.parametrize(("cost", "expected"), [(1, ("cma-es", 12)), (50_000, ("tpe", 1))])
def test_budgets_follow_the_declared_cost_of_a_step(cost, expected):
    options = FEW | {"seeds": {"race": 2, "report": 2}}
    plan = tune(reward=BOWL, learner=Bowl(step_cost=cost), trials=1, **options).plan
    assert (plan.path, plan.sampler, plan.seeds["search"]) == ("live", *expected)
