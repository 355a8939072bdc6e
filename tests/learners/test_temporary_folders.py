"""Training runs leave nothing in the temporary folder but what the user's code wrote there."""

import os
import tempfile

import pytest

import reward_kernels as rk
from reward_kernels.search.jobs import Job
from reward_kernels.search.objectives import Objective
from reward_kernels.search.study import Study
from reward_kernels.search.workers.pool import start_workers

SHORT = rk.Env("CartPole-v1", {"max_episode_steps": 4})


@pytest.fixture
def left(tmp_path, monkeypatch):
    """Lists the temporary folder, apart from torch's one cache."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("SB3_LOGDIR", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: [path for path in tmp_path.iterdir() if not path.name.startswith("torch")]


def sb3_script(make_env, seed, gamma, logs=False):
    from stable_baselines3 import A2C
    from stable_baselines3.common.logger import configure

    model = A2C("MlpPolicy", make_env(), gamma=gamma, seed=seed)
    if logs:
        model.set_logger(configure(format_strings=["csv"]))
    model.learn(5, log_interval=1)


def test_an_sb3_script_leaves_a_folder_only_if_it_logs_there(left):
    rk.train(SHORT, None, rk.Trainer(sb3_script))
    assert left() == [] and "SB3_LOGDIR" not in os.environ
    rk.train(SHORT, None, rk.Trainer(sb3_script, logs=True))
    (folder,) = left()
    assert (folder / "progress.csv").exists()


def test_a_verbose_sb3_learner_prints_and_leaves_no_folder(left, capsys):
    rk.train(SHORT, None, rk.SB3("PPO", steps=16, n_steps=8, batch_size=8, verbose=1))
    assert "total_timesteps" in capsys.readouterr().out
    assert left() == []


def dying_script(make_env, seed, gamma):
    make_env()
    os._exit(3)


def test_a_worker_that_dies_in_a_training_function_leaves_no_folder(left):
    objective = Objective("mean_return")
    study = Study(SHORT, learner=rk.Trainer(dying_script), objectives=objective)
    with start_workers(study, 1) as workers:
        ((_, outcome),) = workers.run([Job({}, [0], [objective])], None)
    assert "exit code 3" in outcome.error
    assert left() == []
