"""How the user's code reaches a worker."""

import importlib
import subprocess
import sys

import pytest

import reward_kernels as rk
from reward_kernels.search.objectives import Objective
from reward_kernels.search.scoring import Job
from reward_kernels.search.study import Study
from reward_kernels.search.workers import parcel
from reward_kernels.search.workers.pool import start_workers
from tests.durability import studies, subjects

SCRIPT = """
import gymnasium as gym
import reward_kernels as rk
from tests.durability import subjects

class Lake(gym.Wrapper):
    pass

print("started")
gym.register("Mine-v0", lambda: Lake(gym.make("FrozenLake-v1")))
space = rk.Reward({"far": rk.Feature(lambda t: t.next_obs, weight=rk.Range(0, 1))})
print(rk.tune("Mine-v0", space, subjects.Formula(), trials=4, workers=1, quiet=True).improved)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes and imports the module `users_code`."""
    monkeypatch.syspath_prepend(tmp_path)

    def imported(code):
        (tmp_path / "users_code.py").write_text(code)
        return importlib.import_module("users_code")

    yield imported
    del sys.modules["users_code"]


def test_a_script_needs_no_main_guard_and_may_register_its_env():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=studies.ROOT, capture_output=True, text=True
    )
    assert done.stdout.split() == ["started", "True"], done.stderr


def test_a_module_that_is_edited_during_a_study_changes_nothing(module, tmp_path):
    objective = Objective(module("def figure(run):\n    return 1\n").figure)
    study = Study(subjects.ENV, learner=subjects.Formula(), objectives=objective)
    with start_workers(study, 1) as workers:
        (tmp_path / "users_code.py").write_text("def figure(run):\n    return 22\n")
        ((_, outcome),) = workers.run([Job({}, [0], [objective])], None)
    assert outcome.values == [[1]]


def test_a_worker_of_another_release_is_refused(monkeypatch):
    monkeypatch.setattr(parcel, "_release", lambda: "reward-kernels 0.0.1")
    with pytest.raises(rk.InputError, match=r"the study has reward-kernels 0\.0\.1"):
        studies.tune(workers=1)
