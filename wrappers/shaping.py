"""`shape`, which picks the wrapper for an env, and its one-term forms."""

import itertools
from typing import Any

import gymnasium as gym
from pettingzoo import ParallelEnv

from reward_kernels.errors import InputError
from reward_kernels.rewards.feature import Feature
from reward_kernels.rewards.potential import Potential
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.term import Function
from reward_kernels.wrappers.gymnasium_env import ShapedEnv
from reward_kernels.wrappers.parallel_env import ShapedParallelEnv
from reward_kernels.wrappers.stack import shaped_layers


def shape(env: Any, reward: Reward, *, gamma: float | None = None) -> Any:
    """Wrap `env` so that it pays `reward`.

    Every step reports ``info["env_reward"]``, the env's own reward, and
    ``info["reward_terms"]``, which sums to the reward paid.

    Args:
        gamma: The learner's discount. Required where there is a potential.

    >>> from reward_kernels import Constant
    >>> hurry = Reward({"hurry": Feature(Constant(), weight=-0.1)})
    >>> env = shape(gym.make("FrozenLake-v1"), hurry)
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[4]["reward_terms"]
    {'env': 0.0, 'hurry': -0.1}
    """
    if isinstance(env, gym.Env):
        return ShapedEnv(env, reward, gamma=gamma)
    if isinstance(env, ParallelEnv):
        return ShapedParallelEnv(env, reward, gamma=gamma)
    raise InputError(f"Cannot shape {env!r}: it must be a Gymnasium or PettingZoo Parallel env.")


def FeatureReward(env: Any, fn: Function, weight: float = 1.0, *, name: str | None = None) -> Any:
    """`shape` with one `Feature`, named after `fn` unless a `name` is given."""
    return shape(env, Reward({name or _name_for(env, fn, "feature"): Feature(fn, weight)}))


def KernelReward(
    env: Any, kernel: Function, *, gamma: float, weight: float = 1.0, name: str | None = None
) -> Any:
    """`shape` with one kernel over states, paid as a `Potential`."""
    term = Potential(kernel, weight)
    return shape(env, Reward({name or _name_for(env, kernel, "kernel"): term}), gamma=gamma)


def _name_for(env: Any, fn: Function, stem: str) -> str:
    """The function's own name or, if it has none, the first numbered one that is free."""
    if (name := getattr(fn, "__name__", "")).isidentifier():
        return name
    taken = {name for layer in shaped_layers(env) for name, _ in layer.shaping.all_terms()}
    numbered = (f"{stem}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem], numbered) if name not in taken)
