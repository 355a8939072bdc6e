"""The policies that `PPO` has learned for several groups of agents, as one."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.learners.policy_files import SavedPolicy
from reward_kernels.learners.ppo.trained import PPOPolicy


class JointPolicy(SavedPolicy):
    """A `Policy` in which each agent acts with its own group's network.

    Its methods are those of a `PPOPolicy`, and each needs the `agent`.

    Attributes:
        policies: Each group's policy, by name. Each can also act and be saved alone.
    """

    kind = "joint PPO"

    def __init__(self, policies: Mapping[Any, PPOPolicy]) -> None:
        self.policies = policies
        self._by_agent = {agent: one for one in policies.values() for agent in one.spaces.agents}

    def __copy__(self) -> Self:
        return type(self)({name: copy.copy(one) for name, one in self.policies.items()})

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """The action of `agent`."""
        return self._of(agent)(obs, info, agent, deterministic)

    def reset(self) -> None:
        """Begin an episode, for every policy."""
        for policy in self.policies.values():
            policy.reset()

    def encode(self, obs: Any, agent: Any = None) -> np.ndarray:
        """An observation of `agent` as the row that its network reads, before normalisation."""
        return self._of(agent).encode(obs, agent)

    def decode(self, action: np.ndarray, agent: Any = None) -> Any:
        """An action that the network of `agent` chose, in that agent's action space."""
        return self._of(agent).decode(action, agent)

    def to_sb3(self, agent: Any = None) -> Any:
        """A Stable-Baselines3 model whose `predict` acts as the policy of `agent` does."""
        return self._of(agent).to_sb3()

    def _state(self) -> dict[str, Any]:
        return {"policies": {name: one._state() for name, one in self.policies.items()}}

    @classmethod
    def _restored(cls, file: Path, policies: Mapping[Any, Any]) -> Self:
        return cls({name: PPOPolicy._restored(file, **state) for name, state in policies.items()})

    def _of(self, agent: Any) -> PPOPolicy:
        if agent in self._by_agent:
            return self._by_agent[agent]
        if agent is None:
            example = next(iter(self._by_agent))
            raise InputError(
                f"These agents have {len(self.policies)} policies, so say which agent is meant, "
                f"as in agent={example!r}."
            )
        raise unknown("agent", agent, self._by_agent)
