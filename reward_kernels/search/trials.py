"""The record of a trial, which a scheduler proposes, a worker scores and the journal stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from reward_kernels.core.errors import InputError
from reward_kernels.search.space import Params

# How many trials must fail, with no success before them, for a search to stop.
HOPELESS = 8


class Lineage(NamedTuple):
    """Where Hyperband ran a candidate, under which budget, and how and from what it was bred."""

    round: int
    bracket: int
    budget: int
    origin: str
    parents: Sequence[int]


@dataclass(frozen=True)
class Trial:
    """One candidate's training. A scheduler sets the fields up to `sampler_state`.

    Attributes:
        params: The candidate's parameters, by path.
        until: The fraction of each training run to train.
        candidate: The number of the candidate's first trial, if later trials may continue its runs.
        lineage: How Hyperband produced it.
        sampler_state: What a sampler or a scheduler noted when it drew the trial.
        number: Its position in the search.
        values: Each objective's mean over the seeds; None if it failed.
        partial: Whether more training could still change `values`.
        progress: 1, or the fraction of its training after which it was pruned as too costly.
        excess: How far it passes each bound of the limits; 0 or less where it meets it.
        tie_costs: The mean of each tie-break, signed so that lower is better.
        steps: The env steps of this trial alone.
        error: Why it failed, if it did.
        first_error: Why it failed at first, if it succeeded when the study was resumed.
        seconds, ended: How long it took, and when it was recorded.
    """

    params: Params
    until: float = 1.0
    candidate: int | None = None
    lineage: Lineage | None = None
    sampler_state: Mapping[str, Any] = field(default_factory=dict)
    number: int = -1
    values: Any = None
    partial: bool = False
    progress: float = 1.0
    excess: Sequence[float] = ()
    tie_costs: Sequence[float] = ()
    steps: int = 0
    error: str | None = None
    first_error: str | None = None
    seconds: float = 0.0
    ended: datetime = field(default_factory=datetime.now)

    @property
    def is_first(self) -> bool:
        """Whether it starts a candidate, and does not continue one."""
        return self.candidate in (None, self.number)

    @property
    def is_scored(self) -> bool:
        """Whether it trained as far as it was asked to: it neither failed nor was pruned."""
        return bool(self.values) and self.progress == 1

    @property
    def is_whole(self) -> bool:
        """Whether its scores are those of whole training runs."""
        return self.is_scored and not self.partial


def check_hope(first: Sequence[Trial]) -> None:
    """Stop a search whose first trials all failed."""
    if first and all(trial.error for trial in first):
        raise InputError(f"The first {len(first)} trials all failed. {first[0].error}")
