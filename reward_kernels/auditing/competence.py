"""Whether a policy that was planned on samples is good enough to vouch for its reward."""

from collections.abc import Callable
from typing import NamedTuple

from reward_kernels.auditing.comparison import Play
from reward_kernels.auditing.standards import RETURN, SUCCESS
from reward_kernels.interaction.task import Task

_SUCCESS_RATE = 0.9
_MOST_UNTRIED = 0.02
_LEAST_PROGRESS = 0.5


class Competence(NamedTuple):
    """What a policy is held against.

    It is competent if it solves the task by the env's own standard: its ``reward_threshold`` or its
    success flag. Failing that, it must be planned on discrete observations in which nearly every
    action was tried, and get at least halfway from random play to the best episode seen.

    Attributes:
        random: Gives random play.
        untried: The fraction of the actions that were never tried; None if observations are binned.
        best_return: The highest return seen while exploring.
    """

    task: Task
    random: Callable[[], Play]
    untried: float | None
    best_return: float

    def shortfall(self, play: Play) -> str:
        """Why `play` is not known to be competent, as a sentence's predicate; empty if it is."""
        earned, floor = (one.figures()[RETURN].mean() for one in (play, self.random()))
        registered = getattr(getattr(self.task.sample, "spec", None), "reward_threshold", None)
        threshold = self.task.metadata.get("reward_threshold", registered)
        succeeds = play.figures()[SUCCESS].mean() >= _SUCCESS_RATE
        if succeeds or (threshold is not None and earned >= threshold):
            return ""
        if self.untried is None:
            return "rests on binned observations, and is not shown to solve the task"
        if self.untried > _MOST_UNTRIED:
            return f"is only a guess, since {self.untried:.0%} of the actions were never tried"
        if earned - floor < _LEAST_PROGRESS * (self.best_return - floor):
            return f"falls far short of the best return seen, {self.best_return:.4g}"
        return ""
