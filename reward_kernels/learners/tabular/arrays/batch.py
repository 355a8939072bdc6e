"""A population's step as the `Batch` that a formula reads."""

from typing import Any, cast

import numpy as np

from reward_kernels.envs.memory import check_fits
from reward_kernels.envs.population import Columns, Step
from reward_kernels.learners.tabular.arrays.views import NeedsAgents, PopulationRows, Scene
from reward_kernels.rewards.batch import Numbering
from reward_kernels.rewards.term import Function, Memory, Numbers


class AgentBatch:
    """One entry for each agent at the positions `who` among those who act.

    A function is still called once for each distinct row, unless it asks for more than a row tells.

    Args:
        kind: Whether functions are shown the states reached or the transitions.
        rows: The row in `step` of each agent who acts.
    """

    def __init__(
        self, scene: Scene, kind: type[PopulationRows], step: Step, rows: np.ndarray, who: Any
    ) -> None:
        self.scene, self.kind, self.step, self.rows, self.who = scene, kind, step, rows, who

    def select(self, chosen: np.ndarray) -> "AgentBatch":
        who = np.arange(len(self.rows))[self.who][chosen]
        return AgentBatch(self.scene, self.kind, self.step, self.rows, who)

    def read(self, fn: Function) -> np.ndarray:
        step, rows = self.step, self.rows[self.who]
        if step.rows is not None:
            values = np.empty(len(step.states))
            used = np.flatnonzero(np.bincount(rows))
            try:
                values[used] = self.kind(self.scene, step, used, None).read(fn)
                return values[rows]
            except NeedsAgents:
                pass
        return self.kind(self.scene, step, rows, self.who).read(fn)


class DensePlaces:
    """A term's memory as one array, by place and agent."""

    def __init__(self, memory: Memory, size: int) -> None:
        self._number = Numbering(cast(Function, memory.place))
        self._initial, self._agents = memory.initial, np.arange(size)
        self._memory = np.full((1, size), self._initial, float)

    def take(self, who: Any, reached: AgentBatch) -> tuple[np.ndarray, Any]:
        key = reached.read(self._number).astype(np.int64), self._agents[who]
        if (more := len(self._number.numbers) - len(self._memory)) > 0:
            check_fits(len(self._agents), np.array([2 * len(self._number.numbers)]))
            added = (0, more + len(self._memory)), (0, 0)
            self._memory = np.pad(self._memory, added, constant_values=self._initial)
        return self._memory[key], key

    def put(self, key: Any, memory: Numbers) -> None:
        self._memory[key] = memory

    def forget(self, who: Any) -> None:
        self._memory[:, who] = self._initial


def start_as_step(states: np.ndarray, info: Columns) -> Step:
    """The start of an episode as a step. Without an info, agents in one state share a row."""
    if info:
        return Step(states, 0.0, info=info)
    return Step(np.arange(states.max() + 1), 0.0, rows=states)
