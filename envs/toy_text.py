"""The dynamics of Gymnasium's toy-text envs, read from their table `P`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from reward_kernels.envs.finite import Successor
from reward_kernels.rewards.term import NeedsLiveEnv

# Exact classes, whose `step` does nothing but draw from P.
_KNOWN = {
    "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv",
    "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv",
    "gymnasium.envs.toy_text.taxi.TaxiEnv",
}


class ToyText:
    """The `Dynamics` of FrozenLake, CliffWalking and Taxi."""

    stochastic = True

    def __init__(self, env: Any) -> None:
        if getattr(env, "fickle_passenger", False):
            raise NeedsLiveEnv("the table P omits the fickle passenger")
        self.env = env
        self._masks: dict[int, dict[str, Any]] = {}

    @staticmethod
    def knows(env: Any) -> bool:
        """Whether `env` is one of these, and not a subclass."""
        return f"{type(env).__module__}.{type(env).__qualname__}" in _KNOWN

    def same_as(self, other: Any) -> bool:
        """Whether another env has the same rules."""
        return (
            type(other) is type(self.env)
            and other.P == self.env.P
            and np.array_equal(other.initial_state_distrib, self.env.initial_state_distrib)
        )

    def starts(self) -> list[Successor]:
        probabilities = self.env.initial_state_distrib
        return [
            Successor(float(probabilities[state]), state, (state,), (self._info(state, 1),))
            for state in np.flatnonzero(probabilities).tolist()
        ]

    def reset(self, seed: int) -> Successor:
        state, info = self.env.reset(seed=seed)
        return Successor(1.0, state, (state,), (info,))

    def outcomes(self, key: Hashable, actions: Sequence[Any]) -> list[Successor]:
        return [
            Successor(p, int(to), (int(to),), (self._info(to, p),), (float(reward),), bool(ended))
            for p, to, reward, ended in self.env.P[key][actions[0]]
            if p > 0
        ]

    def endings(self, outcome: Successor) -> None:
        """No reward here depends on the time."""

    def _info(self, state: int, probability: float) -> dict[str, Any]:
        if state not in self._masks:
            mask = getattr(self.env, "action_mask", None)
            self._masks[state] = {"action_mask": mask(state)} if mask else {}
        return {"prob": probability, **self._masks[state]}
