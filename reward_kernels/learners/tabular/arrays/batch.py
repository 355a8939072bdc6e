"""A population's step as the `Batch` that terms pay over: by distinct row, or by agent."""

from typing import Any

import numpy as np

from reward_kernels.envs.population import Columns, Step, per_row
from reward_kernels.learners.tabular.arrays.views import (
    ALL,
    NeedsAgents,
    Rows,
    Scene,
    States,
    Transitions,
)
from reward_kernels.rewards.term import Function


class RowBatch:
    """One entry for each row of the present step, however many agents share it."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @property
    def terminated(self) -> np.ndarray:
        return self.scene.step.terminated

    def during(self, fn: Function) -> np.ndarray:
        return _numbers(fn, Transitions(self.scene, self.scene.step, ALL, None))

    def before(self, fn: Function) -> np.ndarray:
        raise NeedsAgents

    def after(self, fn: Function, *, terminal: bool) -> np.ndarray:
        raise NeedsAgents


class AgentBatch:
    """One entry for each agent at the places `who` among those who act.

    A function is still called once for each distinct row, unless it asks for more than a row tells.
    """

    def __init__(self, scene: Scene, who: Any) -> None:
        self.scene, self.who = scene, who
        self.rows = scene.rows[who]
        self.terminated = scene.step.terminated[self.rows]

    def during(self, fn: Function) -> np.ndarray:
        return self._spread(fn, Transitions, self.scene.step, self.rows, self.who)

    def before(self, fn: Function) -> np.ndarray:
        if not isinstance(step := self.scene.previous, Step):
            step = start_as_step(*step)
        goes_on = ~(step.terminated | step.truncated)
        rows = np.flatnonzero(goes_on) if step.rows is None else step.rows[goes_on[step.rows]]
        return self._spread(fn, States, step, rows[self.who], self.who)

    def after(self, fn: Function, *, terminal: bool) -> np.ndarray:
        step = self.scene.step
        if terminal or not np.count_nonzero(self.terminated):
            return self._spread(fn, States, step, self.rows, self.who)
        values, alive = np.zeros(len(self.rows)), ~self.terminated
        if np.count_nonzero(alive):
            who = np.arange(len(self.scene.rows))[self.who][alive]
            values[alive] = self._spread(fn, States, step, self.rows[alive], who)
        return values

    def _spread(
        self, fn: Function, kind: type[Rows], step: Step, rows: np.ndarray, who: Any
    ) -> np.ndarray:
        if step.rows is not None:
            values = np.empty(len(step.states))
            used = np.flatnonzero(np.bincount(rows))
            try:
                values[used] = _numbers(fn, kind(self.scene, step, used, None))
                return values[rows]
            except NeedsAgents:
                pass
        return _numbers(fn, kind(self.scene, step, rows, who))


def start_as_step(states: np.ndarray, info: Columns) -> Step:
    """The start of an episode as a step. Without an info, agents in one state share a row."""
    if info:
        return Step(states, 0.0, info=info)
    return Step(np.arange(states.max() + 1), 0.0, rows=states)


def _numbers(fn: Function, shown: Rows) -> np.ndarray:
    return per_row("its function's answer", shown.answers(fn), len(shown), np.float64)
