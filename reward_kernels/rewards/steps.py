"""The arguments of a term's function, and the validation of what it returns."""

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
    """One agent's state: the argument of a `Potential`'s or a `Bonus`'s function.

    Attributes:
        obs: The agent's observation.
        info: The info that came with the observation.
        agent: The agent's name, or None in a single-agent env.
        env: The live env inside the shaping wrapper.
        step: The number of steps that the agent has taken in the episode. It is 0 after a reset.
        is_batch: Whether each field is an array with a row for each of many states.

    Examples:
        >>> def height(s: State) -> float:
        ...     return s.obs[1]
        >>> height(State(obs=[0.0, 1.5], info={}))
        1.5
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
        obs: The agent's observation before the step.
        action: The action that the agent took.
        reward: The env's own reward for the step.
        next_obs: The agent's observation after the step.
        terminated: Whether the step reached a terminal state.
        truncated: Whether the episode was cut short after the step, as by a time limit.
        info: The info that came with `next_obs`.
        agent: The agent's name, or None in a single-agent env.
        env: The live env inside the shaping wrapper, after the step.
        actions: In a multi-agent env, each agent's action in this step. If the agents take turns,
            it holds each one's latest action.
        previous_action: The agent's previous action, or None in an episode's first step.
        step: The number of steps that the agent has taken in the episode, including this one.
        rewards: In a multi-agent env, the env's own reward for each agent that took part in this
            step. If the agents take turns, it covers the time from this agent's move to its next
            turn.
        is_batch: Whether each field is an array with a row for each of many transitions.

    Examples:
        >>> def progress(t: Transition) -> float:
        ...     return t.next_obs - t.obs
        >>> progress(Transition(3, 1, 0.0, 5, terminated=False, truncated=False, info={}))
        2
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
    """Returns a field of a `State` or a `Transition` that raises `error` when it is read."""

    def refuse(shown: Any) -> NoReturn:
        raise error(*args)

    return property(refuse, lambda shown, value: None)


def variant(kind: type, **members: Any) -> Any:
    """Returns a subclass of `State` or `Transition` in which `members` replace some fields."""
    return type(kind.__name__, (kind,), {"__slots__": (), **members})


class JointAction(dict[Any, Any]):
    """Every agent's action in one step. Their transitions share it, so it must not be changed."""

    __slots__ = ("_answers",)

    def read_once(self, reader: Callable[[Any], float]) -> float:
        """Applies `reader` to these actions and caches the value, so n agents cost one pass."""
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
    """Converts the value that `fn` returned to a float, if it is one finite number."""
    if type(answer) in _NUMBERS or _is_scalar(answer):
        number = float(answer)
        if math.isfinite(number):
            return number
    raise not_a_number(fn, answer)


def as_array(fn: Callable[[Any], Any], answers: list[Any]) -> np.ndarray:
    """Converts the values that `fn` returned to floats. A kernel's part may return vectors."""
    with contextlib.suppress(ValueError):
        if (array := np.array(answers)).dtype.kind in "biuf":
            return array.astype(float, copy=False)
    return np.array([as_number(fn, answer) for answer in answers])


def as_numbers(fn: Callable[[Any], Any], answers: np.ndarray) -> np.ndarray:
    """Checks that `fn` returned one finite number for each row, and returns those numbers."""
    if answers.ndim > 1:
        raise not_a_number(fn, answers[0])
    # A sum is finite only if all its parts are, and is the quickest test of that.
    if not math.isfinite(np.add.reduce(answers)):
        for answer in answers[~np.isfinite(answers)]:
            raise not_a_number(fn, answer)
    return answers


def read(fn: Callable[[Any], Any], shown: Any) -> float:
    """Calls `fn` on a state or a transition, and checks that it returns one finite number."""
    return as_number(fn, fn(shown))


def not_a_number(fn: Callable[[Any], Any], answer: Any) -> InputError:
    """Returns the error for a function that did not return one finite number."""
    what = f"an array of shape {answer.shape}" if getattr(answer, "shape", ()) else str(answer)
    kind = NotFiniteError if _is_scalar(answer) else InputError
    return kind(f"{display_name(fn)} returned {what}; it must return one finite number.")


def _is_scalar(answer: Any) -> bool:
    return isinstance(answer, Real) or getattr(answer, "shape", None) == ()


def snapshot(item: Any) -> Any:
    """Copies an observation, action or info, so that the env's next step cannot change it."""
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
    """Returns a hashable key for an observation. Equal observations have equal keys."""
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
