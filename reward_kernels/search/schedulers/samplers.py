"""The samplers that a study can name, each seeded afresh for every batch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from optuna import samplers

from reward_kernels.core.errors import unknown
from reward_kernels.core.serialization import imported
from reward_kernels.search.plan import Plan
from reward_kernels.search.schedulers.cma import CmaSampler
from reward_kernels.search.space import Space

NAMES = ("cma-es", "nsga-ii", "tpe", "random")
_LEAST_POPULATION = 8


def check_sampler(sampler: Any) -> None:
    """Refuse anything but a name, an Optuna sampler, or a class or function that makes one."""
    if isinstance(sampler, str) and ":" in sampler:
        sampler = imported(sampler)
    if not (
        sampler in (None, *NAMES) or isinstance(sampler, samplers.BaseSampler) or callable(sampler)
    ):
        raise unknown("sampler", sampler, NAMES)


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
        "nsga-ii": lambda seed: samplers.NSGAIISampler(
            population_size=max(plan.batch, _LEAST_POPULATION), seed=seed
        ),
        "tpe": lambda seed: samplers.TPESampler(multivariate=True, constant_liar=True, seed=seed),
        "random": samplers.RandomSampler,
    }
    build = (named.get(sampler) or imported(sampler)) if isinstance(sampler, str) else sampler
    return lambda batch: build(
        seed=int(np.random.SeedSequence([plan.seed, batch]).generate_state(1)[0])
    )
