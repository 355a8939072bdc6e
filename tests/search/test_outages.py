"""Trials that failed for a passing reason are run again when the study is resumed."""

import os

import pytest
from optuna.trial import TrialState

import reward_kernels as rk
from tests.durability import subjects


class Served(subjects.Formula):
    """Its shaped runs, counted in $RUNS, fail while their number is in the range of $OUTAGE."""

    def start(self, task, reward, seed):
        if reward.terms:
            os.environ["RUNS"] = str(int(os.environ["RUNS"]) + 1)
            if int(os.environ["RUNS"]) in range(*map(int, os.environ["OUTAGE"].split())):
                raise ConnectionError("The service is down.")
        return super().start(task, reward, seed)


@pytest.fixture
def outage(monkeypatch):
    def between(start, stop):
        monkeypatch.setenv("RUNS", "0")
        monkeypatch.setenv("OUTAGE", f"{start} {stop}")

    monkeypatch.setattr("reward_kernels.tuning.study_run._report", lambda folder: None)
    between(0, 0)
    return between


def tune(out, **options):
    options = {"trials": 16, "seeds": subjects.SEEDS, "workers": 0, "quiet": True} | options
    return rk.tune(subjects.ENV, subjects.space(), Served(), out=out, **options)


def trials(result):
    return [(one.state, one.params, one.values) for one in result.study.trials]


def test_an_outage_that_lasts_to_the_end_leaves_no_trace(tmp_path, outage):
    expected = tune(None)
    outage(10, 10**6)
    with pytest.raises(rk.InputError, match=r"Every finalist failed.*service is down"):
        tune(tmp_path)
    assert not (tmp_path / "best.json").exists()
    outage(0, 0)
    assert trials(tune(tmp_path)) == trials(expected)


@pytest.mark.parametrize("options", [{}, {"sampler": "cma-es"}, {"schedule": rk.Hyperband()}])
def test_trials_that_failed_midway_are_completed_and_the_others_kept(tmp_path, outage, options):
    outage(4, 7)
    first = trials(tune(tmp_path, **options))
    assert [state for state, _, _ in first].count(TrialState.FAIL) == 3
    outage(0, 0)
    again = trials(tune(tmp_path, **options))
    assert TrialState.FAIL not in [state for state, _, _ in again]
    assert [params for _, params, _ in again] == [params for _, params, _ in first]
    assert all(new == old for new, old in zip(again, first, strict=True) if old[2])
    assert trials(tune(tmp_path, **options)) == again
