"""What a term's function is shown, and how its answer is read."""

import contextlib
import copy
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NoReturn

import numpy as np

from reward_kernels.core.code import display_name
from reward_kernels.core.errors import InputError, NotFiniteError


@dataclass(slots=True, eq=False)
class State:
    """Where an agent stands: the argument of a `Potential`'s or a `Bonus`'s function.

    Attributes:
        obs: The agent's observation.
        info: The info that came with it.
        agent: The agent's name; None in a single-agent env.
        env: The live env under the wrapper.
        step: The steps that the agent has taken in the episode: 0 after a reset.
        is_batch: Whether each field is an array with a row for each of many states.
    """

    obs: Any
    info: Any
    agent: Any = None
    env: Any = None
    step: Any = 0
    is_batch: ClassVar[bool] = False


@dataclass(slots=True, eq=False)
class Transition:
    """One step of one agent: the argument of a `Feature`'s function.

    Attributes:
        reward: The env's own reward for the step.
        info: The info that came with `next_obs`.
        agent: The agent's name; None in a single-agent env.
        env: The live env under the wrapper, after the step.
        actions: With several agents, each one's action in this step or, where they take turns,
            its latest.
        previous_action: The agent's action before this one; None in an episode's first step.
        step: The steps that the agent has taken in the episode, this one included.
        rewards: With several agents, the env's own reward for each that took part in this step or,
            where they take turns, from this agent's move to its next turn.
        is_batch: Whether each field is an array with a row for each of many transitions.
    """

    obs: Any
    action: Any
    reward: Any
    next_obs: Any
    terminated: Any
    truncated: Any
    info: Any
    agent: Any = None
    env: Any = None
    actions: Any = None
    previous_action: Any = None
    step: Any = 1
    rewards: Any = None
    is_batch: ClassVar[bool] = False


def withheld(error: type[BaseException], *args: str) -> Any:
    """A field of a `State` or a `Transition` that raises `error` when it is read."""

    def refuse(shown: Any) -> NoReturn:
        raise error(*args)

    return property(refuse, lambda shown, value: None)


def variant(kind: type, **members: Any) -> Any:
    """A subclass of `State` or `Transition` in which `members` replace some fields."""
    return type(kind.__name__, (kind,), {"__slots__": (), **members})


class JointAction(dict[Any, Any]):
    """Every agent's action in one step, which all their transitions share and nobody changes."""

    __slots__ = ("_answers",)

    def read_once(self, reader: Callable[[Any], float]) -> float:
        """`reader` of these actions, so that n agents cost one pass and not n."""
        if not hasattr(self, "_answers"):
            self._answers: dict[Any, float] = {}
        if (answer := self._answers.get(reader)) is None:
            answer = self._answers[reader] = reader(self)
        return answer


class TurnActions(dict[Any, Any]):
    """Each agent's latest action, in an env whose agents take turns.

    Attributes:
        round: The joint action of the round in which the agent moved.
    """

    __slots__ = ("round",)
    round: dict[Any, Any]


_NUMBERS = frozenset({float, bool, int, np.float64, np.float32, np.bool_, np.int64, np.int32})
_IMMUTABLE = _NUMBERS | {str, bytes, type(None)}


def as_number(fn: Callable[[Any], Any], answer: Any) -> float:
    """The `answer` of `fn` as a float. Anything but one finite number is refused."""
    if type(answer) in _NUMBERS or _is_scalar(answer):
        number = float(answer)
        if math.isfinite(number):
            return number
    raise not_a_number(fn, answer)


def as_array(fn: Callable[[Any], Any], answers: list[Any]) -> np.ndarray:
    """The `answers` of `fn` as an array of floats. A part of a kernel may answer with vectors."""
    with contextlib.suppress(ValueError):
        if (array := np.array(answers)).dtype.kind in "biuf":
            return array.astype(float, copy=False)
    return np.array([as_number(fn, answer) for answer in answers])


def as_numbers(fn: Callable[[Any], Any], answers: np.ndarray) -> np.ndarray:
    """The `answers` of `fn`. Anything but one finite number for each row is refused."""
    if answers.ndim > 1:
        raise not_a_number(fn, answers[0])
    # A sum is finite only if all its parts are, and is the quickest test of that.
    if not math.isfinite(np.add.reduce(answers)):
        for answer in answers[~np.isfinite(answers)]:
            raise not_a_number(fn, answer)
    return answers


def read(fn: Callable[[Any], Any], shown: Any) -> float:
    """What `fn` answers for `shown`, `as_number`."""
    return as_number(fn, fn(shown))


def not_a_number(fn: Callable[[Any], Any], answer: Any) -> InputError:
    """The error for a function whose answer is not one finite number."""
    what = f"an array of shape {answer.shape}" if getattr(answer, "shape", ()) else str(answer)
    kind = NotFiniteError if _is_scalar(answer) else InputError
    return kind(f"{display_name(fn)} returned {what}; it must return one finite number.")


def _is_scalar(answer: Any) -> bool:
    return isinstance(answer, Real) or getattr(answer, "shape", None) == ()


def snapshot(item: Any) -> Any:
    """A copy of an observation, action or info that the env's next step cannot change."""
    kind = type(item)
    if kind in _IMMUTABLE:
        return item
    if kind is np.ndarray:
        return item.copy()
    if kind is dict:
        return {key: snapshot(part) for key, part in item.items()}
    if kind is tuple or kind is list:
        return kind([snapshot(part) for part in item])
    return copy.deepcopy(item)


def as_key(item: Any) -> Hashable:
    """A hashable stand-in for an observation: equal observations have equal keys."""
    if type(item) in _IMMUTABLE:
        return item
    if isinstance(item, np.ndarray):
        if item.size > 64:
            return item.tobytes()
        return tuple(item.ravel().tolist()) if item.ndim else item.item()
    if isinstance(item, Mapping):
        return tuple([as_key(item[name]) for name in sorted(item)])
    if isinstance(item, tuple | list):
        return tuple([as_key(part) for part in item])
    return item
