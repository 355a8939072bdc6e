"""What other libraries' wrappers do to rewards, steps and episode ends.

Classes are known by package and name, so that none of those libraries is imported for this.
"""

from typing import Any

import gymnasium as gym
from pettingzoo import ParallelEnv

_LIBRARIES = ("gymnasium", "stable_baselines3", "pettingzoo", "supersuit", "reward_kernels")

NORMALIZERS = frozenset({"NormalizeReward"})
CLIPS = frozenset({"ClipReward", "ClipRewardEnv", "ClipRewardV1", "ClipRewardParallelV1"})
_LAMBDAS = frozenset({"gym_reward_lambda", "aec_reward_lambda"})
_TRANSFORMS = _LAMBDAS | {"RewardWrapper", "VectorRewardWrapper"}
_FRAME_SKIPS = frozenset({
    "AtariPreprocessing", "MaxAndSkipObservation", "RepeatAction", "MaxAndSkipEnv",
    "FrameSkipV1", "FrameSkipParallelV1", "frame_skip_gym", "frame_skip_aec", "frame_skip_par",
})  # fmt: skip


def kinds(layer: Any) -> set[str]:
    """The names of the libraries' classes that `layer` is an instance of."""
    return {kind.__name__ for kind in type(layer).__mro__ if _from_a_library(kind)}


def normalizes(layer: Any) -> bool:
    """Whether `layer` scales rewards by their running statistics."""
    return bool(kinds(layer) & NORMALIZERS)


def clips(layer: Any) -> bool:
    """Whether `layer` clips rewards."""
    if kinds(layer) & _LAMBDAS:
        name = getattr(layer._change_reward_fn, "__qualname__", "")
        return name.startswith("clip_reward_v0.")
    return bool(kinds(layer) & CLIPS)


def redefines_reward(layer: Any) -> bool:
    """Whether `layer` applies a user's function to rewards, which makes it part of the task."""
    return bool(kinds(layer) & _TRANSFORMS) and not clips(layer)


def is_frame_skip(layer: Any) -> bool:
    """Whether `layer` is one of the libraries' frame skips."""
    return bool(kinds(layer) & _FRAME_SKIPS)


def may_repeat_actions(layer: Any) -> bool:
    """Whether `layer` is a frame skip, or has a user's own `step`, which may be one."""
    if is_frame_skip(layer):
        return True
    return isinstance(layer, gym.Env | ParallelEnv) and not _from_a_library(type(layer).step)


def ends_episodes_early(layer: Any) -> bool:
    """Whether `layer` reports a termination where the env that it wraps plays on."""
    found = kinds(layer)
    return "EpisodicLifeEnv" in found or (
        "AtariPreprocessing" in found and layer.terminal_on_life_loss
    )


def _from_a_library(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).partition(".")[0] in _LIBRARIES
