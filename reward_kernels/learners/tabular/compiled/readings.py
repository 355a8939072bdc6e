"""Users' functions, called once per row of a table and kept for every later trial."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from reward_kernels.learners.tabular.compiled.table import Table
from reward_kernels.rewards.steps import State, Transition, as_key, read
from reward_kernels.rewards.term import Function, NeedsLiveEnv

_KEPT = 256


class _Asked(BaseException):
    """A function asked for something that its row does not settle."""


def _trap(error: type[BaseException], *args: str) -> Any:
    """A property that stops whoever reads it."""

    def refuse(self: Any) -> NoReturn:
        raise error(*args)

    return property(refuse, lambda self, value: None)


class _Step(Transition):
    __slots__ = ()
    env = _trap(NeedsLiveEnv, "reads the env")


class _UntimedStep(_Step):
    """A transition that may or may not be the last before the time limit."""

    __slots__ = ()
    truncated = _trap(_Asked)


class _LateEnding(_Step):
    """A terminating transition whose reward depends on when it comes."""

    __slots__ = ()
    reward = _trap(_Asked)


class _Arrival(State):
    __slots__ = ()
    env = _trap(NeedsLiveEnv, "reads the env")


class _Place(_Arrival):
    """A state that may be reached with different infos."""

    __slots__ = ()
    info = _trap(_Asked)


class Readings:
    """What functions answer for one agent on a table, extended as the table grows."""

    def __init__(self, table: Table, index: int) -> None:
        self.table, self.index, self.agent = table, index, table.agents[index]
        several = self.agent is not None
        self._actions = [
            dict(zip(table.agents, joint, strict=True)) if several else None
            for joint in table.joint_actions
        ]
        self._numberings: dict[Function, Function] = {}
        self._untimed: list[Any] = []
        self._kept: OrderedDict[Hashable, tuple[Function, list[Any]]] = OrderedDict()

    def on_transitions(self, fn: Function) -> np.ndarray:
        """`fn` of each transition, as one row; or, if it reads `truncated`, one for each case."""
        kept = self._entry(fn, "transitions", [np.empty((1, 0))])
        done = kept[0].shape[1]
        if done < len(self.table.transitions):
            new = range(done, len(self.table.transitions))
            self._untimed += self._steps(_UntimedStep, range(len(self._untimed), new.stop), None)
            self._check_endings(fn, [row for row in self.table.endings if row >= done])
            try:
                rows = [_answers(fn, self._untimed[done:])]
            except _Asked:
                rows = [_answers(fn, self._steps(_Step, new, cut)) for cut in (False, True)]
            kept[0] = _extended(kept[0], np.array(rows))
        return kept[0]

    def on_states(self, fn: Function, terminal: bool) -> np.ndarray:
        """`fn` of each terminal state or of each other state, in the table's order."""
        kept = self._entry(fn, terminal, [np.empty((1, 0)), (0, 0, 0), False])
        answers, (states, *_), reads_info = kept
        if kept[1] != self.table.size:
            new = [state for state in self.table.states[states:] if state.terminated == terminal]
            shown = [_Place(state.observations[self.index], None, self.agent) for state in new]
            try:
                if not reads_info:
                    answers = _extended(answers, _answers(fn, shown)[None])
            except _Asked:
                reads_info = True
            if reads_info:
                answers = self._on_arrivals(fn, terminal)[None]
            kept[:] = answers, self.table.size, reads_info
        return answers[0]

    def numbering(self, where: Function) -> Function:
        """A function that numbers the distinct answers of `where`, in the order met."""
        numbers: dict[Hashable, int] = {}
        return self._numberings.setdefault(
            where, lambda state: numbers.setdefault(as_key(where(state)), len(numbers))
        )

    def _on_arrivals(self, fn: Function, terminal: bool) -> np.ndarray:
        """`on_states` for a function that reads infos, if the way to a state does not matter."""
        table, index = self.table, self.index
        ways = [*table.starts.items(), *zip(table.targets, table.transitions, strict=True)]
        ways = [(state, way) for state, way in ways if way.terminated == terminal]
        shown = [_Arrival(way.observations[index], way.infos[index], self.agent) for _, way in ways]
        answers = _answers(fn, shown)
        states = [state for state, _ in ways]
        _, firsts, groups = np.unique(states, return_index=True, return_inverse=True)
        if not np.array_equal(answers[firsts][groups], answers):
            raise NeedsLiveEnv("depends on how a state was reached")
        return answers[firsts]

    def _check_endings(self, fn: Function, rows: list[int]) -> None:
        """Refuse a function whose answer changes with the time that an ending's reward tells."""
        try:
            _answers(fn, self._steps(_LateEnding, rows, False))
        except _Asked:
            for row, step in zip(rows, self._steps(_Step, rows, False), strict=True):
                first = fn(step)
                for step.reward in self.table.endings[row][self.index].tolist():
                    if not np.array_equal(fn(step), first):
                        raise NeedsLiveEnv("depends on when the episode ends") from None

    def _steps(self, kind: type[Transition], rows: Iterable[int], truncated: Any) -> list[Any]:
        table, index, agent = self.table, self.index, self.agent
        return [
            kind(
                table.states[table.sources[row]].observations[index],
                table.joint_actions[table.joints[row]][index],
                (outcome := table.transitions[row]).rewards[index],
                outcome.observations[index],
                outcome.terminated,
                truncated,
                outcome.infos[index],
                agent,
                None,
                self._actions[table.joints[row]],
            )
            for row in rows
        ]

    def _entry(self, fn: Function, scope: Hashable, new: list[Any]) -> list[Any]:
        try:
            hash(key := (fn, scope))
        except TypeError:
            key = id(fn), scope  # type: ignore[assignment]
        # Holding `fn` keeps its id from being used again.
        entry = self._kept.setdefault(key, (fn, new))
        self._kept.move_to_end(key)
        if len(self._kept) > _KEPT:
            self._kept.popitem(last=False)
        return entry[1]


def _answers(fn: Function, shown: Sequence[Any]) -> np.ndarray:
    """`fn` of each row, as floats. A part of a kernel may answer with a vector."""
    answers = list(map(fn, shown))
    try:
        array = np.array(answers)
        if array.dtype.kind in "biuf":
            return array.astype(float)
    except ValueError:
        pass
    return np.array([read(fn, row) for row in shown])


def _extended(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Columns joined, where either side may have one row in place of two equal ones."""
    if not old.shape[1] or not new.shape[1]:
        return new if new.shape[1] else old
    rows = max(len(old), len(new))
    return np.concatenate([part.repeat(rows // len(part), axis=0) for part in (old, new)], axis=1)
