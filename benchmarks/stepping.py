"""A loop that steps an env of each interface, for the benchmarks of the wrappers."""

import gymnasium as gym
import numpy as np

STEPS, COPIES = 400, 8


def step_parallel(env, steps):
    actions = env.unwrapped.each(0)
    if not hasattr(env.unwrapped, "steps"):
        env.reset()
    env.unwrapped.steps = 0
    for _ in range(steps):
        env.step(actions)


def step_single(env):
    env.reset(seed=0)
    total = 0.0
    for step in range(STEPS):
        _, reward, terminated, truncated, _ = env.step(step % 2)
        total += reward
        if terminated or truncated:
            env.reset()
    return total


def step_vector(env):
    if isinstance(env, gym.vector.VectorEnv):
        env.reset(seed=0)
    else:
        env.seed(0)
        env.reset()
    actions = np.arange(COPIES) % 2
    return sum([env.step(actions)[1] for _ in range(STEPS)]).sum()


def step_turns(env):
    env.reset(seed=0)
    total = 0.0
    for _ in range(STEPS):
        obs, reward, terminated, truncated, _ = env.last()
        total += reward
        move = int(obs["action_mask"].argmax()) if isinstance(obs, dict) else 0
        env.step(None if terminated or truncated else move)
        if not env.agents:
            env.reset()
    return total


