"""Which observations SB3's own feature extractors can read, and extractors for the others."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import (
    get_flattened_obs_dim,
    is_image_space,
    is_image_space_channels_first,
)
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN

from reward_kernels.interaction.encoding import SMALLEST_CNN_INPUT


def is_large_image(space: Any) -> bool:
    """Whether `space` holds images that are large enough for SB3's convolutions."""
    if not is_image_space(space):
        return False
    sides = space.shape[1:] if is_image_space_channels_first(space) else space.shape[:2]
    return min(sides) >= SMALLEST_CNN_INPUT


def needs_own_extractor(space: spaces.Space[Any]) -> bool:
    """Whether `space` is a Dict with a small image, or a key that cannot name a torch module."""
    return isinstance(space, spaces.Dict) and any(
        (is_image_space(part) and not is_large_image(part))
        or not (isinstance(key, str) and key and "." not in key)
        or hasattr(torch.nn.ModuleDict(), key)
        for key, part in space.items()
    )


class DictExtractor(BaseFeaturesExtractor):
    """Like SB3's `CombinedExtractor`, but it flattens small images and takes any keys."""

    def __init__(
        self,
        observation_space: spaces.Dict,
        cnn_output_dim: int = 256,
        normalized_image: bool = False,
    ) -> None:
        parts: list[torch.nn.Module] = []
        size = 0
        for space in observation_space.values():
            # SB3 has put the channels first by now.
            is_image = is_image_space(space, normalized_image=normalized_image)
            if is_image and min((space.shape or ())[1:]) >= SMALLEST_CNN_INPUT:
                parts.append(NatureCNN(space, cnn_output_dim, normalized_image))
                size += cnn_output_dim
            else:
                parts.append(torch.nn.Flatten())
                size += get_flattened_obs_dim(space)
        super().__init__(observation_space, size)
        self._keys, self._parts = list(observation_space), torch.nn.ModuleList(parts)

    def forward(self, observations: dict[Any, torch.Tensor]) -> torch.Tensor:
        pairs = zip(self._keys, self._parts, strict=True)
        return torch.cat([part(observations[key]) for key, part in pairs], dim=1)


class NormalizingExtractor(BaseFeaturesExtractor):
    """Flattens any observation, and normalises it as a frozen `VecNormalize` would.

    Attributes:
        statistics: For each entry, its mean, its standard deviation, and where it is clipped.
    """

    statistics: torch.Tensor

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__(observation_space, width := spaces.flatdim(observation_space))
        self._keys = list(observation_space) if isinstance(observation_space, spaces.Dict) else []
        unchanged = torch.tensor([[0], [1], [torch.inf]])
        self.register_buffer("statistics", unchanged.repeat(1, width))

    def forward(self, observations: Any) -> torch.Tensor:
        parts = [observations[key] for key in self._keys] or [observations]
        mean, deviation, limit = self.statistics
        flat = torch.cat([part.flatten(1) for part in parts], dim=1)
        return ((flat - mean) / deviation).clamp(-limit, limit)
