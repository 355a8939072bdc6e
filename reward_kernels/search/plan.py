"""What is settled before the search, from a pilot of the baseline. Timing decides none of it."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from reward_kernels import codec
from reward_kernels.errors import InputError
from reward_kernels.learners.task import Task
from reward_kernels.search.objectives import LENGTHS, RETURNS, Objective, as_objectives
from reward_kernels.search.scoring import Job, Outcome, Patience
from reward_kernels.search.study import POOLS, Study
from reward_kernels.search.workers.pool import Workers
from reward_kernels.values import centre

_POOL_SIZE = 2**29
_PATIENCE = 4
# What a step costs on each path, in compiled steps, and how many of those a trial may spend.
_STEP_COST = {"compiled": 1, "arrays": 5000}
_LIVE_STEP_COST = 1000
_TRIAL_COST = 600_000


@dataclass(frozen=True)
class Plan:
    """How a study will run.

    Attributes:
        seeds: Lifetimes for each trial, each finalist and each reported figure, by pool.
        path, why: How a candidate trains.
        pilot_steps: The env steps that it cost to find this out.
        pilot_seconds: How long a candidate's lifetime may be expected to take, for the watchdog.
    """

    objectives: tuple[Objective, ...]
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

    @property
    def directions(self) -> dict[str, str]:
        """Each objective's direction, as Optuna spells it."""
        return {one.label: "minimize" if one.sign > 0 else "maximize" for one in self.objectives}

    def costs(self, values: Any) -> np.ndarray:
        """Objectives' figures, along the last axis, turned so that less is better."""
        return np.multiply(values, [objective.sign for objective in self.objectives])

    def as_data(self) -> dict[str, Any]:
        """The plan for JSON."""
        return {**asdict(self), "objectives": codec.encode(self.objectives)}

    @staticmethod
    def from_data(data: dict[str, Any], study: Study, task: Task) -> "Plan":
        """The stored plan of a study that is resumed."""
        given = study.objectives or codec.decode(data["objectives"])
        objectives = tuple(objective.fitted_to(task) for objective in given)
        return Plan(**{**data, "objectives": objectives, "patience": Patience(*data["patience"])})


def pool_seeds(study_seed: int, pool: str, start: int, count: int) -> list[int]:
    """Seeds from one pool. No two pools share a seed, in any two studies, and none is small."""
    offset = int(np.random.SeedSequence(study_seed).generate_state(1)[0])
    base = (POOLS.index(pool) + 1) * _POOL_SIZE
    return [base + (offset + index) % _POOL_SIZE for index in range(start, start + count)]


def make_plan(study: Study, task: Task, workers: Workers) -> Plan:
    """Train the baseline once and a candidate briefly, and settle what the study left open."""
    given = study.objectives or as_objectives(RETURNS + LENGTHS)
    objectives = [objective.fitted_to(task) for objective in given]
    seeds = pool_seeds(study.seed, "search", -1, 1)
    jobs = [
        Job(study.baseline_space().draw(centre), seeds, objectives, baseline=True, detailed=True),
        Job(study.space().draw(centre), seeds, [Objective("terms")], until=1e-6),
    ]
    ((_, pilot),) = workers.run(jobs[:1], study.trial_timeout)
    if pilot.error:
        raise InputError(pilot.error)
    ((_, probe),) = workers.run(jobs[1:], 60 + (study.trial_timeout or 20 * pilot.seconds))
    labels = [objective.label for objective in objectives]
    if study.objectives is None:
        objectives = list(as_objectives(LENGTHS if _always_arrives(pilot) else RETURNS))
    ran = pilot if probe.error else probe
    step_cost = _STEP_COST.get(ran.path, _LIVE_STEP_COST)
    search = int(np.clip(_TRIAL_COST // (pilot.steps * step_cost), 1, 12))
    plan = Plan(
        objectives=tuple(objectives),
        seed=study.seed,
        seeds={"search": search, "race": 5, "report": 10},
        sampler="tpe",
        batch=4,
        finalists=4,
        patience=_patience(pilot, labels.index(objectives[0].label)),
        path=ran.path,
        why=ran.why,
        pilot_steps=pilot.steps + probe.steps,
        pilot_seconds=pilot.seconds * step_cost / _STEP_COST.get(pilot.path, _LIVE_STEP_COST),
    )
    if ran.path == "compiled":
        search = max(search, 4)
        many = max(search**3 // 4, 30)
        plan = replace(
            plan,
            seeds={"search": search, "race": many, "report": many},
            sampler="cma-es",
            batch=8 + 6 * round(math.log(max(len(study.space().parameters), 1))),
            finalists=24,
        )
    plan = replace(plan, finalists=study.finalists or plan.finalists)
    return replace(plan, seeds={**plan.seeds, **study.seeds}, batch=study.batch or plan.batch)


def _patience(pilot: Outcome, first: int) -> Patience:
    """Some multiple of the baseline's steps, and its figure on the objective `first`."""
    envs = zip(pilot.details[0]["steps"], pilot.by_env[0], strict=True) if pilot.by_env else ()
    by_env = [(_PATIENCE * steps, figures[first]) for steps, figures in envs]
    return Patience(_PATIENCE * pilot.steps, pilot.values[0][first], by_env)


def _always_arrives(pilot: Outcome) -> bool:
    """Whether nearly every episode ends at the goal, with one and the same positive return."""
    (run,) = pilot.details
    low, high = run["terminal_returns"] or (0, 0)
    return low > 0 and math.isclose(low, high) and run["terminated"] >= 0.95 * run["episodes"]
