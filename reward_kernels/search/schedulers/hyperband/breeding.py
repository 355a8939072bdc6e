"""New candidates from the best of a round: mutated, crossed, or with their kernels superposed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.parameters import Choice, Label, Parameter
from reward_kernels.core.values import join
from reward_kernels.search.schedulers.hyperband.superposing import LAYERS, SHARE, Superposable
from reward_kernels.search.space import Params, Space
from reward_kernels.search.trials import Trial

_ORIGINS = {"random": 0.1, "mutated": 0.3, "crossed": 0.3, "superposed": 0.3}
# The probability that a choice is drawn again, as a fraction of a number's mutation.
_REDRAW = 0.75


class Offspring(NamedTuple):
    """A candidate, how it came about, and the numbers of the trials that it came from."""

    params: Params
    origin: str
    parents: tuple[int, ...] = ()


class Breeder:
    """Draws the candidates of one round.

    Args:
        parents: The best of the round before, best first. With none, every draw is random.
        mutation: The standard deviation of a change, as a fraction of the parameter's range.
    """

    def __init__(
        self,
        space: Space,
        parents: Sequence[Trial],
        mutation: float,
        rng: np.random.Generator,
    ) -> None:
        self.space, self.parents, self.mutation, self.rng = space, parents, mutation, rng
        self._kept = list(parents[:1])

    def draw(self) -> Offspring:
        """The next candidate. The first is the best parent again, to be tried on new seeds."""
        if self._kept:
            best = self._kept.pop()
            return Offspring(best.params, "kept", (best.number,))
        origin = str(self.rng.choice(list(_ORIGINS), p=list(_ORIGINS.values())))
        if origin == "random" or not self.parents:
            return Offspring(self._mutated({}), "random")
        weights = 1 / np.arange(1, len(self.parents) + 1)
        count = 1 if origin == "mutated" else min(2, len(weights))
        chosen = [
            self.parents[i]
            for i in self.rng.choice(len(weights), count, False, weights / weights.sum())
        ]
        first, last = chosen[0].params, chosen[-1].params
        if count == 1:
            origin, genes = "mutated", first
        elif origin == "superposed" and getattr(self.space, "kernel_paths", None):
            genes = self._superposed(first, last)
        else:
            origin, genes = "crossed", self._crossed(first, last)
        return Offspring(self._mutated(genes), origin, tuple(trial.number for trial in chosen))

    def _crossed(self, first: Params, second: Params) -> dict[str, Label]:
        """Each term whole, and each of the hyperparameters, from either parent."""
        units = dict.fromkeys(map(_unit, self.space.parameters))
        source = {unit: (first, second)[self.rng.integers(2)] for unit in units}
        genes = {path: value for path, value in first.items() if source[_unit(path)] is first}
        genes |= {path: value for path, value in second.items() if source[_unit(path)] is second}
        return genes

    def _superposed(self, first: Params, second: Params) -> dict[str, Label]:
        """The terms of both parents, with the second's kernels laid over the first's."""
        space: Any = self.space
        genes = {**second, **first}
        genes |= {path: True for path in second if path.endswith(".used") and second[path]}
        genes = {path: value for path, value in genes.items() if path in space.plain.parameters}
        own = [layer for name in LAYERS if (layer := space.layer(first, name))]
        added = {path: second[path] for path in space.kernel_paths if path in second}
        layers = [*own, {**added, "share": SHARE.at(0.5)}][-len(LAYERS) :]
        for name, layer in zip(LAYERS, layers, strict=False):
            genes |= {join(name, path): value for path, value in layer.items()}
        return genes

    def _mutated(self, genes: Params) -> dict[str, Label]:
        """A whole candidate near `genes`. What they leave open is drawn at random."""
        params = self.space.draw(lambda path, parameter: self._near(parameter, genes, path))
        if isinstance(self.space, Superposable):
            for name in LAYERS:
                params |= self._mutated_layer(self.space, params, genes, name)
        return params

    def _mutated_layer(self, space: Superposable, base: Params, genes: Params, name: str) -> Params:
        layer = space.layer(genes, name)
        if "share" not in layer:
            return {}

        def pick(path: str, parameter: Parameter) -> Label:
            if path in space.kernel_paths:
                return self._near(parameter, {**base, **layer}, path)
            return base[path]

        drawn = {path: one for path, one in space.draw(pick).items() if path in space.kernel_paths}
        drawn["share"] = self._near(SHARE, layer, "share")
        return {join(name, path): value for path, value in drawn.items()}

    def _near(self, parameter: Parameter, genes: Params, path: str) -> Label:
        rng = self.rng
        if isinstance(parameter, Choice):
            if path in genes and rng.random() >= _REDRAW * self.mutation:
                return genes[path]
            return parameter.labels[rng.integers(len(parameter.labels))]
        if path not in genes:
            return parameter.at(rng.random())
        moved = parameter.share(genes[path]) + rng.normal(0, self.mutation)  # type: ignore[arg-type]
        # Reflected at both ends of the range.
        return parameter.at(abs((moved + 1) % 2 - 1))


def _unit(path: str) -> str:
    """What is inherited as one: a term with its layers, or one hyperparameter."""
    for layer in LAYERS:
        path = path.removeprefix(f"{layer}.")
    return ".".join(path.split(".")[: 2 if path.startswith("learner.") else 1])
