"""Reading the env's own reward from beneath wrappers that normalize or clip it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from reward_kernels.core.errors import InputError
from reward_kernels.wrappers import foreign
from reward_kernels.wrappers.layering import layers

Wrap = Callable[[Any], Any]


def expose_own_reward(env: Any, wrap: Wrap) -> None:
    """Makes `env` report ``env_reward`` from beneath any wrapper that normalizes or clips it.

    A clip cannot be undone, so `wrap` inserts a shaping wrapper with no terms under the innermost
    of these wrappers. It changes no reward. `env` must not be shaped yet.
    """
    if _expose_in_copies(env, partial(_expose_in_copy, wrap)):
        return
    if (conditioner := _innermost_conditioner(env)) is not None:
        conditioner.env = wrap(conditioner.env)


def _innermost_conditioner(env: Any) -> Any:
    found, redefined = None, False
    for layer in layers(env):
        # A clip whose result a user's function goes on to transform is part of that task.
        if foreign.normalizes(layer) or (foreign.clips(layer) and not redefined):
            found = layer
        redefined |= foreign.redefines_reward(layer)
    return found


def _expose_in_copy(wrap: Wrap, copy: Any) -> bool:
    expose_own_reward(copy, wrap)
    return _innermost_conditioner(copy) is not None


def _expose_in_copies(env: Any, expose: Callable[[Any], bool]) -> bool:
    """Returns whether `env` is a vector env whose copies rescale rewards and now report both."""
    *_, core = layers(env)
    kinds = foreign.kinds(core)
    if kinds & {"DummyVecEnv", "SyncVectorEnv"}:
        return sum(map(expose, core.envs)) > 0
    if "AgentVecEnv" in kinds:
        return any(core.apply(expose))
    if kinds & {"SubprocVecEnv", "AsyncVectorEnv"}:
        call = core.env_method if "SubprocVecEnv" in kinds else core.call
        stacks = "".join(call("__str__"))
        for name in sorted(foreign.NORMALIZERS | foreign.CLIPS):
            if f"<{name}<" in stacks:
                raise InputError(
                    f"The copies of this vector env are under {name} in other processes, so the "
                    "env's own reward cannot be read from here. Shape each copy, inside the "
                    "function that builds it."
                )
    return False
