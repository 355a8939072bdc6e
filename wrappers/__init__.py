"""Wrappers that apply a `Reward` to each env interface. `shape` picks the right one."""

from importlib import import_module
from typing import Any

from reward_kernels.core.errors import require_sb3
from reward_kernels.wrappers.aec_env import ShapedAECEnv
from reward_kernels.wrappers.gymnasium_env import ShapedEnv
from reward_kernels.wrappers.parallel_env import ShapedParallelEnv
from reward_kernels.wrappers.shaping import FeatureReward, KernelReward, shape
from reward_kernels.wrappers.stack import set_weights
from reward_kernels.wrappers.vector_env import ShapedVectorEnv

__all__ = [
    "FeatureReward",
    "KernelReward",
    "ShapedAECEnv",
    "ShapedEnv",
    "ShapedParallelEnv",
    "ShapedVectorEnv",
    "set_weights",
    "shape",
]

_SB3_MODULES = {"ShapedVecEnv": "sb3_vec_env", "ShapedHerReplayBuffer": "sb3_her"}


def __getattr__(name: str) -> Any:
    """Imports the public classes for SB3 on first use, because they load torch."""
    if name not in _SB3_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_sb3(name)
    return getattr(import_module(f"{__name__}.{_SB3_MODULES[name]}"), name)
