"""The general form σ²κ + ξ, which every family of kernels shares."""

import struct
from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self

import numpy as np

from reward_kernels.core.errors import unknown
from reward_kernels.core.parameters import Range, Tunable, check_number
from reward_kernels.kernels.kernel import Kernel
from reward_kernels.kernels.sharing import Quantity, SharingPlan
from reward_kernels.rewards.term import Numbers

_MASK = 2**64 - 1
_DOUBLE = struct.Struct("<d")


class Family(Kernel, stored_as="kernels.Family"):
    """σ²κ + ξ (Rana, Oesterle and Brinkmann 2024, section 2), where a subclass gives κ.

    Args:
        sigma: σ, whose square scales κ.
        noise: ξ is uniform from 0 to this, and fixed for each position by `seed`.
        seed: The seed of the noise.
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
        """Returns the search range that this kernel declares for each parameter."""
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

    def _point(self, plan: SharingPlan) -> Quantity:
        """Where the kernel is evaluated: a number or, in a batch, an array for each coordinate."""
        raise NotImplementedError

    def _kappa(self, plan: SharingPlan) -> Quantity:
        raise NotImplementedError

    def _kappa_bounds(self) -> tuple[float, float]:
        raise NotImplementedError

    def _value(self, plan: SharingPlan) -> Quantity:
        kappa, scale = self._kappa(plan), self.sigma**2
        scaled: Quantity = kappa if scale == 1 else lambda reading: scale * kappa(reading)
        if not self.noise:
            return scaled
        point, noise, seed = self._point(plan), self.noise, int(self.seed)
        uniform = plan.share(
            ("noise", point, seed), lambda reading: uniform_noise(reading[point], seed)
        )
        return lambda reading: scaled(reading) + noise * reading[uniform]

    def _bounds(self) -> tuple[float, float]:
        low, high = self._kappa_bounds()
        return float(self.sigma**2 * low), float(self.sigma**2 * high + self.noise)


def uniform_noise(point: Sequence[Numbers], seed: int) -> Numbers:
    """A number in [0, 1) that depends on `point` and `seed` alone, or one for each row of a batch.

    Each coordinate's bits pass through the SplitMix64 mixer (Steele, Lea and Flood 2014).
    """
    mixed: Numbers = seed
    # Adding 0.0 gives -0.0 the bits of 0.0.
    for bits in (0, *[_bits(x + 0.0) for x in point]):
        mixed = ((mixed ^ bits) + 0x9E3779B97F4A7C15) & _MASK
        mixed = ((mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
        mixed = ((mixed ^ (mixed >> 27)) * 0x94D049BB133111EB) & _MASK
        mixed ^= mixed >> 31
    return (mixed >> 11) * 2.0**-53


def _bits(x: Numbers) -> Numbers:
    return int.from_bytes(_DOUBLE.pack(x), "little") if type(x) is float else x.view(np.uint64)
