import errno
import os
import random
import resource
import signal

import optuna
import pytest

import reward_kernels as rk
from reward_kernels.search import dispatch
from tests.durability import subjects
from tests.durability.studies import is_alive, outcome, recorded, trained_in, tune, wait_for

SAMPLERS = ["cma-es", "nsga-ii", "tpe", "random"]


def cut_back(folder, size):
    """Leave the folder as a kill would, when `size` bytes of its journal were written."""
    os.truncate(folder / "study.log", size)
    for name in ("result.json", "best.json"):
        (folder / name).unlink()


@pytest.mark.parametrize(
    "options",
    [
        *({"sampler": name} for name in SAMPLERS),
        {"sampler": optuna.samplers.TPESampler},
        {"schedule": rk.Hyperband(), "trials": 8},
        {"sampler": "cma-es", "learner": subjects.Formula(fault="raise", safe=0.6)},
    ],
    ids=[*SAMPLERS, "a class", "hyperband", "failures"],
)
def test_a_study_that_is_cut_off_anywhere_ends_as_the_undisturbed_one(options, out):
    whole, found = recorded(tune(out, **options)), outcome(out)
    size = (out / "study.log").stat().st_size
    for share in (0.9, 0.55, 0.2):
        cut_back(out, int(share * size))
        assert recorded(tune(out, **options)) == whole
        assert outcome(out) == found


def test_a_seeded_sampler_of_the_users_resumes_and_an_unseeded_one_keeps_its_trials(tmp_path):
    for seed in (3, None):
        out = tmp_path / str(seed)
        whole = recorded(tune(out, sampler=optuna.samplers.RandomSampler(seed)))
        cut_back(out, (out / "study.log").read_bytes().index(b"Search: 16 of 24"))
        again = recorded(tune(out, sampler=optuna.samplers.RandomSampler(seed)))
        assert again[:8] == whole[:8]
        assert (again == whole) == (seed is not None)


def test_a_lost_paused_learner_ends_as_a_kept_one_would(out):
    # The first rung sees no episode end, and trains on past where the second would stop.
    options = {"schedule": rk.Hyperband(rounds=1, brackets=1, eta=4), "trials": 3}
    options["learner"] = subjects.Formula(first_episode=5)
    whole = recorded(tune(out, **options))
    lines = (out / "study.log").read_bytes().splitlines(keepends=True)
    first_batch = next(number for number, line in enumerate(lines, 1) if b"checksum" in line)
    cut_back(out, sum(map(len, lines[:first_batch])))
    assert recorded(tune(out, **options)) == whole


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_larger_budget_extends_a_finished_study_to_that_budgets_result(sampler, tmp_path):
    whole = tune(tmp_path / "whole", sampler=sampler)
    tune(tmp_path / "grown", sampler=sampler, trials=14, baseline_trials=3)
    assert recorded(tune(tmp_path / "grown", sampler=sampler)) == recorded(whole)
    assert outcome(tmp_path / "grown") == outcome(tmp_path / "whole")


def test_a_larger_budget_gives_hyperband_another_round_and_that_resumes_too(out):
    before = recorded(tune(out, schedule=rk.Hyperband(), trials=8))
    size = (out / "study.log").stat().st_size
    grown = recorded(tune(out, schedule=rk.Hyperband(), trials=16))
    assert grown[: len(before)] == before
    added = [notes for *_, notes in grown[len(before) :]]
    assert {notes["round"] for notes in added} == {3}
    assert any(notes["parents"] for notes in added)
    assert 6 < sum(notes["steps"] for notes in added) / subjects.STEPS < 10
    cut_back(out, (size + (out / "study.log").stat().st_size) // 2)
    assert recorded(tune(out, schedule=rk.Hyperband(), trials=16)) == grown
    for trials in (8, 12, 17):
        with pytest.raises(rk.InputError, match=r"budget is 16 trials.*at least 19"):
            tune(out, schedule=rk.Hyperband(), trials=trials)


def test_a_finished_study_trains_nothing_again(out, log):
    first = tune(out)
    log.unlink()
    assert tune(out).best == first.best
    assert not trained_in(log)


def test_slow_work_is_kept_before_its_batch_ends(tmp_path, log, monkeypatch):
    tune(tmp_path / "whole", sampler="random")
    needed = len(trained_in(log))
    log.unlink()
    start = subjects.Formula.start

    def interrupted(*args):
        if len(trained_in(log)) in stops:
            stops.remove(len(trained_in(log)))
            raise KeyboardInterrupt
        return start(*args)

    monkeypatch.setattr(dispatch, "_SECONDS_AT_RISK", 0)
    monkeypatch.setattr(subjects.Formula, "start", interrupted)
    stops = [4, 9, 29, needed - 20, needed - 1]
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            tune(tmp_path / "cut", sampler="random")
    tune(tmp_path / "cut", sampler="random")
    assert len(trained_in(log)) == needed
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")


def test_a_disk_that_fills_during_any_write_loses_nothing(tmp_path, monkeypatch):
    options = {"sampler": "random", "trials": 8, "baseline_trials": 2}
    fsync, writes = os.fsync, []

    def counted(file):
        writes.append(file)
        if len(writes) == fails_at and os.path.isfile(file):  # noqa: PTH113
            os.ftruncate(file, os.fstat(file).st_size - 7)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(file)

    monkeypatch.setattr(os, "fsync", counted)
    fails_at = 0
    tune(tmp_path / "whole", **options)
    assert len(writes) > 8
    for fails_at in {*range(1, len(writes) + 1)} - {2}:  # The second is the folder's own.
        writes.clear()
        with pytest.raises(OSError, match=r"No space left.*goes on where it stopped"):
            tune(out := tmp_path / str(fails_at), **options)
        assert not (out / "result.json").exists()
        tune(out, **options)
        assert outcome(out) == outcome(tmp_path / "whole")


def test_the_systems_own_refusal_to_write_leaves_the_last_result_whole(tmp_path, out):
    tune(tmp_path / "whole", sampler="random")
    tune(out, sampler="random", trials=8)
    earlier, limits = outcome(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    room = (out / "study.log").stat().st_size + 5000
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="Make room"):
            tune(out, sampler="random")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome(out) == earlier
    tune(out, sampler="random")
    assert outcome(out) == outcome(tmp_path / "whole")


def test_the_command_survives_kills_and_ctrl_c_and_leaves_no_process(tmp_path, out, log, command):
    tune(tmp_path / "whole")
    log.unlink()
    rng = random.Random(0)
    for workers, how in ((1, signal.SIGKILL), (2, signal.SIGINT), (2, signal.SIGKILL)):
        goal = len(trained_in(log)) + rng.randint(8, 16)
        process = command("--workers", workers, TRAINING_SECONDS="0.05")
        wait_for(lambda goal=goal: len(trained_in(log)) >= goal)
        with pytest.raises(rk.InputError, match="Another process is running"):
            tune(out)
        family = process.children(recursive=True)
        if how == signal.SIGINT:
            os.killpg(process.pid, how)
            said = process.communicate()[1]
            assert "The same command goes on" in said
            assert "Traceback" not in said
        else:
            process.kill()
        assert process.wait() != 0
        wait_for(lambda family=family: not any(map(is_alive, family)), 10)
    tune(out)
    assert outcome(out) == outcome(tmp_path / "whole")
