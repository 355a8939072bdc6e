"""The general form σ²κ + ξ, which every family of kernels shares."""

from dataclasses import field
from functools import cached_property
from typing import Any, Self

import numpy as np

from reward_kernels.core.errors import unknown
from reward_kernels.core.parameters import Range, Tunable, check_number
from reward_kernels.core.values import check_concrete
from reward_kernels.kernels.kernel import Kernel, Read
from reward_kernels.rewards.steps import as_key
from reward_kernels.rewards.term import Function

_REMEMBERED = 1 << 14


class Family(Kernel, stored_as="kernels.Family"):
    """σ²κ + ξ (Rana, Oesterle and Brinkmann 2024, section 2), where a subclass gives κ.

    Args:
        sigma: σ.
        noise: ξ is uniform from 0 to this, and fixed for each position by `seed`.
    """

    sigma: Tunable = field(default=1.0, kw_only=True)
    noise: Tunable = field(default=0.0, kw_only=True)
    seed: Tunable = field(default=0, kw_only=True)

    def check(self) -> None:
        super().check()
        check_number("sigma", self.sigma, low=0)
        check_number("noise", self.noise, low=0)
        check_number("seed", self.seed, low=0, high=2**63, integer=True)

    def ranges(self) -> dict[str, Any]:
        """The range that this kernel declares for each parameter."""
        return {"sigma": Range(0.0, 1.0), "noise": Range(0.0, 0.1)}

    def space(self, *names: str) -> Self:
        declared, fields = self.ranges(), self.__dataclass_fields__
        for name in names:
            if name not in declared:
                raise unknown(f"{type(self).__name__} parameter", name, declared)
        left_out = [
            name
            for name in declared
            if name not in ("sigma", "noise") and getattr(self, name) == fields[name].default
        ]
        return self.replace(**{name: declared[name] for name in names or left_out})

    def _points(self, *answers: np.ndarray) -> list[np.ndarray]:
        """The readers' answers, checked, as rows of coordinates. The first fixes the noise."""
        raise NotImplementedError

    def _kappa(self, *points: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _kappa_bounds(self) -> tuple[float, float]:
        raise NotImplementedError

    @cached_property
    def _inputs(self) -> list[Function]:
        check_concrete(self)
        return [reader for role, reader, _ in self.readers() if role != "stage"]

    @cached_property
    def _known(self) -> dict[Any, float]:
        """Values already computed: a grid has few positions."""
        return {}

    def _one(self, step: Any) -> float:
        answers = [reader(step) for reader in self._inputs]
        key, known = tuple([a if type(a) is tuple else as_key(a) for a in answers]), self._known
        try:
            value = known.get(key)
        except TypeError:
            value = known.get(key := as_key(key))  # type: ignore[assignment]
        if value is None:
            if len(known) >= _REMEMBERED:
                known.clear()
            known[key] = value = self._value(answers)
        return value

    def _value(self, answers: list[Any]) -> float:
        return float(self._values([[answer] for answer in answers])[0])

    def _many(self, read: Read) -> np.ndarray:
        return self._values([read(reader) for reader in self._inputs])

    def _values(self, answers: list[Any]) -> np.ndarray:
        points = self._points(*answers)
        values = self.sigma**2 * self._kappa(*points)
        return values + self.noise * uniform_noise(points[0], self.seed) if self.noise else values

    def _bounds(self) -> tuple[float, float]:
        low, high = self._kappa_bounds()
        return float(self.sigma**2 * low), float(self.sigma**2 * high + self.noise)

    def __getstate__(self) -> dict[str, Any]:
        return self.arguments()


def uniform_noise(points: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each row, which depends on that row and `seed` alone.

    Each coordinate's bits pass through the SplitMix64 mixer (Steele, Lea and Flood 2014).
    """
    mixed = np.full(len(points), seed, dtype=np.uint64)
    # Adding 0.0 gives -0.0 the bits of 0.0.
    for bits in (np.uint64(0), *(points + 0.0).view(np.uint64).T):
        mixed = (mixed ^ bits) + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> 31
    return (mixed >> 11) * 2.0**-53
