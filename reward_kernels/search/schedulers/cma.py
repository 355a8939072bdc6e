"""CMA-ES for several objectives and mixed variables, as an Optuna sampler."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import cmaes
import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from reward_kernels.core.parameters import Choice, Label, Parameter, Range
from reward_kernels.search.ranking import preferred
from reward_kernels.search.storage.conversion import from_optuna

_SIGMA = 0.25
# The fraction of a generation that leads. With a half, a later objective drags the first one down.
_LEADERS = 1 / 3
# How many deviations past a bound a point is remembered: the bound is easy to draw, and to leave.
_MARGIN = 0.5
# How fast a choice's probabilities follow the leaders, and the fraction that stays uniform.
_RATE = 0.3
_EVEN = 0.12
# How fast a switch drifts on. A term that goes off before its weight is tuned would stay off.
_DRIFT = 0.06


class CmaSampler(BaseSampler):
    """Ranges follow CMA-ES (Hansen 2016), and each choice's probabilities follow the leaders.

    A generation is `population` consecutive trials. Its leaders on the first objective are
    ordered by the next, so every objective pulls and none needs a weight or a scale. Trials that
    were pruned come after, by how far they got. The draws depend on the seed and the finished
    trials alone, so a new sampler takes up a stored study where it stopped.

    Args:
        parameters: The search space, by path.
        tolerances: For each objective, the difference that counts as a tie.
    """

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        population: int,
        *,
        tolerances: Sequence[float],
        seed: int = 0,
    ) -> None:
        self._ranges = {path: p for path, p in parameters.items() if isinstance(p, Range)}
        self._choices = {path: p for path, p in parameters.items() if isinstance(p, Choice)}
        self._population, self._tolerances = population, tolerances
        self._rng = np.random.default_rng(seed)
        self._generation = 0
        self._restart()
        self._draw()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, Any]:
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Any
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Label:
        generation, member = divmod(trial.number, self._population)
        while self._generation < generation:
            self._learn(study)
            self._draw()
        value, span = self._members[member][param_name], self._ranges.get(param_name)
        return value if span is None or span.for_optuna() is span else -cast(float, value)

    def _restart(self) -> None:
        centre = np.full(max(len(self._ranges), 1), 0.5)
        seed = int(self._rng.integers(2**31))
        self._strategy = cmaes.CMA(centre, _SIGMA, seed=seed, population_size=self._population)
        self._probabilities = {
            path: np.full(len(choice.labels), 1 / len(choice.labels))
            for path, choice in self._choices.items()
        }

    def _draw(self) -> None:
        size = self._population
        self._points = np.array([self._strategy.ask() for _ in range(size)])
        self._picks = {
            path: self._rng.choice(
                len(probabilities), size, p=(1 - _EVEN) * probabilities + _EVEN / len(probabilities)
            )
            for path, probabilities in self._probabilities.items()
        }
        self._members: list[dict[str, Label]] = [{} for _ in range(size)]
        for (path, span), fractions in zip(self._ranges.items(), self._points.T, strict=False):
            for member, fraction in zip(self._members, fractions.clip(0, 1).tolist(), strict=True):
                member[path] = span.at(fraction)
        for path, picks in self._picks.items():
            for member, pick in zip(self._members, picks.tolist(), strict=True):
                member[path] = self._choices[path].labels[pick]

    def _learn(self, study: Study) -> None:
        size = self._population
        start = self._generation * size
        order = self._ordered(study, study.get_trials(deepcopy=False)[start : start + size])
        margin = _MARGIN * self._points.std(axis=0)
        points = self._points[order].clip(-margin, 1 + margin)
        self._strategy.tell([(point, rank) for rank, point in enumerate(points)])
        for path, picks in self._picks.items():
            chosen = np.eye(len(self._probabilities[path]))[picks[order]]
            pull = chosen[: round(_LEADERS * size)].mean(axis=0) - chosen.mean(axis=0)
            probabilities = (self._probabilities[path] + _RATE * pull).clip(0)
            if path.endswith(".used"):
                probabilities[0] += _DRIFT
            self._probabilities[path] = probabilities / probabilities.sum()
        self._generation += 1
        if self._strategy.should_stop():
            self._restart()

    def _ordered(self, study: Study, trials: Sequence[FrozenTrial]) -> np.ndarray:
        """The positions of a generation's trials, from best to worst."""
        progress = np.array([from_optuna(one).progress if one.values else -1 for one in trials])
        order = np.argsort(-progress, kind="stable")
        if len(whole := np.flatnonzero(progress == 1)):
            signs = [1 if way == StudyDirection.MINIMIZE else -1 for way in study.directions]
            costs = np.array([trials[index].values for index in whole.tolist()]) * signs
            lead = np.quantile(costs, _LEADERS, axis=0) - costs.min(axis=0)
            order[: len(whole)] = whole[preferred(costs, np.maximum(lead, self._tolerances))]
        return order
