"""Finding out whether a table can stand in for an env."""

import types
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from pettingzoo import AECEnv

from reward_kernels.envs.finite import Declared, Dynamics
from reward_kernels.envs.masks import MaskMethod
from reward_kernels.envs.minigrid import MiniGridState
from reward_kernels.envs.toy_text import ToyText
from reward_kernels.rewards.term import NeedsLiveEnv

# Wrappers that change nothing but the time limit, which a table keeps outside the state.
_TRANSPARENT = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def dynamics_of(layers: Sequence[Any], agents: Sequence[Any], time_limit: int | None) -> Dynamics:
    """The exact rules of the env whose `layers`, outermost first, are given.

    Raises:
        NeedsLiveEnv: Where they are not known to be exact.
    """
    if isinstance(layers[0], AECEnv):
        raise NeedsLiveEnv("the env is turn-based")
    if any(isinstance(layer, gym.vector.VectorEnv) for layer in layers):
        raise NeedsLiveEnv("the env is a vector env")
    if getattr(layers[0], "render_mode", None) == "human":
        raise NeedsLiveEnv("the env renders each step")
    for layer in layers:
        name = type(layer).__name__
        declares = "state_key" in vars(type(layer))
        known = type(layer) in _TRANSPARENT or MiniGridState.knows(layer) or ToyText.knows(layer)
        if {"step", "reset"} & set(vars(layer)) or (known and not declares and _patched(layer)):
            raise NeedsLiveEnv(f"a method of this {name} was replaced")
        if declares:
            return Declared(layer, layers, agents, time_limit)
        if MiniGridState.knows(layer):
            return Declared(MiniGridState(layer), layers, agents, time_limit)
        if ToyText.knows(layer):
            if MaskMethod.of(layers):
                raise NeedsLiveEnv("the table P omits the masks of action_masks")
            return ToyText(layer)
        if not known:
            break
    # A layer's name helps only where that layer hides rules that are known.
    if not any(map(_has_rules, layers)):
        name = "the env"
    raise NeedsLiveEnv(f"{'a wrapper' if name[0] == '_' else name} does not declare its state")


def _has_rules(layer: Any) -> bool:
    return hasattr(type(layer), "state_key") or MiniGridState.knows(layer) or ToyText.knows(layer)


def _patched(layer: Any) -> bool:
    """Whether a library's env or wrapper has a method that its library did not write."""
    for kind in type(layer).__mro__[:-1]:
        for name, member in vars(kind).items():
            if isinstance(member, types.FunctionType):
                home = member.__globals__.get("__name__")
                if name in vars(layer) or (home != kind.__module__ and name[:2] != "__"):
                    return True
            elif name in ("step", "reset"):
                return True
    return False
