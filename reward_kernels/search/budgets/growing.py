"""The budget of `Growing`: its rounds, and how the time is divided among them."""

import itertools
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from reward_kernels.learners.training import can_lengthen
from reward_kernels.search.budgets.budget import Budget, SearchStage
from reward_kernels.search.durations import as_text
from reward_kernels.search.schedulers.growing.field import (
    LEADERS,
    Field,
    Round,
    ranked,
    stage_of,
    steps_of,
)
from reward_kernels.search.schedulers.growing.schedule import Growing
from reward_kernels.search.schedulers.growing.stages import LEARNED, STARTING, UNLEARNED
from reward_kernels.search.search import Search
from reward_kernels.search.selection.cost import LOOKS, least_selection
from reward_kernels.search.selection.finalists import Finalist, as_finalists
from reward_kernels.search.trials import Trial, check_hope

# Runs are not lengthened by less than this factor.
_LEAST_GROWTH = 1.25
# So many train on where none is learning yet, even if their runs must then be shorter.
_BLIND_LEADERS = 4
# Against a baseline that learns nothing, the decision hardly needs more looks than this.
_FEW_LOOKS = 2
# Against one that learns, runs that take under this fraction of the time grow even when they are
# level, since learning may pause and go on.
_CHEAP = 1 / 400
_DEFAULT_CANDIDATES = 14


