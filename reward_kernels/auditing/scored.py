"""The audit of a reward by a study's validation scores."""

from collections.abc import Mapping
from typing import Any

from reward_kernels.auditing.comparison import Play, excuse_from, upper_bound
from reward_kernels.auditing.findings import Finding, Judgement
from reward_kernels.auditing.standards import Aim, Standard

# The scores of a reward and of the baseline, by objective. Each has a mean, a low and a high.
Scores = tuple[Mapping[str, Any], Mapping[str, Any]]

# That of the bound on random play.
_CONFIDENCE = 0.99


def by_scores(scores: Scores, kept: frozenset[str], standard: Standard, random: Play) -> Judgement:
    """Refuse a reward whose confidence interval lies wholly on the baseline's bad side.

    It passes if its learners beat `random` play, and either match the baseline's mean or trade it
    for a limit.
    """
    aim = standard.aim or Aim()
    ours, theirs = (one.get(aim.label) for one in scores)
    if ours is None or theirs is None:
        return Judgement(doubt=f"The scores do not include {aim.label}")
    (worst, best), (rival, _) = (
        sorted(-aim.sign * end for end in (one.low, one.high)) for one in (ours, theirs)
    )
    told = f"Its learners' {aim.label} is {ours}, against {theirs} unshaped"
    traded = ""
    if kept and best + aim.tolerance < rival:
        shared = scores[0].keys() & scores[1].keys()
        means = {label: (scores[0][label].mean, scores[1][label].mean) for label in shared}
        if (excuse := excuse_from(means, standard)) is None:
            return Judgement((Finding("policy_changed", tuple(sorted(kept)), f"{told}."),))
        if excuse.doubt:
            return excuse
        traded = excuse.remark
    elif not worst + aim.tolerance >= -aim.sign * theirs.mean:
        return Judgement(doubt=f"{told}, which does not rule out a loss")
    floor = random.measured(aim)
    if floor is None or not worst > upper_bound(-aim.sign * floor, _CONFIDENCE):
        return Judgement(doubt=f"{told}, which is not shown to beat random play", remark=traded)
    return Judgement(remark=traded)
