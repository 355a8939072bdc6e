"""A trained SB3 model that acts in each agent's own spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from reward_kernels.core.errors import unknown
from reward_kernels.interaction.padding import SharedSpaces


class SB3Policy:
    """A trained model as a `Policy`, in each agent's own spaces.

    Attributes:
        model: The SB3 model, which takes and gives the spaces that the agents share.
        evaluation_deterministic: How it acts in an `Evaluation` that leaves the choice to it. Only
            a policy gradient over discrete actions samples.
    """

    def __init__(self, model: Any, shared: SharedSpaces) -> None:
        self.model, self._shared = model, shared
        continuous = isinstance(model.action_space, spaces.Box)
        self.evaluation_deterministic = continuous or not isinstance(model, OnPolicyAlgorithm)

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """The action of `agent`.

        Args:
            obs: The agent's observation, as the env gave it.
            info: Not used.
            agent: Who acts. It may be left out where all agents have the same spaces.
            deterministic: False samples an action, as in training. By default it is the best one.
        """
        shared = self._shared
        alike = shared.observations.as_given and shared.actions.as_given
        if agent not in shared.index and not (agent is None and alike):
            raise unknown("agent", agent, shared.agents)
        index = shared.index.get(agent, 0)
        encoded = shared.observations.encode(index, obs)
        action = self._predict(encoded, deterministic in (None, True))
        return shared.actions.decode(index, action if action.ndim else action.item())

    def reset(self) -> None:
        """Begin an episode. This policy has no memory, so nothing changes."""

    def _predict(self, obs: Any, deterministic: bool) -> np.ndarray:
        model = self.model
        # DQN's own predict would explore with the generator that its training goes on to use.
        if isinstance(model, DQN) and not deterministic:
            if np.random.random() < model.exploration_rate:
                return np.array(np.random.randint(self._shared.actions.space.n))
            deterministic = True
        return model.predict(obs, deterministic=deterministic)[0]
