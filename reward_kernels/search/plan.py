"""What is settled before the search: the objectives, the seeds and the sampler."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.core import serialization
from reward_kernels.core.errors import InputError
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.vector import FirstCopy
from reward_kernels.learners.evaluation import Evaluation, FirstCopyEvaluation
from reward_kernels.learners.opponents import RANDOM
from reward_kernels.search.limits import Limit
from reward_kernels.search.objectives import Objective
from reward_kernels.search.pruning import Patience
from reward_kernels.search.rivals import POOL_SIZE
from reward_kernels.search.study import POOLS, Study

# The least default tolerance, as a fraction of the baseline's score.
RELATIVE_TOLERANCE = 0.01

_POOL_SIZE = 2**29
# To a sampler, a trial that breaks a limit costs more than this, and so more than any other.
_INFEASIBLE = 1e15


@dataclass(frozen=True)
class Plan:
    """How a study will run.

    Attributes:
        constraints: The limits that the best candidate must meet.
        evaluation: How each trained policy is scored, if any objective or limit needs that.
        tolerances: For each objective, the difference that counts as a tie between trials.
        seeds: The number of training runs per trial ("search"), per stage of the decision ("race")
            and for testing ("report").
        path, why: The backend on which a candidate trains, and the reason.
        pilot_steps: The env steps that it cost to find this out.
        pilot_seconds: How long a training run may be expected to take, for the watchdog.
        slowdown: How many times the baseline's cost a candidate's step is declared to have.
        halving: Whether the default search pauses runs, and continues only the promising ones.
        rival_steps: The env steps that training the pool of rivals took; None if there is no pool.
        plays_copies: Whether all copies of a vector env play the evaluation. Until 0.3, one did.
    """

    objectives: tuple[Objective, ...]
    constraints: tuple[Limit, ...]
    evaluation: Evaluation | None
    tolerances: list[float]
    seed: int
    seeds: dict[str, int]
    sampler: str
    batch: int
    finalists: int
    patience: Patience
    path: str
    why: str
    pilot_steps: int
    pilot_seconds: float
    slowdown: float = 1.0
    halving: bool = False
    rival_steps: int | None = None
    plays_copies: bool = False

    @property
    def opponents(self) -> str | None:
        """Whom the scored agents play in the evaluation, in words; None if they have no rivals."""
        if self.rival_steps is not None:
            return f"{POOL_SIZE} rivals that were trained without shaping, on other seeds"
        if not self.evaluation or self.evaluation.opponents is None:
            return None
        return "random play" if self.evaluation.opponents == RANDOM else "the given opponents"

    @property
    def directions(self) -> dict[str, str]:
        """Each objective's direction, as Optuna spells it."""
        return {one.label: "minimize" if one.sign > 0 else "maximize" for one in self.objectives}

    @cached_property
    def measured(self) -> list[Objective]:
        """The objectives, then whatever else the limits bound. Scores have a column for each."""
        return measured(self.objectives, self.constraints)

    @cached_property
    def bounds(self) -> list[tuple[Limit, int, float]]:
        """Each of the limits' `bounds`, with its limit."""
        return [(limit, *bound) for limit in self.constraints for bound in limit.bounds]

    def costs(self, scores: Any) -> np.ndarray:
        """The objectives' columns of `scores`, signed so that lower is better."""
        signs = [objective.sign for objective in self.objectives]
        return np.asarray(scores)[..., : len(signs)] * signs

    def excess(self, scores: Any) -> np.ndarray:
        """How far `scores` pass each of the `bounds`; 0 or less where they meet it."""
        columns, signs, bounds = self._bound_arrays
        return signs * (np.asarray(scores)[..., columns] - bounds)

    @cached_property
    def _bound_arrays(self) -> tuple[list[int], np.ndarray, np.ndarray]:
        labels = [objective.label for objective in self.measured]
        signs, bounds = np.reshape([bound[1:] for bound in self.bounds], (-1, 2)).T
        return [labels.index(limit.objective.label) for limit, _, _ in self.bounds], signs, bounds

    def violation(self, excess: Sequence[float] | np.ndarray) -> float:
        """The total by which the bounds are broken, each relative to its size."""
        sizes = [abs(bound) or 1.0 for _, _, bound in self.bounds]
        return float((np.maximum(excess, 0) / sizes).sum())

    def penalised(self, scores: Any, excess: Sequence[float] | np.ndarray) -> np.ndarray:
        """`costs` or, where a limit is broken, costs above all others that grow with the excess."""
        costs, violation = self.costs(scores), self.violation(excess)
        return np.full_like(costs, _INFEASIBLE * (1 + violation), float) if violation else costs

    def as_data(self) -> dict[str, Any]:
        """The plan for JSON."""
        values = ("objectives", "constraints", "evaluation")
        return {
            **asdict(replace(self, evaluation=None)),
            **{name: serialization.encode(getattr(self, name)) for name in values},
        }

    @staticmethod
    def from_data(data: dict[str, Any], study: Study, task: Task) -> "Plan":
        """The stored plan of a study that is resumed. Users' functions come from `study`."""
        data = _migrated(data)
        given = study.objectives or serialization.decode(data["objectives"])
        objectives = [
            objective.replace(definition=1) if stored.get("definition") == 1 else objective
            for objective, stored in zip(given, data["objectives"], strict=True)
        ]
        evaluation = study.evaluation or Evaluation()
        if isinstance(task.sample, FirstCopy) and not data.get("plays_copies"):
            evaluation = FirstCopyEvaluation(**evaluation.arguments())
        return replace(
            Plan(**data),
            objectives=tuple(objective.fitted_to(task) for objective in objectives),
            constraints=fitted_limits(study, task),
            evaluation=data["evaluation"] and evaluation,
            patience=Patience(*data["patience"]),
        )


def measured(objectives: Sequence[Objective], limits: Sequence[Limit]) -> list[Objective]:
    """The objectives and those of the limits, each label once."""
    found = {objective.label: objective for objective in objectives}
    for limit in limits:
        ours, label = limit.objective, limit.objective.label
        known = found.setdefault(label, ours)
        if known.replace(direction=ours.direction, tolerance=ours.tolerance) != ours:
            raise InputError(
                f"{known!r} and a limit's {ours!r} are both named {label!r}, but measure "
                "different things. Give both the same arguments, or use a named function for one."
            )
    return list(found.values())


def fitted_limits(study: Study, task: Task) -> tuple[Limit, ...]:
    """The study's limits, checked against an env and completed from it."""
    return tuple(one.replace(objective=one.objective.fitted_to(task)) for one in study.constraints)


def pool_seeds(study_seed: int, pool: str, start: int, count: int) -> list[int]:
    """Seeds from one pool. No two pools share a seed, in any two studies, and none is small."""
    offset = int(np.random.SeedSequence(study_seed).generate_state(1)[0])
    base = (POOLS.index(pool) + 1) * _POOL_SIZE
    return [base + (offset + index) % _POOL_SIZE for index in range(start, start + count)]


def _migrated(data: dict[str, Any]) -> dict[str, Any]:
    """A stored plan in the current format. One from a version 1 folder keeps its definitions."""
    if "tolerances" in data:
        return data
    objectives = data["objectives"]
    return {
        **data,
        "objectives": [
            {**one, "tolerance": one.get("tolerance") or None, "definition": 1}
            for one in objectives
        ],
        "tolerances": [one.get("tolerance", 0.0) for one in objectives],
        "constraints": [],
        "evaluation": None,
    }
