"""Envs that do next to nothing, so that timing one times its wrappers."""

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

OBSERVATIONS, ACTIONS = gym.spaces.Box(-1, 1, (4,)), gym.spaces.Discrete(2)
OBS = np.full(4, 0.5, np.float32)
LENGTH = 100


class IdleEnv(gym.Env):
    observation_space, action_space = OBSERVATIONS, ACTIONS

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return OBS, {}

    def step(self, action):
        self.steps += 1
        return OBS, 1.0, False, self.steps == LENGTH, {}


class _Agents:
    render_mode = None

    def __init__(self, count, length=LENGTH):
        self.metadata, self.length = {"name": "idle"}, length
        self.possible_agents = [f"agent_{i}" for i in range(count)]

    def observation_space(self, agent):
        return OBSERVATIONS

    def action_space(self, agent):
        return ACTIONS

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)


class IdleParallel(_Agents, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.agents, self.steps = self.possible_agents[:], 0
        infos = {agent: {} for agent in self.agents}
        self.result = self.each(OBS), self.each(1.0), self.each(False), self.each(False), infos
        return self.result[0], infos

    def step(self, actions):
        self.steps += 1
        if self.steps < self.length:
            return self.result
        self.agents = []
        return *self.result[:3], self.each(True), self.result[4]


class IdleTurns(_Agents, AECEnv):
    def reset(self, seed=None, options=None):
        self.agents, self.steps = self.possible_agents[:], 0
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = self.each(0.0), self.each(0.0)
        self.terminations, self.truncations = self.each(False), self.each(False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return OBS

    def step(self, action):
        if action is None:
            self._was_dead_step(action)
            return
        self.steps += 1
        self.agent_selection = self.agents[self.steps % len(self.agents)]
        if self.steps == self.length:
            self.truncations = self.each(True)
