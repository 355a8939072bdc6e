"""The samplers that a study can name, each seeded afresh for every batch."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from optuna import samplers
from optuna.exceptions import ExperimentalWarning
from optuna.trial import FrozenTrial

from reward_kernels.core.errors import unknown
from reward_kernels.core.parameters import Range
from reward_kernels.core.serialization import imported
from reward_kernels.search.plan import Plan
from reward_kernels.search.schedulers.cma import CmaSampler
from reward_kernels.search.space import Space
from reward_kernels.search.storage.conversion import distribution, to_optuna
from reward_kernels.search.trials import Trial

NAMES = ("cma-es", "nsga-ii", "tpe", "random")
_LEAST_POPULATION = 8
# NSGA-II's mutations in a child. The usual one is too few, since many fall on unused parameters.
_MUTATIONS = 2.5


def check_sampler(sampler: Any) -> None:
    """Refuse anything but a name, an Optuna sampler, or a class or function that makes one."""
    if isinstance(sampler, str) and ":" in sampler:
        sampler = imported(sampler)
    if not (
        sampler in (None, *NAMES) or isinstance(sampler, samplers.BaseSampler) or callable(sampler)
    ):
        raise unknown("sampler", sampler, NAMES)


def as_sampled(trial: Trial, space: Space) -> FrozenTrial:
    """A trial with the values and distributions that a sampler is asked for."""
    params: dict[str, Any] = dict(trial.params)
    kinds = {}
    for path in params:
        parameter = space.parameters[path]
        if isinstance(parameter, Range) and (sizes := parameter.for_optuna()) is not parameter:
            params[path], parameter = -params[path], sizes
        kinds[path] = distribution(parameter)
    return to_optuna(replace(trial, params=params), kinds)


def sampler_per_batch(
    sampler: Any, space: Space, plan: Plan
) -> Callable[[int], samplers.BaseSampler]:
    """A function from a batch's number to its sampler.

    A sampler that is seeded from the study's seed and the batch draws the same whether or not the
    study was interrupted. An instance that the user built is used as it is.
    """
    sampler = sampler or plan.sampler
    if sampler == "cma-es":
        population = plan.batch * math.ceil(_LEAST_POPULATION / plan.batch)
        sampler = CmaSampler(
            space.parameters, population, tolerances=plan.tolerances, seed=plan.seed
        )
    if isinstance(sampler, samplers.BaseSampler):
        return lambda batch: sampler
    named: dict[str, Any] = {
        "nsga-ii": lambda seed: _nsga_ii(max(plan.batch, _LEAST_POPULATION), space, seed),
        "tpe": lambda seed: samplers.TPESampler(multivariate=True, constant_liar=True, seed=seed),
        "random": samplers.RandomSampler,
    }
    build = (named.get(sampler) or imported(sampler)) if isinstance(sampler, str) else sampler
    return lambda batch: build(
        seed=int(np.random.SeedSequence([plan.seed, batch]).generate_state(1)[0])
    )


def _nsga_ii(population: int, space: Space, seed: int) -> samplers.BaseSampler:
    """NSGA-II with the operators of Deb et al. (2002), which refine a number in small steps."""
    with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
        return samplers.NSGAIISampler(
            population_size=population,
            crossover=samplers.nsgaii.SBXCrossover(eta=10),
            mutation=samplers.nsgaii.PolynomialMutation(eta=5),
            mutation_prob=min(_MUTATIONS / len(space.parameters), 0.5),
            seed=seed,
        )
