"""The shortest correct wrappers that we could write for one potential, with both info keys.

They check nothing, do not stack, and know one autoreset mode and no agent that joins late.
"""

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper
from stable_baselines3.common.vec_env import VecEnvWrapper

GAMMA = 0.99


def shape(env, phi):
    """`env` under the potential `phi`, a function of the observation."""
    wrappers = {gym.Env: Single, gym.vector.VectorEnv: Vector, ParallelEnv: Together, AECEnv: Turns}
    return next((w for kind, w in wrappers.items() if isinstance(env, kind)), Vec)(env, phi)


def explained(info, reward, shaping):
    return {**info, "env_reward": reward, "reward_terms": {"env": reward, "phi": shaping}}


class Single(gym.Wrapper):
    def __init__(self, env, phi):
        super().__init__(env)
        self.phi = phi

    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        self.before = self.phi(obs)
        return obs, info

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        after = 0.0 if terminated else self.phi(obs)
        shaping, self.before = GAMMA * after - self.before, after
        return obs, reward + shaping, terminated, truncated, explained(info, reward, shaping)


class Vector(gym.vector.VectorWrapper):
    def __init__(self, env, phi):
        super().__init__(env)
        self.phi = phi

    def reset(self, **kwargs):
        obs, infos = self.env.reset(**kwargs)
        self.before, self.ended = np.array([self.phi(row) for row in obs]), False
        return obs, infos

    def step(self, actions):
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        after = np.where(terminated, 0.0, [self.phi(row) for row in obs])
        shaping = np.where(self.ended, 0.0, GAMMA * after - self.before)
        self.before, self.ended = after, terminated | truncated
        return obs, rewards + shaping, terminated, truncated, explained(infos, rewards, shaping)


class Vec(VecEnvWrapper):
    def __init__(self, venv, phi):
        super().__init__(venv)
        self.phi = phi

    def reset(self):
        obs = self.venv.reset()
        self.before = [self.phi(row) for row in obs]
        return obs

    def step_wait(self):
        obs, rewards, dones, infos = self.venv.step_wait()
        for i, info in enumerate(infos):
            after = start = self.phi(obs[i])
            if dones[i]:
                after = self.phi(info["terminal_observation"]) if info["TimeLimit.truncated"] else 0
            shaping, self.before[i] = GAMMA * after - self.before[i], start
            infos[i] = explained(info, float(rewards[i]), shaping)
            rewards[i] += shaping
        return obs, rewards, dones, infos


class Together(BaseParallelWrapper):
    def __init__(self, env, phi):
        super().__init__(env)
        self.phi = phi

    def reset(self, seed=None, options=None):
        obs, infos = self.env.reset(seed=seed, options=options)
        self.before = {agent: self.phi(obs[agent]) for agent in obs}
        return obs, infos

    def step(self, actions):
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        given, told = {}, {}
        for agent, reward in rewards.items():
            after = 0.0 if terminated[agent] else self.phi(obs[agent])
            shaping, self.before[agent] = GAMMA * after - self.before[agent], after
            given[agent], told[agent] = reward + shaping, explained(infos[agent], reward, shaping)
        return obs, given, terminated, truncated, told


class Turns(BaseWrapper):
    def __init__(self, env, phi):
        super().__init__(env)
        self.phi = phi

    def reset(self, seed=None, options=None):
        self.env.reset(seed=seed, options=options)
        self.before, self._cumulative_rewards = {}, {}
        self.add_shaping()

    def step(self, action):
        self._cumulative_rewards[self.env.agent_selection] = 0.0
        self.env.step(action)
        self.add_shaping()

    def add_shaping(self):
        env, agent = self.env, self.env.agent_selection
        self.rewards, self.infos = dict(env.rewards), dict(env.infos)
        if agent in self.rewards:
            after = 0.0 if env.terminations[agent] else self.phi(env.observe(agent))
            shaping = GAMMA * after - self.before[agent] if agent in self.before else 0.0
            self.before[agent] = after
            self.rewards[agent] += shaping
            self.infos[agent] = explained(env.infos[agent], env._cumulative_rewards[agent], shaping)
        for other, reward in self.rewards.items():
            self._cumulative_rewards[other] = self._cumulative_rewards.get(other, 0.0) + reward
