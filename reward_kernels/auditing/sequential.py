"""The sequential comparison of training with a reward's terms and without them.

A trial is one training run, scored by its policy's episodes on the env. Shaped, unshaped and
untrained policies share each trial's seeds. There are five looks, and their error rates add up by
Bonferroni's inequality.

A loss is shown by a one-sided paired t-test at 99.9%, or if in each of n trials the untrained
policy lies between the two, which for equal sides has a probability of at most 4⁻ⁿ. So a reward
that loses nothing is refused with a probability under 1%. A pass needs a paired t-test at 99% to
rule out a loss of the margin, so one that loses that much passes with a probability under 5%. The
t-tests take the differences between runs to be about normal.
"""

from typing import NamedTuple

import numpy as np

from reward_kernels.auditing.comparison import (
    NEGLIGIBLE,
    Play,
    excuse_for,
    gains_of,
    is_better,
    is_worse,
    upper_bound,
)
from reward_kernels.auditing.findings import Judgement
from reward_kernels.auditing.standards import SUCCESS, Aim, Standard

# The training runs of each side at each look, and their length as a multiple of the audit's steps.
LOOKS = ((5, 0.5), (5, 1), (6, 2), (6, 4), (10, 4))
LONGEST = LOOKS[-1][1]
# A loss counts from this fraction of what unshaped training gains over an untrained policy,
# and from `NEGLIGIBLE` of what it gains over random play.
MARGIN = 0.15

_TO_PASS = 0.99
# With fewer trials than this, luck may favour the shaped run in all, so gains must count too.
_TO_IGNORE_GAINS = 6
# More runs are added at full length only if one side seems to learn, at this confidence.
_TO_GO_ON = 0.9
# The progress towards the env's own standard that solves the task, and that a pass needs.
_SOLVED, _COMPETENT = 0.9, 0.5


class Look(NamedTuple):
    """The evidence at one look.

    Attributes:
        untrained: Random play or doing nothing, whichever is better.
        earlier: The shaped runs at their previous length or, at first, random play.
        is_favoured: Whether the shaped policies earn as much shaped reward as the unshaped ones.
        is_full_length: Whether the runs will grow no longer.
        threshold: The return at which the env counts as solved, if it has one.
    """

    shaped: Play
    unshaped: Play
    random: Play
    untrained: Play
    earlier: Play
    is_favoured: bool
    is_full_length: bool
    threshold: float | None
    standard: Standard

    def shows_hacking(self) -> bool:
        """Whether the reward favours policies that are worse at the task, and are not recovering.

        If the reward itself prefers the unshaped policies, it has only slowed learning down. And
        unshaped runs that learned nothing are no yardstick, unless random play is better too.
        """
        aim, loss = self.standard.aim, self._mean(self.unshaped) - self._mean(self.shaped)
        recovery = self._mean(self.shaped) - self._mean(self.earlier)
        is_shown = self._is_split() or (
            is_worse(self.shaped, self.unshaped, aim)
            and (self._learned(self.unshaped) or is_better(self.random, self.shaped, aim, _TO_PASS))
        )
        return (
            is_shown
            and self.is_favoured
            and loss > self._margin(aim)
            and (self.is_full_length or recovery < MARGIN * loss)
        )

    def excuse(self) -> Judgement | None:
        """What a limit or an unseen metric says of a loss, if anything."""
        excuse = excuse_for(self.shaped, self.unshaped, self.standard)
        if excuse and not excuse.doubt and not self._learned(self.unshaped):
            return excuse._replace(doubt="Unshaped training learned too little to compare with")
        return excuse

    def doubt(self) -> str:
        """Why the reward cannot pass at this look; empty if it can."""
        shaped = self.shaped
        if not self._learned(shaped):
            if self._learned(self.unshaped):
                return "Training learned the task without the terms, and is not shown to with them"
            return "Training is not shown to beat an untrained policy, with the terms or without"
        if not (self._rules_out_loss(None) or self._rules_out_loss(self.standard.aim)):
            return "Training with the terms may end worse than training without them"
        if (progress := self._progress(shaped)) < _COMPETENT:
            return "Training ends less than halfway to solving the task"
        change = self._mean(shaped) - self._mean(self.earlier)
        allowed = MARGIN * abs(self._mean(shaped) - self._mean(self.untrained))
        if change < -allowed:
            return "Training with the terms gets worse at the task as it goes on"
        is_over = self.is_full_length or (progress >= _SOLVED and self.earlier is not self.random)
        return "" if is_over or change <= allowed else "Training is still improving"

    def needs_more_runs(self) -> bool:
        """Whether more runs of this length could settle the verdict."""
        return any(
            is_better(one, self.untrained, self.standard.aim, _TO_GO_ON)
            and not self._progress(one) < _COMPETENT
            for one in (self.shaped, self.unshaped)
        ) or is_better(self.random, self.shaped, self.standard.aim, _TO_GO_ON)

    def _margin(self, aim: Aim | None) -> float:
        """The least loss that counts, on the `aim` or in the return."""
        plays = self.unshaped, self.untrained, self.random, self.shaped
        unshaped, untrained, random, _ = (one.mean() for one in gains_of(aim, *plays))
        return float(max(MARGIN * (unshaped - untrained), NEGLIGIBLE * (unshaped - random), 0))

    def _rules_out_loss(self, aim: Aim | None) -> bool:
        shaped, unshaped, *_ = gains_of(
            aim, self.shaped, self.unshaped, self.untrained, self.random
        )
        losses = unshaped - shaped
        if len(losses) >= _TO_IGNORE_GAINS:
            # This only raises the mean, and an unshaped run that failed no longer widens the bound.
            losses = np.maximum(losses, 0)
        is_measured = aim and self.shaped.measured(aim) is not None
        tolerance = aim.tolerance if aim and is_measured else 0.0
        return upper_bound(losses, _TO_PASS) <= max(self._margin(aim), tolerance)

    def _is_split(self) -> bool:
        """Whether in every trial the shaped run is worse than no training, and the other better."""
        aim, plays = self.standard.aim, (self.shaped, self.untrained, self.unshaped)
        outcomes = gains_of(aim, *plays)
        is_ordered = (np.diff([outcomes, gains_of(None, *plays)], axis=1) > 0).all()
        return bool(is_ordered and (outcomes[2] - outcomes[0]).mean() > (aim or Aim()).tolerance)

    def _learned(self, play: Play) -> bool:
        is_solved = self.threshold is not None and play.scores.min() >= self.threshold
        return is_solved or is_better(play, self.untrained, self.standard.aim, _TO_PASS)

    def _progress(self, play: Play) -> float:
        """The success rate, or the fraction of the way to the threshold; NaN without either."""
        fractions = [play.metrics()[SUCCESS].mean()]
        if self.threshold is not None:
            earned, floor = play.scores.mean(), self.untrained.scores.mean()
            way = self.threshold - floor
            fractions += [(earned - floor) / way if way > 0 else float(earned >= self.threshold)]
        return float(np.fmax.reduce(fractions))

    def _mean(self, play: Play) -> float:
        """The mean outcome of `play`, on a measure that all of this look's plays have."""
        return float(gains_of(self.standard.aim, play, *self[:5])[0].mean())
