"""One step of a vector env's copies, as the batches that formulas and functions read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import iterate

from reward_kernels.core.code import display_name
from reward_kernels.core.errors import InputError
from reward_kernels.rewards.arguments import functions_in, is_built_in
from reward_kernels.rewards.steps import State, Transition, as_array, as_numbers, not_a_number
from reward_kernels.rewards.term import Function
from reward_kernels.wrappers.computer import CopyState, CopyTransition, Detached
from reward_kernels.wrappers.info_keys import InfoDict

ALL: Any = slice(None)

_BATCHED_SPACES = spaces.Box, spaces.MultiDiscrete, spaces.Dict, spaces.Tuple
# A batched function is compared with this many single rows, where its shape leaves doubt.
_CHECKED_ROWS = 3


@dataclass(eq=False)
class VectorStep:
    """What the copies did in one step, as arrays with a row for each copy.

    After a reset, only the fields of a state are set.

    Attributes:
        infos: Gymnasium's dict of columns, or a list with each copy's info.
        actions: For each copy, the joint action of its agent's env, if it has several.
        rewards: Likewise, their rewards.
        is_checked: Whether to compare batched functions with single rows in this step.
    """

    observation_space: Space[Any]
    action_space: Space[Any]
    agents: np.ndarray
    next_obs: Any
    infos: InfoDict | Sequence[InfoDict]
    step: np.ndarray
    obs: Any = None
    action: Any = None
    previous_action: Any = None
    reward: Any = None
    terminated: Any = None
    truncated: Any = None
    actions: Sequence[Any] | None = None
    rewards: Sequence[Any] | None = None
    is_checked = False

    @cached_property
    def own_infos(self) -> Sequence[InfoDict]:
        """Each copy's info."""
        infos = self.infos
        return split_infos(infos, len(self.step)) if isinstance(infos, Mapping) else infos

    @cached_property
    def states(self) -> list[State]:
        """Each copy's state, in the form that a plain function takes."""
        columns = self._seen, self.own_infos, self.agents.tolist(), self._none, self.step.tolist()
        return list(map(CopyState, *columns))

    @cached_property
    def transitions(self) -> list[Transition]:
        """Each copy's transition, in the form that a plain function takes."""
        steps, space = self.step.tolist(), self.action_space
        before = zip(rows_of(space, self.previous_action), steps, strict=True)
        columns = (
            *(rows_of(self.observation_space, self.obs), rows_of(space, self.action)),
            *(self.reward.tolist(), self._seen, self.terminated.tolist(), self.truncated.tolist()),
            *(self.own_infos, self.agents.tolist(), self._none, self.actions or self._none),
            *([action if step > 1 else None for action, step in before], steps),
            self.rewards or self._none,
        )
        return list(map(CopyTransition, *columns))

    @cached_property
    def _seen(self) -> Sequence[Any]:
        return rows_of(self.observation_space, self.next_obs)

    @property
    def _none(self) -> list[None]:
        return [None] * len(self.step)


class _Mixed(BaseException):
    """Raised when a function reads a key that only some rows have. The argument marks those."""


