"""One episode of delivery, as every interface shows it."""

from dataclasses import replace
from operator import sub
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.envs.delivery.rules import (
    DELIVERY_REWARD,
    GONE,
    Cell,
    DeliveryState,
    Layout,
    Rules,
)
from reward_kernels.envs.delivery.setting import Setting
from reward_kernels.rewards.term import NeedsLiveEnv

StateKey = tuple[Layout, DeliveryState]

PACKAGE, GOAL, BLOCKER = 3, 4, 5
METADATA: dict[str, Any] = {
    "name": "delivery_v0",
    "render_modes": ["ansi", "rgb_array"],
    "render_fps": 4,
    "metrics": ["agent_1_share", "agent_2_share", "progress"],
    "reward_threshold": 0.9 * DELIVERY_REWARD,
}


class DeliveryGame:
    """The rules and the state of the current episode, and the agents' observations and infos."""

    rules: Rules
    state: DeliveryState
    steps: int
    over: bool

    def __init__(self, options: dict[str, Any]) -> None:
        for name in options:
            if name not in Setting.__dataclass_fields__:
                raise unknown("delivery option", name, Setting.__dataclass_fields__)
        self.setting = Setting(**options)
        self.fixed_start = not (self.setting.rotate or self.setting.drawn)
        self.time_limit = self.setting.rules.time_limit
        self._actions = range(len(self.setting.rules.moves))
        self._lay_out(self.setting.rules)
        self._enter(self.rules.start())

    def reset(self, rng: np.random.Generator) -> None:
        """Start an episode, in a new layout if it varies."""
        if not self.fixed_start:
            self._lay_out(self.setting.draw(rng))
        self._enter(self.rules.start())

    def step(self, action: Any) -> tuple[float, bool, bool, dict[str, Any]]:
        """Move the agent whose turn it is. Returns the reward, the two flags and the events."""
        if self.over:
            raise InputError("The episode is over: call reset before stepping again.")
        if getattr(action, "ndim", 0) or action not in self._actions:
            raise InputError(
                f"The agent in turn needs one action from 0 to {self._actions[-1]}, got {action!r}."
            )
        before = self.state
        self.state = after = self.rules.step(before, int(action))
        self.steps += 1
        terminated = self.rules.delivered(after)
        truncated = self.steps >= self.time_limit and not terminated
        self.over = terminated or truncated
        happened: dict[str, Any] = {"pickup": bool(after.holder and not before.holder)}
        if after.package != before.package:
            happened["agent_1_share"] = float(after.holder == 1)
            happened["agent_2_share"] = float(after.holder == 2)
        return DELIVERY_REWARD * terminated, terminated, truncated, happened

    def key(self) -> StateKey:
        """The state for a table, without fuel that cannot run out."""
        if self.setting.drawn:
            raise NeedsLiveEnv("each reset draws new blockers")
        state, rules = self.state, self.rules
        if not rules.scarce:
            state = state._replace(fuel=(state.fuel[0], rules.fuel[1]))
        return rules.layout, state

    def restore(self, key: StateKey) -> None:
        """Go back to the state that had this key."""
        layout, state = key
        if layout != self.rules.layout:
            self._lay_out(replace(self.rules, layout=layout))
        self._enter(state)

    def info(self, agent: int) -> dict[str, Any]:
        """The full state by name, in which "position" and "start" are those of `agent`."""
        rules, state = self.rules, self.state
        cells, layout, turn = state.cells, rules.layout, rules.turn(state)
        info = {
            "agent_1": cells[0],
            "agent_2": cells[1],
            "turn": turn,
            "mover": cells[turn - 1],
            "position": cells[agent - 1],
            "start": layout.starts[agent - 1],
            "package": state.package,
            "goal": layout.goal,
            "holder": state.holder,
            "carrying": state.holder == turn,
            "fuel_1": state.fuel[0],
            "progress": 1
            - _manhattan_distance(state.package, layout.goal) / self._initial_distance,
            "pickup": False,
        }
        if rules.scarce:
            info["fuel_2"] = state.fuel[1]
        return info

    def observe(self, agent: int) -> np.ndarray:
        """The observation, marked with the id of `agent`."""
        return self.grid(agent) if self.setting.observation == "grid" else self.full_state(agent)

    def grid(self, agent: int) -> np.ndarray:
        """The grid, and an extra row (or layer) that starts with `agent`."""
        cells, fuel, package, holder, _ = self.state
        grid = self._scenery.copy()
        if not holder:
            grid[package] = PACKAGE
        if fuel[0] != GONE:
            grid[cells[0]] = 1
        if fuel[1] != GONE:
            grid[cells[1]] = 2
        grid[self._corner] = agent
        return grid

    def full_state(self, agent: int) -> np.ndarray:
        """The agent's id, the clock, the holder, fuel plus 1, each cell and any random blockers."""
        cells, fuel, package, holder, clock = self.state
        tanks = [left + 1 for left in fuel[: 1 + self.rules.scarce]]
        places = [*cells[0], *cells[1], *package, *self.rules.layout.goal]
        drawn = (self._scenery[:-1] == BLOCKER).ravel().tolist() if self.setting.drawn else []
        return np.array([agent, clock, holder, *tanks, *places, *drawn], dtype=np.int64)

    def observation_space(self) -> spaces.Space[Any]:
        """The space of `observe`."""
        if self.setting.observation == "grid":
            return spaces.Box(0, BLOCKER, self._scenery.shape, np.int8)
        return self.state_space()

    def state_space(self) -> spaces.Space[Any]:
        """The space of `full_state`."""
        rules = self.rules
        clock = rules.fuel[0] + 3 if rules.relay else 2
        tanks = [full + 2 for full in rules.fuel[: 1 + rules.scarce]]
        drawn = [2] * rules.size**rules.dims if self.setting.drawn else []
        return spaces.MultiDiscrete([3, clock, 3, *tanks, *[rules.size] * 4 * rules.dims, *drawn])

    def action_space(self) -> spaces.Space[Any]:
        """The space of one agent's actions."""
        return spaces.Discrete(len(self._actions))

    def _enter(self, state: DeliveryState) -> None:
        self.state, self.steps, self.over = state, 0, False

    def _lay_out(self, rules: Rules) -> None:
        self.rules = rules
        n, layout = rules.size, rules.layout
        self._initial_distance = _manhattan_distance(layout.package, layout.goal)
        self._corner = (n,) + (0,) * (rules.dims - 1)
        self._scenery = np.zeros((n + 1,) + (n,) * (rules.dims - 1), np.int8)
        self._scenery[layout.goal] = GOAL
        for cell in layout.blockers:
            self._scenery[cell] = BLOCKER


def _manhattan_distance(a: Cell, b: Cell) -> int:
    return sum(map(abs, map(sub, a, b)))
