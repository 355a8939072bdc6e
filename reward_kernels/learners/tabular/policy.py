"""The greedy policy of Q tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reward_kernels.core.errors import unknown
from reward_kernels.mdp.views import View, situation


class QPolicy:
    """The greedy policy of one Q table per agent. Of tied actions it takes the first.

    Attributes:
        q: Each agent's values, with one row per situation in its view.
    """

    def __init__(self, views: Mapping[Any, View], q: Mapping[Any, np.ndarray]) -> None:
        self.views, self.q = views, q

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """The greedy action, whatever `deterministic` is."""
        if agent is None and len(self.views) == 1:
            (agent,) = self.views
        if agent not in self.views:
            raise unknown("agent", agent, self.views)
        view, q = self.views[agent], self.q[agent]
        seen, mask = key = situation(obs, info)
        row = view.rows.get(key)
        if row is None and (any(view.masks) if mask is None else view.masked_by_method):
            row = view.narrower_row(seen, mask)
        if row is not None and row < len(q):
            return view.actions[int(q[row].argmax())]
        return view.actions[max(mask.find(1), 0) if isinstance(mask, bytes) else 0]

    def reset(self) -> None:
        """Begin an episode. The policy has no memory, so this does nothing."""
