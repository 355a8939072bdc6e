"""A scheduler needs nothing but this file."""

from dataclasses import replace

import pytest

import reward_kernels as rk
from reward_kernels.search.trials import Trial
from tests.durability.studies import recorded, tune
from tests.durability.subjects import STEPS, Formula

SPACE = rk.Reward({"bonus": rk.Potential(rk.Constant(), rk.Range(0, 1))})


class BestOfGrid(rk.Value):
    """Trains a grid of weights halfway, and only the best of them to the end."""

    def size(self, search, trials):
        return trials + 1

    def run(self, search, trials):
        grid = [{"bonus.weight": n / (trials - 1)} for n in range(trials)]
        proposed = [Trial(params, until=0.5, candidate=n) for n, params in enumerate(grid)]
        best = max(search.run_batch(proposed), key=lambda trial: trial.values[0])
        search.run_batch([replace(proposed[best.candidate], until=1.0)])


def study(out):
    return tune(out, reward=SPACE, learner=Formula(), schedule=BestOfGrid(), trials=5)


def test_it_pauses_continues_and_wins(tmp_path):
    result = study(tmp_path)
    trials = result.study.trials
    assert [trial.state.name for trial in trials] == ["PRUNED"] * 5 + ["COMPLETE"]
    assert [trial.user_attrs["steps"] for trial in trials] == pytest.approx([STEPS / 2] * 6)
    assert result.improved and (result.best.trial, result.best.params) == (5, {"bonus.weight": 0.5})
    assert (tmp_path / "report.html").exists()


def test_it_resumes_without_training(tmp_path, monkeypatch):
    monkeypatch.setattr("reward_kernels.tuning.study_run._report", lambda folder: None)
    first = study(tmp_path)
    monkeypatch.setenv("TRAINING_LOG", str(log := tmp_path / "runs"))
    assert recorded(study(tmp_path)) == recorded(first)
    assert not log.exists()
