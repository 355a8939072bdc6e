"""`shape`, which picks the wrapper for an env, and its shortcuts for one term."""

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
    """Wraps an env so that its steps return the shaped reward.

    Every step reports ``info["env_reward"]``, the env's own reward, and
    ``info["reward_terms"]``, which sums to the shaped reward. If the env has entries under
    those keys, they move to ``own_env_reward`` and ``own_reward_terms``.

    Args:
        env: A Gymnasium env or vector env, an SB3 `VecEnv`, or a PettingZoo Parallel or AEC env.
        reward: The terms to add. With None, only the info keys are added.
        gamma: The learner's discount factor. It is required if the reward has a potential.
        info: With ``"nested"``, ``reward_terms`` is a dict. With ``"flat"``, every info, including
            that of a reset, has ``env_reward`` and one ``reward_terms/NAME`` for each term, as
            floats. TorchRL needs such fixed keys.

    Returns:
        An env with the same interface.

    Raises:
        InputError: If an argument does not fit the env, or the wrappers already around it.

    Examples:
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
    """Wraps an env to add one `Feature` to its reward.

    Args:
        env: Any env that `shape` takes.
        fn: A function of the `Transition`.
        weight: The weight of the feature.
        name: The term's name in ``info["reward_terms"]``. The default is the name of `fn`.

    Returns:
        An env with the same interface.

    Raises:
        InputError: If `env` cannot be shaped, or `fn` is not a function.

    Examples:
        >>> import gymnasium as gym
        >>> def pushed_left(t):
        ...     return t.action == 0
        >>> env = FeatureReward(gym.make("CartPole-v1"), pushed_left, weight=-0.25)
        >>> _ = env.reset(seed=0)
        >>> env.step(0)[4]["reward_terms"]
        {'env': 1.0, 'pushed_left': -0.25}
    """
    return shape(env, Reward({name or _name_for(env, fn, "feature"): Feature(fn, weight)}))


def KernelReward(
    env: Any, kernel: Function, *, gamma: float, weight: float = 1.0, name: str | None = None
) -> Any:
    """Wraps an env to add one kernel over states to its reward, as a `Potential`.

    Args:
        env: Any env that `shape` takes.
        kernel: A kernel, or any other function of the `State`.
        gamma: The learner's discount factor.
        weight: The weight of the kernel in the potential.
        name: The term's name in ``info["reward_terms"]``. The default is the function's name, or
            ``"kernel"`` if it has none.

    Returns:
        An env with the same interface.

    Raises:
        InputError: If `env` cannot be shaped, or an argument is invalid.

    Examples:
        >>> import gymnasium as gym
        >>> lake = gym.make("FrozenLake-v1", is_slippery=False)
        >>> env = KernelReward(lake, lambda s: s.obs % 4, gamma=0.5)
        >>> _ = env.reset(seed=0)
        >>> env.step(2)[4]["reward_terms"]
        {'env': 0.0, 'kernel': 0.5}
    """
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
