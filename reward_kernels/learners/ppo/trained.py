"""The policy that `PPO` has learned, in each agent's own spaces."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import require_sb3, unknown
from reward_kernels.envs.masks import masks_in
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.learners.policy_files import SavedPolicy
from reward_kernels.learners.ppo.frames import Frames
from reward_kernels.learners.ppo.model import ActorCritic, assign
from reward_kernels.learners.ppo.policy import Actor
from reward_kernels.learners.ppo.policy_options import PolicyOptions


class PPOPolicy(SavedPolicy):
    """A trained network as a `Policy`. It takes raw observations, and normalises them itself.

    Attributes:
        model: The weights and the statistics.
        spaces: The agents' spaces.
        masked: Whether the env showed an action mask in training.
    """

    kind = "PPO"

    def __init__(self, model: ActorCritic, network: NetworkSpaces, masked: bool) -> None:
        self.model, self.spaces, self.masked = model, network, masked
        self._actor, self._alike = Actor(model, _global_generator()), network.alike
        self._frames = Frames(len(network.agents), network.width, model.width // network.width)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.spaces, self.masked)

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """Chooses an action.

        Args:
            obs: The agent's observation, as the env gave it.
            info: Its info. Only ``"action_mask"`` is read. If the env has an `action_masks` method,
                put its result there.
            agent: The agent's name. It may be left out if all agents have the same spaces.
            deterministic: Whether to take the likeliest action. By default, continuous actions are
                the likeliest, and discrete ones are sampled with NumPy's global generator.

        Returns:
            The action, in the agent's own action space.
        """
        index, network = self._index(agent), self.spaces
        greedy = self._is_greedy(deterministic)
        masks = network.masks([index], [masks_in(obs, info)]) if self.model.mask_width else None
        action = self._actor.predict(self.encode(obs, agent)[None], masks, greedy)[0]
        return self.decode(action, agent)

    def for_copies(self, count: int, deterministic: bool | None) -> Callable[[Any, Any], Any]:
        """A function from a vector env's observations and masks to each copy's action."""
        network, indices = self.spaces, [0] * count
        frames = Frames(count, network.width, self.model.width // network.width)
        greedy = self._is_greedy(deterministic)

        def act(observations: Any, found: Any) -> list[Any]:
            rows = frames.push(network.encodings[0].rows(observations, True))
            masks = network.masks(indices, found) if self.model.mask_width else None
            return list(map(self.decode, self._actor.predict(rows, masks, greedy)))

        return act

    def reset(self) -> None:
        """Begin an episode. A policy that reads several frames forgets the earlier ones."""
        self._frames.clear()

    def encode(self, obs: Any, agent: Any = None) -> np.ndarray:
        """An observation of `agent` as the row that the network reads, before normalisation.

        Where the network reads several frames, each call adds one.
        """
        rows = self.spaces.rows([index := self._index(agent)], [obs])
        return (rows if rows.size == self.model.width else self._frames.push(rows, [index]))[0]

    def decode(self, action: np.ndarray, agent: Any = None) -> Any:
        """Converts the network's action to the agent's own action space.

        Args:
            action: The action that the network chose.
            agent: The agent's name. It may be left out if all agents have the same spaces.

        Returns:
            The action for the env.
        """
        action = action if action.ndim else action.item()
        return self.spaces.actions.decode(self._index(agent), action)

    def to_sb3(self, agent: Any = None) -> Any:
        """A Stable-Baselines3 model whose `predict` acts as this policy does.

        It takes raw observations and normalises them itself. Where SB3 cannot take the env's
        spaces, as with text, tuples, unequal agents, `one_hot` or `frames`, pass `encode(obs)`
        to it, and its action to `decode`.

        Args:
            agent: Whose policy to export. It is needed only where agents have different policies.

        Returns:
            A `stable_baselines3.PPO` or, if the env had masks, an `sb3_contrib.MaskablePPO`. It has
            no env, and SB3's default hyperparameters. SB3 has no central critic, so in place of one
            it has an untrained critic.

        Examples:
            >>> from reward_kernels import PPO, train
            >>> policy = train("CartPole-v1", None, PPO(steps=64, n_steps=64)).policy
            >>> obs = np.ones(4)
            >>> action, _ = policy.to_sb3().predict(obs, deterministic=True)
            >>> int(action) == policy(obs, deterministic=True)
            True
        """
        if agent is not None:
            self._index(agent)
        require_sb3("Exporting a policy")
        from reward_kernels.learners.ppo.export import exported

        return exported(self.model, self.spaces, self.masked)

    def _state(self) -> dict[str, Any]:
        model = self.model
        return {
            "own": self.spaces.own,
            "scale_images": self.spaces.scale_images,
            "one_hot": self.spaces.one_hot,
            "options": model.options._asdict(),
            "frames": model.width // self.spaces.width,
            "takes_masks": bool(model.mask_width),
            "masked": self.masked,
            "normalized": model.normalized,
            "normalized_states": model.normalized_states,
            "arrays": model.arrays(),
        }

    @classmethod
    def _restored(cls, file: Path, **state: Any) -> Self:
        network = NetworkSpaces(state["own"], state["scale_images"], state.get("one_hot", 0))
        states = state.get("normalized_states", ())  # Only a central critic has any.
        model = ActorCritic(
            PolicyOptions(**state["options"]),
            network.width * state.get("frames", 1),
            network.actions.space,
            np.random.default_rng(0),
            masked=state["takes_masks"],
            normalize=state["normalized"],
            state_width=len(states) or None,
            normalize_states=states,
        )
        assign(model.arrays(), state["arrays"])
        return cls(model, network, state["masked"])

    def _is_greedy(self, deterministic: bool | None) -> bool:
        """By default, only continuous actions are the likeliest ones."""
        is_continuous = isinstance(self.spaces.actions.space, spaces.Box)
        return is_continuous if deterministic is None else deterministic

    def _index(self, agent: Any) -> int:
        if agent not in self.spaces.index and not (agent is None and self._alike):
            raise unknown("agent", agent, self.spaces.agents)
        return self.spaces.index.get(agent, 0)


def _global_generator() -> np.random.Generator:
    """A generator over the state that `np.random.seed` sets, as an evaluation does."""
    return np.random.Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]