class _Rows(Detached):
    """Some copies' rows of a step. It is a `Batch`, and also the argument of a batched function.

    Args:
        step: The step of all copies.
        who: `ALL`, or the indices of the copies.
    """

    is_batch = True

    def __init__(self, step: VectorStep, who: Any = ALL) -> None:
        self._step, self._who = step, who
        self._size = len(step.step if who is ALL else who)
        self._answers: dict[int, tuple[Function, np.ndarray]] = {}

    def select(self, chosen: np.ndarray) -> Any:
        """See `Batch`."""
        return type(self)(
            self._step, chosen.nonzero()[0] if self._who is ALL else self._who[chosen]
        )

    def read(self, fn: Function) -> np.ndarray:
        """See `Batch`."""
        answers = self._answered(fn)
        if answers.ndim > 1:
            raise _wrong_shape(fn, answers.shape, self._size)
        return as_numbers(fn, answers)

    def each(self) -> list[Any]:
        """The rows one by one, in the form that a plain function takes."""
        step = self._step
        rows = step.states if isinstance(self, State) else step.transitions
        return rows if self._who is ALL else [rows[copy] for copy in self._who.tolist()]

    def _answered(self, fn: Function) -> np.ndarray:
        """A number or a vector for each row. Terms and kernels that share `fn` call it once."""
        if (known := self._answers.get(id(fn))) is None:
            if getattr(fn, "batched", False):
                answers = self._together(fn)
            elif hasattr(fn, "combine"):
                answers = fn.combine(self._answered)
            else:
                answers = as_array(fn, list(map(fn, self.each())))
            known = self._answers[id(fn)] = fn, answers
        return known[1]

    def _together(self, fn: Function) -> np.ndarray:
        try:
            answer = fn(self)
        except _Mixed as mixed:
            (have,) = mixed.args
            parts = [self.select(rows)._together(fn) for rows in (have, ~have)]
            answers = np.empty((self._size, *parts[0].shape[1:]))
            answers[have], answers[~have] = parts
            return answers
        if type(answer) is tuple:  # A position, with an array for each coordinate.
            answer = np.stack([np.broadcast_to(part, self._size) for part in answer], axis=-1)
        if (answers := np.asarray(answer)).dtype.kind not in "biuf":
            raise not_a_number(fn, answer)
        if answers.ndim and len(answers) != self._size:
            raise _wrong_shape(fn, answers.shape, self._size)
        if self._step.is_checked and not all(map(is_built_in, functions_in(fn))):
            self._check(fn, answers)
        return (
            answers.astype(float, copy=False)
            if answers.ndim
            else np.full(self._size, answers, float)
        )

    def _check(self, fn: Function, answers: np.ndarray) -> None:
        """Refuse a function that was written for one row, where its answer's shape hides that."""
        batched = self._step.observation_space, self._step.action_space
        if answers.ndim and not any(_has_axis(space, self._size) for space in batched):
            return
        rows = self.each()[:_CHECKED_ROWS]
        try:
            alone = np.array([fn(row) for row in rows], float)
        except Exception:  # It only takes arrays, so there is nothing to compare with.
            return
        together = answers[: len(rows)] if answers.ndim else np.full(len(rows), answers)
        if alone.shape == together.shape and not np.allclose(alone, together, 1e-4, 1e-6, True):
            raise InputError(
                f"it is marked as batched, and gave {together} for some rows of a batch, but "
                f"{alone} for each alone. In a batch, the first axis of every field is the copy."
            )

    @cached_property
    def info(self) -> Mapping[str, Any]:
        infos = self._step.infos
        if not isinstance(infos, Mapping) and self._who is not ALL:
            infos = [infos[copy] for copy in self._who.tolist()]
        return _Columns(infos, self._who)


def _column(name: str, space: str = "") -> Any:
    """A field of the rows, which is taken from the step's when it is first read."""

    def taken(rows: _Rows) -> Any:
        step = rows._step
        return take(getattr(step, space, None), getattr(step, name), rows._who)

    return cached_property(taken)


class VectorStates(_Rows, State):
    """Rows as the states that they reach."""

    obs = _column("next_obs", "observation_space")
    agent = _column("agents")
    step = _column("step")


class VectorTransitions(_Rows, Transition):
    """Rows as transitions."""

    obs = _column("obs", "observation_space")
    action = _column("action", "action_space")
    # The action in the step before, even where that was in another episode.
    latest_action = _column("previous_action", "action_space")
    reward = _column("reward")
    next_obs = _column("next_obs", "observation_space")
    terminated = _column("terminated")
    truncated = _column("truncated")
    agent = _column("agents")
    step = _column("step")

    @cached_property
    def previous_action(self) -> Any:
        return self.latest_action if _all_or_none(self.step > 1) else None

    @cached_property
    def actions(self) -> Any:
        if not self._step.actions:
            return None
        return _Columns([transition.actions for transition in self.each()], ALL)

    @cached_property
    def rewards(self) -> Any:
        if not self._step.rewards:
            return None
        return _Columns([transition.rewards for transition in self.each()], ALL)


