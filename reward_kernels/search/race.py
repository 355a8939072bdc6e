"""From a search to a result: a heat, a final, and figures from seeds that chose nothing.

A search's leaders were partly lucky, so its own scores decide only who may enter.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from reward_kernels.errors import InputError
from reward_kernels.search.plan import Plan, pool_seeds
from reward_kernels.search.ranking import Score, beats, preferred, standings, undominated
from reward_kernels.search.result import Candidate, Result
from reward_kernels.search.scoring import Job, Outcome
from reward_kernels.search.search import Search
from reward_kernels.search.stopping import is_whole
from reward_kernels.search.study import Params

# Opens a stage of some number of jobs, and gives the function that counts finished ones.
Stage = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]

_JOBS_PER_ENTRANT = 8


class Entrant(NamedTuple):
    """A finalist; or, with no trial, a baseline."""

    params: Params
    trial: int | None

    def __hash__(self) -> int:
        return hash((self.trial, tuple(self.params.items())))


class Race:
    """Races the finalists of `search` against the baseline, whose learner `tuning` searched."""

    def __init__(self, search: Search, tuning: Search, stage: Stage) -> None:
        self.search, self.tuning, self.plan, self._stage = search, tuning, search.plan, stage
        self._tolerances = [objective.tolerance for objective in self.plan.objectives]
        searched = sum(trial.user_attrs["steps"] for trial in (*search.trials, *tuning.trials))
        self.steps = Counter(search=self.plan.pilot_steps + searched, race=0, report=0)
        self.notes = _notes(search.trials, self.plan)

    def result(self) -> Result:
        """Run the race, and score the winner, the baseline and the front."""
        seeds = self.plan.seeds
        entrants = [Entrant(t.params, t.number) for t in finalists(self.search.trials, self.plan)]
        baselines = [Entrant(t.params, None) for t in finalists(self.tuning.trials, self.plan)]
        baselines = baselines[: max(2, len(entrants) // 2)] or [Entrant({}, None)]
        heat = self._costs("Heat", [*baselines, *entrants], "race", 0, (seeds["race"] + 3) // 2)
        order = self._ordered(heat)
        baseline = next(entrant for entrant in order if entrant.trial is None)
        order = [entrant for entrant in order if entrant.trial is not None]
        leaders = order[: max(2, len(order) // 4)]
        best = self._winner(baseline, leaders)
        field = [baseline, *order]
        front = [field[i] for i in undominated(np.array([heat[e].mean(axis=0) for e in field]))]
        scored = self._scored(list(dict.fromkeys([best, baseline, *front])), {best, baseline})
        means = [[score.mean for score in one.scores.values()] for one in scored.values()]
        costs, candidates = self.plan.costs(means), list(scored.values())
        kept = undominated(costs)
        kept_front = [candidates[i] for i in kept[np.lexsort(costs[kept].T[::-1])]]
        if best not in scored:
            best = baseline
        return Result(
            baseline=scored[baseline],
            best=scored[best],
            front=kept_front,
            study=self.search.journal.study,
            plan=self.plan,
            steps=dict(self.steps),
            feature_use=self._feature_use(kept_front),
            notes=self.notes,
        )

    def _winner(self, baseline: Entrant, leaders: list[Entrant]) -> Entrant:
        """The final's. A leader that is ahead of the baseline, but not clearly, gets a rematch.

        On few seeds, one on which the baseline fails widens the interval more than the lead.
        """
        count = self.plan.seeds["race"]
        final = self._costs("Final", [baseline, *leaders], "race", count + 2, count)
        best = self._ordered(final)[0]
        if best == baseline or beats(final[best], final[baseline], self._tolerances):
            return best
        more = self._costs("Rematch", [baseline, best], "race", 2 * count + 2, 2 * count)
        if best not in more:
            return baseline
        ours, theirs = (np.vstack([final[one], more[one]]) for one in (best, baseline))
        return best if beats(ours, theirs, self._tolerances) else baseline

    def _ordered(self, costs: dict[Entrant, np.ndarray]) -> list[Entrant]:
        entrants = list(costs)
        return [entrants[i] for i in standings(np.array(list(costs.values())), self._tolerances)]

    def _costs(
        self, title: str, entrants: Sequence[Entrant], pool: str, start: int, count: int
    ) -> dict[Entrant, np.ndarray]:
        outcomes = self._run(title, entrants, pool, start, count, set())
        return {entrant: self.plan.costs(outcome.values) for entrant, outcome in outcomes.items()}

    def _scored(self, entrants: list[Entrant], detailed: set[Entrant]) -> dict[Entrant, Candidate]:
        outcomes = self._run("Scores", entrants, "report", 0, self.plan.seeds["report"], detailed)
        return {entrant: self._candidate(entrant, outcome) for entrant, outcome in outcomes.items()}

    def _run(
        self,
        title: str,
        entrants: Sequence[Entrant],
        pool: str,
        start: int,
        count: int,
        detailed: set[Entrant],
    ) -> dict[Entrant, Outcome]:
        """Train every entrant on the same seeds. One that fails is out, with a note."""
        seeds = pool_seeds(self.plan.seed, pool, start, count)
        size = -(-count // _JOBS_PER_ENTRANT) if count > 2 * _JOBS_PER_ENTRANT else 1
        parts = [(e, seeds[i : i + size]) for e in entrants for i in range(0, count, size)]
        jobs = [
            Job(
                e.params,
                part,
                self.plan.objectives,
                baseline=e.trial is None,
                reported=pool == "report",
                detailed=e in detailed,
            )
            for e, part in parts
        ]
        joined = {entrant: Outcome() for entrant in entrants}
        with self._stage(title, len(jobs)) as advance:
            outcomes = self.search.outcomes(jobs, lambda: advance(1))
        for (entrant, _), outcome in zip(parts, outcomes, strict=True):
            self.steps[pool] += outcome.steps
            slowed = f"Some lifetimes ran on the live env, since {outcome.why}."
            if outcome.path == "live" != self.plan.path and slowed not in self.notes:
                self.notes.append(slowed)
            joined[entrant].values += outcome.values
            joined[entrant].by_env += outcome.by_env
            joined[entrant].details += outcome.details
            joined[entrant].error = joined[entrant].error or outcome.error
        for entrant, outcome in joined.items():
            if outcome.error and entrant.trial is None:
                raise InputError(f"The baseline failed. {outcome.error}")
            if outcome.error:
                self.notes.append(f"Trial {entrant.trial} failed in the race. {outcome.error}")
        return {entrant: outcome for entrant, outcome in joined.items() if not outcome.error}

    def _candidate(self, entrant: Entrant, outcome: Outcome) -> Candidate:
        space = (self.tuning if entrant.trial is None else self.search).space
        runs = [run for run in outcome.details if run["episodes"]]
        notes = {} if entrant.trial is None else self.search.trials[entrant.trial].user_attrs
        return Candidate(
            *space.at(entrant.params),
            params=entrant.params,
            scores=self._scores(outcome.values),
            by_env=[self._scores(values) for values in zip(*outcome.by_env, strict=True)],
            trial=entrant.trial,
            parents=tuple(notes.get("parents", ())),
            curves={
                name: [Score.of(point) for point in np.transpose([run[name] for run in runs])]
                for name in ("returns", "lengths")
                if len(runs) > 1
            },
            paid={
                name: float(np.mean([run["paid"].get(name, 0.0) for run in runs]))
                for name in (runs[0]["paid"] if runs else ())
            },
        )

    def _scores(self, values: Sequence[Sequence[float]]) -> dict[str, Score]:
        columns = zip(self.plan.objectives, np.transpose(values), strict=True)
        return {objective.label: Score.of(column) for objective, column in columns}

    def _feature_use(self, front: list[Candidate]) -> dict[str, float]:
        switches = [path for path in self.search.space.parameters if path.endswith(".used")]
        return {
            path.removesuffix(".used"): sum(bool(c.params.get(path)) for c in front) / len(front)
            for path in switches
        }


def finalists(trials: Sequence[FrozenTrial], plan: Plan) -> list[FrozenTrial]:
    """The most promising distinct trials: in turn the preferred ones, and those on the front."""
    finished = {tuple(trial.params.items()): trial for trial in trials if is_whole(trial)}
    if not finished:
        return []
    distinct = list(finished.values())
    costs = plan.costs([trial.values for trial in distinct])
    order = preferred(costs, [objective.tolerance for objective in plan.objectives]).tolist()
    front = sorted(undominated(costs).tolist(), key=order.index)
    spread = np.linspace(0, len(front) - 1, plan.finalists // 2).round().astype(int)
    chosen = dict.fromkeys([order[0], *(front[i] for i in spread), *order])
    return [distinct[i] for i in list(chosen)[: plan.finalists]]


def _notes(trials: Sequence[FrozenTrial], plan: Plan) -> list[str]:
    notes = []
    if failed := [trial for trial in trials if trial.state == TrialState.FAIL]:
        first = f"trial {failed[0].number}: {failed[0].user_attrs['error']}"
        notes.append(f"{len(failed)} of {len(trials)} trials failed. The first was {first}")
    if stopped := sum("progress" in trial.user_attrs for trial in trials):
        notes.append(
            f"{stopped} of {len(trials)} trials were stopped early: they had passed "
            f"{plan.patience.steps:,} steps and were doing no better than the baseline."
        )
    return notes
