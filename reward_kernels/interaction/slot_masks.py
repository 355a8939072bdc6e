"""Action masks in the action space that agents share, as sb3-contrib's MaskablePPO reads them."""

import inspect
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.envs.masks import MaskMethod, masks_in
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.wrappers.layering import layers


class SlotMasks:
    """Joins the masks of an observation, an info and an env's method into one padded row.

    Args:
        own: Each agent's observation space and action space.
        env: The env whose `action_masks` method also counts, if it has one.
    """

    def __init__(self, own: Mapping[Hashable, Sequence[Any]], env: Any = None) -> None:
        self._own, self._method = own, MaskMethod.of(layers(env))

    @cached_property
    def _spaces(self) -> NetworkSpaces:
        return NetworkSpaces(self._own)

    def legal(self, index: int, obs: Any, info: Any) -> np.ndarray:
        """The actions that the agent at `index` may take now."""
        found = masks_in(obs, info, self._method, self._spaces.agents[index])
        rows = self._spaces.masks([index], [found])
        return self.everything() if rows is None else rows[0]

    def everything(self) -> np.ndarray:
        """The mask that allows every action."""
        return np.ones(self._spaces.mask_width, bool)


def takes_masks(predict: Any) -> bool:
    """Whether a model's `predict`, or a function in its place, takes `action_masks`."""
    try:
        return "action_masks" in inspect.signature(predict).parameters
    except ValueError:  # A built-in may have no signature.
        return False
