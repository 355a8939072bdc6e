import json
import shutil

import gymnasium as gym
import pytest

import reward_kernels as rk
from tests.durability import subjects
from tests.durability.studies import contents, outcome, trained_in, tune

FEW = {"sampler": "random", "trials": 4, "baseline_trials": 2}
CODE = """
SCALE = 2
calls = []

def scaled(number):
    return SCALE * number

def far(t):
    calls.append(t)
    return scaled(t.next_obs)
"""


def refused(out, cause, **options):
    before = contents(out)
    with pytest.raises(rk.InputError, match=cause):
        tune(out, **FEW | options)
    assert contents(out) == before


def written(file, code):
    """A space whose one function is defined by `code`, in `file`."""
    file.write_text(code)
    exec(compile(code, file, "exec"), names := {"__name__": "rewards"})
    return rk.Reward({"far": rk.Feature(names["far"], weight=rk.Range(0, 1))})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed was .*, and is now 1"),
        ({"env": "FrozenLake8x8-v1"}, "env.id was FrozenLake-v1, and is now FrozenLake8x8-v1"),
        ({"env": rk.Env(subjects.ENV, {"is_slippery": False})}, "is_slippery was not given"),
        ({"learner": subjects.Formula(skill=rk.Range(0, 2))}, r"learner.skill was Range\(0, 0.1"),
        ({"reward": subjects.space("step")}, "move.weight was Range"),
        ({"objectives": "mean_return"}, "objectives.*mean_return"),
        ({"sampler": "tpe"}, "sampler was random, and is now tpe"),
        ({"trials": 3}, "already holds 4 trials"),
    ],
)
def test_a_changed_study_is_refused_with_what_differs(change, cause, out):
    tune(out, **FEW)
    refused(out, cause, **change)


def test_an_env_that_behaves_differently_under_the_same_id_is_refused(out, monkeypatch):
    tune(out, **FEW)
    monkeypatch.setitem(gym.spec(subjects.ENV).kwargs, "is_slippery", False)
    refused(out, "the env's behaviour has changed")


@pytest.mark.parametrize(
    ("old", "new"),
    [("t.next_obs", "t.obs"), ("SCALE * number", "SCALE + number"), ("SCALE = 2", "SCALE = 3")],
)
def test_a_changed_function_is_refused(old, new, tmp_path, out):
    tune(out, reward=written(tmp_path / "a.py", CODE), **FEW)
    edited = written(tmp_path / "b.py", CODE.replace(old, new))
    refused(out, "the term reward.far has changed", reward=edited)


def test_a_changed_file_that_a_setting_names_is_refused(tmp_path, out):
    (file := tmp_path / "roads.csv").write_text("1,2")
    learner = subjects.Formula(fault=str(file), safe=9)
    tune(out, learner=learner, **FEW)
    file.write_text("1,3")
    refused(out, "the file learner.fault has changed", learner=learner)


def test_comments_caches_timeouts_and_a_move_change_nothing(tmp_path, out, log):
    tune(out, reward=written(tmp_path / "a.py", CODE), **FEW)
    log.unlink()
    edited = CODE.replace("def far(t):", 'def far(t):  # New.\n    """How far."""\n')
    reward = written(tmp_path / "b.py", edited.replace("calls = []", "calls = [1]"))
    moved = shutil.copytree(out, tmp_path / "moved 'x' é")
    tune(moved, reward=reward, trial_timeout=99, **FEW)
    assert outcome(moved) == outcome(out)
    assert not trained_in(log)


@pytest.mark.parametrize("name", ["study.json", "result.json", "best.json"])
def test_a_file_of_a_newer_format_says_so(name, out):
    tune(out, **FEW)
    (out / name).write_text(json.dumps({**json.loads((out / name).read_text()), "format": 99}))
    refused(out, f"{name} has the newer format 99")


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("study.json", lambda text: text[:99], "study.json is not valid JSON"),
        ("study.json", lambda text: text.replace('"plan"', '"x"'), "study.json is damaged"),
        ("study.json", lambda text: text.replace('"batch": ', '"batch": 1'), "json is damaged"),
        ("study.log", lambda text: text.replace('"steps":12', '"steps":13', 1), "log is damaged"),
        ("baseline.log", lambda text: "\0" + text, "baseline.log is damaged: line 1"),
    ],
)
def test_damage_is_reported_and_nothing_is_deleted(name, damage, cause, out):
    tune(out, **FEW)
    (out / name).write_text(damage((out / name).read_text()))
    refused(out, cause)


def test_damaged_results_are_written_anew_from_the_journal(out):
    tune(out, **FEW)
    before = contents(out)
    (out / "result.json").write_text("{")
    (out / "best.json").unlink()
    tune(out, **FEW)
    assert contents(out) == before


@pytest.mark.parametrize("name", ["study.log", "result.json", "report.html"])
def test_someone_elses_file_is_never_replaced(name, out):
    out.mkdir()
    (out / name).write_text("mine")
    refused(out, f"already holds a {name}")


def test_a_file_is_no_folder(out):
    out.write_text("mine")
    with pytest.raises(rk.InputError, match=r"Cannot use .* as the study's folder"):
        tune(out, **FEW)
