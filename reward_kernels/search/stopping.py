"""Which trials count, and when a search is not worth going on with."""

from collections.abc import Sequence

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from reward_kernels.core.errors import InputError
from reward_kernels.search.plan import Plan

# How many trials must fail, with no success before them, for a search to stop.
HOPELESS = 8


def has_figures(trial: FrozenTrial) -> bool:
    """Whether a trial trained as far as it was asked to: it neither failed nor was pruned."""
    return bool(trial.values) and "progress" not in trial.user_attrs


def is_whole(trial: FrozenTrial) -> bool:
    """Whether a trial's scores are those of whole training runs."""
    return trial.state == TrialState.COMPLETE and has_figures(trial)


def check_hope(first: Sequence[FrozenTrial | None]) -> None:
    """Stop a search whose first trials all failed. None stands for one that has not ended."""
    errors = [trial and trial.user_attrs.get("error") for trial in first]
    if errors and all(errors):
        raise InputError(f"The first {len(errors)} trials all failed. {errors[0]}")


def never_varied(trials: Sequence[FrozenTrial], plan: Plan) -> list[str]:
    """A note for the user, if no objective told any two trials, or the baseline, apart."""
    values = [trial.values for trial in trials if trial.values]
    alike = len(values) > 1 and np.ptp(values, axis=0).max() < 1e-12
    if not (
        alike and plan.patience.bar is not None and np.isclose(values[0][0], plan.patience.bar)
    ):
        return []
    scores = ", ".join(map("{} was always {:g}".format, plan.directions, values[0]))
    return [
        f"The objectives never varied: {scores}. If no learner ever reached a reward, train for "
        "longer or widen the ranges."
    ]
