"""Calling a user's function on a table's rows, with the checks that it depends on them alone."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from reward_kernels.mdp.purity import EDITS, REMEMBERS, unchanging, unrepeatable
from reward_kernels.mdp.table import Table
from reward_kernels.mdp.watch import Watch
from reward_kernels.rewards.steps import as_array
from reward_kernels.rewards.term import Function, NeedsLiveEnv

_REPEATS = 256
_ENV_STEPS = 8


class Probe:
    """Reads functions on one agent's rows, and leaves both the rows and the functions unchanged.

    Args:
        index: The agent's position.
        built: The envs, by id, that the task's factory has built.
        actions: The joint actions that transitions show.
    """

    def __init__(self, table: Table, index: int, built: Mapping[int, Any], actions: Any) -> None:
        self._table, self._index, self._built, self._actions = table, index, built, actions
        self._watches: dict[bool, tuple[tuple[int, ...], Watch]] = {}

    @contextlib.contextmanager
    def reading(
        self, fn: Function, source: Function, infos: bool
    ) -> Iterator[Callable[[Sequence[Any]], np.ndarray]]:
        """Yields a function that evaluates `fn` on a list of rows.

        Args:
            fn: The function to evaluate.
            source: The user's function that `fn` is, or calls.
            infos: Whether the rows show infos and actions, besides observations.

        Raises:
            NeedsLiveEnv: If it has memory or noise, reads the env or edits a row.
        """
        memory = Watch([source])
        if not memory.foreign:
            yield lambda shown: as_array(fn, list(map(fn, shown)))
            return
        if any(number in memory.reached for number in self._built):
            raise NeedsLiveEnv("reads the env")
        with unchanging(memory, REMEMBERS), unchanging(self._shown(infos), EDITS):
            self._check_env(memory)
            yield functools.partial(_checked_answers, fn, memory)

    def _shown(self, infos: bool) -> Watch:
        """Returns a watch on the arguments that functions receive, kept until the table grows."""
        table, index = self._table, self._index
        if infos not in self._watches or self._watches[infos][0] != table.size:
            shown = [state.observations[index] for state in table.states]
            if infos:
                shown += [
                    outcome.infos[index] for outcome in (*table.starts.values(), *table.transitions)
                ]
                shown += self._actions, table.joint_actions
            self._watches[infos] = table.size, Watch([shown])
        return self._watches[infos][1]

    def _check_env(self, memory: Watch) -> None:
        """Refuse a function that can reach something which the env's steps write to."""
        table = self._table
        for row in np.linspace(0, len(table.transitions) - 1, _ENV_STEPS, dtype=int).tolist():
            key, joint = table.states[table.sources[row]].key, table.joints[row]
            table.dynamics.outcomes(key, table.joint_actions[joint])
            if memory.changed():
                memory.restore()
                raise NeedsLiveEnv("reads something that the env changes")


def _checked_answers(fn: Function, memory: Watch, shown: Sequence[Any]) -> np.ndarray:
    """Evaluates `fn` on each row, and checks that a shuffled sample gives the same values."""
    answers = _watched(fn, memory, shown)
    sample = random.Random(0).choices(range(len(shown)), k=_REPEATS) if shown else []
    again = _watched(fn, memory, [shown[row] for row in sample])
    if not np.array_equal(answers[sample], again, equal_nan=True):
        raise unrepeatable(memory)
    return answers


def _watched(fn: Function, memory: Watch, shown: Sequence[Any]) -> np.ndarray:
    """Evaluates `fn` on each row. Its memory may return to the start, so it is checked often."""
    answers: list[Any] = []
    stride = 7 + 2 * memory.size
    for start in range(0, len(shown), stride):
        answers += map(fn, shown[start : start + stride])
        if memory.changed():
            raise NeedsLiveEnv(REMEMBERS)
    return as_array(fn, answers)
