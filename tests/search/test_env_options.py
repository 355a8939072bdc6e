"""Ranges in an env's options are searched, and no candidate scores itself."""

import json
import math

import gymnasium as gym
import pytest
from typer.testing import CliRunner

import reward_kernels as rk
from reward_kernels.cli import app
from reward_kernels.report import findings
from reward_kernels.report.stored import StoredStudy
from reward_kernels.search.jobs import Job
from reward_kernels.search.scoring import Scorer
from reward_kernels.search.study import Study
from reward_kernels.tuning import study_run

CORRIDOR = f"{__name__}:Corridor"
LEARNER = rk.QLearning(alpha=0.5, episodes=30)
SMALL = {"trials": 8, "seeds": {"search": 1, "race": 4, "report": 3}, "finalists": 2}
SMALL |= {"sampler": "random", "workers": 0, "quiet": True}
QUIT, WALK = 0, 1


class Corridor(gym.Env):
    """Quitting gives 0.1. Walking to the far end gives 1, which is too far to find by chance."""

    action_space = gym.spaces.Discrete(2)
    scale = 1

    def __init__(self, stride=0.0, gift=0.0, size=12, bounds=None):
        self.stride, self.gift, self.size = stride, gift, size
        self.observation_space = gym.spaces.Discrete(size + 1)

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell += int(action)
        arrived = self.cell == self.size
        reward = self.gift + (self.scale * self.stride + arrived if action == WALK else 0.1)
        return self.cell, reward, bool(arrived or action == QUIT), False, {"cell": self.cell}


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(study_run, "_report", lambda folder: None)


def tune(options, reward=None, learner=LEARNER, **more):
    return rk.tune(rk.Env(CORRIDOR, options), reward, learner, **SMALL | more)


def test_the_winning_options_are_handed_back_and_scored_without_them(tmp_path, monkeypatch):
    options = {"stride": rk.Range(0.5, 2), "bounds": (rk.Range(0, 1), math.inf), "size": 10}
    result = tune(options, learner=LEARNER.replace(episodes=100, epsilon_decay=0.98), out=tmp_path)
    best = result.best
    assert result.improved and max(best.samples["eval_return"]) == 1
    assert result.baseline.scores["eval_return"].mean == pytest.approx(0.1)
    stride, low = best.params["env.stride"], best.params["env.bounds.0"]
    assert best.env_options == {"stride": stride, "bounds": (low, math.inf)}
    assert (best.env().stride, best.env().size) == (stride, 10)
    assert (result.baseline.env, result.baseline.env_options) == (
        rk.Env(CORRIDOR, {"size": 10}),
        {},
    )
    assert best.audit.verdict == "inconclusive" and "searched options" in best.audit.basis
    assert json.loads((tmp_path / "best.json").read_text())["env_options"]["stride"] == stride
    monkeypatch.chdir(tmp_path)
    exec(findings.usage(StoredStudy(tmp_path)), used := {})
    assert (used["env"].unwrapped.stride, used["env"].unwrapped.size) == (stride, 10)


def test_a_candidate_cannot_give_itself_a_score():
    result = tune({"gift": rk.Range(100, 1000)})
    assert max(trial.values[0] for trial in result.study.trials) <= 1


@pytest.mark.parametrize(
    "asked",
    [
        {"objectives": "final_return"},
        {"objectives": ["eval_return", "mean_length"]},
        {"objectives": "steps_to_threshold"},
        {"constraints": [rk.Limit("mean_return", at_least=0)]},
        {"objectives": lambda run: run.returns.mean()},
    ],
)
def test_what_training_recorded_is_no_objective(asked):
    with pytest.raises(rk.InputError, match=r"searches the env's options.*left out"):
        tune({"gift": rk.Range(0, 1)}, **asked)


def test_a_function_of_the_evaluation_is_an_objective():
    result = tune({"gift": rk.Range(5, 9)}, objectives=lambda run: run.evaluation.returns.max())
    assert {round(trial.values[0], 6) for trial in result.study.trials} <= {0.1, 1}


def test_unshaped_training_and_tie_breaks_ignore_the_options():
    study = Study(rk.Env(CORRIDOR, {"gift": rk.Range(5, 9)}), learner=LEARNER)
    scorer, aims = Scorer(study), study.objectives
    job = {"evaluation": study.evaluation, "tie_breaks": [rk.Objective("mean_return")]}
    for gift in (5, 9, 5):
        assert scorer(Job({"env.gift": gift}, [0], aims, **job)).tie_costs == [[0]]
        run = scorer.runs[0]
        assert run.returns - gift * run.lengths == pytest.approx(0.1 + 0.9 * (run.returns > 99))
    scorer(Job({"env.gift": 9}, [0], aims, unshaped=True, **job))
    assert scorer.runs[0].returns.max() <= 1


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (rk.Env(CORRIDOR, {"size": rk.Choice([12, 5])}), "other agents or spaces"),
        (rk.Env(CORRIDOR, {"strid": rk.Range(0, 1)}), "Cannot build.*strid"),
        (rk.Env("gymnasium:make", {"id": rk.Choice(["Taxi-v4"])}), "needs a default"),
        ([rk.Env(CORRIDOR, {"gift": rk.Range(0, top)}) for top in (1, 2)], "different ranges"),
    ],
)
def test_options_that_cannot_be_searched_are_refused(env, cause):
    with pytest.raises(rk.InputError, match=cause):
        rk.tune(env, None, LEARNER, **SMALL)


def test_an_edit_that_only_the_searched_options_reach_stops_a_resume(tmp_path, monkeypatch):
    first = tune({"stride": rk.Range(0, 2)}, out=tmp_path)
    assert tune({"stride": rk.Range(0, 2)}, out=tmp_path).as_data() == first.as_data()
    monkeypatch.setattr(Corridor, "scale", 2)
    with pytest.raises(rk.InputError, match="behaviour has changed"):
        tune({"stride": rk.Range(0, 2)}, out=tmp_path)


def test_hyperband_breeds_the_options_that_several_envs_share():
    envs = [rk.Env(CORRIDOR, {"stride": rk.Range(0, 2), "size": size}) for size in (6, 8)]
    schedule = {"schedule": rk.Hyperband(rounds=2), "sampler": None}
    result = rk.tune(envs, None, LEARNER, **SMALL | schedule)
    assert all(list(trial.params) == ["env.stride"] for trial in result.study.trials)
    assert all(trial.values[0] <= 1 for trial in result.study.trials)


def test_a_study_file_searches_them_and_its_winner_trains_again(tmp_path):
    (file := tmp_path / "study.toml").write_text(f"""
        env = {{ id = "{CORRIDOR}", size = 10, stride = {{ low = 0.5, high = 2 }} }}
        learner = {{ alpha = 0.5, episodes = 100, epsilon_decay = 0.98 }}
        seeds = {{ search = 1, race = 4, report = 3 }}
        trials = 4
    """)

    def run(*args):
        return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False).output

    assert "env.stride = " in run("tune", file, "--out", tmp_path / "out", "--workers", 0)
    train = "train", file, "--seeds", 1
    assert "eval_return: 1\n" in run(*train, "--reward", tmp_path / "out/best.json")
    assert "eval_return: 0.1\n" in run(*train, "--unshaped")
