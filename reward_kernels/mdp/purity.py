"""The checks by which a table or a batch may stand in for a term's own steps."""

import contextlib
import copy
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from reward_kernels.core.code import is_ours
from reward_kernels.core.errors import InputError, term_failed
from reward_kernels.mdp.watch import Watch
from reward_kernels.rewards.arguments import functions_in, inherits_batch_form
from reward_kernels.rewards.batch import BatchInputs
from reward_kernels.rewards.clock import ScheduleClock
from reward_kernels.rewards.term import Function, NeedsLiveEnv, Numbers, Term

REMEMBERS = "has memory or draws random numbers"
EDITS = "modifies its argument"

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
    """Returns the error for a function that gave two different values for one step."""
    if watch.opaque and not watch.changed():
        return InputError(
            "it gave two values for the same step, and may keep memory in an object that cannot "
            "be restored after that check. Keep its memory in Python containers, NumPy arrays or "
            "a term's memory."
        )
    return NeedsLiveEnv(REMEMBERS)


def check_formulas(term: Term) -> None:
    """Raises `NeedsLiveEnv` if a term's function inherits a batch form that may differ."""
    for fn in filter(inherits_batch_form, functions_in(term)):
        raise NeedsLiveEnv(f"uses {type(fn).__name__}, whose inherited batch form may not match it")


def checked_formula(term: Term, inputs: BatchInputs) -> Numbers:
    """Applies a term's formula to a batch. A user's formula is checked on single rows too."""
    if is_ours(term.unscheduled()):
        return term.formula(inputs)
    answers: list[Numbers] = []

    def read(fn: Function) -> Numbers:
        answers.append(inputs.read(fn))
        return answers[-1].copy()

    def alone(row: int) -> tuple[float, float]:
        left = iter(answers)
        at = clock and ScheduleClock(
            *(_entry(getattr(clock, name), row) for name in clock.__slots__)
        )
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
                    raise NeedsLiveEnv("gives a different reward on one step than in a batch")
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
