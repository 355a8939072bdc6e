"""An input layer for SB3's networks, with fixed statistics. Stored study files name it."""

from collections.abc import Sequence

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import FlattenExtractor


class Standardise(FlattenExtractor):
    """Subtracts `centre` from each entry of the observation, and divides it by `scale`."""

    def __init__(self, space: spaces.Box, centre: Sequence[float], scale: Sequence[float]) -> None:
        super().__init__(space)
        self.register_buffer("centre", torch.tensor(centre))
        self.register_buffer("scale", torch.tensor(scale))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return (self.flatten(observations) - self.centre) / self.scale
