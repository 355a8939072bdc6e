"""What one network reads and writes for a group of agents: rows, masks and shared actions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError
from reward_kernels.core.spaces import leaves
from reward_kernels.envs.masks import is_by_part
from reward_kernels.interaction.encoding import Encoding
from reward_kernels.interaction.padding import Actions, option_counts


class NetworkSpaces:
    """The spaces of agents that share a network. Shorter rows and masks are padded with zeros.

    Args:
        own: Each agent's observation space and action space.
        scale_images, one_hot: See `Encoding`.

    Attributes:
        encodings: Each agent's encoding. Agents with equal spaces share one.
        width: The length of a row.
        mask_width: The length of a mask, or 0 if the shared actions are continuous.
    """

    def __init__(
        self,
        own: Mapping[Hashable, Sequence[Any]],
        scale_images: bool = True,
        one_hot: int = 0,
    ) -> None:
        self.one_hot = one_hot
        self.own, self.agents, self.scale_images = own, list(own), scale_images
        self.index = {agent: index for index, agent in enumerate(own)}
        self._distinct: list[Encoding] = []
        self.encodings = [self._encoding(seen) for seen, _ in own.values()]
        self.width = max(encoding.width for encoding in self._distinct)
        self.actions = Actions([action_space for _, action_space in own.values()])
        is_continuous = isinstance(self.actions.space, spaces.Box)
        self._options = np.zeros(0, int) if is_continuous else option_counts(self.actions.space)
        self.mask_width = int(self._options.sum())
        self._layouts: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @property
    def alike(self) -> bool:
        """Whether all agents have the same spaces."""
        actions = self.actions.own
        return len(self._distinct) == 1 and all(space == actions[0] for space in actions)

    def box_columns(self) -> np.ndarray:
        """Whether each column comes from a Box, for any of the agents."""
        found = np.zeros(self.width, bool)
        for encoding in self._distinct:
            found[: encoding.width] |= encoding.box_columns()
        return found

    def rows(self, indices: Sequence[int], observations: Sequence[Any]) -> np.ndarray:
        """A new matrix with the observation of the agent at each of `indices`."""
        if len(self._distinct) == 1:
            return self._distinct[0].rows(observations)
        rows = np.zeros((len(indices), self.width), np.float32)
        for encoding in self._distinct:
            if chosen := [i for i, one in enumerate(indices) if self.encodings[one] is encoding]:
                rows[chosen, : encoding.width] = encoding.rows([observations[i] for i in chosen])
        return rows

    def masks(self, indices: Sequence[int], found: Sequence[Sequence[Any]]) -> np.ndarray | None:
        """What all masks `found` for each agent allow, with the action's parts end to end.

        It is None if there is no mask, or the actions are continuous.
        """
        if not (self.mask_width and any(found)):
            return None
        allowed = np.ones((len(indices), self.mask_width), bool)
        for row, index, masks in zip(allowed, indices, found, strict=True):
            if masks:
                columns, padding = self._layouts.get(index) or self._layout(index)
                flags = self._joined(index, masks[0], len(columns))
                for mask in masks[1:]:
                    flags = flags & self._joined(index, mask, len(columns))
                if len(flags) == len(row):
                    row[:] = flags
                else:
                    row[columns], row[padding] = flags, False
        return allowed

    def _encoding(self, space: Any) -> Encoding:
        for known in self._distinct:
            if known.space is space or known.space == space:
                return known
        self._distinct.append(Encoding(space, self.scale_images, self.one_hot))
        return self._distinct[-1]

    def _layout(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns of an agent's own options, and those that pad the parts of its action."""
        counts = np.concatenate([option_counts(part) for part in leaves(self.actions.own[index])])
        starts = self._options.cumsum() - self._options
        own = np.concatenate([at + np.arange(n) for at, n in zip(starts, counts, strict=False)])
        padding = np.setdiff1d(np.arange(self._options[: len(counts)].sum()), own)
        self._layouts[index] = own, padding
        return own, padding

    def _joined(self, index: int, mask: Any, size: int) -> np.ndarray:
        flags = np.asarray(np.concatenate(mask) if is_by_part(mask) else mask, bool).ravel()
        if len(flags) != size:
            raise InputError(
                f"An action mask has {len(flags)} entries, but {self.actions.own[index]} needs "
                f"{size}: one for each option of each part of the action."
            )
        return flags
