"""What is not worth going on with: a trial that was given up, or a search that finds nothing."""

from collections.abc import Sequence

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from reward_kernels.errors import InputError
from reward_kernels.search.plan import Plan

# How many trials must fail, with no success before them, for a search to stop.
HOPELESS = 8
_ENOUGH_TO_VARY = 64


def has_figures(trial: FrozenTrial) -> bool:
    """Whether a trial trained as far as it was asked to: it neither failed nor was given up."""
    return bool(trial.values) and "progress" not in trial.user_attrs


def is_whole(trial: FrozenTrial) -> bool:
    """Whether a trial's figures are those of whole lifetimes."""
    return trial.state == TrialState.COMPLETE and has_figures(trial)


def check_hope(first: Sequence[FrozenTrial | None]) -> None:
    """Stop a search whose first trials all failed. None stands for one that has not ended."""
    errors = [trial and trial.user_attrs.get("error") for trial in first]
    if errors and all(errors):
        raise InputError(f"The first {len(errors)} trials all failed. {errors[0]}")


def check_varied_early(trials: Sequence[FrozenTrial], plan: Plan) -> None:
    """At the first batch that is enough to tell, stop a search that has `never_varied`."""
    if 0 <= len(trials) - _ENOUGH_TO_VARY < plan.batch and (sameness := never_varied(trials, plan)):
        raise InputError(sameness)


def never_varied(trials: Sequence[FrozenTrial], plan: Plan) -> str | None:
    """What to tell the user if no objective told any two trials, or the baseline, apart."""
    values = [trial.values for trial in trials if trial.values]
    alike = len(values) > 1 and np.ptp(values, axis=0).max() < 1e-12
    if not (alike and np.isclose(values[0][0], plan.patience.bar)):
        return None
    figures = ", ".join(map("{} was always {:g}".format, plan.directions, values[0]))
    return (
        f"The objectives never varied: {figures}. In a zero-sum game, score one side with "
        "agents=[...]. If no learner ever reached a reward, give it a longer lifetime."
    )
