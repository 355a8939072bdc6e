"""`shape`, which picks the wrapper for an env, and its one-term forms."""

import itertools
import sys
from types import ModuleType
from typing import Any

from reward_kernels.core.errors import InputError
from reward_kernels.rewards.feature import Feature
from reward_kernels.rewards.potential import Potential
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.term import Function
from reward_kernels.wrappers.info_keys import InfoForm
from reward_kernels.wrappers.stack import summarise, visit, wrapper_for


def shape(
    env: Any, reward: Reward | None, *, gamma: float | None = None, info: InfoForm = "nested"
) -> Any:
    """Wrap `env` so that its steps return the shaped `reward`.

    Every step reports ``info["env_reward"]``, the env's own reward, and
    ``info["reward_terms"]``, which sums to the shaped reward. If the env has entries under
    those keys, they move to ``own_env_reward`` and ``own_reward_terms``.

    Args:
        env: A Gymnasium env or vector env, an SB3 `VecEnv`, or a PettingZoo Parallel or AEC env.
        reward: The terms to add. With None, only the info keys are added.
        gamma: The learner's discount. Required where there is a potential.
        info: With ``"flat"``, every info, at a reset too, has ``env_reward`` and one
            ``reward_terms/NAME`` for each term, as floats. TorchRL needs such fixed keys.

    Returns:
        An env with the same interface.

    Raises:
        InputError: If an argument does not fit the env, or the wrappers already around it.

    >>> import gymnasium as gym
    >>> from reward_kernels import Constant
    >>> hurry = Reward({"hurry": Feature(Constant(), weight=-0.1)})
    >>> env = shape(gym.make("FrozenLake-v1"), hurry)
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[4]["reward_terms"]
    {'env': 0.0, 'hurry': -0.1}
    """
    return _checked_wrapper(env)(env, reward, gamma=gamma, info=info)


def FeatureReward(env: Any, fn: Function, weight: float = 1.0, *, name: str | None = None) -> Any:
    """`shape` with one `Feature`, named after `fn` unless a `name` is given."""
    return shape(env, Reward({name or _name_for(env, fn, "feature"): Feature(fn, weight)}))


def KernelReward(
    env: Any, kernel: Function, *, gamma: float, weight: float = 1.0, name: str | None = None
) -> Any:
    """`shape` with one kernel over states, as a `Potential`."""
    term = Potential(kernel, weight)
    return shape(env, Reward({name or _name_for(env, kernel, "kernel"): term}), gamma=gamma)


def _checked_wrapper(env: Any) -> Any:
    if wrapper := wrapper_for(env):
        return wrapper
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")
    if sb3 and isinstance(env, sb3.VecEnv):
        from reward_kernels.wrappers.sb3_vec_env import ShapedVecEnv

        return ShapedVecEnv
    unbuilt = isinstance(env, str | ModuleType) or callable(env)
    hint = " Build the env first." if unbuilt else ""
    raise InputError(
        f"Cannot shape {env!r}: it must be a Gymnasium env or vector env, an SB3 VecEnv, or a "
        f"PettingZoo Parallel or AEC env.{hint}"
    )


def _name_for(env: Any, fn: Function, stem: str) -> str:
    """The function's own name or, if it has none, the first numbered one that is free."""
    if (name := getattr(fn, "__name__", "")).isidentifier():
        return name
    taken = {name for below in visit(env, summarise) for name in below.terms}
    numbered = (f"{stem}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([stem], numbered) if name not in taken)
