"""Wrappers that pay a `Reward` on each interface. They hold episode state, and no formulas."""

from reward_kernels.wrappers.gymnasium_env import ShapedEnv
from reward_kernels.wrappers.parallel_env import ShapedParallelEnv
from reward_kernels.wrappers.shaping import FeatureReward, KernelReward, shape

__all__ = ["FeatureReward", "KernelReward", "ShapedEnv", "ShapedParallelEnv", "shape"]
