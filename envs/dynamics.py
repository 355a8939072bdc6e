"""Finding out whether a table can stand in for an env."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from pettingzoo import AECEnv

from reward_kernels.envs.finite import Declared, Dynamics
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
    if getattr(layers[0], "render_mode", None) == "human":
        raise NeedsLiveEnv("the env renders each step")
    for layer in layers:
        name = type(layer).__name__
        if {"step", "reset"} & set(vars(layer)):
            raise NeedsLiveEnv(f"a method of this {name} was replaced")
        if "state_key" in vars(type(layer)):
            return Declared(layer, layers, agents, time_limit)
        if MiniGridState.knows(layer):
            return Declared(MiniGridState(layer), layers, agents, time_limit)
        if ToyText.knows(layer):
            return ToyText(layer)
        if type(layer) not in _TRANSPARENT:
            break
    raise NeedsLiveEnv(f"{name} does not declare its state")
