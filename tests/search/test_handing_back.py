"""A study hands back its policy, its curves and a video, and makes none of them twice."""

import csv
import json
import os
import shutil
import threading
import time
from dataclasses import replace
from importlib.metadata import version

import gymnasium as gym
import numpy as np
import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from PIL import Image

import reward_kernels as rk
from reward_kernels.report import progress
from reward_kernels.report.page import write_report
from reward_kernels.search import handing_back
from reward_kernels.search.packages import versions_behind
from reward_kernels.search.packed_policy import PackedPolicy
from reward_kernels.search.plan import pool_seeds
from reward_kernels.search.run_curves import binned, bins_for
from reward_kernels.search.video import Video
from reward_kernels.tuning import study_run

NAME = '=1+1;"@x",\n名前'
CELLS, RED = 8, (255, 0, 0)
Q = rk.QLearning(alpha=0.5, episodes=60, epsilon_decay=0.97)
SMALL = {"trials": 4, "seeds": {"search": 1, "race": 6, "report": 3}, "finalists": 1}
SMALL |= {"sampler": "random", "workers": 0, "quiet": True, "objectives": "eval_return"}


class Walk(gym.Env):
    """Action 0 quits for 0.1, and 1 walks towards a reward of 1."""

    observation_space, action_space = gym.spaces.Discrete(CELLS + 1), gym.spaces.Discrete(2)

    def __init__(self):
        self.metadata = {"metrics": ["cell"]}

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell += int(action)
        arrived = self.cell == CELLS
        reward = float(arrived) if action else 0.1
        return self.cell, reward, arrived or not action, False, {"cell": self.cell}


class Drawn(Walk):
    """It turns red at the goal. $RENDER_FAULT says how rendering fails."""

    def __init__(self, render_mode=None):
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
        self.render_mode = render_mode

    def render(self):
        assert self.render_mode == "rgb_array"
        if fault := os.environ.get("RENDER_FAULT"):
            return {"hang": lambda: time.sleep(100), "crash": lambda: os._exit(3)}.get(
                fault, dict
            )()
        return np.full((4, 4, 3), RED if self.cell == CELLS else 0, np.uint8)


class Counted(rk.Value):
    """Tabular Q that lists the seeds it starts, and may give its policy as a function."""

    gives: str = "table"
    gamma = Q.gamma

    def start(self, task, reward, seed):
        STARTED.append(seed)
        training, lock = Q.start(task, reward, seed), self.gives == "locked" and threading.Lock()
        advance = training.advance

        def with_function(*args):
            policy = (run := advance(*args)).policy
            return replace(run, policy=lambda obs, info, agent: policy(obs) if lock != 1 else None)

        if self.gives != "table":
            training.advance = with_function
        return training


STARTED = []


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(study_run, "_report", lambda folder: None)


def tune(out, env=Walk, learner=None, **options):
    STARTED.clear()
    space = rk.Reward({NAME: rk.Feature(lambda t: t.action, weight=rk.Range(0.5, 1))})
    return rk.tune(env, space, learner or Counted(), out=out, **SMALL | options)


def rows(file):
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_policy_is_the_best_validation_runs_and_is_trained_once(tmp_path):
    result = tune(tmp_path)
    seed = json.loads((tmp_path / "result.json").read_text())["best"]["policy_seed"]
    assert result.improved and STARTED.count(seed) == 3  # Both sides in validation, and the policy.
    assert seed in pool_seeds(0, "race", 0, 40)
    expected = rk.train(Walk, result.best.reward, Q, seed).policy
    for policy in (result.best.policy, rk.load_policy(tmp_path)):
        assert [policy(cell) for cell in range(CELLS)] == [1] * CELLS
        assert np.array_equal(np.sort(policy.q[None], 0), np.sort(expected.q[None], 0))
    before, again = contents(tmp_path), tune(tmp_path)
    assert (again.best.policy(0), STARTED, contents(tmp_path)) == (1, [], before)
    (tmp_path / "policy.zip").unlink()
    assert (tune(tmp_path).best.policy(0), STARTED) == (1, [seed])
    assert tune(None).best.policy(0) == 1


def test_no_validation_run_beat_the_policys_run():
    best = tune(None, objectives="mean_return").best
    validated = sorted({*STARTED} & {*pool_seeds(0, "race", 0, 40)})
    means = [run.returns.mean() for run in rk.evaluate(Walk, best.reward, Q, validated)]
    assert np.ptp(means) > 0.1
    assert means[validated.index(best.policy_job.seeds[0])] == max(means)


@pytest.mark.parametrize(("gives", "runs"), [("function", 0), ("locked", 1)])
def test_a_policy_that_cannot_be_saved_is_noted_and_trained_only_on_demand(tmp_path, gives, runs):
    result = tune(tmp_path, learner=Counted(gives))
    assert result.notes[-1].startswith("The best policy is not saved, since it has no save method")
    assert not (tmp_path / "policy.zip").exists()
    STARTED.clear()
    assert (result.best.policy(0, None, None), len(STARTED)) == (1, runs)
    again = tune(tmp_path, learner=Counted(gives))
    assert (again.notes, STARTED) == (result.notes, [])
    assert (again.best.policy(0, None, None), len(STARTED)) == (1, 1)


