"""The rounds of `Growing`, and how the time is divided among them."""

import itertools
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_number
from reward_kernels.core.values import Value
from reward_kernels.learners.training import can_lengthen
from reward_kernels.search.schedulers.growing.field import (
    LEADERS,
    Field,
    Round,
    ranked,
    stage_of,
    steps_of,
)
from reward_kernels.search.schedulers.growing.stages import LEARNED, STARTING, UNLEARNED
from reward_kernels.search.search import Search
from reward_kernels.search.selection.cost import LOOKS, least_selection, selection_reserve
from reward_kernels.search.space import Space, SpaceOfLengths
from reward_kernels.search.study import Study
from reward_kernels.search.trials import Trial

# Runs are not lengthened by less than this factor.
_LEAST_GROWTH = 1.25
# So many train on where none is learning yet, even if their runs must then be shorter.
_BLIND_LEADERS = 4
# Against a baseline that learns nothing, the decision hardly needs more looks than this.
_FEW_LOOKS = 2
# Against one that learns, runs that take under this fraction of the time grow even when they are
# level, since learning may pause and go on.
_CHEAP = 1 / 400
_DEFAULT_TRIALS = 14


class Growing(Value, kw_only=True):
    """A schedule for `tune`, for when it is not known how long a training run must be.

    A few candidates, spread over the space, train for the learner's `steps`. Their runs then double
    in length, as GOV-REK's rounds do, until the best has learned or the study's `time` allows no
    more. Once one is learning, only the better half trains on. The time that is left goes to
    mutations of the best, up to `trials` candidates in all (14 by default). The baseline gets the
    same rounds. The length is the parameter ``learner.steps``, so the best learner has it.

    A run is learning if its return in the last quarter exceeds that of its first episodes by more
    than one standard deviation of an episode's. It has learned once it has levelled off.

    Args:
        candidates: How many candidates there are at first.
        most_steps: The longest that a training run may grow.

    Raises:
        InputError: If an argument is not a positive whole number.

    Examples:
        >>> Growing(candidates=4, most_steps=1_000_000)
        Growing(candidates=4, most_steps=1000000)
    """

    candidates: int = 6
    most_steps: int = 20_000_000

    def check(self) -> None:
        if searched := self.parameters():
            raise InputError(f"A schedule is never searched, but {', '.join(searched)} would be.")
        check_number("candidates", self.candidates, low=1, high=1000, integer=True)
        check_number("most_steps", self.most_steps, low=1, integer=True)

    def check_study(self, study: Study) -> None:
        """Refuses, before any training, what this schedule cannot run.

        Args:
            study: The study that has this schedule.

        Raises:
            InputError: If it has a sampler, or its learner has no `steps` to lengthen.
        """
        if study.sampler is not None or study.baseline_trials is not None:
            raise InputError(
                "Growing draws its own candidates, and as many for the baseline. Leave out "
                "sampler and baseline_trials."
            )
        steps = getattr(study.learner, "steps", None)
        if not isinstance(study.learner, Value) or not isinstance(steps, int):
            raise InputError(
                f"Growing lengthens a learner's steps, which {study.learner!r} does not have. "
                "Use PPO or SB3, or leave out the schedule."
            )
        if steps > self.most_steps:
            raise InputError(f"most_steps is {self.most_steps}, less than the learner's {steps}.")

    def with_lengths(self, space: Space) -> Space:
        """Makes the length of a training run a parameter.

        Args:
            space: The study's space, or the baseline's.

        Returns:
            That space with ``learner.steps``.
        """
        return SpaceOfLengths(space.reward, space.learner, self.most_steps)

    def size(self, search: Search, trials: int) -> int:
        """Estimates how many trials `run` records.

        Args:
            search: The study's search, or the baseline's.
            trials: Not used, since time decides.

        Returns:
            About one for each round of each candidate.
        """
        return max(len(search.journal.trials), 4 * self._first(search)) + self._most(search)

    def run(self, search: Search, trials: int) -> None:
        """Trains round after round, on both sides in turn.

        Args:
            search: The study's search.
            trials: Not used, since time decides.
        """
        if not search.tuning:  # The baseline has had its rounds.
            return
        ours, theirs = Field(search), Field(search.tuning)
        stored = (trial.sampler_state["round"] for trial in search.journal.trials)
        rounds = {number: Round(*sizes) for number, *sizes in stored}
        for number in itertools.count():
            if not (step := rounds.get(number) or self._next_round(ours, theirs)):
                break
            rates = []
            for field in (ours, theirs):
                rates.append(field.train(number, step))
                if not field.trials:
                    return
            search.clock.restart_runs(statistics.mean(rates) * step.steps * len(search.study.envs))

    def finalists(self, search: Search) -> list[Trial]:
        """Names the candidates that may go on to validation.

        Args:
            search: The study's search, or the baseline's.

        Returns:
            The trials of the greatest length that both sides reached, from best to worst.
        """
        sides = [
            [one for one in side.trials if one.is_whole]
            for side in (search, search.tuning or search)
        ]
        longest = min(max(map(steps_of, whole), default=0) for whole in sides)
        return ranked([one for one in sides[0] if steps_of(one) == longest], search)

    def found_nothing(self, search: Search) -> bool:
        """Tells whether a search has no reason to prefer one of its candidates.

        Args:
            search: The study's search, or the baseline's.

        Returns:
            Whether none of its longest runs is learning, and all tie on the first objective. Runs
            that have learned may tie too, but differ in how soon they did.
        """
        trials = self.finalists(search)
        is_tied = len(trials) > 1 and len({one.values[0] for one in trials}) == 1
        return is_tied and set(map(stage_of, trials)) == {UNLEARNED}

    def looks(self, search: Search) -> int:
        """Says for how many looks of the decision the choice of finalists must leave time.

        Args:
            search: The baseline's search.

        Returns:
            A few if the baseline has learned nothing, and else all.
        """
        stages = set(map(stage_of, self.finalists(search)))
        return _FEW_LOOKS if stages == {UNLEARNED} else LOOKS

    def notes(self, search: Search) -> list[str]:
        """Says what the reader of the result should know about the length of the runs.

        Args:
            search: The study's search.

        Returns:
            A sentence if the runs stopped growing before the best had learned, and else none.
        """
        best = next(iter(self.finalists(search)), None)
        if best is None or stage_of(best) == LEARNED:
            return []
        how = "had not begun to learn" if stage_of(best) == UNLEARNED else "was still improving"
        advice = "With a larger time, the study goes on with longer runs."
        advice = (
            advice if steps_of(best) < self.most_steps else "That is the schedule's most_steps."
        )
        return [f"Training runs ended at {steps_of(best):,} steps, where the best {how}. {advice}"]

    def _first(self, search: Search) -> int:
        return min(self.candidates, self._most(search))

    def _most(self, search: Search) -> int:
        return search.study.trials or max(_DEFAULT_TRIALS, self.candidates)

    def _next_round(self, ours: Field, theirs: Field) -> Round | None:
        """A round that the journal does not have yet. To end the rounds is a decision of time's."""
        search = ours.search
        if not ours.trials:
            return Round(cast(Any, search.study.learner).steps, 0, self._first(search))
        ended = f"rounds after {len(search.trials)} trials, of {self._most(search)} candidates"
        if search.clock.decided(ended):
            return None
        clock, is_plain = search.clock, theirs.stage == UNLEARNED
        is_cheap = clock.run_seconds < _CHEAP * (clock.limit or 0) * clock.workers
        grows = ours.stage != LEARNED or (is_cheap and not is_plain)
        # Until most of the task is learned, longer runs matter more than a full decision.
        looks = _FEW_LOOKS if is_plain or ours.stage == STARTING else LOOKS
        looks = 1 if ours.stage == UNLEARNED else looks
        is_tuned = not self.found_nothing(theirs.search)
        least = partial(least_selection, search.study, search.plan, clock, looks, is_tuned)
        step = self._longer(ours, least) if grows else None
        if not (step := step or self._wider(ours, least())):
            clock.record(ended, True)
        return step

    def _longer(self, field: Field, least: Callable[..., float]) -> Round | None:
        """The next length, unless there is too little time."""
        steps, count = steps_of(field.trials[0]), len(field.trials)
        # With nothing to rank by, all train on, until their time is needed for a further doubling.
        fewest, is_blind = min(LEADERS, count), field.stage == UNLEARNED
        most = count if is_blind else max(-(-count // 2), fewest)
        wanted = min(2 * steps, self.most_steps)
        for kept in range(most, fewest - 1, -1):
            affordable = steps * _affordable_growth(field.search, kept, least)
            if affordable >= wanted * (1.5 if is_blind and kept > _BLIND_LEADERS else 1):
                break
        longer = min(int(float(f"{min(wanted, affordable):.3g}")), self.most_steps)
        return Round(longer, kept, 0) if longer >= _LEAST_GROWTH * steps else None

    def _wider(self, field: Field, least: float) -> Round | None:
        """More candidates of the present length, in the time that the selection leaves."""
        search, clock = field.search, field.search.clock
        spare = clock.left - max(least, selection_reserve(search.study, search.plan, clock))
        for count in range(min(search.plan.batch, self._most(search) - search.candidates), 0, -1):
            if 2 * clock.seconds(count * search.plan.seeds["search"]) <= spare:
                return Round(steps_of(field.trials[0]), 0, count)
        return None


def _affordable_growth(search: Search, kept: int, least: Callable[..., float]) -> float:
    """By what factor `kept` runs of each side may grow, leaving time for the `least` selection."""
    clock, fixed = search.clock, least(scale=0)
    training = 2 * clock.seconds(kept * search.plan.seeds["search"])
    saved = training * can_lengthen(search.study.learner)
    return (clock.left - fixed + saved) / (training + least() - fixed)
