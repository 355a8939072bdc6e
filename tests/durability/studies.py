"""Running the subject study, here or as a command, and reading what it left."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import reward_kernels as rk
from tests.durability import subjects

ROOT = Path(__file__).parents[2]
STUDY_FILE = """
env = "FrozenLake-v1"
trials = 24
baseline_trials = 8
seeds = { search = 1, race = 3, report = 3 }
learner = { type = "tests.durability.subjects:Formula", skill = { low = 0, high = 0.1 } }

[reward.terms]
move.type = "Feature"
move.fn = "tests.durability.subjects:arrived"
move.weight = { low = 0, high = 1 }
idle = { type = "Potential", fn.type = "Constant", weight = {low = -1, high = 0}, optional = true }
"""
BLOCKING_FILE = STUDY_FILE.replace(':Formula"', ':Formula", fault = "block", safe = 0')


def tune(out=None, env=subjects.ENV, reward=None, learner=None, **options):
    """By default, the study of `STUDY_FILE`."""
    defaults = {"trials": 24, "baseline_trials": 8, "seeds": subjects.SEEDS, "workers": 0}
    learner = learner or subjects.Formula(skill=rk.Range(0, 0.1))
    reward = reward or subjects.space()
    return rk.tune(env, reward, learner, out=out, **{"quiet": True, **defaults, **options})


def with_one_fault(fault):
    """A learner with which only one of 8 random trials fails, and that trial's number."""
    few = {"sampler": "random", "trials": 8}
    weights = [
        t.params["move.weight"] for t in tune(learner=subjects.Formula(), **few).study.trials
    ]
    return subjects.Formula(fault=fault, safe=sorted(weights)[-2]), weights.index(max(weights))


def outcome(folder):
    return json.loads((folder / "result.json").read_text())


def recorded(result):
    return [(t.params, t.values, t.state, t.user_attrs) for t in result.study.trials]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != ".lock"}


def started(program, *args, **environment):
    """An installed command, in a process group of its own."""
    return psutil.Popen(
        [Path(sys.executable).with_name(program), *map(str, args)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE if program == "reward-kernels" else subprocess.DEVNULL,
        text=True,
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def trained_in(log):
    """The process of each run so far."""
    return list(map(int, log.read_text().split())) if log.exists() else []


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


def after(count, log, action):
    """Act once, from another thread, when `count` runs have begun."""
    thread = ThreadPoolExecutor(1)
    return thread.submit(lambda: wait_for(lambda: len(trained_in(log)) >= count) and action())


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for one in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                one.kill()
    process.wait()
    if process.stderr and not process.stderr.closed:
        with process.stderr:
            print(process.stderr.read())
