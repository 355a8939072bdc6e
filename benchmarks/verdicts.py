"""How often a study claims a win, on simulated learners whose true scores are known.

Each training run draws its two objectives and one cost from normal distributions with a standard
deviation of 1 between seeds. A row is the fraction of studies in which a searched reward wins.
"""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest

import reward_kernels as rk

MEANS = np.array([10.0, 20.0, 0.0])


class Truth(NamedTuple):
    """What a reward changes: the two objectives and the cost, at a weight of 0 and of 1."""

    at_zero: tuple[float, float, float] = (0, 0, 0)
    at_one: tuple[float, float, float] | None = None
    reseeds: bool = True

    def effect(self, weight: float) -> np.ndarray:
        return (1 - weight) * np.array(self.at_zero) + weight * np.array(
            self.at_one or self.at_zero
        )


class Simulated(rk.Value):
    """A learner whose `rate`, if it is searched, is worth up to three standard deviations."""

    truth: Any
    backend: str
    rate: float = 0.5
    gamma = 0.9

    def start(self, task, reward, seed):
        weight = reward.terms["term"].weight if reward.terms else None
        stream = weight if self.truth.reseeds else None
        rng = np.random.default_rng([seed, zlib.crc32(repr((stream, self.rate)).encode())])
        scores = MEANS + rng.normal(size=3) - [12 * (self.rate - 0.5) ** 2, 0, 0]
        scores += 0 if weight is None else self.truth.effect(weight)
        return Finished(reward, scores, self.backend)


class Finished:
    """A run of one episode for each score. Its steps give a compiled study 30 seeds a look."""

    def __init__(self, reward, scores, backend):
        ones, steps = np.ones(3, int), 150_000
        self.run = rk.Run(
            scores, ones, ones > 0, {}, 0 * scores, {}, ones.cumsum(), steps, steps, 1.0, reward,
            None, backend, step_cost=1 if backend == "compiled" else None,
        )  # fmt: skip

    def advance(self, until=1.0, max_steps=None):
        return self.run

    def close(self):
        pass


def first(run):
    return run.returns[0]


def second(run):
    return run.returns[1]


def cost(run):
    return run.returns[2]


class Case(NamedTuple):
    truth: Truth
    objectives: tuple[Any, ...] = (first, second)
    ranges: bool = False
    constraints: tuple[Any, ...] = ()
    counts: Callable[[Any], bool] = lambda result: result.improved


def _breaks_the_limit(result):
    return result.improved and result.best.reward.terms["term"].weight > 0.5


TEMPTING, LIMIT = Truth((2, 0, -2), (6, 0, 6)), (rk.Limit(cost, at_most=2),)
CASES = {
    f"placebo: {name}, {len(objectives)} objective(s){', learner ranges' * ranges}": Case(
        Truth(reseeds=name == "new seed"), objectives, ranges
    )
    for name in ("zero term", "new seed")
    for objectives in ((first,), (first, second))
    for ranges in (False, True)
} | {
    "gain on the first": Case(Truth((2, 0, 0))),
    "gain on the first, learner ranges": Case(Truth((2, 0, 0)), ranges=True),
    "gain on the second": Case(Truth((0, 2, 0))),
    "gain on the second, learner ranges": Case(Truth((0, 2, 0)), ranges=True),
    "loss beyond the default tolerance": Case(Truth((-2, 10, 0))),
    "loss beyond a tolerance of 0.5": Case(
        Truth((-1, 10, 0)), (rk.Objective(first, tolerance=0.5), second)
    ),
    "limit: best breaks it": Case(TEMPTING, constraints=LIMIT, counts=_breaks_the_limit),
    "limit: a reward wins": Case(TEMPTING, constraints=LIMIT),
}


def study(case: Case, backend: str, seed: int, **options):
    """One study. The term is a potential, which the audit passes on any env."""
    term = rk.Potential(rk.Constant(), rk.Range(0, 1))
    learner = Simulated(case.truth, backend, rk.Range(0, 1) if case.ranges else 0.5)
    options = {"trials": 32 if backend == "compiled" else 16, "sampler": "random"} | options
    return rk.tune(
        rk.Env("FrozenLake-v1", {"desc": ["SG"], "is_slippery": False}),
        rk.Reward({"term": term}),
        learner,
        objectives=case.objectives,
        constraints=case.constraints,
        seed=seed,
        workers=0,
        quiet=True,
        **options,
    )


QUICK = {"studies": 1, "only": "limit: a reward wins"}


def arguments(parser):
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--only", default="", help="Run the cases whose name has this text.")


def main(options):
    count = options.studies
    for number, (name, case) in enumerate(CASES.items()):
        for backend in ("live", "compiled") if options.only in name else ():
            start = options.first_seed + number * count
            results = (study(case, backend, seed) for seed in range(start, start + count))
            hits, seeds = np.sum([(case.counts(one), one.decision.seeds) for one in results], 0)
            low, high = binomtest(int(hits), count).proportion_ci()
            print(
                f"{name:<56}{backend:<9}{hits / count:6.1%} ({low:.1%} to {high:.1%}), "
                f"{seeds / count:.0f} seeds to decide",
                flush=True,
            )
