"""Which edits a stored study notices, and which it lets pass."""

import json
import shutil
import sys
from pathlib import Path
from types import ModuleType

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.interaction.task import Task
from reward_kernels.search.evidence.replay import Replayer
from reward_kernels.search.storage.fingerprint import changed_inputs
from reward_kernels.search.study import Study
from reward_kernels.search.study_file import read_study
from reward_kernels.tuning.study_run import run_study
from tests.durability.studies import contents, recorded, tune

FIXTURES = Path(__file__).parents[1] / "fixtures" / "0.1.0" / "studies"

# A wrong action ends the episode, so random play reaches the prize once in 2^14 episodes.
SOURCE = """
import argparse
import itertools
import gymnasium as gym
import numpy as np
import reward_kernels as rk

args = argparse.Namespace(prize=1, power=1, trials=4)
ticks, seen, steps = itertools.count(), set(), [0]

class Plank(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(15), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}
    def step(self, action):
        self.at += int(action)
        reward = args.prize * (self.at == 14)
        return self.at, reward, not action or self.at == 14, False, {}
    def render(self):
        return "here"

def along(t):
    return t.next_obs / 14

def other(t):
    return 3

def hidden(t):
    return 4

def arrived(t):
    return 5 * (t.next_obs == 14)

def score(run):
    total = run.returns.mean()
    return total ** args.power

features = {"first": rk.Feature(rk.Constant()), "second": rk.Feature(hidden)}
space = rk.Reward({
    "along": rk.Feature(along, rk.Range(0, 0.01)),
    "either": rk.Feature(rk.Choice([arrived, other]), rk.Choice([0, 1e-6]), optional=True),
    "events": rk.FirstActive(features, scale=lambda t: 1e-6),
})
learner = rk.QLearning(alpha=1, epsilon=0, initial_q=5, episodes=120)
"""
NOISE = "np.random.default_rng().random() * 1e-3"


@pytest.fixture
def study(tmp_path, out, monkeypatch):
    """Runs the study of `SOURCE`, after some edits, as a new process would."""
    monkeypatch.setattr("reward_kernels.search.evidence.replay._ACTIONS", 100)

    def loaded(*edits):
        source = SOURCE
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        (file := tmp_path / f"plank{len(list(tmp_path.iterdir()))}.py").write_text(source)
        monkeypatch.setitem(sys.modules, "plank", module := ModuleType("plank"))
        module.__file__ = str(file)
        exec(compile(source, file, "exec"), vars(module))
        return module

    def run(*edits, code=None, **options):
        code = code or loaded(*edits)
        few = {"sampler": "random", "trials": 2, "seeds": {"search": 1, "race": 2, "report": 2}}
        objectives = [code.score, "incentive"]
        return tune(
            out, code.Plank, code.space, code.learner, objectives=objectives, **few | options
        )

    run.loaded = loaded
    return run


def test_an_edit_that_can_change_a_result_is_refused_and_any_other_resumes(study, out):
    first = recorded(study())
    before = contents(out)
    for edit, cause in [
        (("prize=1", "prize=2"), "the env's behaviour has changed: its rewards"),
        (("Discrete(15)", "Discrete(16)"), "its spaces"),
        (("self.at = 0", "self.at = 1 / 0"), "fails with .*ZeroDivisionError"),
        (("return 3", "return 2"), r"the term reward.either \(variant 2\) has changed"),
        (("return 4", "return 2"), "the term reward.events.second has changed"),
        (("return 5", "return 6"), "the term reward.either has changed"),
        (("/ 14", "/ 0"), "the term reward.along has changed.*ZeroDivisionError"),
        (("/ 14", f"/ 14 + {NOISE}"), "the code of reward.along > fn has changed"),
        (("power=1", "power=2"), "power in objectives.0.name > args was 1, and is now 2"),
        (("returns.mean", "returns.max"), "the code of objectives.0.name has changed"),
    ]:
        with pytest.raises(rk.InputError, match=cause):
            study(edit)
        assert contents(out) == before
    harmless = [
        ("along(t):", "along(t) -> float:"),
        ("t.next_obs / 14", "(1 + t.next_obs - 1) / 14.0"),
        ('"here"', '"there"'),
        ("score(run):", 'score(run: rk.Run) -> float:\n    """The score."""'),
        ("total =", "total: float ="),
        ("trials=4", "trials=8"),
    ]
    assert recorded(study(*harmless)) == first


