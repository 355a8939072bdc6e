"""The candidates of one side: how they are drawn, trained for a round and ranked."""

import statistics
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from reward_kernels.core.parameters import Choice, Label, Parameter
from reward_kernels.core.values import centre
from reward_kernels.search.objectives import Objective
from reward_kernels.search.schedulers.growing.stages import UNLEARNED, learning_stage
from reward_kernels.search.schedulers.hyperband.breeding import Breeder
from reward_kernels.search.search import Search
from reward_kernels.search.space import STEPS, Params, Space
from reward_kernels.search.trials import Trial

# So many candidates always train on, and are the parents of new ones.
LEADERS = 2
_MUTATION = 0.2
# Which option of a small choice each of six candidates has: the earlier ones more often.
_TURNS = (0, 1, 0, 2, 0, 1)
_TIE_BREAKS = Objective(learning_stage), Objective("final_return")


class Round(NamedTuple):
    """One batch: the best `kept` candidates so far and `new` ones, all trained to `steps`."""

    steps: int
    kept: int
    new: int


class Field:
    """The candidates of the search, or of the baseline's.

    Attributes:
        trials: Those of the present length, from best to worst.
    """

    def __init__(self, search: Search) -> None:
        self.search = search
        self.trials: list[Trial] = []

    @property
    def stage(self) -> int:
        """The `learning_stage` of the best."""
        return stage_of(self.trials[0])

    def train(self, number: int, step: Round) -> float:
        """Train one round, and return the seconds that a step took."""
        search, kept, others = self.search, self.trials[: step.kept], self.trials[step.kept :]
        drawn = enumerate(self._drawn(step.new), len(search.trials) + len(kept))
        if kept:
            search.release(one.candidate for one in others)
        state = {"round": [number, *step]}
        batch = [
            Trial({**params, STEPS: step.steps}, candidate=candidate, sampler_state=state)
            for candidate, params in [*((one.candidate, one.params) for one in kept), *drawn]
        ]
        done = search.run_batch(batch, _TIE_BREAKS)
        self.trials = ranked(done if kept else [*others, *done], search)
        # The median, since a worker's first trial also loads and compiles.
        rates = [one.seconds / one.steps for one in done if one.is_scored and one.steps]
        return statistics.median(rates or [search.clock.run_seconds / step.steps])

    def _drawn(self, count: int) -> list[Params]:
        """New candidates: spread over the space while nothing is learning, and then bred."""
        search, seed = self.search, [self.search.plan.seed, len(self.search.trials)]
        if not self.trials or self.stage == UNLEARNED:
            return spread(search.space, count, seed, is_first=not self.trials)
        rng = np.random.default_rng(seed)
        breeder = Breeder(search.space, self.trials[:LEADERS], _MUTATION, rng)
        return [breeder.draw().params for _ in range(count + 1)][1:]  # The first is the parent.


def stage_of(trial: Trial) -> int:
    """The `learning_stage` of a trial's training runs."""
    return round(-trial.tie_costs[0])


def steps_of(trial: Trial) -> int:
    """The length of a trial's training runs."""
    return int(trial.params[STEPS])  # type: ignore[arg-type]


def ranked(trials: Sequence[Trial], search: Search) -> list[Trial]:
    """The trials that did not fail, by the sum of their objectives, each scaled to its range.

    One short evaluation is noisy, so the final return in training counts as well, unless the agents
    have opponents, who differ from one training run to the next. Limits come before all else.
    """
    plan, scored = search.plan, [one for one in trials if one.is_scored]
    if not scored:
        return []
    counted = slice(0) if plan.opponents else slice(1, None)
    costs = np.array([[*plan.costs(one.values), *one.tie_costs[counted]] for one in scored])
    ranges = np.ptp(costs, axis=0)
    places = (costs / np.where(ranges, ranges, 1)).sum(axis=1)
    keys = [(plan.violation(one.excess), place) for one, place in zip(scored, places, strict=True)]
    return [scored[index] for index in sorted(range(len(scored)), key=keys.__getitem__)]


def spread(space: Space, count: int, seed: list[int], *, is_first: bool) -> list[Params]:
    """A Latin hypercube of candidates. Each path has its own order, which the baseline's shares.

    The first of a search has each range's middle and each choice's first option.
    """

    def pick(index: int, path: str, parameter: Parameter) -> Label:
        if is_first and not index:
            return centre(path, parameter)
        rng = np.random.default_rng([*seed, *path.encode()])
        place = is_first + rng.permutation(count - is_first)[index - is_first]
        if not isinstance(parameter, Choice):
            return parameter.at((place - is_first + rng.random()) / (count - is_first))
        options = len(parameter.labels)
        turns = _TURNS if options <= max(_TURNS) + 1 else (0, *(1 + rng.permutation(options - 1)))
        first = 0 if is_first else rng.integers(len(turns))
        return parameter.labels[turns[(first + place) % len(turns)] % options]

    return [space.draw(partial(pick, index)) for index in range(count)]
