"""Detects whether a term's function takes a `State` or a `Transition`, and takes batches."""

import functools
import inspect
import re
from collections.abc import Iterator
from dataclasses import field, fields
from types import CodeType
from typing import Any

from reward_kernels.core.code import display_name, names_in
from reward_kernels.core.errors import InputError
from reward_kernels.core.values import FUNCTION, Value
from reward_kernels.rewards.steps import State, Transition
from reward_kernels.rewards.term import Function, Term

Kind = type[State] | type[Transition] | None

_ONLY_TRANSITIONS = {one.name for one in fields(Transition)} - {one.name for one in fields(State)}
_STATE_NAMES = ("s", "state")
_BATCH_FORMS = ("combine", "batched")


def argument_of(fn: Function) -> Kind:
    """Returns the class that `fn` takes, or None if that is unknown.

    The class is taken from an attribute `reads`, from the annotation of the argument, or from the
    argument's name, ``s`` or ``state``. The name is ignored if the code uses a field that only a
    transition has.
    """
    if hasattr(fn, "reads"):
        return fn.reads
    first = _first_parameter(fn)
    if annotation := _annotation(first):
        return {"State": State, "Transition": Transition}.get(annotation)
    if (code := _code_of(fn)) and _ONLY_TRANSITIONS.intersection(names_in(code)):
        return Transition
    return State if first and first.name in _STATE_NAMES else None


def of_transitions(fn: Function) -> Function:
    """Adapts `fn` to take a transition. A function of a state is given the state reached."""
    # Built-in functions are rebuilt in every trial, and declare what they take, so skip inspection.
    kind = getattr(fn, "reads", None) if is_built_in(fn) else argument_of(fn)
    return AtNextState(fn) if kind is State else fn


def check_reads(name: str, term: Term) -> None:
    """Refuses a term that reads states but has a function of a transition's observation."""
    if term.reads is not State:
        return
    for fn in functions_in(term):
        code = None if is_built_in(fn) else _code_of(fn)
        if code and "obs" in code.co_names and _annotation(_first_parameter(fn)) == "Transition":
            raise InputError(
                f"The term {name!r} gives its functions the State reached, but {display_name(fn)} "
                "takes a Transition, whose obs is the one before the step. Make it a function of "
                "a State, or use it in a Feature."
            )


def functions_in(value: object) -> Iterator[Function]:
    """Yields every function that a term holds, at any depth."""
    if callable(value):
        yield value
    if isinstance(value, Value):
        value = {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from functions_in(part)


def may_read_rewards(term: Term) -> bool:
    """Returns whether a term might read `Transition.rewards`, as any user's code could."""
    if term.reads is not Transition and not term.gate:
        return False
    return term.compares or not all(map(is_built_in, [term.unscheduled(), *functions_in(term)]))


def inherits_batch_form(fn: Function) -> bool:
    """Returns whether a user's subclass overrides only one of the single-step and batch forms."""
    kind: type = type(fn)
    return not is_built_in(fn) and _has_two_owners(kind)


def is_built_in(item: object) -> bool:
    """Returns whether a term or a function is a `Value` that this package defines."""
    return isinstance(item, Value) and bool(item.stored_as)


@functools.lru_cache(maxsize=256)
def _has_two_owners(kind: Any) -> bool:
    def owner(name: str) -> type:
        return next(base for base in kind.__mro__ if name in vars(base))

    pairs = [{owner("__call__"), owner(name)} for name in _BATCH_FORMS if getattr(kind, name, None)]
    return any(len(two) > 1 and not all(getattr(c, "stored_as", 0) for c in two) for two in pairs)


class AtNextState(Value):
    """A function of a state, applied to the state that a transition reaches."""

    fn: Any = field(metadata=FUNCTION)

    def __call__(self, transition: Transition) -> Any:
        return self.fn(_NextState(transition))

    @property
    def __name__(self) -> str:
        return display_name(self.fn)

    @property
    def batched(self) -> bool:
        """Whether `fn` takes a batch."""
        return getattr(self.fn, "batched", False)

    @property
    def combine(self) -> Any:
        """The `combine` of `fn`, if it has one."""
        combine = self.fn.combine
        return lambda read: combine(lambda part: read(AtNextState(part)))


def _forwarded(name: str) -> Any:
    return property(lambda state: getattr(state._transition, name))


class _NextState(State):
    """The state after a transition. Fields are read lazily, so a table sees which are used."""

    __slots__ = ("_transition",)
    obs = _forwarded("next_obs")
    info, agent, env, step, is_batch = map(_forwarded, ("info", "agent", "env", "step", "is_batch"))

    def __init__(self, transition: Transition) -> None:
        self._transition = transition


def _first_parameter(fn: Function) -> inspect.Parameter | None:
    bound = getattr(fn, "keywords", ())
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return None
    return next((one for one in parameters if one.name not in bound), None)


def _annotation(parameter: inspect.Parameter | None) -> str:
    """Returns "State", "Transition", "both" or "", according to the parameter's annotation."""
    named = set(re.findall(r"\b(State|Transition)\b", str(parameter and parameter.annotation)))
    return "both" if len(named) > 1 else "".join(named)


def _code_of(fn: Function) -> CodeType | None:
    fn = inspect.unwrap(fn.func if isinstance(fn, functools.partial) else fn)
    return getattr(fn, "__code__", None) or getattr(type(fn).__call__, "__code__", None)
