"""Schedules: what is trained next. The default one asks an Optuna sampler."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Protocol

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from reward_kernels.core.errors import InputError, describe
from reward_kernels.core.values import suggested_by
from reward_kernels.search.plan import Plan
from reward_kernels.search.samplers import sampler_per_batch
from reward_kernels.search.search import Search


class Schedule(Protocol):
    """Decides which candidates are trained, and for how long."""

    def run(self, search: Search, trials: int) -> None:
        """Spend the budget of `trials` whole trials, through `Search.run_batch`.

        It must ask for the same batches whenever it is given the same outcomes. The trials that it
        leaves COMPLETE may become finalists. A candidate is its parameters and nothing else, so
        to combine two candidates is to combine their parameters.
        """

    def size(self, search: Search, trials: int) -> int:
        """How many trials `run` will record. It also refuses a budget that is too small."""


class Sampling:
    """The default schedule: an Optuna sampler proposes each batch, and all train to the end."""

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
                jobs = [search.job(stored[number].params, number) for number in numbers]
                history.add_trials(_as_told(trial, plan) for trial in search.run_batch(jobs))
                continue
            history.sampler = sampler_for(start // plan.batch)
            asked, jobs, attrs = [], [], []
            for number in numbers:
                with _blaming(history.sampler):
                    asked.append(trial := history.ask())
                    params = search.space.draw(suggested_by(trial))
                if number < len(stored) and params != stored[number].params:
                    # An unseeded sampler draws anew, and must learn what was really tried.
                    params = stored[number].params
                    for path, kind in stored[number].distributions.items():
                        internal = kind.to_internal_repr(params[path])
                        storage.set_trial_param(number, path, internal, kind)
                jobs.append(search.job(params, number))
                attrs.append(storage.get_trial_system_attrs(number))
            for trial, done in zip(asked, search.run_batch(jobs, system_attrs=attrs), strict=True):
                for key, value in done.user_attrs.items():
                    trial.set_user_attr(key, value)
                with _blaming(history.sampler):
                    history.tell(trial, _as_told(done, plan).values, done.state)
            if exhausted:
                return


def _as_told(trial: FrozenTrial, plan: Plan) -> FrozenTrial:
    """A trial for any sampler to learn from: one that breaks a limit is worse than all others."""
    if not (trial.values and plan.constraints):
        return trial
    told = copy.copy(trial)
    told.values = plan.costs(plan.trial_costs(trial)).tolist()
    return told


@contextlib.contextmanager
def _blaming(sampler: optuna.samplers.BaseSampler) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        name = type(sampler).__name__
        raise InputError(f"The sampler {name} cannot run this study: {describe(error)}") from error
