"""Multi-objective CMA-ES as an Optuna sampler."""

from collections.abc import Mapping, Sequence
from typing import Any

import cmaes
import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from reward_kernels.params import Choice, Label, Parameter
from reward_kernels.search.ranking import preferred
import os


class CmaSampler(BaseSampler):
    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        population: int,
        *,
        tolerances: Sequence[float] = (),
        seed: int = 0,
    ) -> None:
        self._parameters, self._population = dict(parameters), population
        self._tolerances, self._seed = tolerances, seed
        self._columns, width = {}, 0
        for path, parameter in parameters.items():
            count = len(parameter.labels) if isinstance(parameter, Choice) else 1
            self._columns[path] = width
            width += count if count > 2 else 1
        self._width = max(width, 2)
        self._generation = 0
        self._restart()
        self._points = self._ask()

    def _restart(self):
        self._optimizer = cmaes.CMA(
            np.full(self._width, 0.5),
            0.25,
            seed=self._seed + self._generation,
            population_size=self._population,
        )

    def _ask(self):
        return [self._optimizer.ask() for _ in range(self._population)]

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
        parameter = self._parameters[param_name]
        shares = self._points[member][self._columns[param_name] :]
        share = abs((shares[0] + 1) % 2 - 1)
        if not isinstance(parameter, Choice):
            return parameter.at(share)
        count = len(parameter.labels)
        return parameter.labels[
            shares[:count].argmax() if count > 2 else min(int(share * count), count - 1)
        ]

    def _learn(self, study):
        start = self._generation * self._population
        trials = study.get_trials(deepcopy=False)[start : start + self._population]
        signs = [1 if way == StudyDirection.MINIMIZE else -1 for way in study.directions]
        progress = np.array(
            [
                t.user_attrs.get("progress", 1.0) if t.state == TrialState.COMPLETE else -1
                for t in trials
            ]
        )
        done = np.flatnonzero(progress == 1)
        key = -progress
        if len(done):
            costs = np.array([trials[i].values for i in done]) * signs
            mode = os.environ.get("MODE", "lex")
            from scipy.stats import rankdata

            if mode == "lex":
                r = np.argsort(preferred(costs, self._tolerances))
            elif mode == "sum":
                r = rankdata(costs, axis=0).sum(axis=1)
            elif mode == "pareto":
                import moocore

                r = moocore.pareto_rank(costs) * 1000 + rankdata(costs, axis=0).sum(axis=1)
            elif mode == "tolsum":
                fl = np.quantile(costs, 0.1, axis=0) + self._tolerances
                r = rankdata(
                    np.maximum(costs, np.where(np.array(self._tolerances) > 0, fl, -np.inf)), axis=0
                ).sum(axis=1)
            key[done] = r - 1e6
        self._optimizer.tell(list(zip(self._points, key.tolist(), strict=True)))
        self._generation += 1
        if self._optimizer.should_stop():
            self._restart()
        self._points = self._ask()
