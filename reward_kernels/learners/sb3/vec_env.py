"""The SB3 `VecEnv` that `to_sb3` returns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from reward_kernels.interaction.copies import Copies
from reward_kernels.interaction.processes import CopiesInProcesses
from reward_kernels.learners.sb3.policy import SB3Policy
from reward_kernels.wrappers.layering import (
    call_method,
    get_attribute,
    is_wrapped,
    layers,
    set_attribute,
)

_MASKS = "action_masks"


class AgentVecEnv(VecEnv):
    """Copies of an env, with one slot for each agent of each copy. `to_sb3` builds it.

    `get_attr`, `set_attr` and `env_method` reach through wrappers. They act once on each env that
    `indices` selects, and return one result for each slot.

    Args:
        copies: The copies of the env.

    Attributes:
        slot_agents: The agent in each slot.
        slot_envs: The number of the env that each slot belongs to.
    """

    # SB3 assigns this attribute, but the copies keep it up to date themselves.
    reset_infos: Any = property(lambda self: self._copies.reset_infos(), lambda self, _: None)

    def __init__(self, copies: Copies | CopiesInProcesses) -> None:
        self._copies, games = copies, copies.agents
        self.slot_agents = [agent for agents in games for agent in agents]
        self.slot_envs = [game for game, agents in enumerate(games) for _ in agents]
        self._width, spaces = len(games[0]), copies.spaces
        super().__init__(len(self.slot_agents), spaces.observations.space, spaces.actions.space)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seeds the next `reset`. Each env gets a hash of `seed` and its own index.

        Args:
            seed: The seed, or None for a random one.

        Returns:
            The seed of each slot's env.
        """
        drawn = np.random.SeedSequence(seed).generate_state(len(self._copies.agents)).tolist()
        # Some envs take only signed 32-bit seeds, and evaluations use the upper half of those.
        self._seeds = [drawn[game] % 2**30 for game in self.slot_envs]
        return self._seeds

    def reset(self) -> VecEnvObs:
        pairs = zip(self._seeds, self._options, strict=True)
        starts = [(seed, options or None) for seed, options in pairs]
        self._reset_seeds()
        self._reset_options()
        return self._copies.reset(starts[:: self._width])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> VecEnvStepReturn:
        return self._copies.step(self._actions)

    def close(self) -> None:
        self._copies.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        # SB3 asks for the render mode, which a PettingZoo env need not have.
        default = (None,) if attr_name == "render_mode" else ()
        return self.apply(lambda env: get_attribute(env, attr_name, *default), indices)

    def has_attr(self, attr_name: str) -> bool:
        if attr_name == _MASKS:
            return True
        return all(self.apply(lambda env: any(hasattr(x, attr_name) for x in layers(env))))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.apply(partial(set_attribute, name=attr_name, value=value), indices)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == _MASKS:
            masks = self.action_masks()
            return [masks[slot] for slot in self._get_indices(indices)]
        return self.apply(partial(call_method, name=method_name, args=args, kwargs=kwargs), indices)

    def action_masks(self) -> np.ndarray:
        """Returns each slot's legal actions for MaskablePPO. An idle slot may take any action."""
        return self._copies.masks()

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return self.apply(partial(is_wrapped, kind=wrapper_class), indices)

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.env_method("render")[:: self._width]

    def policy(self, model: BaseAlgorithm) -> SB3Policy:
        """Turns a model that was trained on this vector env into a policy for the original env.

        Args:
            model: The SB3 model.

        Returns:
            A ``policy(obs, info, agent)`` that works in each agent's own spaces.
        """
        return SB3Policy(model, self._copies.spaces)

    def apply(self, function: Callable[[Any], Any], indices: VecEnvIndices = None) -> list[Any]:
        """Calls a function once on each env, in the process that holds that env.

        Args:
            function: A function of one env.
            indices: The slots whose envs to visit. The default is all.

        Returns:
            The result for each slot.
        """
        games = [self.slot_envs[slot] for slot in self._get_indices(indices)]
        wanted = sorted(set(games))
        answers = dict(zip(wanted, self._copies.apply(function, wanted), strict=True))
        return [answers[game] for game in games]
