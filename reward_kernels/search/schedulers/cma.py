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
# The fraction of a generation in which one range is drawn anew, from end to end.
_JUMPS = 0.12
# How many deviations of a jump the distribution learns from (Hansen 2011, injection).
_LONGEST_JUMP = 3.0
# How fast each range's own scale follows the spread of the leaders.
_SCALE_RATE = 0.08
# The fraction of an objective's tolerance that counts as a gain for the leaders.
_LEAST_GAIN = 0.25


class CmaSampler(BaseSampler):
    """Ranges follow CMA-ES (Hansen 2016), and each choice's probabilities follow the leaders.

    A generation is `population` consecutive trials. Its leaders on the first objective are
    ordered by the next, so every objective pulls and none needs a weight or a scale. Trials that
    were pruned come after, by how far they got. The draws depend on the seed and the finished
    trials alone, so a new sampler resumes a stored study.

    The step size shrinks to suit the most sensitive range, which would freeze the others wherever
    they happen to be. So some trials jump along one range, and a jump that succeeds moves and
    widens the distribution. A search that has stopped gaining starts again from a random point.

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
        self._restart(np.full(max(len(self._ranges), 1), 0.5))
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
        return self._mirrored(param_name, self._members[member][param_name])

    def _mirrored(self, path: str, value: Label) -> Any:
        """A value as Optuna has it, or the reverse: see `Range.for_optuna`."""
        span = self._ranges.get(path)
        return value if span is None or span.for_optuna() is span else -cast(float, value)

    def _restart(self, centre: np.ndarray) -> None:
        self._leading: list[np.ndarray] = []
        self._centre, self._scales = centre, np.ones_like(centre)
        seed = int(self._rng.integers(2**31))
        self._strategy = cmaes.CMA(0 * centre, _SIGMA, seed=seed, population_size=self._population)
        self._probabilities = {
            path: np.full(len(choice.labels), 1 / len(choice.labels))
            for path, choice in self._choices.items()
        }

    def _draw(self) -> None:
        size = self._population
        steps = np.array([self._strategy.ask() for _ in range(size)]) - self._strategy.mean
        self._points = self._centre + self._scales * steps
        self._deviations = np.sqrt(np.mean((self._scales * steps) ** 2, axis=0))
        jumping = np.flatnonzero(self._rng.random(size) < _JUMPS)
        along = self._rng.integers(self._strategy.dim, size=len(jumping))
        self._points[jumping, along] = self._rng.random(len(jumping))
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
        trials = study.get_trials(deepcopy=False)[start : start + size]
        self._adopt(trials)
        order = self._ordered(study, trials)
        if values := trials[order[round(_LEADERS * size) // 2]].values:
            self._leading.append(_costs(study, values))
        self._follow(self._points[order])
        for path, picks in self._picks.items():
            chosen = np.eye(len(self._probabilities[path]))[picks[order]]
            pull = chosen[: round(_LEADERS * size)].mean(axis=0) - chosen.mean(axis=0)
            probabilities = (self._probabilities[path] + _RATE * pull).clip(0)
            if path.endswith(".used"):
                probabilities[0] += _DRIFT
            self._probabilities[path] = probabilities / probabilities.sum()
        self._generation += 1
        if self._strategy.should_stop() or self._has_stalled():
            self._restart(self._rng.random(self._strategy.dim))

    def _follow(self, points: np.ndarray) -> None:
        """Move the distribution towards the first of a generation's points, which are in order."""
        margin, longest = _MARGIN * self._deviations, _LONGEST_JUMP * self._deviations
        moves = (points.clip(-margin, 1 + margin) - self._centre).clip(-longest, longest)
        mean = self._strategy.mean.copy()
        self._strategy.tell([(mean + move / self._scales, rank) for rank, move in enumerate(moves)])
        self._centre = self._centre + self._scales * (self._strategy.mean - mean)
        # The covariance matrix is slow to learn how far apart the ranges' scales are.
        squares = (moves / self._deviations) ** 2
        change = squares[: round(_LEADERS * len(moves))].mean(axis=0) - squares.mean(axis=0)
        self._scales = self._scales * np.exp(_SCALE_RATE * (change - change.mean()))

    def _adopt(self, trials: Sequence[FrozenTrial]) -> None:
        """Learn from what was tried, where that is not what was drawn, as in an older study."""
        for row, (trial, drawn) in enumerate(zip(trials, self._members, strict=True)):
            for path in trial.params.keys() & drawn.keys():
                if (value := self._mirrored(path, trial.params[path])) == drawn[path]:
                    continue
                if path in self._choices:
                    self._picks[path][row] = self._choices[path].labels.index(value)
                else:
                    column = list(self._ranges).index(path)
                    self._points[row, column] = self._ranges[path].share(value)

    def _has_stalled(self) -> bool:
        """Whether the leaders of the last generations gain nothing on those of as many before."""
        span = 20 + 30 * self._strategy.dim // self._population
        if not self._ranges or len(self._leading) < 2 * span:
            return False
        before, now = np.median(np.split(np.array(self._leading[-2 * span :]), 2), axis=1)
        return bool((before - now <= _LEAST_GAIN * np.array(self._tolerances)).all())

    def _ordered(self, study: Study, trials: Sequence[FrozenTrial]) -> np.ndarray:
        """The positions of a generation's trials, from best to worst."""
        progress = np.array([from_optuna(one).progress if one.values else -1 for one in trials])
        order = np.argsort(-progress, kind="stable")
        if len(whole := np.flatnonzero(progress == 1)):
            costs = _costs(study, [trials[index].values for index in whole.tolist()])
            lead = np.quantile(costs, _LEADERS, axis=0) - costs.min(axis=0)
            order[: len(whole)] = whole[preferred(costs, np.maximum(lead, self._tolerances))]
        return order


def _costs(study: Study, values: Any) -> np.ndarray:
    """Objectives' values, signed so that lower is better."""
    return np.array(values) * [
        1 if way == StudyDirection.MINIMIZE else -1 for way in study.directions
    ]
