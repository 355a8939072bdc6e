"""Run pages of the manual, each in a fork of this process, so that they share its slow imports.

Each line of the input is a folder that holds ``page.py``. The answer is the page's exit status, and
its output goes to ``output.txt`` there. The pages show budgets that suit a user, so studies and
SB3's training runs get far smaller ones, and a page cannot assert what they learn.
"""

import gc
import importlib
import multiprocessing
import os
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import reward_kernels as rk

SEEDS = {"search": 1, "race": 2, "report": 2}
STUDY_STEPS, SB3_STEPS = 1024, 256


def shrink_budgets():
    from stable_baselines3 import PPO

    from reward_kernels.tuning import study_run

    run_study, train, learn = study_run.run_study, rk.train, PPO.learn

    def small_study(study, **options):
        if hasattr(study.learner, "steps"):
            study = study.replace(learner=study.learner.replace(steps=STUDY_STEPS))
        if study.grows:
            study = study.replace(schedule=rk.Growing(candidates=2, most_steps=STUDY_STEPS))
        trials = 8 if isinstance(study.schedule, rk.Hyperband) else 2
        study = study.replace(trials=trials, finalists=1, seeds=SEEDS)
        return run_study(study, **{**options, "workers": 0})

    def short_train(env, reward, learner, *args, **options):
        if isinstance(learner, rk.SB3):
            learner = learner.replace(steps=SB3_STEPS)
        return train(env, reward, learner, *args, **options)

    def short_learn(model, total_timesteps, *args, **options):
        return learn(model, min(total_timesteps, SB3_STEPS), *args, **options)

    study_run.run_study, rk.train, PPO.learn = small_study, short_train, short_learn
    # No page reads the video or the report, which are slow and have their own tests.
    patch("reward_kernels.search.handing_back.RENDER_MODE", "none").start()
    patch("reward_kernels.report.page.write_report").start()


def run(folder):
    os.chdir(folder)
    sys.path[0] = folder
    with Path("output.txt").open("w") as output:
        os.dup2(output.fileno(), sys.stdout.fileno())
        os.dup2(output.fileno(), sys.stderr.fileno())
    runpy.run_path("page.py", run_name="__main__")


if __name__ == "__main__":
    shrink_budgets()
    importlib.import_module("torch._dynamo")  # As SB3's first optimiser would.
    rk.train("FrozenLake-v1", None, rk.QLearning(episodes=1))  # Starts Numba.
    gc.freeze()  # Otherwise each fork would traverse, and so copy, all of these objects.
    for line in sys.stdin:
        page = multiprocessing.get_context("fork").Process(target=run, args=[line.rstrip("\n")])
        page.start()
        page.join()
        print(page.exitcode, flush=True)
