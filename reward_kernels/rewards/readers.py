"""Ready-made functions for terms. Unlike a lambda, they can be saved and named in a study file."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from reward_kernels.core.errors import unknown
from reward_kernels.core.parameters import Label
from reward_kernels.core.values import Value
from reward_kernels.rewards.steps import State, Transition

F = TypeVar("F", bound=Callable[[Any], Any])


def batched(fn: F) -> F:
    """Marks a function as one that also takes a batch of many agents' or copies' steps.

    On a vector env or a population it is called once a step, with an array in place of each
    number, and returns an array with a row for each, or one number for all. Elsewhere it is called
    as usual. A class is marked by the attribute ``batched = True``.

    Args:
        fn: A function of a `State` or a `Transition`.

    Returns:
        `fn` itself or, for a bound method, a marked wrapper of it.

    Examples:
        >>> @batched
        ... def crowding(t):
        ...     return t.info["flow"] ** 2
    """
    marked: Any = functools.partial(fn) if inspect.ismethod(fn) else fn
    marked.batched = True
    return marked


class Reader(Value):
    """The base class of the built-in functions that take one step or a batch alike."""

    batched: ClassVar[bool] = True


class Info(Reader):
    """A function that reads a number from the info of a state or a transition.

    Args:
        key: The info key.
        default: The value when the key is missing. With None, a missing key is an error.

    Raises:
        InputError: When it is called, if the key is missing and there is no default.

    Examples:
        >>> Info("speed")(State(obs=0, info={"speed": 1.5}))
        1.5
    """

    key: str
    default: float | None = None

    def __call__(self, step: State | Transition) -> Any:
        if self.key in step.info:
            return step.info[self.key]
        if self.default is None:
            raise unknown("info key", self.key, step.info)
        return self.default


class Event(Reader):
    """A function that tells whether the info names a given event: ``info[key] == name``.

    Args:
        name: The event to detect.
        key: The info key under which the env names events.

    Examples:
        >>> Event("home")(State(obs=0, info={"event": "home"}))
        True
    """

    name: Label
    key: str = "event"

    def __call__(self, step: State | Transition) -> Any:
        return step.info.get(self.key) == self.name


class Constant(Reader):
    """A function that is 1 everywhere. In a `Feature` with a negative weight, it is a step cost.

    Examples:
        >>> Constant()(State(obs=0, info={}))
        1.0
    """

    def __call__(self, step: State | Transition) -> float:
        return 1.0


class Observation(Reader):
    """The observation of a state."""

    reads = State

    def __call__(self, state: State) -> Any:
        return state.obs
