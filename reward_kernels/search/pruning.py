"""Pruning a training run that would take far longer than the baseline's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from reward_kernels.interaction.time_limits import DEFAULT_MAX_LENGTH
from reward_kernels.learners.run import Run
from reward_kernels.search.objectives import LENGTHS, Objective

_RECENT = 10


class Patience(NamedTuple):
    """When to prune a training run whose reward makes it avoid finishing its episodes.

    Attributes:
        steps: No run is pruned before it has taken this many. Over several envs, their sum.
        bar: The baseline's score on the first objective, if it is one that a trial must reach.
        by_env: Each env's own pair, where there are several.
    """

    steps: int
    bar: float | None
    by_env: Sequence[Sequence[Any]] = ()

    def on(self, env: int) -> "Patience":
        """The pruning rule for a training run on one of the study's envs."""
        return Patience(*self.by_env[env]) if self.by_env else self

    def is_exhausted(self, run: Run, first: Objective) -> bool:
        """Whether a run that is past `steps` should be pruned.

        Many steps alone prove nothing: where mistakes end episodes, a good run is long, and looks
        worse than the baseline until it finds the goal. So a time limit is left to bound the cost.
        """
        lengths, ended = run.lengths[-_RECENT:], run.terminated[-_RECENT:]
        stalls = lengths[~ended].sum() > lengths[ended].sum()
        is_endless = stalls and lengths.max() >= DEFAULT_MAX_LENGTH
        if self.bar is None or not (is_endless or first.name in LENGTHS):
            return is_endless
        loss = first.sign * (first(run) - self.bar)
        return loss >= 0 if is_endless else loss > 0
