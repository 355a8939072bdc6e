"""The scheduler that asks an Optuna sampler, and trains every candidate to the end."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from reward_kernels.core.errors import InputError, describe
from reward_kernels.core.values import suggested_by
from reward_kernels.search.schedulers.samplers import as_sampled, sampler_per_batch
from reward_kernels.search.search import Search
from reward_kernels.search.trials import Trial


class Sampling:
    """An Optuna sampler proposes each batch, and all train to the end."""

    def size(self, search: Search, trials: int) -> int:
        return trials

    def run(self, search: Search, trials: int) -> None:
        plan, stored = search.plan, search.journal.trials
        sampler_for = sampler_per_batch(search.study.sampler, search.space, plan)
        # Samplers read their history from this copy, so that only results reach the journal.
        storage = optuna.storages.InMemoryStorage()
        ways = [StudyDirection[way.upper()] for way in plan.directions.values()]
        history = optuna.create_study(storage=storage, directions=ways)
        # A sampler that has tried all it has, as a grid's, stops the study.
        exhausted: list[bool] = []
        history.stop = lambda: exhausted.append(True)  # type: ignore[method-assign]
        # Any other sampler may have a memory of its own, so it draws the stored trials again.
        reads_history_only = search.study.sampler in (None, "cma-es", "tpe", "random")
        for start in range(0, trials, plan.batch):
            numbers = range(start, min(start + plan.batch, trials))
            if numbers.stop <= len(stored) and reads_history_only:
                history.add_trials(_run_batch(search, [Trial(stored[n].params) for n in numbers]))
                continue
            history.sampler = sampler_for(start // plan.batch)
            asked, proposed = [], []
            for number in numbers:
                with _blaming(history.sampler):
                    asked.append(trial := history.ask())
                    params = search.space.draw(suggested_by(trial))
                    if search.study.sampler == "nsga-ii":
                        # A child inherits only the parameters that every trial has.
                        for path, parameter in search.space.parameters.items():
                            suggested_by(trial)(path, parameter)
                if number < len(stored) and params != stored[number].params:
                    # An unseeded sampler draws anew, and must learn what was really tried.
                    params = dict(stored[number].params)
                    tried = as_sampled(stored[number], search.space)
                    for path, value in tried.params.items():
                        kind = tried.distributions[path]
                        storage.set_trial_param(number, path, kind.to_internal_repr(value), kind)
                proposed.append(Trial(params, sampler_state=storage.get_trial_system_attrs(number)))
            for trial, done in zip(asked, _run_batch(search, proposed), strict=True):
                for key, value in done.user_attrs.items():
                    trial.set_user_attr(key, value)
                with _blaming(history.sampler):
                    history.tell(trial, done.values, done.state)
            if exhausted:
                return


def _run_batch(search: Search, proposed: list[Trial]) -> Iterator[FrozenTrial]:
    """The trials for a sampler to learn from. One that breaks a limit is worse than all others."""
    plan = search.plan
    for trial in search.run_batch(proposed):
        if trial.values and plan.constraints:
            trial = replace(
                trial, values=plan.costs(plan.penalised(trial.values, trial.excess)).tolist()
            )
        yield as_sampled(trial, search.space)


@contextlib.contextmanager
def _blaming(sampler: optuna.samplers.BaseSampler) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        name = type(sampler).__name__
        raise InputError(f"The sampler {name} cannot run this study: {describe(error)}") from error
