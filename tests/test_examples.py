"""Every example runs, at a small budget."""

import runpy
import sys
from pathlib import Path

import pytest

import reward_kernels as rk
from reward_kernels.search.study_file import read_study
from reward_kernels.tuning.study_run import run_study

EXAMPLES = Path(__file__).parent.parent / "examples"


def shrunken(study):
    if isinstance(study.learner, rk.QLearning):
        learner = study.learner.replace(episodes=3)
    else:
        learner = study.learner.replace(steps=64, copies=2, n_steps=32, batch_size=64, max_length=8)
    return study.replace(
        learner=learner,
        # So short a training run may find nothing, and objectives that never vary are an error.
        objectives=[
            *(study.objectives or ["eval_return"]),
            lambda run: hash(repr(run.reward)) % 1000,
        ],
        trials=2,
        baseline_trials=1,
        finalists=1,
        seeds={"search": 1, "race": 2, "report": 2},
        schedule=study.schedule and study.schedule.replace(rounds=1, rungs=1, brackets=1),
    )


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_a_study_runs(path):
    result = run_study(shrunken(read_study(path)), workers=0, quiet=True)
    assert result.study.trials and all(trial.values for trial in result.study.trials)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_a_script_runs(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path), "--quick"])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
