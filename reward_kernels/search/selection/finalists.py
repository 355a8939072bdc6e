"""The finalists: which trials they are, and how they are trained on shared seeds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.search.jobs import Job, Outcome
from reward_kernels.search.plan import Plan, pool_seeds
from reward_kernels.search.ranking import preferred, undominated
from reward_kernels.search.run_curves import bins_for
from reward_kernels.search.search import Search
from reward_kernels.search.space import Params
from reward_kernels.search.trials import Trial

# Opens a stage of some number of jobs, and gives the function that counts finished ones.
Stage = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_JOBS_PER_FINALIST = 8


@dataclass(frozen=True, eq=False)
class Finalist:
    """A candidate that goes on after the search.

    Attributes:
        trial: Its number in the search; None if it is trained unshaped.
        baseline: Whether `params` are of the baseline's space, not the study's.
    """

    params: Params
    trial: int | None
    baseline: bool = False

    def job(self, seeds: Sequence[int], plan: Plan, **options: Any) -> Job:
        """The job that trains it on these seeds."""
        options |= {"unshaped": self.trial is None, "evaluation": plan.evaluation}
        name = "unshaped" if self.trial is None else f"trial_{self.trial}"
        stage = "test" if options.get("reported") else "validation"
        options["name"] = f"{'baseline_' * self.baseline}{name}_{stage}"
        return Job(self.params, seeds, plan.measured, self.baseline, **options)


def finalists(search: Search) -> list[Finalist]:
    """The most promising distinct trials."""
    return as_finalists(search, _promising(search))


def as_finalists(search: Search, best: Sequence[Trial]) -> list[Finalist]:
    """As many of the `best` trials as the plan validates."""
    return [
        Finalist(t.params, None if search.baseline else t.number, search.baseline)
        for t in best[: search.plan.finalists]
    ]


def _promising(search: Search) -> list[Trial]:
    """In turn the preferred trials, and those on the front.

    With limits, the front trades the objectives against the room that a trial leaves to each.
    """
    plan = search.plan
    finished = {tuple(one.params.items()): one for one in search.journal.trials if one.is_whole}
    if not (distinct := list(finished.values())):
        return []
    costs = np.array([plan.penalised(trial.values, trial.excess) for trial in distinct])
    order = preferred(costs, plan.tolerances).tolist()
    room = np.array([trial.excess for trial in distinct])
    front = sorted(undominated(np.hstack([costs, room])).tolist(), key=order.index)
    spread = np.linspace(0, len(front) - 1, plan.finalists // 2).round().astype(int)
    chosen = list(dict.fromkeys([order[0], *(front[i] for i in spread), *order]))
    return [distinct[index] for index in chosen]


class FinalistRunner:
    """Trains finalists on shared seeds.

    Attributes:
        steps: The env steps spent so far, by pool of seeds.
        notes: Notes for the result, such as a finalist that failed.
    """

    def __init__(self, search: Search, stage: Stage) -> None:
        self._search, self._plan, self._stage = search, search.plan, stage
        self._used: Counter[str] = Counter()
        self._validated: dict[Finalist, dict[int, list[float]]] = defaultdict(dict)
        self.steps: Counter[str] = Counter(race=0, report=0)
        self.notes: list[str] = []

    def validate(
        self, title: str, field: Sequence[Finalist], count: int
    ) -> dict[Finalist, np.ndarray]:
        """Each finalist's scores on `count` unused seeds. One that fails is left out."""
        outcomes = self._train(title, field, "race", count, ())
        return {one: np.array(done.values) for one, done in outcomes.items() if not done.error}

    def test(
        self, field: Sequence[Finalist], detailed: Collection[Finalist]
    ) -> dict[Finalist, Outcome]:
        """Each finalist's runs on the test seeds, without those that failed."""
        outcomes = self._train("Test", field, "report", self._plan.seeds["report"], detailed)
        for one in detailed:
            if len(outcomes[one].values) < 2:
                raise InputError(f"Trial {one.trial} failed in testing. {outcomes[one].error}")
        return {one: done for one, done in outcomes.items() if len(done.values) > 1}

    def policy_job(self, one: Finalist) -> Job:
        """The job that repeats a finalist's best run in validation. Test seeds play no part."""
        plan, runs = self._plan, self._validated[one]
        costs = np.array([plan.penalised(scores, plan.excess(scores)) for scores in runs.values()])
        seed = list(runs)[preferred(costs, plan.tolerances)[0]]
        return one.job([seed], plan, wants_policy=True)

    def run(self, title: str, jobs: Sequence[Job], pool: str) -> list[Outcome]:
        """The outcomes of jobs whose steps count towards `pool`."""
        if not jobs:
            return []
        outcomes = [Outcome()] * len(jobs)
        with self._stage(title, len(jobs)) as advance:
            for index, outcome in self._search.dispatcher.run(jobs, keep=True):
                outcomes[index] = outcome
                self.steps[pool] += outcome.steps
                advance(1)
        return outcomes

    def _train(
        self,
        title: str,
        field: Sequence[Finalist],
        pool: str,
        count: int,
        detailed: Collection[Finalist],
    ) -> dict[Finalist, Outcome]:
        plan = self._plan
        seeds = pool_seeds(plan.seed, pool, self._used[pool], count)
        self._used[pool] += count
        size = -(-count // _JOBS_PER_FINALIST) if count > 2 * _JOBS_PER_FINALIST else 1
        parts = [(one, seeds[i : i + size]) for one in field for i in range(0, count, size)]
        tested = pool == "report"
        bins = {one: bins_for(count, compared=one in detailed) if tested else 0 for one in field}
        jobs = [
            one.job(part, plan, reported=tested, detailed=one in detailed, bins=bins[one])
            for one, part in parts
        ]
        joined = {one: Outcome() for one in field}
        for (one, part), outcome in zip(parts, self.run(title, jobs, pool), strict=True):
            slowed = f"Some training runs used the live env, since {outcome.why}."
            fell_back = outcome.step_cost is None and outcome.path not in ("", plan.path)
            if fell_back and slowed not in self.notes:
                self.notes.append(slowed)
            joined[one].values += outcome.values
            joined[one].by_env += outcome.by_env
            joined[one].details += outcome.details
            joined[one].curves += outcome.curves
            joined[one].crossplay += outcome.crossplay
            joined[one].agent_returns += outcome.agent_returns
            joined[one].versions |= outcome.versions
            joined[one].has_policy &= outcome.has_policy
            if not tested:
                self._validated[one].update(zip(part, outcome.values, strict=False))
            joined[one].error = joined[one].error or outcome.error
        for one, outcome in joined.items():
            if outcome.error and one.trial is None:
                raise InputError(f"The baseline failed. {outcome.error}")
            if outcome.error:
                when = "validation" if pool == "race" else "testing, on seeds that are left out"
                self.notes.append(f"Trial {one.trial} failed in {when}. {outcome.error}")
        return joined