def test_a_study_that_was_stopped_has_the_episodes_of_its_trained_policies(study, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "reward_kernels.search.selection.selector.Selector.result", lambda *_: sys.exit()
        )
        with pytest.raises(SystemExit):
            study(workers=1)
    with pytest.raises(rk.InputError, match="its rewards"):
        study(("prize=1", "prize=2"))


@pytest.mark.parametrize(
    "edit",
    [
        ("/ 14", f"/ 14 + {NOISE}"),
        ("/ 14", "/ 14 + np.random.random()"),
        ("/ 14", "/ 14 + next(ticks) * 1e-3"),
        ("/ 14", "/ 14 + (t.next_obs not in seen) + bool(seen.add(t.next_obs))"),
        ("return t.next_obs / 14", "steps[0] += 1\n    return t.next_obs / 14 + steps[0] // 9000"),
        ("reward = args", f"reward = {NOISE} + args"),
        ("self.at = 0", f"self.at = int({NOISE} < 1e-4)"),
    ],
    ids=["noise", "global noise", "counter", "memory", "drift", "noisy reward", "noisy start"],
)
def test_a_noisy_or_stateful_study_resumes_and_still_notices_an_edit(edit, study):
    code = study.loaded(edit)
    first = recorded(study(code=code))
    assert recorded(study(code=code)) == first
    assert recorded(study(edit)) == first
    for change in (("prize=1", "prize=2"), ("t.next_obs / 14", "t.next_obs / 7")):
        with pytest.raises(rk.InputError, match="holds a different study"):
            study(edit, change)


@pytest.mark.parametrize(
    "env",
    [
        "Pendulum-v1",
        "Blackjack-v1",
        "classic/tictactoe-v3",
        "reward_kernels/Transport-v0",
        "lbforaging:Foraging-8x8-3p-2f-v3",
    ],
)
@pytest.mark.filterwarnings("ignore:.*reward returned by")
def test_each_kind_of_env_replays_and_the_global_generator_is_left_alone(env, monkeypatch):
    monkeypatch.setattr("reward_kernels.search.evidence.replay._ACTIONS", 100)

    def replayer(amount):
        reward = rk.Reward({"step": rk.Feature(lambda t: amount)})
        return Replayer(Study(env, reward), [Task(env)])

    np.random.seed(1)
    evidence = replayer(1).record()
    assert np.random.random() == np.random.RandomState(1).random()
    assert (replayer(1).changes(evidence), evidence.unrepeatable) == ({}, [])
    assert replayer(2).changes(evidence) == {"reward.step": ""}


@pytest.mark.parametrize("name", ["sampled", "killed"])
def test_a_format_1_folder_is_checked_by_a_trial_and_then_has_episodes(name, out, monkeypatch):
    shutil.copytree(FIXTURES / name, out)
    study, before = read_study(out / "study.toml"), contents(out)

    def refused(cause):
        with monkeypatch.context() as patch:
            patch.setitem(gym.spec("FrozenLake-v1").kwargs, "reward_schedule", (2, 0, 0))
            with pytest.raises(rk.InputError, match=cause):
                run_study(study, workers=0, out=out, quiet=True)

    refused(r"trial \d+ gave .*, and now gives")
    assert contents(out) == before
    run_study(study, workers=0, out=out, quiet=True)
    assert json.loads((out / "study.json").read_text())["format"] == 2
    refused("the env's behaviour has changed: its rewards")


def test_a_tolerance_of_zero_was_the_default_in_format_1():
    settings = {"env": "Env", "env.id": "Taxi-v4", "reward": "Reward", "learner": "QLearning"}
    settings |= {"objectives.0": "Objective", "objectives.0.name": "mean_return", "seed": 0}
    setup = {"format": 1, "fingerprint": {"settings": settings, "files": {}}}
    zero, one = (
        Study("Taxi-v4", objectives=rk.Objective("mean_return", tolerance=t)) for t in (0, 1)
    )
    assert changed_inputs(setup, zero) == []
    assert changed_inputs(setup, one) == ["objectives.0.tolerance was not given, and is now 1"]