class _Columns(Mapping[str, Any]):
    """The infos of some rows as a column for each key.

    Where only some rows have a key, the function is called again on those and on the others.
    """

    def __init__(self, infos: Any, who: Any) -> None:
        self._infos, self._who = infos, who

    def __getitem__(self, key: str) -> Any:
        infos = self._infos
        if not isinstance(infos, Mapping):
            if not _all_or_none(np.array([key in info for info in infos])):
                raise KeyError(key)
            column = [info[key] for info in infos]
            return _Columns(column, ALL) if isinstance(column[0], Mapping) else np.array(column)
        column, mask = infos[key], infos.get(f"_{key}")
        if mask is not None and not _all_or_none(mask[self._who]):
            raise KeyError(key)
        if isinstance(column, Mapping):
            return _Columns(column, self._who)
        return column[self._who] if np.ndim(column) else column

    def __iter__(self) -> Iterator[str]:
        infos = self._infos
        keys = infos if isinstance(infos, Mapping) else {k: None for info in infos for k in info}
        return (key for key in keys if not _is_mask(key, keys) and key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def rows_of(space: Any, batch: Any) -> Sequence[Any]:
    """Each copy's entry in a `batch` of the batched `space`."""
    if type(batch) is np.ndarray:
        return batch.tolist() if batch.ndim == 1 and batch.dtype.kind == "i" else list(batch)
    return list(iterate(space, batch))


def take(space: Any, batch: Any, who: Any) -> Any:
    """The rows `who` of a `batch` of the batched `space`."""
    if who is ALL:
        return batch
    if isinstance(batch, np.ndarray):
        return batch.take(who, axis=0)
    if isinstance(batch, Mapping):
        return {key: take(space[key], part, who) for key, part in batch.items()}
    if _is_tuple_of_batches(space):
        return tuple(map(take, space, batch, [who] * len(batch)))
    return tuple(batch[copy] for copy in who)


def placed(space: Any, batch: Any, who: Sequence[int], rows: Sequence[Any]) -> Any:
    """A copy of a `batch` in which the copies `who` have these `rows`."""
    if isinstance(batch, Mapping):
        return {k: placed(space[k], batch[k], who, [row[k] for row in rows]) for k in batch}
    if _is_tuple_of_batches(space):
        return tuple(map(placed, space, batch, [who] * len(batch), zip(*rows, strict=True)))
    merged: Any = batch.copy() if isinstance(batch, np.ndarray) else list(batch)
    for copy, row in zip(who, rows, strict=True):
        merged[copy] = row
    return merged if isinstance(batch, np.ndarray) else tuple(merged)


def split_infos(infos: Mapping[str, Any], count: int) -> list[InfoDict]:
    """Splits a vector env's infos by copy. An entry that is not a column is given to all."""
    own: list[InfoDict] = [{} for _ in range(count)]
    for key, column in infos.items():
        if _is_mask(key, infos):
            continue
        if isinstance(column, dict):
            column = split_infos(column, count)
        elif not isinstance(column, np.ndarray) or column.shape[:1] != (count,):
            column = [column] * count
        elif column.ndim == 1:
            column = column.tolist()
        mask = infos.get(f"_{key}")
        for i in range(count) if mask is None else mask.nonzero()[0].tolist():
            own[i][key] = column[i]
    return own


def _is_tuple_of_batches(space: Any) -> bool:
    """Tells a tuple of batches from a batch of Text or the like, which is also a tuple."""
    return isinstance(space, spaces.Tuple) and isinstance(space[0], _BATCHED_SPACES)


def _has_axis(space: Any, size: int) -> bool:
    """Whether some part of a batched space has an axis of this size, besides its first."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        return size in (space.shape or ())[1:]
    return any(
        _has_axis(one, size) for one in (parts.values() if isinstance(parts, dict) else parts)
    )


def _is_mask(key: Any, infos: Mapping[str, Any]) -> bool:
    return isinstance(key, str) and key.startswith("_") and key[1:] in infos


def _all_or_none(have: np.ndarray) -> bool:
    count = np.count_nonzero(have)
    if 0 < count < len(have):
        raise _Mixed(have)
    return bool(count)


def _wrong_shape(fn: Function, shape: tuple[int, ...], size: int) -> InputError:
    return InputError(
        f"{display_name(fn)} returned an array of shape {shape} for a batch of {size} rows. It "
        "must return one number for each row, or one for all."
    )
