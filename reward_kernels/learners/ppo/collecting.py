"""Stepping copies of a shaped env for a rollout. A slot is one agent in one copy."""

import abc
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.learners.run import EpisodeLog


class Player(Protocol):
    """What acts in the slots and is told the outcomes: a `Rollout`, or a router over several."""

    def act(self, observations: Any, slots: Any = None, masks: Any = None) -> np.ndarray: ...
    def reward(self, rewards: Any, slots: Any = None) -> None: ...
    def reward_and_act(self, rewards: np.ndarray, observations: np.ndarray) -> np.ndarray: ...
    def terminate(self, slots: Any = None) -> None: ...
    def truncate(self, observations: Any, slots: Any = None) -> None: ...


class Collector(abc.ABC):
    """Copies of a shaped env, which record their episodes and begin the next at once.

    Attributes:
        steps: The env steps so far, over all copies.
        observations: A row for each slot that acts next.
        slots: Those slots, or None for all. Slot i is agent i % agents of copy i // agents.
        masks: Their masks, if any has one.
        masked: Whether there has been a mask so far.
    """

    observations: np.ndarray
    slots: Any = None
    masks: np.ndarray | None = None

    def __init__(self, network: NetworkSpaces, log: EpisodeLog, copies: int) -> None:
        self._network, self._log, self.copies = network, log, copies
        self.steps, self.masked = 0, False
        self._is_discrete = isinstance(network.actions.space, spaces.Discrete)

    @abc.abstractmethod
    def collect(self, player: Player, steps: int) -> None:
        """Take `steps` steps in each copy."""

    def _set_masks(self, indices: Sequence[int], found: Sequence[Sequence[Any]]) -> None:
        self.masks = self._network.masks(indices, found)
        self.masked |= self.masks is not None

    def _decoded(self, indices: Sequence[int], actions: np.ndarray) -> Any:
        """The shared actions, in the spaces of the agents at `indices`."""
        each, shared = actions.tolist() if self._is_discrete else actions, self._network.actions
        return each if shared.as_given else list(map(shared.decode, indices, each))
