"""How the user's code reaches a worker."""

import functools
import importlib
import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import pytest
from gymnasium.envs.toy_text import frozen_lake

import reward_kernels as rk
from reward_kernels.search.jobs import Job
from reward_kernels.search.objectives import Objective
from reward_kernels.search.study import Study
from reward_kernels.search.workers import payload, process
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

    def imported(code, file="users_code.py"):
        (tmp_path / file).write_text(code)
        return importlib.import_module("users_code")

    yield imported
    del sys.modules["users_code"]


def test_a_script_needs_no_main_guard_and_may_register_its_env():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=studies.ROOT, capture_output=True, text=True
    )
    assert done.stdout.split() == ["started", "True"], done.stderr


def test_a_module_that_is_edited_during_a_study_changes_nothing(module, tmp_path):
    objective = Objective(module("def score(run):\n    return 1\n").score)
    study = Study(subjects.ENV, learner=subjects.Formula(), objectives=objective)
    with start_workers(study, 1) as workers:
        (tmp_path / "users_code.py").write_text("def score(run):\n    return 22\n")
        ((_, outcome),) = workers.run([Job({}, [0], [objective])], None)
    assert outcome.values == [[1]]


def test_a_worker_of_another_release_is_refused(monkeypatch):
    monkeypatch.setattr(payload, "_release", lambda: "reward-kernels 0.0.1")
    with pytest.raises(rk.InputError, match=r"the study has reward-kernels 0\.0\.1"):
        studies.tune(workers=1)


PACKAGE = """
import importlib.resources
import gymnasium as gym

PRIZE, EXTRA, MISSING = 1, {"bonus": 0}, object()

class Shop(gym.Wrapper):
    price = 0

    def step(self, action, tax=0, unused=MISSING):
        assert unused is MISSING
        obs, _, *rest = self.env.step(action)
        return obs, PRIZE + EXTRA["bonus"] + self.price + self.tip(), *rest

    def tip(self):
        return 0

def make_env():
    rows = (importlib.resources.files("users_code") / "map.txt").read_text().split()
    return Shop(gym.make("FrozenLake-v1", desc=rows, map_name=None))

def scored(run):
    env = make_env()
    env.reset(seed=0)
    lake = env.unwrapped
    return env.step(0)[1] + lake.nrow / 10 + lake.tip() + env.spec.max_episode_steps * 10**5
"""


def test_a_worker_has_the_callers_globals_patches_ids_and_data(module, tmp_path, monkeypatch):
    (tmp_path / "users_code").mkdir()
    (tmp_path / "users_code" / "map.txt").write_text("SFF FFF FFG")
    shop = module(PACKAGE, "users_code/__init__.py")
    shop.PRIZE, shop.EXTRA["bonus"], shop.Shop.price = 2, 30, 400
    tip = shop.Shop.tip
    shop.Shop.tip = functools.wraps(tip)(lambda self: tip(self) + 5000)
    monkeypatch.setattr(frozen_lake.FrozenLakeEnv, "tip", lambda self: 60_000, raising=False)
    shorter = replace(gym.spec(subjects.ENV), max_episode_steps=7)
    monkeypatch.setitem(gym.registry, subjects.ENV, shorter)
    objective = Objective(shop.scored)
    study = Study(shop.make_env, learner=subjects.Formula(), objectives=objective)
    with start_workers(study, 1) as workers:
        ((_, outcome),) = workers.run([Job({}, [0], [objective])], None)
    assert outcome.values == [[pytest.approx(765_432.3, abs=1e-6)]], outcome.error


UNSENT = """
import threading
import gymnasium as gym

settings = threading.local()

def make_env():
    prize = getattr(settings, "prize", 1)
    return gym.make("FrozenLake8x8-v1", is_slippery=False, reward_schedule=(prize, 0, 0))

def far(t):
    return t.next_obs * getattr(settings, "scale", 1)

def hashed(t):
    return hash("far") % 1000
"""


def test_a_worker_that_differs_is_refused_before_any_training(module, log, monkeypatch):
    monkeypatch.setattr("reward_kernels.search.opening._HASH_SEEDS", 1)
    code = module(UNSENT)
    code.settings.scale = 2
    reward = rk.Reward({"far": rk.Feature(code.far, weight=rk.Range(0, 1))})
    with pytest.raises(rk.InputError, match=r"(?s)does not run.*the term reward.far differs"):
        studies.tune(env=code.make_env, reward=reward, workers=1)
    assert not studies.trained_in(log)


def test_a_replacement_worker_proves_itself_too(module, tmp_path):
    code = module(f"def far(t):\n    return len(open({str(tmp_path / 'a')!r}).read())\n")
    (tmp_path / "a").write_text("1")
    study = Study(subjects.ENV, rk.Reward({"far": rk.Feature(code.far)}), subjects.Formula())
    with start_workers(study, 1) as workers:
        workers.expect(workers.rehearse(None, None), print)
        workers.close()
        (tmp_path / "a").write_text("11")
        with pytest.raises(rk.InputError, match=r"the term reward\.far differs"):
            list(workers.run([Job({}, [0], [Objective("terms")])], None))


def test_code_that_depends_on_the_hash_seed_still_runs_in_workers(module):
    reward = rk.Reward({"far": rk.Feature(module(UNSENT).hashed, weight=rk.Range(0, 1))})
    assert len(studies.tune(reward=reward, workers=1, trials=2).study.trials) == 2


@pytest.mark.parametrize("where", ["__init__", "reset", "step"])
def test_an_env_that_hangs_before_the_search_ends_in_an_error(where, module, out, monkeypatch):
    monkeypatch.setattr(process, "_WARM_UP_SECONDS", 0.25)
    code = module(
        "import time\nfrom gymnasium.envs.toy_text import FrozenLakeEnv\n"
        f"class Stuck(FrozenLakeEnv):\n    def {where}(*args, **kwargs):\n        time.sleep(99)\n"
    )
    with pytest.raises(rk.InputError, match=r"env was built and played.*hung"):
        studies.tune(out, env=code.Stuck, workers=1, trial_timeout=0.25)
