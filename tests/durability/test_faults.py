import contextlib
import signal

import psutil
import pytest
from optuna.trial import TrialState

import reward_kernels as rk
from reward_kernels.search.evidence.replay import Evidence
from reward_kernels.search.study import Study
from reward_kernels.search.workers import process
from reward_kernels.search.workers.payload import pack
from reward_kernels.search.workers.process import Process
from tests.durability import studies, subjects
from tests.durability.studies import is_alive, outcome, recorded, trained_in, tune, wait_for

FEW = {"sampler": "random", "trials": 8}


@pytest.mark.parametrize(
    ("fault", "workers", "cause"),
    [
        ("raise", 0, "return 1 / 0"),
        ("nan", 0, "nan"),
        ("exit", 1, "killed its worker (exit code 7)"),
        ("kill", 1, "killed its worker (signal 'Killed')"),
        ("hang", 1, "hung"),
    ],
)
def test_a_faulty_trial_is_recorded_with_its_cause_and_the_study_goes_on(
    fault, workers, cause, out
):
    learner, number = studies.with_one_fault(fault)
    timeout = 2 if fault == "hang" else None
    result = tune(out, learner=learner, workers=workers, trial_timeout=timeout, **FEW)
    (failed,) = result.study.get_trials(states=[TrialState.FAIL])
    assert failed.number == number
    assert cause in failed.user_attrs["error"]
    assert result.improved
    assert "1 of 8 trials failed" in outcome(out)["notes"][0]
    for one in psutil.process_iter(["cmdline"]):
        assert fault != "hang" or (one.info["cmdline"] or [""])[-1] != "simulator"


def test_a_worker_that_is_killed_from_outside_costs_no_trial(tmp_path, out, log, monkeypatch):
    tune(tmp_path / "whole")
    log.unlink()
    monkeypatch.setenv("TRAINING_SECONDS", "0.02")
    studies.after(10, log, lambda: psutil.Process(trained_in(log)[-1]).kill())
    tune(out, workers=1)
    assert len(set(trained_in(log))) == 2
    assert outcome(out) == outcome(tmp_path / "whole")


def test_a_worker_that_holds_the_interpreter_ends_with_a_killed_command(log, command):
    study = command("--workers", 1, text=studies.BLOCKING_FILE)
    wait_for(lambda: len(trained_in(log)) == 2)
    family = study.children(recursive=True)
    assert trained_in(log)[-1] in [one.pid for one in family]
    study.kill()
    wait_for(lambda: not any(map(is_alive, family)), 10)


def test_first_trials_that_all_fail_stop_the_study_and_the_mended_one_starts_clean(out, log):
    with pytest.raises(rk.InputError, match="The first 8 trials all failed") as raised:
        tune(out, learner=subjects.Formula(fault="raise", safe=0), trials=1000)
    assert 'subjects.py", line' in str(raised.value)
    assert "return 1 / 0" in str(raised.value)
    assert len(trained_in(log)) == 2 + 8
    assert not tune(out, **FEW).notes


def test_a_finalist_that_fails_in_validation_is_out(monkeypatch):
    best, start = tune(**FEW).best, subjects.Formula.start

    def fails_on_new_seeds(learner, task, reward, seed):
        if reward == best.reward and seed >= 2**30:
            raise RuntimeError("a rare state")
        return start(learner, task, reward, seed)

    monkeypatch.setattr(subjects.Formula, "start", fails_on_new_seeds)
    result = tune(**FEW)
    assert result.best.trial != best.trial
    assert f"Trial {best.trial} failed in validation. RuntimeError: a rare state" in result.notes[0]


def test_two_workers_give_the_trials_of_none_and_end_with_the_study(log):
    options = {"schedule": rk.Hyperband(), "trials": 8}
    here = tune(**options)
    log.unlink()
    assert recorded(tune(workers=2, **options)) == recorded(here)
    assert len(set(trained_in(log))) == 2
    assert not any(map(psutil.pid_exists, trained_in(log)))


def test_workers_that_a_batch_leaves_idle_are_pointed_out(capsys):
    tune(workers=2, batch=1, trials=2, baseline_trials=1, quiet=False)
    assert "Batches of 1 keep only 1 of 2 workers busy" in capsys.readouterr().out


def test_a_module_that_starts_a_study_when_a_worker_imports_it_is_refused(monkeypatch):
    monkeypatch.setattr(process, "_loading", True)
    with pytest.raises(rk.InputError, match="__main__"):
        tune()


def test_what_cannot_be_sent_to_a_worker_is_named():
    stream = (step for step in range(9))
    reward = rk.Reward({"next": rk.Feature(lambda t: next(stream), weight=rk.Range(0, 1))})
    with pytest.raises(rk.InputError, match=r"(?s)cannot be sent.*generator.*workers=0"):
        tune(reward=reward, workers=1)


def test_starting_a_worker_leaves_ctrl_c_to_its_caller():
    with contextlib.closing(Process(pack(Study("FrozenLake-v1")))) as process:
        assert not process.replay("changes", Evidence(), 60)
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
