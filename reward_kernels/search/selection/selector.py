"""Choosing a study's best candidate.

A search's best scores are biased upward, so they only select the finalists. Validation seeds choose
one challenger and one baseline, fresh seeds decide between them, and test seeds, which play no part
in the choice, give the reported scores.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reward_kernels.auditing.auditor import STEPS
from reward_kernels.auditing.findings import Audit
from reward_kernels.core.errors import InputError
from reward_kernels.interaction.sides import for_scored
from reward_kernels.interaction.task import Task
from reward_kernels.learners.training import Learner
from reward_kernels.rewards.reward import Reward
from reward_kernels.search import crossplay
from reward_kernels.search.jobs import AuditRequest, Outcome
from reward_kernels.search.objectives import is_first_release
from reward_kernels.search.ranking import Score, standings, undominated
from reward_kernels.search.result import Candidate, Decision, Result
from reward_kernels.search.search import Search
from reward_kernels.search.selection.cost import Timekeeper, leader_count, validation_seeds
from reward_kernels.search.selection.decision import SequentialTest
from reward_kernels.search.selection.finalists import Finalist, FinalistRunner, Stage
from reward_kernels.search.selection.summaries import (
    curves,
    never_learned,
    objective_curves,
    term_totals,
)

# An audit may take this fraction of the search's steps, within these bounds.
_AUDIT_FRACTION, _LEAST_AUDIT = 1 / 80, 2000

Runs = dict[Finalist, np.ndarray]


class _Verdict(NamedTuple):
    best: Finalist
    baseline: Finalist
    decision: Decision
    runs: Runs


class Selector:
    """Chooses among the finalists of `search` and of `tuning`, the search of the baseline."""

    def __init__(self, search: Search, tuning: Search, task: Task, stage: Stage) -> None:
        self._task = task
        self._search, self._tuning, self._plan = search, tuning, search.plan
        self._runner, self._test = FinalistRunner(search, stage), SequentialTest(search.plan)
        trials = (*search.journal.trials, *tuning.journal.trials)
        self._searched = self._plan.pilot_steps + sum(one.steps for one in trials)
        self._searched += getattr(search.study.reward, "explored", 0)
        self._time = Timekeeper(search, tuning, self._runner.notes)
        self._audits: dict[Finalist, Audit | None] = {}
        self._validation: Runs = {}
        self._first_look: Runs = {}

    def result(self, baselines: list[Finalist], challengers: list[Finalist]) -> Result:
        """Validate, audit, decide and test."""
        baseline, ranked = self._validate([baselines or [Finalist({}, None, True)], challengers])
        front = self._front([baseline, *ranked])
        verdict = self._choose(baseline, ranked)
        front = self._time.front(front, kept=(baseline, verdict.best))
        self._audit([one for one in front if one.trial is not None], baseline, len(front))
        front = [verdict.baseline if one is baseline else one for one in front]
        compared = list(dict.fromkeys([verdict.baseline, verdict.best]))
        tested = self._runner.test(list(dict.fromkeys([*compared, *front])), compared)
        # Returns in training tell nothing across envs with different options, or against
        # opponents who learn too.
        alike = compared[:1] if self._search.study.searches_env else compared
        counts = () if self._plan.opponents else never_learned([tested[one] for one in alike])
        failures = dict(zip(alike, counts, strict=False))
        scored = {one: self._candidate(one, tested[one], failures.get(one)) for one in tested}
        candidates = [scored[one] for one in front if one in scored]
        return Result(
            baseline=scored[verdict.baseline],
            best=scored[verdict.best],
            decision=verdict.decision,
            front=candidates,
            study=self._search.journal.study,
            plan=self._plan,
            steps={"search": self._searched, **self._runner.steps}
            | ({"train rivals": self._plan.rival_steps} if self._plan.rival_steps else {}),
            feature_use=self._feature_use(candidates),
            notes=[*self._search_notes(), *self._runner.notes],
            packages=tested[verdict.baseline].versions | tested[verdict.best].versions,
        )

    def _validate(self, sides: list[list[Finalist]]) -> tuple[Finalist, list[Finalist]]:
        """The best baseline, and the shaped finalists in the order in which they may challenge."""
        count = validation_seeds(self._plan)
        if len(sides[0]) == len(sides[1]) == 1:
            # With nothing to choose, these seeds can be the decision's first.
            field, count = self._field(*sides[0], *sides[1]), self._test.looks[0]
            runs = self._first_look = self._runner.validate("Decide", field, count)
        else:
            runs = self._runner.validate("Validate", sides[0] + sides[1], count)
        self._validation = runs
        if sides[1] and not runs.keys() & sides[1]:
            raise InputError(f"Every finalist failed. {self._runner.notes[-1]}")
        sides = [self._ranked({one: runs[one] for one in side if one in runs}) for side in sides]
        leaders = [side[: leader_count(len(side))] for side in sides]
        more = self._runner.validate("Validate", leaders[0] + leaders[1], count)
        for side, few in zip(sides, leaders, strict=True):
            both = {one: np.vstack([runs[one], more[one]]) for one in few if one in more}
            side[: len(few)] = self._ranked(both)
        baseline = sides[0][0]
        # One that leads on a later objective, at too great a cost, must not take a winner's place.
        sides[1].sort(key=lambda one: not self._test.may_win(runs[one], [runs[baseline]], 0.0))
        return baseline, sides[1]

    def _field(self, baseline: Finalist, challenger: Finalist | None) -> list[Finalist]:
        """The baseline, the challenger's learner without shaping if it differs, the challenger."""
        if challenger is None:
            return [baseline]
        if self._built(challenger)[1] == self._built(baseline)[1]:
            return [baseline, challenger]
        return [baseline, Finalist(challenger.params, None), challenger]

    def _ranked(self, runs: Runs) -> list[Finalist]:
        """From best to worst: those that clearly meet the limits, then those that come nearest."""
        if not (field := list(runs)):
            return []
        plan = self._plan
        order = standings(np.array([plan.costs(runs[one]) for one in field]), plan.tolerances)

        def shortfall(one: Finalist) -> tuple[float, bool]:
            excess = plan.excess(runs[one]).mean(axis=0)
            return plan.violation(excess), not self._test.may_meet_limits(runs[one], -1.0)

        return sorted((field[index] for index in order), key=shortfall)

    def _front(self, field: list[Finalist]) -> list[Finalist]:
        """The finalists that none beats on every objective in validation, within the limits."""
        means = np.array([self._validation[one].mean(axis=0) for one in field])
        costs = np.array([self._plan.penalised(row, self._plan.excess(row)) for row in means])
        kept = undominated(costs)
        return [field[index] for index in kept[np.lexsort(costs[kept].T[::-1])]]

    def _choose(self, baseline: Finalist, ranked: list[Finalist]) -> _Verdict:
        """The decision on the first finalist that the audit does not refuse, and that trains."""
        for challenger in ranked:
            self._audit([challenger], baseline, 1)
            audit = self._audits[challenger]
            if not (audit and audit.verdict == "refused") and (
                verdict := self._decide(baseline, challenger)
            ):
                is_doubted = audit and audit.verdict == "inconclusive"
                if is_doubted and verdict.best is challenger:
                    self._audit_again(challenger, verdict)
                return verdict
        verdict = self._decide(baseline, None)
        assert verdict
        return verdict

    def _decide(self, baseline: Finalist, challenger: Finalist | None) -> _Verdict | None:
        """Run the sequential test on fresh seeds. None means that the challenger failed."""
        test, first = self._test, self._first_look if challenger else {}
        field = list(first) or self._field(baseline, challenger)
        rivals = [one for one in field if one is not challenger]
        runs: Runs = {}
        grounds, seeds, is_open = None, 0, False
        for look in test.looks if challenger or self._plan.constraints else ():
            if seeds and not self._time.allows_look(challenger, len(field), seeds, look):
                is_open = challenger in field
                break
            more = (not seeds and first) or self._runner.validate("Decide", field, look - seeds)
            if len(more) < len(field):
                return None
            runs = {one: np.vstack([runs[one], new]) if seeds else new for one, new in more.items()}
            unshaped, seeds = [runs[one] for one in rivals], look
            if challenger in field:
                if grounds := test.win(runs[challenger], unshaped):
                    break
                if test.may_win(runs[challenger], unshaped):
                    continue
                field = rivals
            if any(map(test.meets_limits, unshaped)) or not any(
                map(test.may_meet_limits, unshaped)
            ):
                break
        tolerances = test.tolerances(runs.get(baseline, self._validation[baseline]))
        feasible = [one for one in rivals if one not in runs or test.meets_limits(runs[one])]
        if runs:
            baseline = self._ranked({one: runs[one] for one in feasible or rivals})[0]
        decision = Decision(
            challenger=challenger.trial if challenger else None,
            won_on=grounds[rivals.index(baseline)] if grounds else None,
            seeds=seeds,
            tolerances=dict(zip(self._plan.directions, tolerances, strict=True)),
            feasible=bool(grounds or feasible),
            is_open=is_open,
        )
        return _Verdict(
            challenger if challenger and grounds else baseline, baseline, decision, runs
        )

    def _audit(self, field: Sequence[Finalist], baseline: Finalist, among: int) -> None:
        """Audit those of `field` that have not been, each on its part of one audit's steps."""
        if not (field := [one for one in field if one not in self._audits]):
            return
        requests = [self._audit_request(self._validation, one, baseline, among) for one in field]
        jobs = [
            one.job((), self._plan, audit=asked) for one, asked in zip(field, requests, strict=True)
        ]
        for one, outcome in zip(field, self._runner.run("Audit", jobs, "audit"), strict=True):
            self._audits[one] = audit = Audit.from_data(outcome.audit) if outcome.audit else None
            if audit is None:
                self._runner.notes.append(f"The audit of trial {one.trial} failed. {outcome.error}")

    def _audit_again(self, winner: Finalist, verdict: _Verdict) -> None:
        """The decision's runs may rule out a loss where validation's few could not."""
        if len(verdict.runs[winner]) <= len(self._validation[winner]):
            return
        request = self._audit_request(verdict.runs, winner, verdict.baseline, 1)
        job = winner.job((), self._plan, audit=request._replace(is_second=True))
        (outcome,) = self._runner.run("Audit", [job], "audit")
        if outcome.audit and (audit := Audit.from_data(outcome.audit)).ok:
            self._audits[winner] = audit

    def _audit_request(
        self, runs: Runs, one: Finalist, baseline: Finalist, among: int
    ) -> AuditRequest:
        steps = min(int(self._searched * _AUDIT_FRACTION) // len(self._search.study.envs), STEPS)
        pairs = zip(self._plan.objectives, self._plan.tolerances, strict=True)
        return AuditRequest(
            [objective.replace(tolerance=tolerance) for objective, tolerance in pairs],
            self._plan.constraints,
            max(steps // among, _LEAST_AUDIT),
            (self._scores(runs[one]), self._scores(runs[baseline])),
        )

    def _built(self, one: Finalist) -> tuple[Reward, Learner]:
        reward, learner = (self._tuning if one.baseline else self._search).space.at(one.params)
        if not is_first_release(self._plan.objectives):
            reward = for_scored(reward, self._task)
        return Reward() if one.trial is None else reward, learner

    def _candidate(self, one: Finalist, outcome: Outcome, failures: int | None) -> Candidate:
        shaped = one.trial is not None
        lineage = None if one.trial is None else self._search.journal.trials[one.trial].lineage
        space = (self._search if shaped else self._tuning).space
        unused = {**self._search.space.reward.parameters(), **self._search.space.env_parameters}
        params = {path: v for path, v in one.params.items() if shaped or path not in unused}
        # The challenger's own learner has a fixed value for what only the baseline searched.
        reward, learner = self._built(one)
        for path in sorted(space.parameters.keys() - self._search.space.parameters.keys()):
            params.setdefault(path, getattr(learner, path.removeprefix("learner.")))
        envs = space.envs_at(params)
        columns = zip(self._plan.measured, np.transpose(outcome.values).tolist(), strict=True)
        return Candidate(
            reward,
            learner,
            params=params,
            env=envs[0] if len(envs) == 1 else tuple(envs),
            env_options=space.options_at(params),
            scores=self._scores(outcome.values),
            samples={objective.label: tuple(column) for objective, column in columns},
            never_learned=failures,
            by_env=[self._scores(values) for values in zip(*outcome.by_env, strict=True)],
            trial=one.trial,
            parents=tuple(lineage.parents if lineage else ()),
            curves=curves(outcome),
            paid=term_totals(outcome),
            audit=self._audits.get(one),
            runs=outcome.curves,
            crossplay=crossplay.scores(outcome.crossplay),
            agent_returns=crossplay.scores(outcome.agent_returns),
            objective_curves=objective_curves(outcome, self._plan.measured),
            policy_job=self._runner.policy_job(one) if outcome.has_policy else None,
        )

    def _scores(self, values: Sequence[Sequence[float]] | np.ndarray) -> dict[str, Score]:
        columns = zip(self._plan.measured, np.transpose(values), strict=True)
        return {objective.label: Score.of(column) for objective, column in columns}

    def _feature_use(self, front: list[Candidate]) -> dict[str, float]:
        switches = [path for path in self._search.space.parameters if path.endswith(".used")]
        return {
            path.removesuffix(".used"): sum(bool(c.params.get(path)) for c in front) / len(front)
            for path in (switches if front else ())
        }

    def _search_notes(self) -> list[str]:
        trials, notes = self._search.journal.trials, []
        if failed := [trial for trial in trials if trial.error]:
            first = f"trial {failed[0].number}: {failed[0].error}"
            notes.append(f"{len(failed)} of {len(trials)} trials failed. The first was {first}")
        if pruned := sum(trial.progress < 1 for trial in trials):
            notes.append(
                f"{pruned} of {len(trials)} trials were pruned: their episodes dragged on past "
                f"{self._plan.patience.steps:,} steps in all, with no gain on the baseline."
            )
        if refused := [
            (one, audit)
            for one, audit in self._audits.items()
            if audit and audit.verdict == "refused"
        ]:
            one, audit = refused[0]
            notes.append(
                f"The audit refused {len(refused)} of the finalists, which therefore could not "
                f"win. The first was trial {one.trial}: {audit.findings[0]}"
            )
        values, bar = [trial.values for trial in trials if trial.values], self._plan.patience.bar
        alike = len(values) > 1 and np.ptp(values, axis=0).max() < 1e-12
        if alike and bar is not None and np.isclose(values[0][0], bar):
            scores = ", ".join(map("{} was always {:g}".format, self._plan.directions, values[0]))
            notes.append(
                f"The objectives never varied: {scores}. If no learner ever reached a reward, "
                "train for longer or widen the ranges."
            )
        return notes
