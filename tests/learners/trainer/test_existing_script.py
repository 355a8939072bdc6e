"""An existing training function is tuned with five added lines, on workers, across a kill."""

import json
import runpy
import subprocess
import sys
import time

import psutil

# A script as its author wrote it. It logs each run, and leaves its vector env open.
SCRIPT = """
import random

import gymnasium as gym
import numpy as np


def train(make_env, seed, gamma=0.99, total_timesteps=200, learning_rate=0.1, num_envs=2):
    random.seed(seed)
    np.random.seed(seed)
    envs = gym.vector.AsyncVectorEnv(
        [lambda: gym.wrappers.RecordEpisodeStatistics(make_env()) for _ in range(num_envs)],
        autoreset_mode="SameStep",
    )
    q = np.zeros((envs.single_observation_space.n, envs.single_action_space.n))
    obs, _ = envs.reset(seed=seed)
    for global_step in range(0, total_timesteps, num_envs):
        if random.random() < 1 - global_step / total_timesteps:
            actions = np.random.randint(q.shape[1], size=num_envs)
        else:
            actions = q[obs].argmax(axis=1)
        next_obs, rewards, terminations, truncations, infos = envs.step(actions)
        targets = rewards + gamma * q[next_obs].max(axis=1) * ~(terminations | truncations)
        q[obs, actions] += learning_rate * (targets - q[obs, actions])
        obs = next_obs
    with open("runs.log", "a") as log:
        print(seed, file=log)
    return lambda obs: q[obs].argmax()
"""
ADDED = """
import reward_kernels as rk
env = rk.Env("CliffWalking-v1", {"max_episode_steps": 20})
space = rk.Reward({"right": rk.Potential(lambda s: s.obs % 12, weight=rk.Range(0.0, 2.0))})
learner = rk.Trainer(train, learning_rate=rk.Range(0.1, 1.0))
rk.tune(env, space, learner, workers=WORKERS, out="study", trials=8, baseline_trials=2, \
finalists=1, seeds={"search": 1, "race": 2, "report": 2}, quiet=True)
"""


def script_in(folder, workers):
    folder.mkdir(exist_ok=True)
    (folder / "runs.log").touch()
    (folder / "script.py").write_text(SCRIPT + ADDED.replace("WORKERS", str(workers)))
    return str(folder / "script.py")


def runs_in(folder):
    return len((folder / "runs.log").read_text().split())


def winner_in(folder):
    return json.loads((folder / "study" / "result.json").read_text())["best"]


def test_it_is_tuned_on_workers_and_resumed_after_a_kill(tmp_path, monkeypatch):
    assert len(ADDED.strip().splitlines()) == 5
    whole, killed = tmp_path / "whole", tmp_path / "killed"

    def finish(folder):
        script = script_in(folder, workers=0)
        monkeypatch.chdir(folder)
        runpy.run_path(script, run_name="__main__")

    finish(whole)
    process = subprocess.Popen([sys.executable, script_in(killed, workers=2)], cwd=killed)
    while runs_in(killed) < 10 and process.poll() is None:
        time.sleep(0.01)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    assert process.wait() != 0
    before = runs_in(killed)

    finish(killed)
    assert winner_in(killed) == winner_in(whole)
    assert runs_in(killed) - before < runs_in(whole)
    assert not [one for one in children if one.is_running() and one.status() != "zombie"]
