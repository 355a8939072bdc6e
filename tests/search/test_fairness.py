"""The objectives `worst_return` and `equality`."""

import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.search.fairness import equalities, worst_returns
from tests.rewards.test_social import Prisoners, Scripted


@pytest.mark.parametrize(
    ("returns", "worst", "equality"),
    [
        ([2, 2, 2], 2, 1),
        ([0, 0], 0, 1),
        ([0, 0, 0, 8], 0, 0.25),
        ([-1, -3], -3, 0.75),
        ([-1, 1], -1, 0.5),
        ([1, np.nan, 3], 1, 0.75),
        ([np.nan], 0, 1),
    ],
)
def test_the_definitions_by_hand(returns, worst, equality):
    column = np.array(returns, float)[:, None]
    assert (worst_returns(column).item(), equalities(column).item()) == (worst, equality)


def test_equality_is_the_sum_over_all_pairs():
    returns = np.random.default_rng(0).normal(1, 2, (9, 5)).round()
    gini = np.abs(returns[:, None] - returns).sum((0, 1)) / (18 * np.abs(returns).sum(0))
    np.testing.assert_allclose(equalities(returns), 1 - gini)


@pytest.mark.parametrize(("agents", "scores"), [(None, [2, 0.8]), (["a", "b"], [3, 0.875])])
def test_only_the_scored_agents_count(agents, scores):
    learner, evaluation = rk.QLearning(episodes=1), rk.Evaluation(episodes=2)
    run = rk.train(Scripted, None, learner, agents=agents, evaluation=evaluation)  # 5, 3 and 2.
    assert [rk.Objective(name)(run) for name in ("worst_return", "equality")] == scores


@pytest.mark.parametrize("evaluation", [None, rk.Evaluation(episodes=1)])
def test_a_metric_that_the_env_declares_keeps_its_name(evaluation):
    class Reporting(Scripted):
        def __init__(self):
            super().__init__()
            self.metadata["metrics"] = ["equality"]

        def step(self, actions):
            *rest, infos = super().step(actions)
            return *rest, {agent: {"equality": 0.25} for agent in infos}

    run = rk.train(Reporting, None, rk.QLearning(episodes=1), evaluation=evaluation)
    assert rk.Objective("equality")(run) == 0.25


def test_a_study_finds_the_reward_that_lifts_the_worst_agent_and_reports_it(tmp_path):
    space = rk.Reward({"team": rk.TeamReward(rk.Range(0.8, 1))})
    result = rk.tune(
        Prisoners, space, rk.QLearning(episodes=300), objectives=["worst_return", "equality"],
        trials=3, seeds={"search": 1, "race": 5, "report": 5}, workers=0, out=tmp_path, quiet=True,
    )  # fmt: skip
    assert result.best.scores["worst_return"].mean == 2
    assert result.baseline.scores["worst_return"].mean < 1
    page = (tmp_path / "report.html").read_text()
    assert "worst_return" in page and "equality" in page
