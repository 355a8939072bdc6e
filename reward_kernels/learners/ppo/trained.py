"""The policy that `PPO` has learned, in each agent's own spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import unknown
from reward_kernels.envs.masks import masks_in
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.learners.ppo.model import Model
from reward_kernels.learners.ppo.policy import Actor


class PPOPolicy:
    """A trained network as a `Policy`. It takes raw observations, and normalises them itself.

    Attributes:
        model: The weights and the statistics.
        spaces: The agents' spaces.
        masked: Whether the env showed an action mask in training.
    """

    def __init__(self, model: Model, network: NetworkSpaces, masked: bool) -> None:
        self.model, self.spaces, self.masked = model, network, masked
        self._actor, self._alike = Actor(model, _global_generator()), network.alike

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.spaces, self.masked)

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """The action of `agent`.

        Args:
            obs: The agent's observation, as the env gave it.
            info: Its info. Only ``"action_mask"`` is read. If the env has an `action_masks`
                method, put its result there.
            agent: Who acts. It may be left out where all agents have the same spaces.
            deterministic: Whether to take the likeliest action. By default, continuous actions
                are the likeliest, and discrete ones are sampled with NumPy's global generator.
        """
        index, network = self._index(agent), self.spaces
        if deterministic is None:
            deterministic = isinstance(network.actions.space, spaces.Box)
        masks = network.masks([index], [masks_in(obs, info)]) if self.model.mask_width else None
        action = self._actor.predict(network.rows([index], [obs]), masks, deterministic)[0]
        return network.actions.decode(index, action if action.ndim else action.item())

    def reset(self) -> None:
        """Begin an episode. This policy has no memory, so nothing changes."""

    def encode(self, obs: Any, agent: Any = None) -> np.ndarray:
        """An observation of `agent` as the row that the network reads, before normalisation."""
        return self.spaces.rows([self._index(agent)], [obs])[0]

    def _index(self, agent: Any) -> int:
        if agent not in self.spaces.index and not (agent is None and self._alike):
            raise unknown("agent", agent, self.spaces.agents)
        return self.spaces.index.get(agent, 0)


def _global_generator() -> np.random.Generator:
    """A generator over the state that `np.random.seed` sets, as an evaluation does."""
    return np.random.Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]
