"""Steps per CPU second through `evaluate`, beside a textbook Python Q loop.

Everything in the call is counted: building the env and its table, reading the potential, and
making the runs. Only loading Numba's cached code, which a process does once, is left out.
Transport keeps its table between calls, so each first call is made in a thread of its own.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from pettingzoo import ParallelEnv

import reward_kernels as rk
from benchmarks.harness.tables import print_header
from reward_kernels.envs import transport

ALPHA, GAMMA = 0.5, 0.99
WIDE_MAP = "1.......2\n.##...##.\n.........\n....O....\n..#...#..\n.........\nHH.....HH\n"


def object_row(s):
    return s.obs[-2] / 6


def state_number(s):
    return s.obs / 1000


def taxi_loaded(s):
    return s.obs // 4 % 5 == 4


def lake(size, seed):
    desc = generate_random_map(size, p=0.95, seed=seed)
    return lambda: gym.make("FrozenLake-v1", desc=desc, max_episode_steps=20 * size)


TASKS = {
    "Transport": (transport.parallel_env, object_row),
    "FrozenLake 8x8": (lambda: gym.make("FrozenLake8x8-v1"), state_number),
    "Taxi": (lambda: gym.make("Taxi-v4"), taxi_loaded),
    "Slippery cliff": (lambda: gym.make("CliffWalkingSlippery-v1"), state_number),
    "Random 20x20 lake": (lake(20, seed=7), state_number),
    "Transport, a wider map": (lambda: transport.parallel_env(map=WIDE_MAP), object_row),
}


def textbook(factory, fn, seconds):
    """Steps per CPU second of the loop that a textbook would print, with the same potential."""
    env, rng = factory(), np.random.default_rng(0)
    several = isinstance(env, ParallelEnv)
    agents = env.possible_agents if several else [None]
    n = (env.action_space(agents[0]) if several else env.action_space).n
    tables = {agent: {} for agent in agents}
    steps, epsilon, started = 0, 1.0, time.process_time()

    def values(agent, obs):
        key = obs.tobytes() if several else obs
        if key not in tables[agent]:
            tables[agent][key] = np.zeros(n)
        return tables[agent][key]

    def act(agent, obs):
        return rng.integers(n) if rng.random() < epsilon else np.argmax(values(agent, obs))

    def learn(agent, obs, action, reward, to, ended):
        before, after = fn(rk.State(obs, {})), 0.0 if ended else fn(rk.State(to, {}))
        future = 0.0 if ended else np.max(values(agent, to))
        q = values(agent, obs)
        q[action] += ALPHA * (reward + GAMMA * after - before + GAMMA * future - q[action])

    while time.process_time() - started < seconds:
        (obs, _), done = env.reset(seed=steps if not steps else None), False
        while not done:
            if several:
                actions = {agent: act(agent, obs[agent]) for agent in agents}
                to, rewards, ended, _, _ = env.step(actions)
                for a in agents:
                    learn(a, obs[a], actions[a], rewards[a], to[a], ended[a])
                done = not env.agents
            else:
                action = act(None, obs)
                to, reward, ended, cut, _ = env.step(action)
                learn(None, obs, action, reward, to, ended)
                done = ended or cut
            obs, steps = to, steps + 1
        epsilon *= 0.99
    return steps / (time.process_time() - started)


def ours(factory, fn, seeds, episodes):
    reward = rk.Reward({"phi": rk.Potential(fn)})
    learner = rk.QLearning(alpha=ALPHA, gamma=GAMMA, episodes=episodes)
    started = time.process_time()
    runs = rk.evaluate(factory, reward, learner, range(seeds))
    assert runs[0].path == "compiled", runs[0].why
    return sum(run.steps for run in runs) / (time.process_time() - started)


def afresh(factory, fn, *sizes):
    """The rate at each size in turn, starting with no table."""
    with ThreadPoolExecutor(1) as thread:
        return [thread.submit(ours, factory, fn, *size).result() for size in sizes]


def main(options):
    few, many, short, long = (2, 3, 5, 10) if options.quick else (30, 1000, 1000, 30_000)
    print_header(
        "Task | Textbook, steps/s | 30 seeds | The same again | 1,000 seeds | 30 long runs"
    )
    for name, (factory, fn) in list(TASKS.items())[: 2 if options.quick else None]:
        afresh(factory, fn, (1, 1))
        base = textbook(factory, fn, 0.01 if options.quick else 0.5)
        rates = afresh(factory, fn, (few, short), (few, short))
        rates += afresh(factory, fn, (many, short)) + afresh(factory, fn, (few, long))
        cells = " | ".join(f"{rate / base:.0f}×" for rate in rates)
        print(f"| {name} | {base:,.0f} | {cells} |", flush=True)
