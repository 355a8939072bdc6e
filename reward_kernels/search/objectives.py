"""The objectives of a study: measures of a `Run` that ignore the shaping reward."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError, describe, unknown
from reward_kernels.core.parameters import check_count, check_number
from reward_kernels.core.serialization import imported
from reward_kernels.core.values import Value
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation_result import REDUCTIONS, EvaluationResult
from reward_kernels.learners.run import Run
from reward_kernels.rewards.steps import read
from reward_kernels.search.curves import curve, means_over_steps
from reward_kernels.search.fairness import equalities, worst_returns

RETURNS = ("final_return", "mean_return")
LENGTHS = ("final_length", "mean_length")
EVALUATED = ("eval_return", "eval_length", "success_rate")
_FAIRNESS = {"worst_return": worst_returns, "equality": equalities}
_MINIMISED = (*LENGTHS, "eval_length", "terms", "steps_to_threshold", "incentive")
_POINTS = 50
_NOT_EVALUATED = "this run was not evaluated. Pass evaluation=Evaluation() to train or tune."


class Objective(Value):
    """A measure of a training run, to be maximised or minimised.

    Wherever an objective is expected, its name alone stands for it with the default arguments.

    | Name | Measure | Default |
    |---|---|---|
    | `eval_return` | The trained policy's mean return in the `Evaluation` | maximize |
    | `eval_length` | Its mean episode length there | minimize |
    | `success_rate` | Its mean last `is_success` or `success` there | maximize |
    | `worst_return` | The scored agents' lowest return in an episode there | maximize |
    | `equality` | 1 − Gini of their returns in an episode there | maximize |
    | `final_return` | The mean return at the end of training | maximize |
    | `mean_return` | The mean return over all of training, which favours speed | maximize |
    | `final_length` | The mean episode length at the end of training | minimize |
    | `mean_length` | The mean episode length over all of training | minimize |
    | `terms` | The number of features in use | minimize |
    | `steps_to_threshold` | The steps until `last` episodes average `threshold` | minimize |
    | `incentive` | The absolute shaping rewards, over all or the `last` episodes | minimize |
    | A metric that the env declares | Its mean at the end of training | maximize |
    | A function of a `Run` | Its value | maximize |

    If the learner's budget is in steps, means over training are over steps, so that many short
    episodes cannot outweigh a few long ones. A function can read ``run.evaluation`` in a study that
    is given an `evaluation`.

    Args:
        name: One of the above. A function may be given by its import path.
        direction: "maximize" or "minimize", to override the default.
        tolerance: Candidates this close count as tied, and the next objective decides. By default
            the study chooses it.
        last: The number of episodes that count as the end of training. The default is the last
            tenth of the steps, or a tenth of the episodes and at least 10. For a threshold it is
            100.
        threshold: The return that ``steps_to_threshold`` waits for. The default is the env's
            ``reward_threshold``.
        definition: 1 for the definitions of release 0.1, by which its studies were scored: every
            mean is over episodes, and a declared flag is averaged over an episode's infos.

    Raises:
        InputError: If an argument is invalid.

    Examples:
        >>> Objective("final_length", last=1, tolerance=0.1).sign
        1
    """

    name: str | Callable[[Run], float]
    direction: str | None = field(default=None, kw_only=True)
    tolerance: float | None = field(default=None, kw_only=True)
    last: int | None = field(default=None, kw_only=True)
    threshold: float | None = field(default=None, kw_only=True)
    definition: int = field(default=2, kw_only=True)

    def check(self) -> None:
        if isinstance(self.name, str) and ":" in self.name:
            object.__setattr__(self, "name", imported(self.name))
        if not isinstance(self.name, str) and not callable(self.name):
            raise InputError(f"An objective is a name or a function of a Run, got {self.name!r}.")
        self._check_options()

    def _check_options(self) -> None:
        if self.direction not in (None, "maximize", "minimize"):
            raise unknown("direction", self.direction, ["maximize", "minimize"])
        if self.parameters():
            raise InputError(f"An objective is never searched, got {self!r}.")
        if self.tolerance is not None:
            check_number("tolerance", self.tolerance, low=0)
        if self.definition not in (1, 2):
            raise InputError(f"definition must be 1 or 2, got {self.definition!r}.")
        if self.last is not None:
            check_count("last", self.last)
            if self.needs_evaluation:
                raise InputError(
                    f"{self.label} is a mean over the whole evaluation, so it takes no last. "
                    "Set the number of episodes with Evaluation(episodes=...)."
                )
        if self.threshold is not None:
            check_number("threshold", self.threshold)

    @property
    def label(self) -> str:
        """The objective's key in `scores`."""
        name = self.name
        return name if isinstance(name, str) else getattr(name, "__name__", type(name).__name__)

    @property
    def sign(self) -> int:
        """The factor that turns the value into a cost: 1 if it is minimised, and else -1."""
        minimised = self.direction == "minimize" if self.direction else self.name in _MINIMISED
        return 1 if minimised else -1

    @property
    def needs_evaluation(self) -> bool:
        """Whether it turns the evaluation on. A function does not, though it may read one."""
        return self.name in EVALUATED or (self.name in list(_FAIRNESS) and self.definition > 1)

    def fitted_to(self, task: Task) -> "Objective":
        """Checks this objective against an env, and takes any missing threshold from it.

        Args:
            task: The env and the scored agents.

        Returns:
            The completed objective.

        Raises:
            InputError: If the name is unknown, or a threshold is needed and the env declares none.
        """
        known = dict.fromkeys([*EVALUATED, *_FAIRNESS, *RETURNS, *_MINIMISED, *task.metrics])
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
        """Measures one run.

        Args:
            run: The training run.

        Returns:
            The objective's value.

        Raises:
            InputError: If the run lacks what is measured, or the value is not a finite number.
        """
        reads_episodes = self.name not in ("terms", "steps_to_threshold")
        may_do_without = self.needs_evaluation or (callable(self.name) and run.evaluation)
        if reads_episodes and not may_do_without and not len(run.returns):
            raise InputError(f"No episode ended within the learner's {run.steps:,} steps.")
        try:
            return read(self.name if callable(self.name) else self._measure, run)
        except Exception as error:
            cause = error if isinstance(error, InputError) else describe(error)
            missing = isinstance(error, AttributeError) and "'NoneType'" in str(error)
            if missing and run.evaluation is None:
                cause = f"{cause}. If it reads run.evaluation: {_NOT_EVALUATED}"
            raise InputError(f"The objective {self.label!r} failed: {cause}") from error

    def is_settled(self, run: Run) -> bool:
        """Checks whether the value is already final, so that training can stop.

        Args:
            run: The training run so far.

        Returns:
            True if more training cannot change the value.
        """
        reached = self.name == "steps_to_threshold" and self._reached(run) is not None
        return reached or self.name == "terms"

    def _measure(self, run: Run) -> float:
        match self.name:
            case "eval_return":
                return _evaluation_of(run).returns.mean()
            case "eval_length":
                return _evaluation_of(run).lengths.mean()
            case "success_rate":
                return _evaluation_of(run).successes.mean()
            case str(name) if name in _FAIRNESS and not _declares(run, name):
                return _FAIRNESS[name](_evaluation_of(run).scored_returns).mean()
            case "final_return":
                return self._final(run, run.returns)
            case "mean_return":
                return self._mean(run, run.returns)
            case "final_length":
                return self._final(run, run.lengths)
            case "mean_length":
                return self._mean(run, run.lengths)
            case "terms":
                return sum(term.size() for _, term in run.reward.all_terms())
            case "steps_to_threshold":
                return min(self._reached(run) or run.step_budget, run.step_budget)
            case "incentive":
                return run.incentive[-(self.last or 0) :].sum()
        return self._declared_metric(run)

    def _is_over_steps(self, run: Run) -> bool:
        return run.budget_unit == "steps" and self.definition > 1

    def _last_episodes(self, values: np.ndarray) -> np.ndarray:
        return values[-(self.last or max(len(values) // 10, 10)) :]

    def _mean(self, run: Run, values: np.ndarray) -> float:
        return float(np.mean(curve(run, values, _POINTS) if self._is_over_steps(run) else values))

    def _final(self, run: Run, values: np.ndarray) -> float:
        if self._is_over_steps(run) and self.last is None:
            return float(np.mean(curve(run, values, _POINTS)[-_POINTS // 10 :]))
        return self._last_episodes(values).mean()

    def _declared_metric(self, run: Run) -> float:
        metrics = (self.definition == 1 and run.metric_means) or run.metrics
        if self._is_over_steps(run) and self.last is None:
            reported = means_over_steps(run, metrics[self.label], np.array([0.9, 1.0]))
        else:
            reported = self._last_episodes(metrics[self.label])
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


class Metric(Objective):
    """An objective on any number in the env's infos: its mean over the evaluation's episodes.

    The env need not declare the key. A flag or a sum that an episode never reports is 0 there, and
    any other value is averaged over the episodes that report it.

    Args:
        key: The key in the infos.
        over: The reduction over an episode's steps: "last", "sum", "mean", "max" or "min".
        direction: "maximize" or "minimize".
        tolerance: Candidates this close count as tied, and the next objective decides. By default
            the study chooses it.

    Raises:
        InputError: If an argument is invalid.

    Examples:
        >>> Metric("energy", over="sum", direction="minimize").label, Metric("height").label
        ('sum(energy)', 'height')
    """

    key: str  # type: ignore[misc]
    over: str = "last"
    direction: str = "maximize"

    def __init__(
        self,
        key: str,
        over: str = "last",
        direction: str = "maximize",
        *,
        tolerance: float | None = None,
    ) -> None:
        vars(self).update(key=key, over=over, direction=direction, tolerance=tolerance)
        vars(self).update(name=f"{over}({key})")
        self.__post_init__()

    def check(self) -> None:
        if not isinstance(self.key, str):
            raise InputError(f"A metric's key is a key of the env's infos, got {self.key!r}.")
        if self.over not in REDUCTIONS:
            raise unknown("value of over", self.over, REDUCTIONS)
        self._check_options()

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("key", "over", "direction", "tolerance")}

    @property
    def label(self) -> str:
        """The key in `scores`: the info key, or ``sum(key)`` and so on for another `over`."""
        return self.key if self.over == "last" else str(self.name)

    @property
    def needs_evaluation(self) -> bool:
        return True

    def fitted_to(self, task: Task) -> "Metric":
        return self

    def _measure(self, run: Run) -> float:
        values = _evaluation_of(run).metric(self.key, self.over)
        if np.isnan(values).all():
            raise InputError("no info of the evaluation reported this metric.")
        return np.nanmean(values)


def _declares(run: Run, name: str) -> bool:
    """Whether the env declares a metric of this name, which then keeps its own meaning."""
    return name in (run.evaluation._declared if run.evaluation else run.metrics)


def _evaluation_of(run: Run) -> EvaluationResult:
    if run.evaluation is None:
        raise InputError(_NOT_EVALUATED)
    return run.evaluation


def is_first_release(objectives: Sequence[Objective]) -> bool:
    """Whether a study has the definitions of release 0.1, which shaped unscored agents too."""
    return any(objective.definition == 1 for objective in objectives)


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
    blank = Metric("") if "key" in given else Objective("terms")
    for key in given.keys() - blank.arguments().keys():
        raise unknown("objective key", key, blank.arguments())
    return Metric(**given) if "key" in given else Objective(**{"name": None, **given})  # type: ignore[arg-type]
