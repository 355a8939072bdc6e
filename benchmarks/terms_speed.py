"""Terms on whole batches beside the same sums by hand, and terms with memory under tabular Q.

The first table times a step of Gymnasium's native CartPole vector env, the env included.
"""

import time

import gymnasium as gym
import numpy as np

import reward_kernels as rk
from benchmarks.harness.tables import print_header
from benchmarks.tabular_speed import ALPHA, GAMMA, state_number, textbook

QUICK = {"seconds": 0.02, "seeds": 2}


def arguments(parser):
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing")
    parser.add_argument("--seeds", type=int, default=1000, help="for tabular Q")


@rk.batched
def upright(s):
    return 1 - np.abs(s.obs[:, 2]) / 0.21


@rk.batched
def position(s):
    return s.obs[:, 0]


@rk.batched
def spin(t):
    return t.next_obs[:, 3] ** 2


@rk.batched
def fell(t):
    return t.terminated


FIVE = rk.Reward(
    {
        "upright": rk.Potential(upright),
        "centred": rk.Feature(rk.Tolerance(position, (-0.1, 0.1), 1.0), 0.1),
        "spin": rk.Feature(spin, -0.01),
        "smooth": rk.Feature(rk.ActionRate(), -0.01),
        "fell": rk.Feature(fell, -1),
    }
)


class ByHand(gym.vector.VectorWrapper):
    """The sums of `FIVE`, with no infos and no checks."""

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        self.before = 1 - np.abs(obs[:, 2]) / 0.21
        self.ended, self.first = np.zeros(len(obs), bool), np.ones(len(obs), bool)
        self.previous = np.zeros(len(obs), int)
        return obs, info

    def step(self, actions):
        obs, reward, terminated, truncated, info = self.env.step(actions)
        after = (1 - np.abs(obs[:, 2]) / 0.21) * ~terminated
        outside = np.maximum(np.abs(obs[:, 0]) - 0.1, 0)
        shaping = GAMMA * after - self.before + 0.1 * np.exp(np.log(0.1) * outside**2)
        shaping -= 0.01 * obs[:, 3] ** 2 + 0.01 * (actions - self.previous) ** 2 * ~self.first
        reward = reward + (shaping - terminated) * ~self.ended
        self.before, self.previous = after, actions
        self.first, self.ended = self.ended, terminated | truncated
        return obs, reward, terminated, truncated, info


def step_seconds(envs, actions, seconds):
    steps, started = 0, time.process_time()
    while (spent := time.process_time() - started) < seconds:
        for action in actions:
            envs.step(action)
        steps += len(actions)
    return spent / steps


def batches(seconds):
    print_header("Copies | Bare, µs | By hand, µs | Shaped, µs | Shaped / by hand")
    for copies in (16, 256, 4096):
        bare, by_hand, shaped = (gym.make_vec("CartPole-v1", copies) for _ in range(3))
        sides = bare, ByHand(by_hand), rk.shape(shaped, FIVE, gamma=GAMMA)
        actions = np.random.default_rng(0).integers(2, size=(50, copies))
        for envs in sides:
            envs.reset(seed=0)
        for action in actions:
            np.testing.assert_allclose(*(envs.step(action)[1] for envs in sides[1:]), atol=1e-5)
        rounds = [[step_seconds(envs, actions, seconds) for envs in sides] for _ in range(5)]
        times = 1e6 * np.min(rounds, axis=0)
        cells = " | ".join(f"{one:.0f}" for one in times)
        print(f"| {copies:,} | {cells} | {times[2] / times[1]:.2f} |")


def memory(seconds, seeds):
    stages = {"middle": lambda s: s.obs >= 24, "bottom": lambda s: s.obs >= 48}
    terms = {
        "Once": rk.Once(stages["middle"], 0.1),
        "Stages": rk.Stages(stages, 0.1, progress={"middle": lambda s: s.obs / 24}),
        "ActionRate": rk.Feature(rk.ActionRate(), -1e-4),
    }
    print_header("Term, on FrozenLake 8x8 | Million steps a second | Times the textbook loop")
    learner, lake = rk.QLearning(alpha=ALPHA, gamma=GAMMA), rk.Env("FrozenLake8x8-v1")
    for name, term in terms.items():
        reward = rk.Reward({"term": term})
        rk.train(lake, reward, learner)
        started = time.process_time()
        runs = rk.evaluate(lake, reward, learner, range(seeds))
        speed = sum(run.steps for run in runs) / (time.process_time() - started)
        ratio = speed / textbook(lake, state_number, 3 * seconds)
        print(f"| {name} | {speed / 1e6:.1f} | {ratio:.0f} |")


def main(options):
    batches(options.seconds)
    print()
    memory(options.seconds, options.seeds)
