"""Plays any interface with seeded actions, and lists each agent's transitions in one form."""

import copy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate
from pettingzoo import AECEnv, ParallelEnv

import reward_kernels as rk

GAMMA = 0.9


class Row(NamedTuple):
    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    truncated: bool
    info: dict


def digest(item):
    """One number that depends on all of an action or an observation, but for its mask."""
    if isinstance(item, dict):
        return digest([item[key] for key in sorted(item) if key != "action_mask"])
    if isinstance(item, tuple | list):
        return sum(digest(part) * (i + 1) for i, part in enumerate(item))
    if isinstance(item, str):
        return len(item)
    numbers = np.ravel(item).astype(float)
    return float(np.sin(numbers + np.arange(numbers.size)).sum())


def height(s):
    return digest(s.obs)


def effort(t):
    flags = 3 * t.terminated + 5 * (t.truncated and not t.terminated)
    return digest(t.obs) - 2 * digest(t.next_obs) + digest(t.action) + t.reward + flags


POTENTIAL, FEATURE = rk.Potential(height, 2.0, 0.5), rk.Feature(effort, -0.25)
REWARD = rk.Reward({"height": POTENTIAL, "effort": FEATURE}, env_weight=0.5)


def owed(row):
    """What REWARD should give for a transition of the bare env."""
    after = 0.0 if row.terminated else 2 * digest(row.next_obs) + 0.5
    return {
        "env": 0.5 * row.reward,
        "height": GAMMA * after - (2 * digest(row.obs) + 0.5),
        "effort": -0.25 * effort(row),
    }


def assert_shaped_correctly(shaped_rows, bare_rows):
    assert len(shaped_rows) == len(bare_rows) > 0
    for shaped, bare in zip(shaped_rows, bare_rows, strict=True):
        terms, due = shaped.info["reward_terms"], owed(bare)
        assert terms.keys() == due.keys()
        found = [shaped.reward, shaped.info["env_reward"], *(terms[name] for name in due)]
        wanted = [sum(due.values()), bare.reward, *due.values()]
        assert np.allclose(found, wanted, rtol=1e-6, atol=1e-6), (shaped, bare)
        assert all(isinstance(amount, float) for amount in terms.values())


def play(env, steps=60):
    players = {AECEnv: _turns, ParallelEnv: _parallel, gym.Env: _single, VectorEnv: _vector}
    player = next((player for kind, player in players.items() if isinstance(env, kind)), _sb3)
    try:
        return [copy.deepcopy(row) for row in player(env, steps, np.random.default_rng(0))]
    finally:
        env.close()


def choose(space, rng, obs=None):
    if isinstance(space, gym.spaces.Tuple):
        return tuple(choose(part, rng) for part in space)
    if isinstance(obs, dict) and "action_mask" in obs:
        return int(rng.choice(np.flatnonzero(obs["action_mask"])))
    return int(rng.integers(space.n))


def _single(env, steps, rng):
    obs = copy.deepcopy(env.reset(seed=1)[0])
    for step in range(steps):
        action = choose(env.action_space, rng)
        after, reward, terminated, truncated, info = env.step(action)
        if isinstance(reward, list):
            for i, own in enumerate(reward):
                told = {key: info[key][i] for key in ("env_reward", "reward_terms") if key in info}
                yield Row(obs[i], action[i], own, after[i], terminated, truncated, told)
        else:
            yield Row(obs, action, reward, after, terminated, truncated, info)
        obs = copy.deepcopy(env.reset(seed=step)[0] if terminated or truncated else after)


def _parallel(env, steps, rng):
    for step in range(steps):
        if not step or not env.agents:
            seen = copy.deepcopy(env.reset(seed=step)[0])
        actions = {agent: choose(env.action_space(agent), rng) for agent in env.agents}
        after, rewards, terminated, truncated, infos = env.step(actions)
        for a, action in actions.items():
            yield Row(seen[a], action, rewards[a], after[a], terminated[a], truncated[a], infos[a])
        seen = copy.deepcopy(after)


def _turns(env, steps, rng):
    for step in range(2 * steps):
        if not step or not env.agents:
            env.reset(seed=step)
            moves = {}
        agent = env.agent_selection
        obs, reward, terminated, truncated, info = env.last()
        if agent in moves:
            yield Row(*moves.pop(agent), reward, obs, terminated, truncated, info)
        action = None if terminated or truncated else choose(env.action_space(agent), rng, obs)
        if action is not None:
            moves[agent] = copy.deepcopy(obs), action
        env.step(action)


def _vector(env, steps, rng):
    mode = env.metadata["autoreset_mode"]
    env = gym.wrappers.vector.DictInfoToList(env)
    seen = copy.deepcopy(list(iterate(env.observation_space, env.reset(seed=1)[0])))
    ended = np.zeros(env.num_envs, bool)
    for _ in range(steps):
        actions = rng.integers(env.single_action_space.n, size=env.num_envs)
        batch, rewards, terminated, truncated, infos = env.step(actions)
        for i, (obs, info) in enumerate(
            zip(iterate(env.observation_space, batch), infos, strict=True)
        ):
            if ended[i] and mode is AutoresetMode.NEXT_STEP:
                assert rewards[i] == 0 and not any(info.get("reward_terms", {}).values())
            else:
                last, info = info.get("final_obs", obs), info.get("final_info", info)
                yield Row(seen[i], actions[i], rewards[i], last, terminated[i], truncated[i], info)
        ended = terminated | truncated
        if ended.any() and mode is AutoresetMode.DISABLED:
            batch, _ = env.reset(options={"reset_mask": ended})
        seen = copy.deepcopy(list(iterate(env.observation_space, batch)))


def _sb3(env, steps, rng):
    batched = gym.vector.utils.batch_space(env.observation_space, env.num_envs)
    env.seed(1)
    seen = list(iterate(batched, env.reset()))
    for _ in range(steps):
        actions = rng.integers(env.action_space.n, size=env.num_envs)
        batch, rewards, dones, infos = env.step(actions)
        after = list(iterate(batched, batch))
        for i, info in enumerate(infos):
            if "idle" in info:
                assert rewards[i] == 0
                continue
            cut = bool(dones[i] and info["TimeLimit.truncated"])
            last = info["terminal_observation"] if dones[i] else after[i]
            yield Row(seen[i], actions[i], float(rewards[i]), last, dones[i] and not cut, cut, info)
        seen = after
