"""The script's own wrappers that change observations or actions, and so belong to its policy."""

from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorActionWrapper, VectorObservationWrapper

from reward_kernels.core.errors import InputError

_CONVERTERS = gym.ObservationWrapper, gym.ActionWrapper
# An SB3 model applies these itself.
_APPLIED_BY_MODELS = ("VecNormalize", "VecTransposeImage")


def adapting(outside: Iterable[Any]) -> list[Any]:
    """Those of the wrappers around an env that change what a policy sees or gives."""
    found = []
    for layer in outside:
        inner = vars(layer).get("env", vars(layer).get("venv"))
        if inner is None or type(layer).__name__ in _APPLIED_BY_MODELS:
            continue
        spaces = [(one.observation_space, one.action_space) for one in (layer, inner)]
        converts = isinstance(layer, (*_CONVERTERS, VectorObservationWrapper, VectorActionWrapper))
        if converts or spaces[0] != spaces[1]:
            found.append(layer)
    return found


class Adapters:
    """Applies a training env's wrappers to the observations and actions of the plain env.

    Args:
        names: The wrappers' class names, innermost first.
        layers: The wrappers themselves, or none if they lived in another process.
    """

    def __init__(self, names: Sequence[str] = (), layers: Sequence[Any] = ()) -> None:
        self.names = names
        # A vector wrapper may hold its single-env form.
        self.layers = [vars(layer).get("wrapper", layer) for layer in layers]
        kinds = (*_CONVERTERS, gym.wrappers.vector.NormalizeObservation)
        usable = {n for n, one in zip(names, self.layers, strict=False) if isinstance(one, kinds)}
        self._lost = [name for name in names if name not in usable]

    def observation(self, obs: Any) -> Any:
        """`obs` as the training loop would have seen it. Running statistics stay as they are."""
        if self._lost:
            raise InputError(
                f"The returned policy was trained under {', '.join(self._lost)}, which cannot be "
                "applied to the env that evaluates it. Put that wrapper in the env factory, or "
                "return a policy(obs, info, agent) that acts on the env as the factory builds it."
            )
        for layer in self.layers:
            if hasattr(layer, "update_running_mean"):
                layer.update_running_mean = False
            if isinstance(layer, gym.ObservationWrapper):
                obs = layer.observation(obs)
            elif isinstance(layer, VectorObservationWrapper):
                obs = layer.observations(obs[None])[0]
        return obs

    def action_space(self, own: gym.Space) -> gym.Space:
        """The space in which the training loop acted, where the env has the space `own`."""
        return next((layer.action_space for layer in self._acting()), own)

    def action(self, action: Any) -> Any:
        """The training loop's `action` as the env would have received it."""
        for layer in self._acting():
            action = layer.action(action)
        return action

    def _acting(self) -> list[Any]:
        return [layer for layer in self.layers[::-1] if isinstance(layer, gym.ActionWrapper)]
