"""Whole studies whose true answer is known."""

import json
import os

import gymnasium as gym
import numpy as np
import optuna
import pytest

import reward_kernels as rk
from benchmarks import verdicts
from reward_kernels.auditing.auditor import Auditor
from reward_kernels.search.plan import pool_seeds
from tests.durability.subjects import STEPS, Life

QUIET = {"workers": 0, "quiet": True}
ANY = rk.Reward({"any": rk.Potential(rk.Constant(), rk.Range(0, 1))})


def wins(name, count):
    case = verdicts.CASES[name]
    return sum(case.counts(verdicts.study(case, "live", seed)) for seed in range(count))


def test_a_placebo_does_not_win_by_its_learners_tuning():
    assert wins("placebo: new seed, 2 objective(s), learner ranges", 30) <= 2


def test_a_true_gain_is_found():
    assert wins("gain on the first", 10) >= 9


class Erratic(rk.Value):
    """Shaped, it earns 1. Unshaped, it earns `usual`, and nothing on every fifth seed."""

    usual: float
    gamma = 0.9

    def start(self, task, reward, seed):
        merit = 1.0 if reward.terms else self.usual * bool(seed % 5)
        return Life(reward, np.full(STEPS, merit), 1)


@pytest.mark.parametrize(("usual", "improved"), [(0.9, True), (1.1, False)])
def test_a_lead_that_a_failing_seed_hides_is_settled_on_more_seeds(usual, improved):
    options = {"objectives": "mean_return", "trials": 2, "seeds": {"race": 5}}
    result = rk.tune("FrozenLake-v1", ANY, Erratic(usual), **options, **QUIET)
    assert result.improved == improved and result.decision.seeds > 5


def test_a_winners_audit_is_settled_by_the_decisions_runs(monkeypatch):
    widths = []

    def audit(auditor, reward, gamma, steps, scores):
        theirs = scores[1]["mean_return"]
        widths.append(theirs.high - theirs.low)
        return rk.Audit((), False, "it rests on a stub", conclusive=len(widths) > 1)

    monkeypatch.setattr(Auditor, "audit", audit)
    options = {"objectives": "mean_return", "trials": 2, "seeds": {"race": 5}, "finalists": 1}
    result = rk.tune("FrozenLake-v1", ANY, Erratic(0.9), **options, **QUIET)
    assert result.improved and result.best.audit.ok
    assert len(widths) == 2 and widths[1] < widths[0]


def test_every_test_score_is_kept_and_runs_that_never_learned_are_counted(tmp_path, capsys):
    options = {"objectives": "mean_return", "trials": 2, "workers": 0, "out": tmp_path}
    result = rk.tune("FrozenLake-v1", ANY, Erratic(0.5), seeds={"report": 10}, **options)
    mean = (STEPS + 1) / 2 / STEPS
    expected = [0.5 * mean * bool(seed % 5) for seed in pool_seeds(0, "report", 0, 10)]
    assert result.baseline.samples["mean_return"] == pytest.approx(expected)
    assert (result.best.never_learned, result.baseline.never_learned) == (0, 2)
    stored = json.loads((tmp_path / "result.json").read_text())
    assert stored["baseline"]["samples"]["mean_return"] == pytest.approx(expected)
    printed = capsys.readouterr().out
    assert "hardly improved on untrained play: 2 of 10 for the baseline." in printed
    validated, tested = result.steps["race"], result.steps["report"]
    assert f"{validated:,} to validate, {tested:,} to test" in printed
    assert f"Env steps to test</td><td>{tested:,}<" in (tmp_path / "report.html").read_text()
    assert "Tolerances: mean_return" in printed


def test_the_summary_shows_no_best_column_where_no_reward_won(capsys):
    options = {"objectives": "mean_return", "trials": 2, "workers": 0}
    assert not rk.tune("FrozenLake-v1", ANY, Erratic(9.0), **options).improved
    printed = capsys.readouterr().out
    assert "Baseline" in printed and "Best" not in printed


class Skilled(rk.Value):
    """It earns its `skill` whatever the reward, and the opposite on the test seeds if `fickle`."""

    skill: float
    bonus: float = 0.0
    fickle: bool = False
    gamma = 0.9

    def start(self, task, reward, seed):
        merit = self.skill + self.bonus * bool(reward.terms)
        merit *= -1 if self.fickle and seed >= 3 * 2**29 else 1
        return Life(reward, np.full(STEPS, merit), 1)


