"""What other libraries' wrappers do to rewards, steps and episode ends.

Classes are known by package and name, so that none of those libraries is imported for this.
"""

import copy
import functools
from typing import Any

import gymnasium as gym
import numpy as np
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


def is_nonlinear(layer: Any) -> bool:
    """Whether `layer` was given a function of the reward that does more than scale and shift it."""
    found = kinds(layer)
    if found & (_LAMBDAS | {"TransformReward"}):
        function = layer._change_reward_fn if found & _LAMBDAS else layer.func
    elif isinstance(layer, gym.RewardWrapper) and not _from_a_library(type(layer).reward):
        function = functools.partial(_reward_of_a_copy, layer)
    else:
        return False
    rewards = np.array([-1000.0, -1.5, 0.0, 0.25, 1000.0])
    try:
        with np.errstate(all="ignore"):
            results = np.array([function(reward) for reward in rewards], float)
            slopes = np.diff(results, axis=0).T / np.diff(rewards)
    except (TypeError, IndexError):  # It takes a list of rewards, which one number cannot test.
        return False
    except (ValueError, ArithmeticError):  # A linear function is defined everywhere.
        return True
    return not np.allclose(slopes, slopes[..., :1], rtol=1e-3)


def _reward_of_a_copy(layer: Any, reward: float) -> Any:
    """Applies a copy of a user's wrapper to `reward`, so that its state does not change."""
    try:
        return copy.deepcopy(layer, {id(layer.env): layer.env}).reward(reward)
    except AttributeError as error:  # It needs a step to have been taken, so it cannot be tested.
        raise TypeError from error


def is_frame_skip(layer: Any) -> bool:
    """Whether `layer` is one of the libraries' frame skips."""
    return bool(kinds(layer) & _FRAME_SKIPS)


def may_repeat_actions(layer: Any) -> bool:
    """Whether `layer` is a frame skip, or has a user's own `step`, which may be one."""
    if is_frame_skip(layer):
        return True
    return isinstance(layer, gym.Env | ParallelEnv) and not _from_a_library(type(layer).step)


def moves_episode_ends(layer: Any) -> bool:
    """Whether `layer` terminates where the env that it wraps plays on, or the reverse."""
    found = kinds(layer)
    if "AtariPreprocessing" in found:
        return layer.terminal_on_life_loss
    return bool(found & {"EpisodicLifeEnv", "MultiEpisodeEnv", "MultiEpisodeParallelEnv"})


def _from_a_library(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).partition(".")[0] in _LIBRARIES
