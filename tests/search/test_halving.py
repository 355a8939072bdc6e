"""The default search of costly learners, on learning curves that are known."""

from dataclasses import replace

import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.search.storage.journal import Journal
from tests.durability.studies import recorded, tune
from tests.durability.subjects import STEPS, Life

SPACE = rk.Reward({"bonus": rk.Potential(rk.Constant(), rk.Range(0, 1))})
FEW = {"objectives": rk.Objective("final_return", last=1), "finalists": 1, "baseline_trials": None}


class Costly(rk.Value):
    """The best weight is 0.8. For the fraction `slow` of a run, returns are scaled by `early`."""

    slow: float = 0.0
    early: float = 0.0
    can_pause: bool = True
    rate: float = 0.5
    fails_above: float = 1.0
    gamma = 0.9

    def start(self, task, reward, seed):
        weight = sum(term.weight for term in reward.terms.values())
        if weight > self.fails_above:
            raise ValueError("The weight is too large.")
        returns = np.full(STEPS, 1 - abs(weight - 0.8) - abs(self.rate - 0.5))
        returns[: int(self.slow * STEPS)] *= self.early
        training = Life(reward, returns, 1)
        advance = training.advance
        training.advance = lambda *pause: replace(advance(*pause), step_cost=1e6)
        return training


def study(learner, out=None, **options):
    return tune(out, reward=SPACE, learner=learner, **{"trials": 40, **FEW, **options})


def steps(trials):
    return sum(trial.user_attrs["steps"] for trial in trials)


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("reward_kernels.tuning.study_run._report", lambda folder: None)


def test_it_finds_the_best_from_far_fewer_steps():
    result = study(Costly())
    trials = result.study.trials
    assert len({trial.user_attrs["candidate"] for trial in trials}) == 40
    assert steps(trials) < 0.7 * 40 * STEPS
    assert result.best.params["bonus.weight"] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("early", [0, -1], ids=["silent at first", "worst at first"])
@pytest.mark.parametrize("seed", range(3))
def test_a_slow_starter_is_not_lost(early, seed):
    result = study(Costly(slow=0.6, early=early), seed=seed)
    assert result.best.params["bonus.weight"] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (Costly(can_pause=False), {}),
        (Costly(), {"sampler": "tpe"}),
        (Costly(), {"objectives": lambda run: run.returns[STEPS - 1]}),
    ],
    ids=["cannot pause", "own sampler", "needs whole runs"],
)
def test_runs_stay_whole(learner, options):
    trials = study(learner, trials=8, **options).study.trials
    assert [trial.user_attrs["steps"] for trial in trials] == [STEPS] * 8


def test_its_progress_counts_candidates(tmp_path):
    study(Costly(), tmp_path, trials=16)
    assert '"Search: 16 of 16"' in (tmp_path / "study.log").read_text()


def test_the_baseline_is_searched_alike(tmp_path):
    result = study(Costly(rate=rk.Range(0, 1)), tmp_path)
    trials = Journal(tmp_path / "baseline.log", {}).trials
    assert sum(trial.is_first for trial in trials) == 40
    assert sum(trial.steps for trial in trials) < 0.7 * 40 * STEPS
    assert result.baseline.learner.rate == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("learner", [Costly(), Costly(fails_above=0.7)])
def test_it_resumes_after_any_batch(learner, tmp_path):
    whole = recorded(study(learner, tmp_path, trials=14))
    lines = (tmp_path / "study.log").read_bytes().splitlines(keepends=True)
    for end in [n for n, line in enumerate(lines, 1) if b"checksum" in line][:8]:
        (tmp_path / "study.log").write_bytes(b"".join(lines[:end]))
        resumed = recorded(study(learner, tmp_path, trials=14))
        assert [one[:3] for one in resumed] == [one[:3] for one in whole]


def test_more_trials_extend_it_and_fewer_are_refused(tmp_path):
    first = recorded(study(Costly(), tmp_path, trials=10))
    extended = recorded(study(Costly(), tmp_path, trials=21))
    assert extended[: len(first)] == first
    assert len({attrs["candidate"] for *_, attrs in extended}) == 21
    assert recorded(study(Costly(), tmp_path, trials=21)) == extended
    with pytest.raises(rk.InputError, match="already holds 21 candidates"):
        study(Costly(), tmp_path, trials=20)