def test_the_challengers_own_learner_is_the_baseline_where_it_is_the_better():
    options = {"objectives": "mean_return", "trials": 40, "baseline_trials": 1, "sampler": "random"}
    result = rk.tune("FrozenLake-v1", ANY, Skilled(rk.Range(0, 1)), **options, **QUIET)
    most = max(trial.params["learner.skill"] for trial in result.study.trials)
    assert not result.improved and result.baseline.reward == rk.Reward()
    assert result.baseline.params == {"learner.skill": most}


def test_test_seeds_choose_neither_the_best_nor_the_front():
    options = {"objectives": "mean_return", "trials": 2}
    result = rk.tune("FrozenLake-v1", ANY, Skilled(1, 1, fickle=True), **options, **QUIET)
    assert result.improved and result.front == [result.best]
    assert result.best.scores["mean_return"].mean < result.baseline.scores["mean_return"].mean


@pytest.mark.parametrize("sampler", ["tpe", "cma-es"])
def test_the_sampler_learns_a_limit_and_the_best_meets_it(sampler):
    case = verdicts.CASES["limit: a reward wins"]
    result = verdicts.study(case, "live", 0, sampler=sampler, trials=64)
    late = [trial.params["term.weight"] for trial in result.study.trials[40:]]
    assert np.median(late) < 0.6, "without the limit, the best weight is 1"
    assert result.improved and result.feasible and result.best.params["term.weight"] < 0.5
    assert result.best.scores["cost"].mean < 2


def test_a_baseline_that_breaks_a_limit_loses_to_a_worse_reward_that_meets_it():
    limit = rk.Limit(verdicts.cost, at_most=-3)
    result = verdicts.study(
        verdicts.Case(verdicts.Truth((-5, -5, -6)), constraints=[limit]), "live", 0
    )
    assert result.improved and result.decision.won_on == "the limit cost at most -3"


def test_the_study_says_so_where_nothing_meets_the_limits(tmp_path):
    case = verdicts.Case(
        verdicts.Truth((5, 5, 0)), constraints=[rk.Limit(verdicts.cost, at_least=3)]
    )
    result = verdicts.study(case, "live", 0, out=tmp_path)
    assert not result.feasible and not result.improved
    assert "No candidate was shown to meet the limits" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rk.Limit("final_length"), "needs at_least or at_most"),
        (lambda: rk.Limit("final_length", at_least=2, at_most=1), "Nothing can meet"),
        (lambda: rk.Limit("final_length", at_most=rk.Range(0, 1)), "never searched"),
        (lambda: rk.Limit("final_length", at_most="5"), "at_most must be a finite number"),
        (lambda: {"objective": "final_length", "at_mots": 1}, "Did you mean 'at_most'"),
        (lambda: rk.Limit("fell", at_most=1), "Unknown objective 'fell'"),
        (lambda: "final_length", "A constraint is a Limit"),
    ],
)
def test_a_bad_limit_names_the_cause(make, cause):
    with pytest.raises(rk.InputError, match=cause):
        rk.tune("FrozenLake-v1", ANY, Skilled(1), constraints=[make()], **QUIET)


class Corridor(gym.Env):
    """A near exit gives 1 and a far one 10. If `deadly`, going back ends the episode instead."""

    observation_space, action_space = gym.spaces.Discrete(21), gym.spaces.Discrete(3)
    fixed_start = True

    def __init__(self, deadly=False):
        self.deadly = deadly

    def reset(self, *, seed=None, options=None):
        self.at = 2
        return 2, {}

    def step(self, action):
        if self.deadly and action != self.at % 3:
            return self.at, 0.0, True, False, {}
        self.at += 1 if self.deadly or action == 2 else -1
        info = {"is_success": self.at == 20, "position": self.at}
        return self.at, {0: 1.0, 20: 10.0}.get(self.at, 0.0), self.at in (0, 20), False, info

    def state_key(self):
        return self.at

    def restore_state(self, key):
        self.at = key


SMALL = {"trials": 8, "seeds": {"search": 2, "race": 5, "report": 5}, **QUIET}
FAR = rk.Reward({"far": rk.Potential(lambda s: s.obs / 20, rk.Range(5, 10))})


def corridor():
    return gym.wrappers.TimeLimit(Corridor(), 100)


def test_a_pilot_that_always_takes_the_near_exit_does_not_hide_the_far_one():
    result = rk.tune(corridor, FAR, rk.QLearning(alpha=0.5), **SMALL)
    assert list(result.best.scores) == ["final_return", "final_length", "mean_length"]
    assert result.best.scores["final_return"].mean > 9


