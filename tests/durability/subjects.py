"""A study whose runs take no time, and whose learner misbehaves on request."""

import ctypes
import os
import subprocess
import sys
import time

import numpy as np

import reward_kernels as rk
from reward_kernels.learners.run import EpisodeLog

ENV = "FrozenLake-v1"
STEPS = 12
SEEDS = {"search": 1, "race": 3, "report": 3}


def arrived(t):
    """A reward for the goal cannot be exploited, so the audit lets it win."""
    return t.next_obs == 15


def space(name="move"):
    return rk.Reward(
        {
            name: rk.Feature(arrived, weight=rk.Range(0, 1)),
            "idle": rk.Potential(rk.Constant(), weight=rk.Range(-1, 0), optional=True),
        }
    )


class Formula(rk.Value):
    """Its returns are best where the first term's weight is 0.5, with noise from the seed.

    A candidate whose weight is above `safe` meets the `fault`. If $TRAINING_LOG names a file, each
    run adds its process id there, and takes $TRAINING_SECONDS.
    """

    skill: float = 0.0
    fault: str = ""
    safe: float = 0.8
    first_episode: int = 1
    gamma = 0.9

    def start(self, task, reward, seed):
        weights = [term.weight for term in reward.terms.values()] or [0.0]
        if log := os.environ.get("TRAINING_LOG"):
            with open(log, "a") as file:  # noqa: PTH123
                print(os.getpid(), file=file)
            time.sleep(float(os.environ.get("TRAINING_SECONDS", 0)))
        merit = self.skill + 1 - 4 * (weights[0] - 0.5) ** 2 + sum(weights[1:]) / 10
        if self.fault and reward.terms and weights[0] > self.safe:
            merit = FAULTS[self.fault]()
        noise = np.random.default_rng(seed).normal(0, 0.05, STEPS)
        return Life(reward, merit + noise, self.first_episode)


class Life:
    """After the `first` episode, each takes one step."""

    def __init__(self, reward, returns, first):
        self.reward, self.returns, self.first = reward, returns, first
        self.log, self.steps = EpisodeLog(None, ()), 0

    def advance(self, until=1.0, max_steps=None):
        while self.steps < until * STEPS - 1e-9:
            self.steps += 1
            if self.steps >= self.first:
                self.finish(self.returns[self.steps - 1] * self.steps / STEPS)
        sizes = {"steps": self.steps, "step_budget": STEPS, "progress": self.steps / STEPS}
        return self.log.run(self.reward, **sizes, policy=None, path="live", why="it is a formula")

    def finish(self, received):
        episode = self.log.begin()
        terms = {name: term.weight for name, term in self.reward.terms.items()}
        episode.add(None, {"env_reward": received, "reward_terms": {"env": received, **terms}})
        self.log.finish(episode, length=1, terminated=True, end=self.steps)

    def close(self):
        pass


def divide():
    return 1 / 0


def hang():
    """Start a process, as a simulator would, and never return or release the interpreter."""
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)", "simulator"])
    ctypes.PyDLL(None).sleep(100)


FAULTS = {
    "raise": divide,
    "nan": lambda: np.nan,
    "hang": hang,
    "block": lambda: ctypes.PyDLL(None).sleep(100),
    "exit": lambda: os._exit(7),
    "kill": lambda: os.kill(os.getpid(), 9),
}
