"""The running statistics of SB3's `VecNormalize`, with its default constants."""

import math
from typing import NamedTuple, Self

import numpy as np

from reward_kernels.learners.ppo.compiling import inlined

CLIP, EPSILON = 10.0, 1e-8


class Moments(NamedTuple):
    """The running mean and variance of each column, as in SB3's `RunningMeanStd`."""

    mean: np.ndarray
    var: np.ndarray
    samples: np.ndarray  # One number: SB3's `count`.

    @classmethod
    def initial(cls, width: int) -> Self:
        """The statistics before any sample."""
        return cls(np.zeros(width), np.ones(width), np.full(1, 1e-4))


@inlined
def add_sample(moments: Moments, sample: np.ndarray) -> None:
    """Welford's update. Adding a batch's rows one by one equals SB3's merge of its moments."""
    mean, var, samples = moments
    samples[0] += 1
    weight = 1 / samples[0]
    for i in range(len(mean)):
        deviation = sample[i] - mean[i]
        mean[i] += weight * deviation
        var[i] = (1 - weight) * (var[i] + weight * deviation * deviation)


@inlined
def scaled(value: float, var: float) -> float:
    """`value` in standard deviations, clipped."""
    return min(max(value / math.sqrt(var + EPSILON), -CLIP), CLIP)