def test_an_objective_or_a_limit_that_needs_the_evaluation_turns_it_on():
    limit = rk.Limit(rk.Metric("position", over="min"), at_least=2.5)
    options = {"objectives": ["success_rate", "eval_length"], "constraints": [limit]}
    result = rk.tune(corridor, FAR, rk.QLearning(alpha=0.5), **options, **SMALL)
    means = {name: score.mean for name, score in result.best.scores.items()}
    assert result.improved and means["success_rate"] == 1 and means["eval_length"] == 18
    assert result.baseline.scores["success_rate"].mean == 0


def test_long_runs_are_not_pruned_where_mistakes_end_episodes():
    fell = rk.Feature(lambda t: t.terminated and t.reward == 0, rk.Range(-1, -0.1))
    result = rk.tune(lambda: Corridor(True), rk.Reward({"fell": fell}), rk.QLearning(), **SMALL)
    assert not any("progress" in trial.user_attrs for trial in result.study.trials)
    assert result.best.scores["final_return"].mean > 9


class Ledge(gym.Env):
    """One action goes on, one stays and one falls. Steps cost, so the baseline falls at once."""

    observation_space, action_space = gym.spaces.Discrete(61), gym.spaces.Discrete(3)
    fixed_start = True

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        move = (action + self.at) % 3
        self.at += move == 0
        return self.at, 10.0 if self.at == 60 else -0.01, move == 2 or self.at == 60, False, {}

    def state_key(self):
        return self.at

    def restore_state(self, key):
        self.at = key


def test_a_run_that_is_cut_off_while_it_explores_is_not_pruned():
    fell = rk.Feature(lambda t: t.terminated and t.reward < 0, rk.Range(-5, -1))
    ledge = lambda: gym.wrappers.TimeLimit(Ledge(), 80)  # noqa: E731
    result = rk.tune(ledge, rk.Reward({"fell": fell}), rk.QLearning(), **SMALL)
    assert not any("progress" in trial.user_attrs for trial in result.study.trials)
    assert (
        result.best.scores["final_return"].mean
        > 9
        > 0
        > result.baseline.scores["final_return"].mean
    )


def test_an_objective_that_reads_changed_data_refuses_to_resume(tmp_path, monkeypatch):
    def scaled(run):
        return float(os.environ["SCALE"]) * run.returns.mean()

    options = {"objectives": scaled, "trials": 2, "out": tmp_path, **QUIET}
    monkeypatch.setattr("reward_kernels.tuning.study_run._report", lambda folder: None)
    monkeypatch.setenv("SCALE", "1")
    first = rk.tune("FrozenLake-v1", ANY, Skilled(1), **options)
    assert rk.tune("FrozenLake-v1", ANY, Skilled(1), **options).best.scores == first.best.scores
    monkeypatch.setenv("SCALE", "100")
    with pytest.raises(rk.InputError, match=r"trial \d gave .* and now gives"):
        rk.tune("FrozenLake-v1", ANY, Skilled(1), **options)


def test_trials_that_are_all_alike_spend_the_budget_and_are_pointed_out():
    result = rk.tune("FrozenLake-v1", ANY, Skilled(1), trials=70, sampler="random", **QUIET)
    assert len(result.study.trials) == 70 and "never varied" in result.notes[-1]


def test_a_grid_is_searched_once_and_ends_the_search():
    grid = {"any.weight": [0.1, 0.2, 0.3, 0.4]}
    sampler = optuna.samplers.GridSampler(grid, seed=0)
    result = rk.tune("FrozenLake-v1", ANY, Skilled(1), trials=20, sampler=sampler, **QUIET)
    assert sorted(one.params["any.weight"] for one in result.study.trials) == grid["any.weight"]


def test_a_sampler_that_cannot_run_the_study_is_named():
    sampler = optuna.samplers.GridSampler({"other": [1]})
    with pytest.raises(rk.InputError, match=r"GridSampler cannot run this study.*any\.weight"):
        rk.tune("FrozenLake-v1", ANY, Skilled(1), sampler=sampler, **QUIET)


@pytest.mark.parametrize("seed", range(3))
def test_the_baseline_names_its_initial_q_whichever_unshaped_learner_it_is(seed):
    lift = rk.Reward({"lift": rk.Potential(rk.Constant(), weight=0, offset=rk.Range(-1, 1))})
    few = {"trials": 4, "seeds": {"search": 1, "race": 2, "report": 2}, "workers": 0, "quiet": True}
    learner = rk.QLearning(episodes=30)
    result = rk.tune("FrozenLake-v1", lift, learner, objectives="mean_length", seed=seed, **few)
    assert result.baseline.params == {"learner.initial_q": result.baseline.learner.initial_q}
