"""Small envs whose every step can be worked out by hand."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Walk(gym.Env):
    """Walks 0, 1, 2, ... and gets 1 per step. It reuses its observation array and its info."""

    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Discrete(2)

    def __init__(self, length=3, terminated=True, truncated=False):
        self.length, self.flags = length, (terminated, truncated)
        self.obs, self.info = np.zeros(1, np.float32), {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[0] = self.info["at"] = 0
        return self.obs, self.info

    def step(self, action):
        self.obs += 1
        self.info["at"] += 1
        flags = self.flags if self.obs[0] == self.length else (False, False)
        return self.obs, 1, *flags, self.info


class Pair(gym.Env):
    """Tuple spaces, and no word on whether they are two agents. Agent i sees t + 10i."""

    observation_space = spaces.Tuple([spaces.Discrete(20)] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def __init__(self, listed=True, ends=(3, 3)):
        self.listed, self.ends = listed, ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return (0, 10), {}

    def step(self, action):
        self.t += 1
        ended = [self.t >= end for end in self.ends]
        rewards = [float(action[0]), float(1 - action[1])]
        reward = rewards if self.listed else sum(rewards)
        return (
            (self.t, self.t + 10),
            reward,
            ended if len(set(self.ends)) > 1 else ended[0],
            False,
            {},
        )


class Agents:
    render_mode = None

    def observation_space(self, agent):
        return self.observation_spaces[agent]

    def action_space(self, agent):
        return self.action_spaces[agent]


class Visitors(Agents, ParallelEnv):
    """Agents come and go. Each sees the time plus 1, and gets 1 per step.

    "stays" is cut off at 6; "returns" ends at 2, is back at 3 and ends at 5; "late" joins at 1 and
    is cut off at 4.
    """

    def __init__(self):
        self.metadata = {"name": "visitors"}
        self.possible_agents = ["stays", "returns", "late"]
        self.observation_spaces = dict.fromkeys(self.possible_agents, spaces.Box(0, 9, (1,)))
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(2))
        self.mood = "calm"

    def reset(self, seed=None, options=None):
        self.t, self.agents, self.seeded = 0, ["stays", "returns"], (seed, options)
        return self.seen(self.agents), {agent: {"t": 0} for agent in self.agents}

    def seen(self, agents):
        return {agent: np.array([self.t + 1], np.float32) for agent in agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.t += 1
        shown = self.agents + {1: ["late"], 3: ["returns"]}.get(self.t, [])
        ended = {agent: (agent, self.t) in (("returns", 2), ("returns", 5)) for agent in shown}
        cut = {agent: (agent, self.t) in (("stays", 6), ("late", 4)) for agent in shown}
        self.agents = [agent for agent in shown if not (ended[agent] or cut[agent])]
        rewards = {agent: float(agent in actions) for agent in shown}
        return self.seen(shown), rewards, ended, cut, {agent: {"t": self.t} for agent in shown}


class Forgetful(Agents, ParallelEnv):
    """Never takes an agent off its list. "early" ends at 1, and "late" is cut off at 3."""

    def __init__(self, info=()):
        self.metadata, self.info = {"name": "forgetful"}, dict(info)
        self.agents = self.possible_agents = ["early", "late"]
        self.observation_spaces = dict.fromkeys(self.agents, spaces.Discrete(4))
        self.action_spaces = dict.fromkeys(self.agents, spaces.Discrete(2))

    def reset(self, seed=None, options=None):
        self.t = 0
        return dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, self.info)

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        rewards = {"early": float(self.t == 1), "late": 1.0}
        ended, cut = {"early": True, "late": False}, {"early": False, "late": self.t == 3}
        return dict.fromkeys(self.agents, self.t), rewards, ended, cut, {}


class Echo(Agents, ParallelEnv):
    """Agents with any spaces. It samples observations, and keeps the actions that it is given."""

    def __init__(self, observations, actions):
        self.metadata = {"name": "echo"}
        self.possible_agents = list(range(len(observations)))
        self.observation_spaces, self.action_spaces = observations, actions

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        for space in self.observation_spaces:
            space.seed(0)
        return self.step({})[0], {agent: {} for agent in self.agents}

    def step(self, actions):
        self.given = actions
        self.shown = {agent: self.observation_spaces[agent].sample() for agent in self.agents}
        never = dict.fromkeys(self.agents, False)
        return self.shown, dict.fromkeys(self.agents, 0), never, never, {}


class Relay(Agents, AECEnv):
    """Agents move in a fixed, uneven order, and all see the number of moves made.

    A move gives the mover its action and the other 0.1. The game ends with the order.
    """

    def __init__(self, order="aababb", terminated=True):
        self.metadata = {"name": "relay"}
        self.order, self.ends_itself = order, terminated
        self.possible_agents = ["a", "b"]
        self.observation_spaces = dict.fromkeys("ab", spaces.Discrete(len(order) + 1))
        self.action_spaces = dict.fromkeys("ab", spaces.Discrete(2))

    def reset(self, seed=None, options=None):
        self.t, self.agents, self.agent_selection = 0, ["a", "b"], self.order[0]
        self.rewards, self._cumulative_rewards = dict.fromkeys("ab", 0), dict.fromkeys("ab", 0)
        self.terminations = dict.fromkeys("ab", False)
        self.truncations = dict.fromkeys("ab", False)
        self.infos = {"a": {}, "b": {}}

    def observe(self, agent):
        return np.int64(self.t)

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        self.t += 1
        self._cumulative_rewards[mover] = 0
        self.rewards = {agent: float(action) if agent == mover else 0.1 for agent in self.agents}
        self._accumulate_rewards()
        if self.t < len(self.order):
            self.agent_selection = self.order[self.t]
        else:
            (self.terminations if self.ends_itself else self.truncations).update(a=True, b=True)
