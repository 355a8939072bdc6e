"""A `Trial` in the form in which the journal stores it, which is Optuna's, and back."""

from collections.abc import Mapping
from datetime import timedelta

from optuna import distributions
from optuna.trial import FrozenTrial, TrialState

from reward_kernels.core.parameters import Choice, Parameter
from reward_kernels.search.trials import Lineage, Trial

# The fields that are user attributes wherever they differ from their defaults.
_OPTIONAL = ("candidate", "progress", "excess", "tie_costs", "error", "first_error")


def to_optuna(trial: Trial, kinds: Mapping[str, distributions.BaseDistribution]) -> FrozenTrial:
    """A finished trial for Optuna. `kinds` has the distribution of each parameter."""
    attrs = {name: value for name in _OPTIONAL if (value := vars(trial)[name]) != vars(Trial)[name]}
    if trial.candidate is not None:
        attrs["until"] = trial.until
    state = TrialState.PRUNED if trial.partial else TrialState.COMPLETE
    return FrozenTrial(
        number=-1,
        trial_id=-1,
        state=TrialState.FAIL if trial.error else state,
        value=None,
        values=trial.values,
        datetime_start=trial.ended - timedelta(seconds=trial.seconds),
        datetime_complete=trial.ended,
        params=dict(trial.params),
        distributions={path: kinds[path] for path in trial.params},
        user_attrs={
            "steps": trial.steps,
            **attrs,
            **(trial.lineage._asdict() if trial.lineage else {}),
        },
        system_attrs={
            **({"constraints": trial.excess} if trial.excess else {}),
            **trial.sampler_state,
        },
        intermediate_values={},
    )


def from_optuna(frozen: FrozenTrial) -> Trial:
    """The record of a finished Optuna trial."""
    attrs = frozen.user_attrs
    assert frozen.datetime_complete and frozen.duration is not None
    return Trial(
        frozen.params,
        lineage=Lineage(*(attrs[name] for name in Lineage._fields)) if "origin" in attrs else None,
        sampler_state=frozen.system_attrs,
        number=frozen.number,
        values=frozen.values,
        partial=frozen.state == TrialState.PRUNED,
        seconds=frozen.duration.total_seconds(),
        ended=frozen.datetime_complete,
        **{name: attrs[name] for name in ("steps", "until", *_OPTIONAL) if name in attrs},
    )


def distribution(parameter: Parameter) -> distributions.BaseDistribution:
    """A range or a choice as Optuna describes it."""
    if isinstance(parameter, Choice):
        return distributions.CategoricalDistribution(parameter.labels)
    log = parameter.log and parameter.low > 0
    if parameter.integer:
        return distributions.IntDistribution(int(parameter.low), int(parameter.high), log=log)
    return distributions.FloatDistribution(parameter.low, parameter.high, log=log)
