"""Reading an action mask from an observation, an info or an env's `action_masks` method."""

import functools
import inspect
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from reward_kernels.core.errors import InputError


class MaskMethod:
    """The `action_masks` method of an env, which sb3-contrib's MaskablePPO also reads.

    With several agents, it may take the agent, or return the masks by agent.
    """

    def __init__(self, layer: Any) -> None:
        self._layer = layer
        parameters = inspect.signature(layer.action_masks).parameters.values()
        self._takes_agent = any(
            one.default is one.empty and one.kind is one.POSITIONAL_OR_KEYWORD for one in parameters
        )

    @staticmethod
    def of(layers: Iterable[Any]) -> "MaskMethod | None":
        """Returns the method of the outermost of an env's `layers` that has one."""
        for layer in layers:
            defined = "action_masks" in vars(layer) or hasattr(type(layer), "action_masks")
            if defined and callable(layer.action_masks):
                return MaskMethod(layer)
        return None

    def __call__(self, agent: Hashable) -> Any:
        """The agent's mask in the env's present state, as an info would hold it."""
        layer = self._layer
        mask = layer.action_masks(agent) if self._takes_agent else layer.action_masks()
        if mask is None:
            return None
        space = layer.action_space
        if callable(space):
            space = space(agent)
            if isinstance(mask, Mapping):
                mask = mask[agent]
            elif np.ndim(mask) == 2 and not self._takes_agent:
                mask = mask[list(layer.possible_agents).index(agent)]
        elif agent is not None:
            space, mask = space[agent], mask if self._takes_agent else mask[agent]
        if isinstance(space, gym.spaces.MultiDiscrete | gym.spaces.MultiBinary):
            # The masks of the action's parts come joined end to end.
            sizes = np.broadcast_to(getattr(space, "nvec", 2), space.shape)
            joined = np.concatenate([np.ravel(part) for part in mask]).astype(np.int8)
            return tuple(np.split(joined, sizes.cumsum()[:-1]))
        return np.array(mask, np.int8)


def masks_in(
    obs: Any, info: Any, method: MaskMethod | None = None, agent: Hashable = None
) -> list[Any]:
    """The masks that the observation, the info and `method` hold, each as it was given."""
    masks = []
    if isinstance(obs, dict) and (mask := obs.get("action_mask")) is not None:
        masks.append(mask)
    if info and (mask := info.get("action_mask")) is not None:
        masks.append(mask)
    if method and (mask := method(agent)) is not None:
        masks.append(mask)
    return masks


def is_by_part(mask: object) -> bool:
    """Whether `mask` holds one mask for each part of the action."""
    return isinstance(mask, tuple) and np.ndim(mask[0]) > 0


def mask_of(
    obs: Any, info: Any, method: MaskMethod | None = None, agent: Hashable = None
) -> bytes | None:
    """The actions that the observation, the info and `method` all allow: a byte for each action.

    It is None where none of them has a mask.
    """
    allowed = None
    for mask in masks_in(obs, info, method, agent):
        if is_by_part(mask):
            mask = functools.reduce(np.logical_and.outer, mask)
        flags = np.asarray(mask, dtype=bool).ravel()
        if allowed is not None and len(allowed) != len(flags):
            raise InputError(
                f"The env has action masks of {len(allowed)} and {len(flags)} entries."
            )
        allowed = flags if allowed is None else allowed & flags
    return None if allowed is None else allowed.tobytes()


def joined_mask(obs: Any, info: Any) -> np.ndarray | None:
    """The legal actions as sb3-contrib reads them: one row, with an action's parts end to end."""
    rows = [np.hstack(mask).astype(bool) for mask in masks_in(obs, info)]
    return np.all(rows, axis=0) if rows else None


def with_mask(obs: Any, info: Any, method: MaskMethod | None, agent: Hashable = None) -> Any:
    """`info`, or a copy whose ``"action_mask"`` joins all three masks, if there is a `method`."""
    if method is None or not (masks := masks_in(obs, info, method, agent)):
        return info
    if all(map(is_by_part, masks)):
        parts = (np.all(part, axis=0).astype(np.int8) for part in zip(*masks, strict=True))
        return {**(info or {}), "action_mask": tuple(parts)}
    mask = mask_of(obs, info, method, agent) or b""
    return {**(info or {}), "action_mask": np.frombuffer(mask, np.int8).copy()}
