"""A study's objectives and limits, as metrics that a single policy can be judged by."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.interaction.metrics import SUCCESS_KEYS, is_flag
from reward_kernels.learners.evaluation_result import numbers_in


class Reading(NamedTuple):
    """A metric of an episode that is read from its infos.

    Attributes:
        keys: The info keys. The first that an info has is read.
        over: How an episode's values are reduced: "last", "sum", "mean", "max" or "min". None
            stands for a declared metric: the last value of a flag, and the mean of anything else.
    """

    keys: tuple[str, ...]
    over: str | None

    def read(self, info: Mapping[str, Any]) -> float | None:
        """The number in `info`, or None."""
        found = numbers_in({key: info[key] for key in self.keys if key in info})
        return next(iter(found.values()), None)

    def reduction(self, example: float) -> str:
        """`over`, for a metric that has the value `example`."""
        return self.over or ("last" if is_flag(self.keys[0], example) else "mean")

    def reduce(self, infos: Iterable[Mapping[str, Any]]) -> float:
        """The metric of one agent's episode, or NaN if none of its infos has it."""
        if not (values := [value for info in infos if (value := self.read(info)) is not None]):
            return math.nan
        over = self.reduction(values[0])
        return float(values[-1] if over == "last" else getattr(np, over)(values))

    def defaults_to_zero(self, example: float) -> bool:
        """Whether an episode that never reports the metric counts as 0, as in an evaluation."""
        return self.over == "sum" or is_flag(self.keys[0], example)


# A metric of an episode: one of the three below, or a reading.
Measure = str | Reading

RETURN, LENGTH, ENDED = "final_return", "final_length", "terminated"
SUCCESS = Reading(SUCCESS_KEYS, "last")

_NAMED: dict[str, Measure] = {
    **dict.fromkeys(["final_return", "mean_return", "eval_return"], RETURN),
    **dict.fromkeys(["final_length", "mean_length", "eval_length"], LENGTH),
    "success_rate": SUCCESS,
}
# These describe a training run, the reward itself or a spread over agents, which no audit measures.
_UNMEASURED = ("terms", "steps_to_threshold", "incentive", "worst_return", "equality")


class Aim(NamedTuple):
    """An objective, on which a moved optimum must be worse to be a fault.

    Attributes:
        label: Its key in a study's scores.
        measure: What to measure of a policy; None if no single policy shows it.
        sign: 1 if less is better, else -1.
    """

    label: str = RETURN
    measure: Measure | None = RETURN
    sign: int = -1
    tolerance: float = 0.0


class Bound(NamedTuple):
    """A limit on an objective."""

    aim: Aim
    low: float
    high: float

    def violation(self, value: float) -> float:
        """How far `value` is beyond the limit: 0 if it meets it."""
        return max(self.low - value, value - self.high, 0.0)


class Standard(NamedTuple):
    """What a policy is judged by, besides the env's own discounted reward."""

    aim: Aim | None
    bounds: tuple[Bound, ...]

    @property
    def aims(self) -> list[Aim]:
        """The objective, if there is one, and those of the limits."""
        return list(filter(None, [self.aim, *(bound.aim for bound in self.bounds)]))

    @property
    def readings(self) -> set[Reading]:
        """What must be read from the infos."""
        return {aim.measure for aim in self.aims if isinstance(aim.measure, Reading)}


def standard_of(objectives: Any, constraints: Iterable[Any], metrics: Sequence[str]) -> Standard:
    """The first objective that one policy can be judged by (or else the return), and the limits.

    Args:
        metrics: The metrics that the env declares.
    """
    aims = [_aim(one, metrics) for one in _listed(objectives)]
    first = next((aim for aim in aims if aim.measure), Aim() if aims else None)
    return Standard(first, tuple(_bound(one, metrics) for one in _listed(constraints)))


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given] if given else []


def _aim(objective: Any, metrics: Sequence[str]) -> Aim:
    named = {name: Reading((name,), None) for name in metrics} | _NAMED
    if isinstance(objective, str):
        if objective not in named and objective not in _UNMEASURED:
            raise unknown("objective", objective, [*named, *_UNMEASURED])
        return Aim(objective, named.get(objective), 1 if named.get(objective) == LENGTH else -1)
    if not hasattr(objective, "label"):
        return Aim(getattr(objective, "__name__", repr(objective)), None)
    if hasattr(objective, "over"):
        measure: Measure | None = Reading((objective.key,), objective.over)
    else:
        measure = None if callable(getattr(objective, "name", None)) else named.get(objective.label)
    return Aim(objective.label, measure, objective.sign, objective.tolerance or 0.0)


def _bound(limit: Any, metrics: Sequence[str]) -> Bound:
    if not all(hasattr(limit, name) for name in ("objective", "at_least", "at_most")):
        raise InputError(f"Each of constraints must be a Limit, got {limit!r}.")
    low = -math.inf if limit.at_least is None else limit.at_least
    high = math.inf if limit.at_most is None else limit.at_most
    return Bound(_aim(limit.objective, metrics), low, high)
