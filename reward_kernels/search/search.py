"""The search: candidates are trained in batches, and each batch is stored before the next.

A search is a function of its seed and of the outcomes so far. To resume, it runs again and finds
those outcomes in the journal.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import dropwhile
from pathlib import Path
from typing import Protocol

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.learners.training import can_lengthen
from reward_kernels.search.clock import Clock
from reward_kernels.search.dispatch import Dispatcher
from reward_kernels.search.jobs import Job, Outcome
from reward_kernels.search.objectives import Objective
from reward_kernels.search.plan import Plan, pool_seeds
from reward_kernels.search.storage.journal import Journal
from reward_kernels.search.study import DEFAULT_TRIALS, Study
from reward_kernels.search.trials import HOPELESS, Trial, check_hope
from reward_kernels.search.workers.pool import Workers


class OutOfTimeError(Exception):
    """There is no time for new candidates. A scheduler need not catch this."""


class Scheduler(Protocol):
    """Decides which candidates are trained, and for how long."""

    def run(self, search: "Search", trials: int) -> None:
        """Spend the budget of `trials` whole trials, through `Search.run_batch`.

        It must ask for the same batches whenever it is given the same outcomes. Whole trials may
        become finalists. A candidate is its parameters and nothing else, so to combine two
        candidates is to combine their parameters.
        """

    def size(self, search: "Search", trials: int) -> int:
        """How many trials `run` will record. It also refuses a budget that is too small."""


class Search:
    """The study's search or the baseline's, as a scheduler drives it.

    Args:
        path: The journal's file, or None to store nothing.
        clock: The study's clock, which both of its searches share.

    Attributes:
        budget: The whole trials that it may spend.
        trials: The finished trials that the scheduler has come to.
        candidates: How many candidates those trials are of.
        may_draw: Tells whether there is time for a number of new candidates.
        is_out_of_time: Whether there was not.
    """

    def __init__(
        self,
        study: Study,
        plan: Plan,
        workers: Workers,
        path: Path | None,
        *,
        baseline: bool,
        clock: Clock | None = None,
    ) -> None:
        self.study, self.plan, self.baseline = study, plan, baseline
        self.space = study.baseline_space() if baseline else study.space()
        self.budget = (baseline and study.baseline_trials) or study.trials or DEFAULT_TRIALS
        self.journal = journal = Journal(path, plan.directions, self.space.parameters)
        self.clock = clock or Clock()
        self.clock.resume(journal)
        self.dispatcher = Dispatcher(workers, journal, plan, study.trial_timeout, self.clock)
        self.trials: list[Trial] = []
        self.candidates, self.is_out_of_time = 0, False
        self.may_draw: Callable[[int], bool] = lambda count: True
        self.on_progress: Callable[[int], None] = lambda count: None
        self._by_candidate: dict[int | None, list[Trial]] = defaultdict(list)
        self._released: list[Hashable] = []
        # The last trials of an outage are drawn again, as if it had not happened.
        kept = list(dropwhile(lambda trial: trial.error, reversed(journal.trials)))
        if len(kept) < len(journal.trials):
            journal.rewrite(kept[::-1])

    @property
    def deadline(self) -> float | None:
        """When the study's time is up, by `time.monotonic`; None if it has no time budget."""
        return self.clock.deadline

    def job(self, trial: Trial, tie_breaks: Sequence[Objective] = ()) -> Job:
        """The job that trains a trial on the seeds of its candidate."""
        plan, count = self.plan, self.plan.seeds["search"]
        first = trial.number if trial.candidate is None else trial.candidate
        evaluation, grows = plan.evaluation, self.study.grows
        return Job(
            trial.params,
            pool_seeds(plan.seed, "search", first * count, count),
            plan.measured,
            self.baseline,
            patience=None if self.baseline or grows else plan.patience,
            until=trial.until,
            paused_as=None if trial.candidate is None else (self.baseline, trial.candidate),
            pauses=[one.until for one in self._by_candidate[trial.candidate] if not grows],
            may_grow=grows,
            tie_breaks=tie_breaks,
            name=f"{'baseline_' * self.baseline}trial_{first}",
            evaluation=evaluation.shortened() if evaluation and grows else evaluation,
        )

    def release(self, candidates: Iterable[int | None]) -> None:
        """Let the workers drop the paused runs of these candidates."""
        self._released += [(self.baseline, candidate) for candidate in candidates]

    def run_batch(
        self, proposed: Sequence[Trial], tie_breaks: Sequence[Objective] = ()
    ) -> list[Trial]:
        """Number, train and store the next trials, unless the journal has them.

        Args:
            tie_breaks: Further objectives to measure, for each trial's `tie_costs`.

        Raises:
            OutOfTimeError: If the batch has new candidates, and the time for those is over.
        """
        start, end = len(self.trials), len(self.trials) + len(proposed)
        batch = [replace(trial, number=number) for number, trial in enumerate(proposed, start)]
        stored = self.journal.trials[start:end]
        new = sum(trial.is_first for trial in batch)
        if new and not stored and not self.may_draw(new):
            self.is_out_of_time = True
            raise OutOfTimeError
        for asked, trial in zip(batch, stored, strict=False):
            if trial.params != asked.params:
                raise InputError(
                    f"The folder's trial {trial.number} is not the one that this schedule asks "
                    "for. It is left as it is: resume with its own budget, or in another folder."
                )
        self._retry([trial for trial in stored if trial.error], tie_breaks)
        self.on_progress(len(stored))
        batch[: len(stored)] = stored
        for trial in self._train(batch[len(stored) :], tie_breaks):
            batch[trial.number - start] = trial
            self.on_progress(1)
            if start < HOPELESS <= end:
                check_hope([*self.trials, *batch][:HOPELESS])
        self.journal.add(batch[len(stored) :])
        # Failures alone are not stored, so that the corrected study starts clean.
        if not all(trial.error for trial in self.journal.trials):
            self.journal.commit()
        for trial in map(_as_first_run, self.journal.trials[start:end]):
            self.trials.append(trial)
            if trial.candidate is not None:
                self._by_candidate[trial.candidate].append(trial)
        self.candidates += new
        return self.trials[start:]

    def _retry(self, failed: Sequence[Trial], tie_breaks: Sequence[Objective]) -> None:
        """Run stored trials that failed again, since the cause may have passed."""
        again = [replace(trial, error=None, first_error=trial.error) for trial in failed]
        if mended := {one.number: one for one in self._train(again, tie_breaks) if not one.error}:
            self.journal.rewrite([mended.get(one.number, one) for one in self.journal.trials])

    def _train(self, trials: Sequence[Trial], tie_breaks: Sequence[Objective]) -> Iterable[Trial]:
        if jobs := [self.job(trial, tie_breaks) for trial in trials]:
            jobs[0], self._released = replace(jobs[0], forget=self._released), []
        return (self._scored(trials[i], outcome) for i, outcome in self.dispatcher.run(jobs))

    def _scored(self, trial: Trial, outcome: Outcome) -> Trial:
        earlier = sum(one.steps for one in self._by_candidate[trial.candidate])
        starts_over = self.study.grows and not can_lengthen(self.study.learner)
        steps = max(outcome.steps - earlier * (not starts_over), 0)
        own = steps / outcome.steps if outcome.started_over and outcome.steps else 1.0
        trial = replace(trial, steps=steps, seconds=own * outcome.seconds, ended=datetime.now())
        if outcome.error:
            return replace(trial, error=outcome.error)
        # A pruned run alone gives its trial's score, since a mean would hide how bad it was.
        pruned = outcome.progress < 1
        scores = outcome.values[-1] if pruned else np.mean(outcome.values, axis=0).tolist()
        runs = len(outcome.values) - 1 + outcome.progress
        return replace(
            trial,
            values=scores[: len(self.plan.objectives)],
            partial=trial.until != 1 and not outcome.settled,
            progress=runs / self.plan.seeds["search"] if pruned else 1.0,
            excess=self.plan.excess(scores).tolist() or (),
            tie_costs=np.mean(outcome.tie_costs, axis=0).tolist() or (),
        )


def _as_first_run(trial: Trial) -> Trial:
    """A trial as its scheduler saw it. Later trials were drawn before a retry succeeded."""
    if not trial.first_error:
        return trial
    return replace(trial, values=None, partial=False, error=trial.first_error)
