"""A study of 200 trials on MiniGrid's DoorKey, in steps per CPU second, beside the live env.

The whole call of `tune` is counted: filling and checking the table, resets, the sampler, validation
and the audit. Only loading Numba's cached code, which a process does once, is left out.
"""

import gymnasium as gym
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX

import reward_kernels as rk
from benchmarks.harness.resources import timed
from benchmarks.harness.tables import print_header

ENV = "minigrid:MiniGrid-DoorKey-6x6-v0"


def has_key(s):
    # What the agent carries is shown in its own cell.
    return s.obs["image"][3, 6, 0] == OBJECT_TO_IDX["key"]


def sees_goal(s):
    return (s.obs["image"][:, :, 0] == OBJECT_TO_IDX["goal"]).any()


SPACE = rk.Reward(
    {
        "key": rk.Potential(has_key, rk.Range(0, 1)),
        "goal": rk.Potential(sees_goal, rk.Range(0, 1)),
        "hurry": rk.Feature(rk.Constant(), rk.Range(-0.01, 0), optional=True),
    }
)
LEARNER = rk.QLearning(alpha=rk.Range(0.1, 1), epsilon_decay=0.99, episodes=500)


def undeclared(env_id=ENV):
    """The same env under a wrapper that no declaration covers."""
    return gym.Wrapper(gym.make(env_id))


def step_at_random(steps):
    env = gym.make(ENV)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(7, size=steps).tolist():
        if any(env.step(action)[2:4]):
            env.reset()


def same(one, other):
    fields = ("returns", "lengths", "terminated")
    return all(np.array_equal(getattr(one, name), getattr(other, name)) for name in fields)


def main(options):
    learner, bare_steps, size = LEARNER, 30_000, {"trials": 200}
    if options.quick:
        learner, bare_steps = LEARNER.replace(episodes=2), 100
        size = {"trials": 2, "seeds": {"search": 1, "race": 2, "report": 2}}
    env_id = "minigrid:MiniGrid-Empty-5x5-v0" if options.quick else ENV
    for env in ("minigrid:MiniGrid-Empty-5x5-v0", undeclared):
        rk.train(env, None, rk.QLearning(episodes=1))
    bare = bare_steps / timed(step_at_random, bare_steps)[1]
    result, seconds = timed(rk.tune, env_id, SPACE, learner, workers=0, quiet=True, **size)
    steps = sum(count for pool, count in result.steps.items() if pool != "audit")
    best = result.best.reward, result.best.learner
    live, live_seconds = timed(rk.train, lambda: undeclared(env_id), *best)
    compiled = rk.train(env_id, *best)
    assert (result.plan.path, compiled.path, live.path) == ("compiled", "compiled", "live")
    print_header("What | Steps | CPU seconds | Steps a second | Times the bare env")
    for name, count, took in [
        ("The bare env, random actions", bare_steps, bare_steps / bare),
        ("One training run of the best, live", live.steps, live_seconds),
        ("The study, compiled", steps, seconds),
    ]:
        rate = count / took
        print(f"| {name} | {count:,} | {took:.1f} | {rate:,.0f} | {rate / bare:,.1f} |")
    print(f"\nThat run is {'equal' if same(live, compiled) else 'NOT equal'} on both backends.")
