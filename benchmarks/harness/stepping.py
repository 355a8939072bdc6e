"""Stepping an env of any interface with fixed actions, and timing jobs side by side."""

import itertools
import time
from collections import deque

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

# Arbitrary, and cut down to each action space.
MOVES = np.random.default_rng(0).integers(1 << 16, size=97).tolist()


def least_times(jobs, seconds):
    """The least CPU time of each job, called in turn until `seconds` of it are spent."""
    least, end = [np.inf] * len(jobs), time.process_time() + seconds
    while True:
        for i, job in enumerate(jobs):
            start = time.process_time()
            job()
            least[i] = min(least[i], time.process_time() - start)
        if time.process_time() > end:
            return least


def stepper(env, steps):
    """A job that takes `env` that many steps further."""
    stream = rewards(env)
    next(stream)
    return lambda: deque(itertools.islice(stream, steps), maxlen=0)


def rewards(env):
    """The rewards of one step after another, for ever."""
    loops = {gym.Env: _single, ParallelEnv: _together, AECEnv: _turns}
    return next((loop for kind, loop in loops.items() if isinstance(env, kind)), _vector)(env)


def assert_same_rewards(one, other, steps):
    """Refuse to compare two envs that give different rewards."""
    for pair in itertools.islice(zip(rewards(one), rewards(other), strict=True), steps):
        first, second = (
            list(given.values()) if isinstance(given, dict) else given for given in pair
        )
        np.testing.assert_allclose(first, second, rtol=1e-5, atol=1e-5)


def through_supersuit(env, copies):
    """SuperSuit's way from a Parallel env to SB3."""
    import supersuit

    one = supersuit.pettingzoo_env_to_vec_env_v1(env)
    return supersuit.concat_vec_envs_v1(one, copies, base_class="stable_baselines3")


def _single(env):
    env.reset(seed=0)
    for action in itertools.cycle([move % int(env.action_space.n) for move in MOVES]):
        _, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
        yield reward


def _vector(env):
    if isinstance(env, gym.vector.VectorEnv):
        env.reset(seed=0)
    else:
        if "supersuit" not in type(env).__module__:  # Its vector env cannot be seeded.
            env.seed(0)
        env.reset()
    count = getattr(env, "single_action_space", env.action_space).n
    for actions in itertools.cycle([(move + np.arange(env.num_envs)) % count for move in MOVES]):
        yield env.step(actions)[1]


def _together(env):
    env.reset(seed=0)
    agents, count = env.agents[:], int(env.action_space(env.agents[0]).n)
    joint = [{agent: (i + j) % count for j, agent in enumerate(agents)} for i in range(count)]
    for move in itertools.cycle(MOVES):
        _, given, terminated, truncated, _ = env.step(joint[move % count])
        if terminated[agents[0]] or truncated[agents[0]]:
            env.reset()
        yield given


def _turns(env):
    env.reset(seed=0)
    for move in itertools.cycle(MOVES):
        obs, reward, terminated, truncated, _ = env.last()
        if terminated or truncated:
            env.step(None)
        elif isinstance(obs, dict):
            legal = np.flatnonzero(obs["action_mask"])
            env.step(int(legal[move % len(legal)]))
        else:
            env.step(move % 2)
        if not env.agents:
            env.reset()
        yield reward
