"""Small envs, such as users write, whose right suggestions are known."""

import itertools
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SIDE = 4
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
# Each space, and how a cell is shown in it.
SHOWN = {
    "discrete": (spaces.Discrete(SIDE**2, start=3), lambda y, x: 3 + y * SIDE + x),
    "multi": (spaces.MultiDiscrete([SIDE, SIDE]), lambda y, x: np.array([y, x])),
    "box": (spaces.Box(0, 1, (2,)), lambda y, x: np.array([y, x], np.float32) / SIDE),
    "image": (
        spaces.Box(0, 255, (20, 20), np.uint8),
        lambda y, x: np.pad([[255]], [(y, 19 - y), (x, 19 - x)]).astype(np.uint8),
    ),
    "tuple": (spaces.Tuple([spaces.Discrete(SIDE)] * 2), lambda y, x: (y, x)),
    "dict": (
        spaces.Dict(row=spaces.Discrete(SIDE), rest=spaces.Dict(x=spaces.Box(0, 1, (1,)))),
        lambda y, x: {"row": y, "rest": {"x": np.array([x / SIDE], np.float32)}},
    ),
}
# Each space, and which move an action in it means.
ACTED = {
    "discrete": (spaces.Discrete(4, start=-1), lambda a: a + 1),
    "multi": (spaces.MultiDiscrete([2, 2]), lambda a: 2 * a[0] + a[1]),
    "box": (spaces.Box(-1, 1, (2,)), lambda a: 2 * (a[0] > 0) + (a[1] > 0)),
    "tuple": (spaces.Tuple([spaces.Discrete(2)] * 2), lambda a: 2 * a[0] + a[1]),
    "dict": (
        spaces.Dict(back=spaces.Discrete(2), down=spaces.Box(-1, 1, (1,))),
        lambda a: 2 * a["back"] + (a["down"][0] > 0),
    ),
}


class Room(gym.Env):
    """Walk to the far corner, which pays 1. There is no time limit."""

    def __init__(self, shown="discrete", acted="discrete"):
        self.observation_space, self.show = SHOWN[shown]
        self.action_space, self.move = ACTED[acted]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0, 0
        return self.show(*self.at), self.info(bumped=False)

    def step(self, action):
        before, move = self.at, MOVES[int(self.move(action))]
        self.at = tuple(min(max(a + b, 0), SIDE - 1) for a, b in zip(before, move, strict=True))
        done = self.at == (SIDE - 1, SIDE - 1)
        return self.show(*self.at), float(done), done, False, self.info(self.at == before)

    def info(self, bumped):
        return {"bumped": bumped, "distance": 2 * SIDE - 2 - sum(self.at), "path": [self.at]}


class MaskedRoom(Room):
    """Its mask allows the two moves that lead on, and any other is an error."""

    def step(self, action):
        assert self.move(action) < 2
        return super().step(action)

    def info(self, bumped):
        if isinstance(self.action_space, spaces.Discrete):
            return {"action_mask": np.array([1, 1, 0, 0], np.int8)}
        return {"action_mask": (np.array([1, 0], np.int8), np.array([1, 1], np.int8))}


class Chase(gym.Env):
    """Reach a random target on a line. It shows some noise, the agent, and the target."""

    observation_space = spaces.Box(-2, 2, (3,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, dense=False):
        self.dense = dense

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = self.np_random.uniform(-1, 1, 3), 0
        return self.state.copy(), {}

    def step(self, action):
        self.state[0] = self.np_random.uniform(-1, 1)
        self.state[1] = np.clip(self.state[1] + 0.1 * action - 0.05, -2, 2)
        self.steps += 1
        gap = abs(self.state[1] - self.state[2])
        caught = bool(gap < 0.05 and not self.dense)
        reward = -gap if self.dense else float(caught)
        return self.state.copy(), reward, caught, self.steps == 20, {}


class Idle(gym.Env):
    """Nothing ever happens."""

    observation_space = action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}


class Game(ParallelEnv):
    """A matrix game of some rounds. `widths` are the sizes of the two agents' observations."""

    metadata: ClassVar = {}
    possible_agents = ("row[0]", "column")

    def __init__(self, payoffs, widths=(1, 1), rounds=5):
        self.payoffs, self.rounds = payoffs, rounds
        self.widths = dict(zip(self.possible_agents, widths, strict=True))

    def observation_space(self, agent):
        return spaces.MultiDiscrete([2] * self.widths[agent])

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.played = list(self.possible_agents), itertools.count(1)
        return self.shown(0), {agent: {} for agent in self.agents}

    def step(self, actions):
        row, column = (actions[agent] for agent in self.possible_agents)
        rewards = dict(zip(self.possible_agents, self.payoffs[row][column], strict=True))
        over = next(self.played) == self.rounds
        self.agents = [] if over else self.agents
        infos = {agent: {"total": sum(rewards.values())} for agent in rewards}
        ended, cut = dict.fromkeys(rewards, False), dict.fromkeys(rewards, over)
        return self.shown(row), rewards, ended, cut, infos

    def shown(self, last):
        return {agent: np.full(width, last) for agent, width in self.widths.items()}


DILEMMA = [[(1, 1), (5, 0)], [(0, 5), (4, 4)]]
PENNIES = [[(1, -1), (-1, 1)], [(-1, 1), (1, -1)]]
