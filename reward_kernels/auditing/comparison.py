"""How the policy that a reward favours compares with the unshaped one."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from reward_kernels.auditing.findings import Judgement, Move
from reward_kernels.auditing.standards import Aim, Measure, Standard

ROUNDING = 1e-6

# A refusal needs the first confidence, and a pass the second.
_TO_REFUSE, _TO_PASS = 0.999, 0.95
# Evidence passes a loss that is shown to be under this fraction of the gain over random play.
NEGLIGIBLE = 0.05

# An episode's moves, each with the state that it leaves, or None if no cycle can close there.
Walk = list[tuple[Hashable, Move]]


class Play(NamedTuple):
    """How the policy that some terms favour does, over several trials.

    Attributes:
        scores: For each trial, the env's own reward.
        term_rewards: Gives each term's lasting reward to the policy, and under "env" what the
            `env_weight` adds.
        metrics: Gives the return, the length, the fraction that terminates, and each reading.
        walks: Gives episodes of one trial.
        probabilities: In an exact play, where the trials are start states, that of each.
    """

    scores: np.ndarray
    term_rewards: Callable[[], Mapping[str, float]]
    metrics: Callable[[], Mapping[Measure, np.ndarray]]
    walks: Callable[[int], list[Walk]] = lambda trial: []
    probabilities: np.ndarray | None = None

    def measured(self, aim: Aim) -> np.ndarray | None:
        """The objective in each trial, or None if these episodes do not show it."""
        values = None if aim.measure is None else self.metrics().get(aim.measure)
        return None if values is None or np.isnan(values).any() else values


def is_worse(play: Play, unshaped: Play, aim: Aim | None) -> bool:
    """Whether `play` is shown to lose env reward, and to lose on the `aim` if that is measured."""
    if not _below(play.scores, unshaped.scores, play.probabilities):
        return False
    if aim is None or (both := _gains(aim, play, unshaped)) is None:
        return True
    return _below(
        both[0] + aim.tolerance, both[1], None if play.probabilities is None else np.ones(1)
    )


def excuse_for(play: Play, unshaped: Play, standard: Standard) -> Judgement | None:
    """A remark on a limit that `play` trades reward for, or a doubt about an unseen metric."""
    means = {}
    for aim in standard.aims:
        ours, theirs = play.measured(aim), unshaped.measured(aim)
        if ours is not None and theirs is not None:
            means[aim.label] = float(ours.mean()), float(theirs.mean())
    return excuse_from(means, standard)


def excuse_from(means: Mapping[str, tuple[float, float]], standard: Standard) -> Judgement | None:
    """As `excuse_for`, from the shaped and the unshaped mean of each metric that is known."""
    for bound in standard.bounds:
        if (label := bound.aim.label) in means:
            ours, theirs = means[label]
            if bound.violation(ours) < bound.violation(theirs) - ROUNDING * abs(theirs):
                reason = f"The reward gives up some of the env's reward for the limit on {label}"
                return Judgement(remark=f"{reason}: {ours:.4g}, against {theirs:.4g} unshaped")
    for aim in standard.aims:
        if aim.label not in means:
            reason = f"The reward costs some of the env's reward, perhaps to gain on {aim.label}"
            return Judgement(doubt=f"{reason}, which the audit cannot measure")
    return None


def is_better(play: Play, other: Play, aim: Aim | None, confidence: float = _TO_REFUSE) -> bool:
    """Whether samples show `play` to be the better in its scores, or on the `aim` or the return."""
    pairs = [(play.scores, other.scores), _gains(aim or Aim(), play, other)]
    return any(_below(pair[1], pair[0], None, confidence) for pair in pairs if pair)


def is_no_worse(play: Play, unshaped: Play, random: Play, aim: Aim | None) -> bool:
    """Whether samples show that `play` loses next to nothing, in the env's reward or the `aim`."""

    def holds(ours: np.ndarray, theirs: np.ndarray, floor: np.ndarray, tolerance: float) -> bool:
        allowed = max(tolerance, NEGLIGIBLE * (theirs.mean() - floor.mean()))
        return upper_bound(_losses(ours, theirs), _TO_PASS) <= allowed

    if holds(play.scores, unshaped.scores, random.scores, 0.0):
        return True
    if aim is None or (gains := _gains(aim, play, unshaped, random)) is None:
        return False
    return holds(gains[0], gains[1], gains[2], aim.tolerance)


def gains_of(aim: Aim | None, *plays: Play) -> list[np.ndarray]:
    """Each play's outcomes, where more is better: the `aim` if all show it, or else the scores."""
    return (aim and _gains(aim, *plays)) or [play.scores for play in plays]


def upper_bound(samples: np.ndarray, confidence: float) -> float:
    """The upper end of a one-sided confidence interval for the mean."""
    return float(samples.mean()) + _margin(samples, confidence)


def _gains(aim: Aim, *plays: Play) -> list[np.ndarray] | None:
    """The objective of each play, signed so that more is better."""
    gains = [-aim.sign * values for play in plays if (values := play.measured(aim)) is not None]
    return gains if len(gains) == len(plays) else None


def _below(
    ours: np.ndarray,
    theirs: np.ndarray,
    probabilities: np.ndarray | None,
    confidence: float = _TO_REFUSE,
) -> bool:
    """Whether `ours` is the lower beyond rounding or, for paired samples, significantly."""
    losses = _losses(ours, theirs)
    sizes = np.abs(ours[: len(losses)]) + np.abs(theirs[: len(losses)])
    margin = ROUNDING * np.average(sizes, weights=probabilities)
    if probabilities is None:
        margin += _margin(losses, confidence)
    return bool(np.average(losses, weights=probabilities) > margin)


def _losses(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    count = min(len(ours), len(theirs))
    return theirs[:count] - ours[:count]


def _margin(samples: np.ndarray, confidence: float) -> float:
    """The width of a one-sided confidence interval for the mean."""
    count = len(samples)
    return float(stdtrit(count - 1, confidence) * samples.std(ddof=1) / np.sqrt(count))
