"""What a study wants, as figures of a `Run` in the env's own outcome."""

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any

import numpy as np

from reward_kernels.codec import imported
from reward_kernels.errors import InputError, describe, unknown
from reward_kernels.learners.run import Run
from reward_kernels.learners.task import Task
from reward_kernels.params import check_count, check_number
from reward_kernels.rewards.steps import read
from reward_kernels.values import Value

RETURNS = ("final_return", "mean_return")
LENGTHS = ("final_length", "mean_length")
_MINIMISED = (*LENGTHS, "terms", "steps_to_threshold", "incentive")


class Objective(Value):
    """One figure of a run, to be maximised or minimised. A name alone stands for its defaults.

    ======================  ==============================================================
    ``final_return``        the mean return of the `last` episodes: how good (maximised)
    ``mean_return``         the mean return of all episodes: how soon (maximised)
    ``final_length``        the mean length of the `last` episodes (minimised)
    ``mean_length``         the mean length of all episodes (minimised)
    ``terms``               the features in use (minimised)
    ``steps_to_threshold``  the steps until `last` episodes average `threshold` (minimised)
    ``incentive``           absolute payments, summed over all or the `last` episodes (minimised)
    a declared metric       its mean over the `last` episodes (maximised)
    a function of a `Run`   its answer (maximised)
    ======================  ==============================================================

    Args:
        name: One of the above. A function may be given by its import path.
        direction: "maximize" or "minimize", to override the default.
        tolerance: Candidates this close count as tied, and the next objective decides.
        last: By default a tenth of the episodes, and at least 10; for a threshold, 100.
        threshold: By default, the env's ``reward_threshold``.

    >>> Objective("final_length", last=1, tolerance=0.1).sign
    1
    """

    name: str | Callable[[Run], float]
    direction: str | None = field(default=None, kw_only=True)
    tolerance: float = field(default=0.0, kw_only=True)
    last: int | None = field(default=None, kw_only=True)
    threshold: float | None = field(default=None, kw_only=True)

    def check(self) -> None:
        if isinstance(self.name, str) and ":" in self.name:
            object.__setattr__(self, "name", imported(self.name))
        if not isinstance(self.name, str) and not callable(self.name):
            raise InputError(f"An objective is a name or a function of a Run, got {self.name!r}.")
        if self.direction not in (None, "maximize", "minimize"):
            raise unknown("direction", self.direction, ["maximize", "minimize"])
        if self.parameters():
            raise InputError(f"An objective is never searched, got {self!r}.")
        check_number("tolerance", self.tolerance, low=0)
        if self.last is not None:
            check_count("last", self.last)
        if self.threshold is not None:
            check_number("threshold", self.threshold)

    @property
    def label(self) -> str:
        """Its key in `scores`."""
        name = self.name
        return name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)

    @property
    def sign(self) -> int:
        """What turns the figure into a cost: 1 if it is minimised, else -1."""
        minimised = self.direction == "minimize" if self.direction else self.name in _MINIMISED
        return 1 if minimised else -1

    def fitted_to(self, task: Task) -> "Objective":
        """This objective, checked against an env and completed from it."""
        known = [*RETURNS, *_MINIMISED, *task.metrics]
        if isinstance(self.name, str) and self.name not in known:
            raise unknown("objective", self.name, known)
        if self.name != "steps_to_threshold" or self.threshold is not None:
            return self
        registered = getattr(getattr(task.sample, "spec", None), "reward_threshold", None)
        if (threshold := task.metadata.get("reward_threshold", registered)) is None:
            raise InputError(
                "steps_to_threshold needs a threshold, and this env declares no reward_threshold. "
                'Give one: Objective("steps_to_threshold", threshold=...).'
            )
        return self.replace(threshold=threshold)

    def __call__(self, run: Run) -> float:
        """The figure for one run. Anything but a finite number is refused."""
        if not len(run.returns) and self.name not in ("terms", "steps_to_threshold"):
            raise InputError(f"No episode ended within the learner's {run.steps:,} steps.")
        try:
            return read(self.name if callable(self.name) else self._measure, run)
        except Exception as error:
            cause = error if isinstance(error, InputError) else describe(error)
            raise InputError(f"The objective {self.label!r} failed: {cause}") from error

    def is_settled(self, run: Run) -> bool:
        """Whether more training can no longer change the figure."""
        reached = self.name == "steps_to_threshold" and self._reached(run) is not None
        return reached or self.name == "terms"

    def _measure(self, run: Run) -> float:
        final = slice(-(self.last or max(len(run.returns) // 10, 10)), None)
        match self.name:
            case "final_return":
                return run.returns[final].mean()
            case "mean_return":
                return run.returns.mean()
            case "final_length":
                return run.lengths[final].mean()
            case "mean_length":
                return run.lengths.mean()
            case "terms":
                return sum(term.size() for _, term in run.reward.all_terms())
            case "steps_to_threshold":
                return min(self._reached(run) or run.step_budget, run.step_budget)
            case "incentive":
                return run.incentive[-(self.last or 0) :].sum()
        reported = run.metrics[self.label][final]
        if np.isnan(reported).all():
            raise InputError("no info of the last episodes reported this metric.")
        return np.nanmean(reported)

    def _reached(self, run: Run) -> int | None:
        assert self.threshold is not None
        window = self.last or 100
        totals = np.append(0.0, run.returns).cumsum()
        means = (totals[window:] - totals[:-window]) / window
        hits = np.flatnonzero(means >= self.threshold - 1e-9)
        return int(run.ends[hits[0] + window - 1]) if len(hits) else None


def as_objectives(given: Any) -> tuple[Objective, ...]:
    """Objectives from one or several names, functions, tables or `Objective`s."""
    listed = given if isinstance(given, tuple | list) else [given]
    objectives = tuple(map(_as_objective, listed))
    labels = [objective.label for objective in objectives]
    if not labels or len(set(labels)) < len(labels):
        raise InputError(f"objectives must be one or more, with different names, got {labels}.")
    return objectives


def _as_objective(given: Any) -> Objective:
    if not isinstance(given, Mapping):
        return given if isinstance(given, Objective) else Objective(given)
    for key in given.keys() - Objective.__dataclass_fields__.keys():
        raise unknown("objective key", key, Objective("terms").arguments())
    return Objective(**{"name": None, **given})  # type: ignore[arg-type]
