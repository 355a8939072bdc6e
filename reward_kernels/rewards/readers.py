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
    """Mark a function as one that also takes many agents' steps at once.

    On a vector env or a population it is called once a step, with an array in place of each
    number, and returns an array with a row for each, or one number for all. Elsewhere it is called
    as usual. A class is marked by the attribute ``batched = True``.

    Args:
        fn: A function of a `State` or a `Transition`.

    Returns:
        `fn` itself, unless it is a bound method, which cannot be marked.

    >>> @batched
    ... def crowding(t):
    ...     return t.info["flow"] ** 2
    """
    marked: Any = functools.partial(fn) if inspect.ismethod(fn) else fn
    marked.batched = True
    return marked


class Reader(Value):
    """A function that is a value, and that takes one step or a batch alike."""

    batched: ClassVar[bool] = True


class Info(Reader):
    """The number under `key` in the info. Without a `default`, a missing key is an error.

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
    """Whether the info names this event under `key`.

    >>> Event("home")(State(obs=0, info={"event": "home"}))
    True
    """

    name: Label
    key: str = "event"

    def __call__(self, step: State | Transition) -> Any:
        return step.info.get(self.key) == self.name


class Constant(Reader):
    """1 everywhere. As a `Feature` with a negative weight, it is a cost per step."""

    def __call__(self, step: State | Transition) -> float:
        return 1.0


class Observation(Reader):
    """The observation of a state."""

    reads = State

    def __call__(self, state: State) -> Any:
        return state.obs
