"""Stepping copies of a shaped env for a rollout. A slot is one agent in one copy."""

import abc
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.learners.run import EpisodeLog


class Player(Protocol):
    """What acts in the slots of one policy and is told the outcomes, as a `Rollout` is."""

    def act(
        self, observations: Any, slots: Any = None, masks: Any = None, states: Any = None
    ) -> np.ndarray: ...
    def reward(self, rewards: Any, slots: Any = None) -> None: ...
    def reward_and_act(self, rewards: np.ndarray, observations: np.ndarray) -> np.ndarray: ...
    def terminate(self, slots: Any = None) -> None: ...
    def truncate(self, observations: Any, slots: Any = None, states: Any = None) -> None: ...


class PolicySlots:
    """The slots of the agents that share a policy, and what those that act next are shown.

    Attributes:
        network: The agents' spaces.
        observations: A row for each slot that acts next.
        slots: Those slots, or None for all. Slot i is agent i % agents of copy i // agents.
        masks: Their masks, if any has one.
        masked: Whether there has been a mask so far.
        states: Their rows for a central critic, if there is one.
        state_boxes: Whether each column of `states` comes from a Box.
    """

    observations: np.ndarray
    slots: Any = None
    masks: np.ndarray | None = None
    states: np.ndarray | None = None

    def __init__(self, network: NetworkSpaces) -> None:
        self.network, self.masked, self.state_boxes = network, False, np.zeros(0, bool)
        self._is_discrete = isinstance(network.actions.space, spaces.Discrete)

    def set_masks(self, indices: Sequence[int], found: Sequence[Sequence[Any]]) -> None:
        """Take the masks that were `found` for the agents at `indices`."""
        self.masks = self.network.masks(indices, found)
        self.masked |= self.masks is not None

    def decoded(self, indices: Sequence[int], actions: np.ndarray) -> Any:
        """The shared actions, in the spaces of the agents at `indices`."""
        each, shared = actions.tolist() if self._is_discrete else actions, self.network.actions
        return each if shared.as_given else list(map(shared.decode, indices, each))


class Collector(abc.ABC):
    """Copies of a shaped env, which record their episodes and begin the next at once.

    Attributes:
        groups: The slots of each policy.
        steps: The env steps so far, over all copies.
    """

    def __init__(self, groups: Sequence[PolicySlots], log: EpisodeLog, copies: int) -> None:
        self.groups, self._log, self.copies, self.steps = groups, log, copies, 0

    @abc.abstractmethod
    def collect(self, players: Sequence[Player], steps: int) -> None:
        """Take `steps` steps in each copy, with a player for each of the `groups`."""