def test_the_csv_files_hold_every_test_run_and_no_formula(tmp_path):
    result = tune(tmp_path, objectives=["eval_return", "cell"])
    table, seeds = rows(tmp_path / "curves.csv"), pool_seeds(0, "report", 0, 3)
    assert {(row["candidate"], int(row["seed"])) for row in table} == {
        (name, seed) for name in ("baseline", "best") for seed in seeds
    }
    assert all(name[0].isalpha() for name in table[0])
    run = rk.train(Walk, result.best.reward, Q, seeds[0])
    own = [row for row in table if (row["candidate"], row["seed"]) == ("best", str(seeds[0]))]
    expected = {"env_steps": run.ends, "return": run.returns, "metric/cell": run.metrics["cell"]}
    for name, values in (expected | {f"term/{NAME}": run.terms[NAME]}).items():
        assert [float(row[name]) for row in own] == pytest.approx(values, rel=1e-4)
    scored = [row for row in rows(tmp_path / "checkpoints.csv") if row["candidate"] == "best"]
    assert [int(row["env_steps"]) for row in scored[:5]] == run.ends[[2, 14, 29, 44, 59]].tolist()
    ends = [float(row["objective/eval_return"]) for row in scored[4::5]]
    assert tuple(ends) == result.best.samples["eval_return"]
    assert result.best.objective_curves["eval_return"][-1][1] == result.best.scores["eval_return"]
    page = write_report(tmp_path).read_text()
    assert all(f"Objective during training: {name}" in page for name in ("eval_return", "cell"))


def test_long_runs_are_binned_by_their_budgets_unit():
    run = rk.train(Walk, None, Q.replace(episodes=1000))
    columns = binned(run, bins_for(432))
    assert columns["return"] == pytest.approx(run.returns.reshape(20, 50).mean(axis=1), rel=1e-4)
    assert columns["env_steps"] == run.ends[49::50].tolist()
    ends = np.append(np.arange(1, 1000), 1998)
    by_steps = binned(replace(run, budget_unit="steps", ends=ends), 2)
    assert (by_steps["env_steps"], by_steps["episodes"]) == ([999, 1998], [999, 1000])


def test_a_file_of_the_users_is_not_overwritten(tmp_path):
    (tmp_path / "curves.csv").write_text("mine")
    with pytest.raises(rk.InputError, match=r"already holds a curves\.csv"):
        tune(tmp_path)


@pytest.mark.parametrize(
    ("fault", "cause"), [("crash", "exit code 3"), ("hang", "hung"), ("none", "not an RGB array")]
)
def test_a_failed_video_costs_nothing_else(tmp_path, monkeypatch, fault, cause):
    monkeypatch.setenv("RENDER_FAULT", fault)
    if hangs := fault == "hang":
        monkeypatch.setattr(handing_back, "_HUNG_SECONDS", 1)
    result = tune(tmp_path, Drawn, workers=int(hangs))
    assert result.notes[-1].startswith("There is no video. The env failed to render")
    assert cause in result.notes[-1]
    assert result.improved and rk.load_policy(tmp_path)(0) == 1


def test_the_video_shows_both_and_is_filmed_again_with_no_training(tmp_path):
    def make():
        return Drawn()

    result = tune(out := tmp_path / "a", make)
    assert not [note for note in result.notes if "video" in note]
    with Image.open(out / "playing.gif") as gif:
        assert gif.n_frames == CELLS + 1
        gif.seek(CELLS)
        last = np.array(gif.convert("RGB"))
    assert (tuple(last[-9, 9]), tuple(last[-9, -9])) == ((0, 0, 0), RED)
    assert "data:image/gif" in write_report(out).read_text()
    (shutil.copytree(out, copy := tmp_path / "b") / "playing.gif").unlink()
    tune(copy, make)
    assert (STARTED, contents(copy)["playing.gif"]) == ([], contents(out)["playing.gif"])


def test_a_vector_env_is_filmed_by_its_first_copy():
    policies = {"Best": PackedPolicy.of(lambda obs, info, agent: 1)}
    alone, among = (
        Video(env, policies, rk.Evaluation(), 0, 10.0).gif()
        for env in (Drawn, lambda: gym.vector.SyncVectorEnv([drawing] * 2))
    )
    assert alone == among


def drawing():
    (env := Drawn()).render_mode = "rgb_array"
    return env


def test_the_packages_of_the_env_and_the_learner_are_named(tmp_path):
    def trainer():
        import scipy  # noqa: F401

    mujoco = pytest.importorskip("mujoco")
    found = versions_behind([gym.make("Hopper-v5").unwrapped, trainer])
    assert (found["mujoco"], found["scipy"]) == (mujoco.__version__, version("scipy"))
    room = rk.Env("minigrid:MiniGrid-Empty-5x5-v0", {"max_steps": 5})
    result = tune(None, room, Q.replace(episodes=2), objectives="mean_length")
    assert result.as_data()["versions"]["minigrid"] == version("minigrid")


def test_the_terminal_names_the_leader_and_the_journal_the_progress(tmp_path, capsys):
    result = tune(tmp_path, quiet=False, objectives="mean_length")
    leader = result.study.best_trial
    assert (
        f"leader: trial {leader.number}, mean_length {leader.value:.4g}" in capsys.readouterr().err
    )
    assert '{"progress":"Search: 4 of 4"}' in (tmp_path / "study.log").read_text()
    storage = JournalStorage(JournalFileBackend(str(tmp_path / "study.log")))
    assert optuna.load_study(study_name=None, storage=storage).user_attrs["progress"] == "Finished"


def test_the_time_left_is_the_budgets_or_else_an_estimate(monkeypatch):
    monkeypatch.setattr(progress.time, "monotonic", lambda: 100.0)
    assert progress.time_left(190.0, 5) == "0:01:30 left"
    assert progress.time_left(None, 5) == "about 0:00:05 left"
