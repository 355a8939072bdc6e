"""The greedy policies of Q tables and of populations."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from reward_kernels.core.errors import unknown
from reward_kernels.envs.population import PopulationEnv
from reward_kernels.learners.policy_files import SavedPolicy
from reward_kernels.mdp.views import View, situation
from reward_kernels.rewards.steps import as_key


class QPolicy(SavedPolicy):
    """The greedy policy of one Q table per agent. Ties go to the first action.

    Attributes:
        q: Each agent's values, with one row per situation in its view.
    """

    kind = "table"

    def __init__(self, views: Mapping[Any, View], q: Mapping[Any, np.ndarray]) -> None:
        self.views, self.q = views, q

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """Returns the greedy action, whatever `deterministic` is."""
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

    def _state(self) -> dict[str, Any]:
        fields = "actions", "rows", "masks", "masked_by_method"
        views = {one: {key: vars(view)[key] for key in fields} for one, view in self.views.items()}
        return {"views": views, "q": self.q}

    @classmethod
    def _restored(cls, file: Path, views: Any, q: Any) -> Self:
        restored = {agent: View.__new__(View) for agent in views}
        for agent, view in restored.items():
            vars(view).update(views[agent])
        return cls(restored, q)


class ArrayPolicy(SavedPolicy):
    """The greedy policy of each agent of a population. Ties go to the first action.

    Attributes:
        actions: The action for each state that has any, and each agent.
    """

    kind = "population"

    def __init__(self, env: PopulationEnv, greedy: np.ndarray) -> None:
        choices = np.asarray(env.population.choices)
        states = np.flatnonzero(choices)
        self.actions = greedy.reshape(len(states), -1)
        self._names: Sequence[Hashable] = env.population.names()
        self._rows: dict[Hashable, int] = {}
        situations = zip(env.observations(states), choices[states].tolist(), strict=True)
        for row, (obs, count) in enumerate(situations):
            self._rows[as_key(obs), count] = row
            self._rows.setdefault((as_key(obs), None), row)

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> int:
        """Returns the greedy action, whatever `deterministic` is."""
        if agent not in self._numbers:
            raise unknown("agent", agent, self._names[:31])
        mask = (info or {}).get("action_mask")
        row = self._rows.get((as_key(obs), None if mask is None else np.count_nonzero(mask)))
        return 0 if row is None else int(self.actions[row, self._numbers[agent]])

    def _state(self) -> dict[str, Any]:
        return {"actions": self.actions, "names": list(self._names), "rows": self._rows}

    @classmethod
    def _restored(cls, file: Path, actions: np.ndarray, names: Any, rows: Any) -> Self:
        policy = cls.__new__(cls)
        policy.actions, policy._names, policy._rows = actions, names, rows
        return policy

    @functools.cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {name: number for number, name in enumerate(self._names)}
