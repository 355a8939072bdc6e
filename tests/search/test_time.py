"""Time budgets, on a clock that only training moves."""

import re
from datetime import timedelta
from types import SimpleNamespace

import pytest

import reward_kernels as rk
from reward_kernels import cli
from reward_kernels.search.durations import as_seconds, as_text
from reward_kernels.search.storage.journal import Journal
from reward_kernels.tuning.proposal import propose
from tests.durability.studies import STUDY_FILE, outcome, recorded, tune
from tests.durability.subjects import Formula, Life
from tests.search.test_halving import Costly

TUNED = Formula(skill=rk.Range(0, 0.1))


class Time:
    """A whole training run takes `pace` seconds. At `interrupt`, the user presses Ctrl-C."""

    def __init__(self):
        self.now, self.pace, self.interrupt = 1.0, lambda: 10.0, float("inf")

    def __call__(self):
        return self.now


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    time, advance = Time(), Life.advance

    def timed(life, *pause):
        before, run = life.steps, advance(life, *pause)
        time.now += time.pace() * (run.steps - before) / run.step_budget
        if time.now > time.interrupt:
            time.interrupt = float("inf")
            raise KeyboardInterrupt
        return run

    monkeypatch.setattr(Life, "advance", timed)
    for module in ("clock", "scoring"):
        fake = SimpleNamespace(monotonic=time, perf_counter=time)
        monkeypatch.setattr(f"reward_kernels.search.{module}.time", fake)
    monkeypatch.setattr("reward_kernels.tuning.study_run.monotonic", time)
    monkeypatch.setattr("reward_kernels.tuning.study_run._report", lambda folder: None)
    return time


def study(out=None, learner=TUNED, **options):
    defaults = {"trials": None, "baseline_trials": None, "seeds": {"search": 1}}
    return tune(out, learner=learner, **{**defaults, **options})


def candidates(folder, name):
    return sum(trial.is_first for trial in Journal(folder / name, {}).trials)


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("30m", 1800), ("1h 30min", 5400), (" 1.5H ", 5400), (90, 90), (timedelta(days=1), 86_400)],
)
def test_a_time_is_read(time, seconds):
    assert as_seconds(time) == as_seconds(as_text(seconds)) == seconds


@pytest.mark.parametrize("time", ["soon", "30", "", "-5m", "0s", "5ms", 0, True, float("nan"), [1]])
def test_an_unreadable_time_is_refused(time):
    with pytest.raises(rk.InputError, match=r'time must be .* "30m"'):
        study(time=time)


@pytest.mark.parametrize("learner", [TUNED, Formula(), Costly(rate=rk.Range(0, 1))])
def test_it_uses_the_time_and_tunes_the_baseline_as_much(learner, clock, tmp_path):
    study(tmp_path, learner, time="25m")
    assert 0.6 * 1500 < clock.now <= 1500
    if learner.parameters():
        assert candidates(tmp_path, "baseline.log") == candidates(tmp_path, "study.log")


def test_a_schedule_is_planned_for_the_time(clock, tmp_path):
    first = study(tmp_path, time="25m", schedule=rk.Hyperband())
    assert 0.5 * 1500 < clock.now <= 1500 and first.improved
    longer = study(tmp_path, time="45m", schedule=rk.Hyperband())
    assert clock.now <= 2700 and len(longer.study.trials) > len(first.study.trials)


def test_given_trials_are_the_most():
    timed = study(time="10h", trials=8)
    assert recorded(timed) == recorded(untimed := study(trials=8))
    assert timed.best.scores == untimed.best.scores


def test_it_keeps_to_the_time_when_the_machine_slows_down(clock):
    clock.pace = lambda: 10.0 if clock.now < 600 else 25.0
    study(time="1h")
    assert clock.now <= 1.1 * 3600


def test_too_little_time_is_refused_at_once_with_a_time_that_does(clock, tmp_path):
    with pytest.raises(rk.InputError, match="least that would do") as refusal:
        study(tmp_path, time="2m")
    assert clock.now < 30
    least, before = re.search(r"about (\w+)\.", str(refusal.value))[1], clock.now
    result = study(tmp_path, time=least)
    assert clock.now - before <= as_seconds(least)
    assert result.improved and result.plan.seeds["race"] == 5


def test_a_decision_that_time_ends_claims_nothing_and_goes_on_later(clock, tmp_path):
    limited = {"constraints": [rk.Limit("mean_return", at_least=0)], "trials": 8}
    clock.pace = lambda: 10.0 if clock.now < 400 else 40.0
    cut = study(tmp_path, time="45m", **limited)
    assert not cut.improved and "Time ended the decision" in " ".join(cut.notes)
    assert cut.decision.is_open
    assert study(tmp_path, time="45m", **limited).decision == cut.decision
    later = study(tmp_path, time="4h", **limited)
    assert later.improved and later.decision.seeds == 32


@pytest.mark.parametrize("learner", [TUNED, Costly(rate=rk.Range(0, 1))])
def test_a_finished_study_is_repeated_exactly_and_more_time_extends_it(learner, clock, tmp_path):
    first = recorded(study(tmp_path, learner, time="20m"))
    stored, ended = outcome(tmp_path), clock.now
    assert recorded(study(tmp_path, learner, time="20m")) == first
    assert (outcome(tmp_path), clock.now) == (stored, ended)
    longer = recorded(study(tmp_path, learner, time="40m"))
    assert longer[: len(first)] == first and len(longer) > 1.5 * len(first)
    assert clock.now <= 40 * 60


@pytest.mark.parametrize("moment", [200, 500, 800])
def test_time_spent_before_an_interruption_counts_and_the_pause_does_not(moment, clock, tmp_path):
    whole = study(time="20m")
    clock.now, clock.interrupt = 1.0, moment
    with pytest.raises(KeyboardInterrupt):
        study(tmp_path, time="20m")
    clock.now += 10_000
    resumed = study(tmp_path, time="20m")
    assert clock.now - 10_000 <= 1200
    assert abs(len(resumed.study.trials) - len(whole.study.trials)) <= 4


def test_the_forecast_is_the_cost_of_the_longest_decision(clock, capsys):
    result = study(trials=20, objectives="mean_return", quiet=False)
    expected = as_seconds(re.search(r"Expected cost: about (\w+),", capsys.readouterr().out)[1])
    unused = 3 * (20 - result.decision.seeds) * 10
    assert expected == pytest.approx(clock.now + unused, rel=0.05)


def test_a_pilot_that_compiled_for_long_does_not_set_the_pace(clock):
    clock.pace = lambda: 300.0 if clock.now < 2 else 10.0
    assert study(time="20m").improved and clock.now <= 1200


def test_a_time_that_is_over_leaves_a_finished_study_as_it_is(tmp_path):
    first = study(tmp_path, trials=8)
    again = study(tmp_path, trials=8, time="1m")
    assert (again.best.samples, again.decision) == (first.best.samples, first.decision)


def test_the_command_and_a_proposal_take_a_time(tmp_path, clock, monkeypatch):
    monkeypatch.setattr(cli, "monotonic", clock)
    (file := tmp_path / "study.toml").write_text(f'time = "1h"\n{STUDY_FILE}')
    with pytest.raises(rk.InputError, match="A time of 2m is too short"):
        cli.tune(tmp_path / "out", file, time="2m", workers=0)
    with pytest.raises(rk.InputError, match="time must be"):
        cli.tune(tmp_path / "out", env="FrozenLake-v1", time="soon")
    proposed, choices = propose("FrozenLake-v1", time=90)
    assert (proposed.time, proposed.trials) == (90, None) and "within 1m30s" in choices