class GrowingBudget(Budget):
    """Trains round after round, on both sides in turn, while that leaves time to select."""

    def __init__(self, search: Search, tuning: Search, schedule: Growing) -> None:
        super().__init__(search, tuning)
        self._ours, self._theirs = Field(search), Field(tuning)
        self._most_steps = schedule.most_steps
        self._most_candidates = self._study.trials or max(_DEFAULT_CANDIDATES, schedule.candidates)
        self._first_candidates = min(schedule.candidates, self._most_candidates)

    def spend(self, stage: SearchStage) -> None:
        with stage("Search", None) as self._search.on_progress:
            self._train_rounds()
        check_hope(self._search.journal.trials)
        check_hope(self._tuning.journal.trials)
        if (best := self._longest(self._search)) and stage_of(best[0]) != LEARNED:
            self.notes.append(self._unfinished(best[0]))

    def finalists(self) -> tuple[list[Finalist], list[Finalist]]:
        theirs, ours = (as_finalists(s, self._longest(s)) for s in (self._tuning, self._search))
        if ours and self._baseline_is_tied():
            # The challenger's hyperparameters are then as good as any, and save a rival's runs.
            theirs = [Finalist(ours[0].params, None)]
        return theirs, ours

    def _expected_size(self, search: Search) -> int:
        return max(len(search.journal.trials), 4 * self._first_candidates) + self._most_candidates

    def _fewest_trials(self) -> int:
        return self._first_candidates

    def _expected_cost(self) -> str:
        return f"The first training runs take {as_text(self._clock.run_seconds)} each."

    def _looks(self) -> int:
        stages = set(map(stage_of, self._longest(self._tuning)))
        return _FEW_LOOKS if stages == {UNLEARNED} else LOOKS

    def _train_rounds(self) -> None:
        stored = (trial.sampler_state["round"] for trial in self._search.journal.trials)
        rounds = {number: Round(*sizes) for number, *sizes in stored}
        for number in itertools.count():
            if not (step := rounds.get(number) or self._next_round()):
                return
            rates = []
            for field in (self._ours, self._theirs):
                rates.append(field.train(number, step))
                if not field.trials:
                    return
            self._clock.restart_runs(statistics.mean(rates) * step.steps * len(self._study.envs))

    def _longest(self, search: Search) -> list[Trial]:
        """A side's trials of the greatest length that both sides reached, from best to worst."""
        sides = self._search, self._tuning
        lengths = ([steps_of(one) for one in side.trials if one.is_whole] for side in sides)
        longest = min(max(steps, default=0) for steps in lengths)
        return ranked([t for t in search.trials if t.is_whole and steps_of(t) == longest], search)

    def _baseline_is_tied(self) -> bool:
        """Whether none of its longest runs is learning, and all tie on the first objective.

        Runs that have learned may tie too, but differ in how soon they did.
        """
        trials = self._longest(self._tuning)
        is_tied = len(trials) > 1 and len({one.values[0] for one in trials}) == 1
        return is_tied and set(map(stage_of, trials)) == {UNLEARNED}

    def _unfinished(self, best: Trial) -> str:
        how = "had not begun to learn" if stage_of(best) == UNLEARNED else "was still improving"
        advice = "With a larger time, the study goes on with longer runs."
        if steps_of(best) >= self._most_steps:
            advice = "That is the schedule's most_steps."
        return f"Training runs ended at {steps_of(best):,} steps, where the best {how}. {advice}"

    def _next_round(self) -> Round | None:
        """A round that the journal does not have yet. To end the rounds is a decision of time's."""
        ours, clock = self._ours, self._clock
        if not ours.trials:
            return Round(cast(Any, self._study.learner).steps, 0, self._first_candidates)
        trials = len(self._search.trials)
        ended = f"rounds after {trials} trials, of {self._most_candidates} candidates"
        if clock.decided(ended):
            return None
        is_plain = self._theirs.stage == UNLEARNED
        is_cheap = clock.run_seconds < _CHEAP * (clock.limit or 0) * clock.workers
        grows = ours.stage != LEARNED or (is_cheap and not is_plain)
        # Until most of the task is learned, longer runs matter more than a full decision.
        looks = _FEW_LOOKS if is_plain or ours.stage == STARTING else LOOKS
        looks = 1 if ours.stage == UNLEARNED else looks
        is_tuned = not self._baseline_is_tied()
        least = partial(least_selection, self._study, self._plan, clock, looks, is_tuned)
        step = self._longer(least) if grows else None
        if not (step := step or self._wider(least())):
            clock.record(ended, True)
        return step

    def _longer(self, least: Callable[..., float]) -> Round | None:
        """The next length, unless there is too little time."""
        steps, count = steps_of(self._ours.trials[0]), len(self._ours.trials)
        # With nothing to rank by, all train on, until their time is needed for a further doubling.
        fewest, is_blind = min(LEADERS, count), self._ours.stage == UNLEARNED
        most = count if is_blind else max(-(-count // 2), fewest)
        wanted = min(2 * steps, self._most_steps)
        for kept in range(most, fewest - 1, -1):
            affordable = steps * self._affordable_growth(kept, least)
            if affordable >= wanted * (1.5 if is_blind and kept > _BLIND_LEADERS else 1):
                break
        longer = min(int(float(f"{min(wanted, affordable):.3g}")), self._most_steps)
        return Round(longer, kept, 0) if longer >= _LEAST_GROWTH * steps else None

    def _affordable_growth(self, kept: int, least: Callable[..., float]) -> float:
        """By what factor `kept` runs a side may grow, leaving time for the `least` selection."""
        fixed, training = least(scale=0), self._round_seconds(kept)
        saved = training * can_lengthen(self._study.learner)
        return (self._clock.left - fixed + saved) / (training + least() - fixed)

    def _wider(self, least: float) -> Round | None:
        """More candidates of the present length, in the time that the selection leaves."""
        spare = self._clock.left - max(least, self._reserve())
        most = min(self._plan.batch, self._most_candidates - self._search.candidates)
        for count in range(most, 0, -1):
            if self._round_seconds(count) <= spare:
                return Round(steps_of(self._ours.trials[0]), 0, count)
        return None

    def _round_seconds(self, count: int) -> float:
        """The time that `count` candidates of each side take to train to the present length."""
        return 2 * self._clock.seconds(count * self._plan.seeds["search"])
