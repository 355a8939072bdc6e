"""The checks by which a table or a batch may stand in for a term's own steps."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

from reward_kernels.core.errors import InputError
from reward_kernels.core.values import Value
from reward_kernels.mdp.watch import Watch, is_ours
from reward_kernels.rewards.fading import Fading
from reward_kernels.rewards.term import NeedsLiveEnv, Term

REMEMBERS = "has memory or draws random numbers"
EDITS = "changes what it is shown"

# Members that state one formula twice: first for one step, then for a batch.
_TWINS = (
    ("payer", "pay_batch"),
    ("payer", "phi"),
    ("__call__", "combine"),
    ("__call__", "batched"),
    ("_one", "_many"),
)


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
            "a term's payer."
        )
    return NeedsLiveEnv(REMEMBERS)


def check_formulas(value: Any) -> None:
    """Raise `NeedsLiveEnv` if a term, or a part of it, inherits a batch formula of another rule."""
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


def has_own_formula(term: Term) -> bool:
    """Whether a term's `pay_batch` is a user's, which must be compared with its payer."""
    return not is_ours(_owner(type(term), "pay_batch"))


def check_amount(by_payer: float, by_batch: float) -> None:
    """Raise `NeedsLiveEnv` unless a term's two formulas gave the same reward for a step."""
    if not math.isclose(by_payer, by_batch, rel_tol=1e-6, abs_tol=1e-9):
        raise NeedsLiveEnv("has a pay_batch that disagrees with its payer")


def _owner(kind: type, name: str) -> type | None:
    """The class from which `kind` has the member `name`."""
    return next((base for base in kind.__mro__ if name in vars(base)), None)


@functools.lru_cache(maxsize=256)
def _mismatch(kind: type) -> str | None:
    for one, many in _TWINS:
        if not (getattr(kind, one, None) and getattr(kind, many, None)):
            continue
        owners = {_owner(kind, one), _owner(kind, many)}
        if Term in owners:  # The base class has no formula.
            continue
        # The learners apply a fading term's decay themselves, whatever its payer does.
        if not all(map(is_ours, owners)) and (len(owners) > 1 or issubclass(kind, Fading)):
            return f"uses {kind.__name__}, whose {many} may not agree with its {one}"
    return None
