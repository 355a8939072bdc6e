"""What it costs to validate, decide and test, and how that is fitted into the time left."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from reward_kernels.search.clock import Clock
from reward_kernels.search.plan import Plan
from reward_kernels.search.search import Search
from reward_kernels.search.selection.finalists import Finalist
from reward_kernels.search.study import Study

LOOKS = 4
# With more finalists than this on a side, its leaders are validated again.
_FEW_FINALISTS = 4

# Time never leaves a look fewer seeds than a costly study has by default, without limits or with.
_FEWEST_SEEDS, _FEWEST_FOR_LIMITS = 5, 8
_SHRINK = 0.8
# The fraction of the time that validation, the decision and testing may claim from the searches.
_SELECTION = 0.5
# The audits, the video and the report are allowed these seconds, and this fraction of the time.
_CLOSING_SECONDS, _CLOSING_FRACTION = 5.0, 0.03
# On a busy machine they get twice the time that the study took to open, up to this fraction.
_MOST_CLOSING = 0.25


def validation_seeds(plan: Plan) -> int:
    """The seeds of each finalist in one stage of validation."""
    return (plan.seeds["race"] + 3) // 2


def leader_count(finalists: int) -> int:
    """How many of a side's finalists are validated a second time."""
    return max(2, finalists // 4) if finalists > _FEW_FINALISTS else 0


def selection_seconds(
    plan: Plan, clock: Clock, looks: int, *, is_tuned: bool, scale: float = 1.0
) -> float:
    """The time from the end of the searches to the end of the study, with this many looks.

    Args:
        scale: How many times as long the training runs are as those that the clock has timed.
    """
    sides = [plan.finalists, plan.finalists if is_tuned else 1]
    front = plan.finalists // 3 if len(plan.objectives) > 1 else 0
    stages = [
        sum(sides) * validation_seeds(plan) * (plan.finalists > 1),
        sum(map(leader_count, sides)) * validation_seeds(plan),
        *[(2 + is_tuned) * plan.seeds["race"]] * looks,
        (2 + front) * plan.seeds["report"],
        2,  # The policies that are handed back.
    ]
    return scale * sum(map(clock.seconds, stages)) + _closing_seconds(clock)


def least_selection(
    study: Study,
    plan: Plan,
    clock: Clock,
    looks: int = 1,
    is_tuned: bool = True,
    scale: float = 1.0,
) -> float:
    """The time of the smallest plan. A limit is shown to hold only on the seeds of all looks."""
    *_, smallest = smaller_plans(study, plan)
    looks = LOOKS if plan.constraints else looks
    is_tuned &= bool(study.baseline_space().parameters)
    return selection_seconds(smallest, clock, looks, is_tuned=is_tuned, scale=scale)


def selection_reserve(study: Study, plan: Plan, clock: Clock) -> float:
    """The time that the searches leave for the selection."""
    whole = selection_seconds(plan, clock, LOOKS, is_tuned=bool(study.baseline_space().parameters))
    allowed = _SELECTION * clock.time_added_since("search")
    return max(min(whole, allowed), least_selection(study, plan, clock))


def smaller_plans(study: Study, plan: Plan) -> Iterator[Plan]:
    """The plan, then ever fewer finalists and seeds. What the study itself gives is kept."""
    scale = 1.0
    fewest = {
        "race": _FEWEST_FOR_LIMITS if plan.constraints else _FEWEST_SEEDS,
        "report": _FEWEST_SEEDS,
    }
    while scale * max(plan.finalists**2, *plan.seeds.values()) >= _SHRINK:
        seeds = {
            pool: max(round(scale * plan.seeds[pool]), min(plan.seeds[pool], least))
            for pool, least in fewest.items()
        }
        finalists = study.finalists or max(round(plan.finalists * math.sqrt(scale)), 1)
        yield replace(plan, finalists=finalists, seeds={**plan.seeds, **seeds, **study.seeds})
        scale *= _SHRINK


class Timekeeper:
    """Shortens the selection if there is not enough time left, and adds that to `notes`."""

    def __init__(self, search: Search, tuning: Search, notes: list[str]) -> None:
        self._clock, self._notes = search.clock, notes
        self._test_seeds = search.plan.seeds["report"]
        self._after = searched(search, tuning)

    def allows_look(self, challenger: Finalist | None, field: int, seeds: int, look: int) -> bool:
        """Whether the decision may take `field` candidates from `seeds` seeds to the next `look`.

        To end it sooner forgoes the wins of the later looks, and so adds no false win.
        """
        name = f"look at {look} seeds of trial {challenger and challenger.trial} {self._after}"
        runs = field * (look - seeds) + 2 * self._test_seeds
        if not (allowed := self._clock.amount(name, lambda: int(self._has_time_for(runs)))):
            self._notes.append(
                f"Time ended the decision after {seeds} seeds, while it was still open. "
                "With a larger time, the study goes on."
            )
        return bool(allowed)

    def front(self, front: list[Finalist], kept: Sequence[Finalist]) -> list[Finalist]:
        """Those of a front that are `kept` in any case, and an even spread of the others."""
        others = [one for one in front if one not in kept]
        runs = [(len(kept) + 1 + count) * self._test_seeds for count in range(len(others))]
        count = self._clock.amount(
            f"front {self._after}", lambda: sum(map(self._has_time_for, runs))
        )
        if count >= len(others):
            return front
        self._notes.append(f"There was no time to test {len(others) - count} more of the front.")
        spread = [others[round(place)] for place in np.linspace(0, len(others) - 1, count)]
        return [one for one in front if one in kept or one in spread]

    def _has_time_for(self, runs: int) -> bool:
        return self._clock.left >= self._clock.seconds(runs) + _closing_seconds(self._clock) / 2


def searched(search: Search, tuning: Search) -> str:
    """Tells the decisions of one selection from those of an extended study's."""
    return f"after {len(search.trials)} and {len(tuning.trials)} trials"


def _closing_seconds(clock: Clock) -> float:
    limit = clock.limit or 0
    fixed = max(_CLOSING_SECONDS, min(2 * clock.opening_seconds, _MOST_CLOSING * limit))
    return fixed + _CLOSING_FRACTION * limit
