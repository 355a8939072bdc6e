"""The checks by which a table or a batch may stand in for a term's own steps."""

import contextlib
import copy
import functools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError, term_failed
from reward_kernels.core.values import Value
from reward_kernels.mdp.watch import Watch, is_ours
from reward_kernels.rewards.batch import BatchInputs
from reward_kernels.rewards.term import Clock, Function, NeedsLiveEnv, Numbers, Term

REMEMBERS = "has memory or draws random numbers"
EDITS = "changes what it is shown"

# Members of a function that state one formula twice: first for one step, then for a batch.
_TWINS = (("__call__", "combine"), ("__call__", "batched"), ("_one", "_many"))
_CHECKED_ROWS = 16


@contextlib.contextmanager
def unchanging(watch: Watch, why: str) -> Iterator[None]:
    """Raise `NeedsLiveEnv` if the block changes what `watch` records, and undo the change.

    The live run then starts from the memory that the user gave it.
    """
    if watch.iterates:
        raise NeedsLiveEnv(why)
    try:
        yield
    except (Exception, NeedsLiveEnv):
        if not watch.changed():
            raise
    if watch.changed():
        watch.restore()
        raise NeedsLiveEnv(why)


def unrepeatable(watch: Watch) -> BaseException:
    """What to raise for a function that gave two answers to one step."""
    if watch.opaque and not watch.changed():
        return InputError(
            "it gave two answers for the same step, and may keep memory in an object that cannot "
            "be restored after that check. Keep its memory in Python containers, NumPy arrays or "
            "a term's memory."
        )
    return NeedsLiveEnv(REMEMBERS)


def check_formulas(value: Any) -> None:
    """Raise `NeedsLiveEnv` if a function of a term inherits a batch formula of another rule."""
    parts: Any
    kind: Any = type(value)
    if isinstance(value, tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
    elif isinstance(value, Value):
        parts = [getattr(value, name) for name in value.__dataclass_fields__]
    else:
        parts = ()
    if not is_ours(value) and (why := _mismatch(kind)):
        raise NeedsLiveEnv(why)
    for part in parts:
        if callable(part) or isinstance(part, tuple | dict | Value):
            check_formulas(part)


def checked_formula(term: Term, inputs: BatchInputs) -> Numbers:
    """A term's formula on a batch. A user's must give the same on some of its rows alone."""
    if is_ours(term.unscheduled()):
        return term.formula(inputs)
    answers: list[Numbers] = []

    def read(fn: Function) -> Numbers:
        answers.append(inputs.read(fn))
        return answers[-1].copy()

    def alone(row: int) -> tuple[float, float]:
        left = iter(answers)
        at = clock and Clock(*(_entry(getattr(clock, name), row) for name in clock.__slots__))
        one = BatchInputs(lambda fn: _entry(next(left), row), _entry(memory, row), at)
        return term.formula(one), one.memory or 0.0

    memory, clock = inputs.memory, inputs.clock
    batch = BatchInputs(read, copy.copy(memory), clock)
    with unchanging(Watch([term]), REMEMBERS):
        try:
            values = term.formula(batch)
            size = np.broadcast(values, memory, *answers[:1]).size
            for row in np.linspace(0, size - 1, _CHECKED_ROWS, dtype=int).tolist():
                together = _entry(values, row), _entry(batch.memory, row) or 0.0
                if not np.allclose(alone(row), together):
                    raise NeedsLiveEnv("gives a step another reward alone than in a batch")
        except InputError:
            raise
        except (TypeError, ValueError, StopIteration):
            raise NeedsLiveEnv("has a formula that does not take arrays") from None
    inputs.memory = batch.memory
    return values


@contextlib.contextmanager
def blaming(name: str, agent: Hashable) -> Iterator[None]:
    """Name the term, and the agent, in whatever the block raises."""
    try:
        yield
    except NeedsLiveEnv as reason:
        raise NeedsLiveEnv(f"the term {name!r} {reason}") from None
    except Exception as error:
        raise term_failed(name, agent, error) from error


def _entry(values: Numbers, row: int) -> Any:
    return values[row].item() if np.ndim(values) else values


def _owner(kind: type, name: str) -> type | None:
    """The class from which `kind` has the member `name`."""
    return next((base for base in kind.__mro__ if name in vars(base)), None)


@functools.lru_cache(maxsize=256)
def _mismatch(kind: type) -> str | None:
    for one, many in _TWINS:
        if not (getattr(kind, one, None) and getattr(kind, many, None)):
            continue
        owners = {_owner(kind, one), _owner(kind, many)}
        if len(owners) > 1 and not all(map(is_ours, owners)):
            return f"uses {kind.__name__}, whose {many} may not agree with its {one}"
    return None
