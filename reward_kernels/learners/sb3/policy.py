"""A trained SB3 model that acts in each agent's own spaces."""

import io
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from reward_kernels.core.errors import unknown
from reward_kernels.core.serialization import import_path, imported
from reward_kernels.interaction.padding import SharedSpaces
from reward_kernels.interaction.slot_masks import SlotMasks, takes_masks
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.learners.policy_files import SavedPolicy


class SB3Policy(SavedPolicy):
    """A trained SB3 model as a `Policy` that acts in each agent's own spaces.

    Args:
        model: The SB3 model, which uses the padded spaces that the agents share. If it trained
            under a `VecNormalize`, the policy normalises observations for it.
        shared: The conversion between each agent's spaces and the shared ones.

    Attributes:
        evaluation_deterministic: Whether it acts greedily in an `Evaluation` that leaves the choice
            open. Only a policy gradient over discrete actions samples.
    """

    kind = "SB3"

    def __init__(self, model: Any, shared: SharedSpaces) -> None:
        self.model, self._shared = model, shared
        self._loaded: dict[Any, Any] = {}
        self._masks = SlotMasks(shared.own) if takes_masks(model.predict) else None
        self._memory: dict[int, Any] = {}
        continuous = isinstance(model.action_space, spaces.Box)
        self.evaluation_deterministic = continuous or not isinstance(model, OnPolicyAlgorithm)

    def __copy__(self) -> Self:
        twin = type(self)(self.model, self._shared)
        twin._loaded = self._loaded
        return twin

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """Chooses an action.

        Args:
            obs: The agent's observation, as the env gave it.
            info: The agent's info, which may hold the action mask for MaskablePPO.
            agent: The agent's name. It may be left out if all agents have the same spaces.
            deterministic: False samples an action, as in training. By default it is the best one.

        Returns:
            The action, in the agent's own action space.
        """
        shared = self._shared
        alike = shared.observations.as_given and shared.actions.as_given
        if agent not in shared.index and not (agent is None and alike):
            raise unknown("agent", agent, shared.agents)
        index = shared.index.get(agent, 0)
        encoded = self._normalized(shared.observations.encode(index, obs))
        options = {"action_masks": self._masks.legal(index, obs, info)} if self._masks else {}
        action = self._predict(index, encoded, deterministic in (None, True), options)
        return shared.actions.decode(index, action if action.ndim else action.item())

    def reset(self) -> None:
        """Begin an episode, which clears each agent's state in a recurrent policy."""
        self._memory.clear()

    @property
    def _statistics(self) -> dict[Any, Any]:
        """The statistics of the model's `VecNormalize`, or else those loaded from a file."""
        return _statistics_of(self.model.get_vec_normalize_env()) or self._loaded

    def _normalized(self, obs: Any, key: Any = None) -> Any:
        if isinstance(obs, dict):
            return {name: self._normalized(part, name) for name, part in obs.items()}
        if key not in (statistics := self._statistics):
            return obs
        mean, deviation, limit = statistics[key]
        return np.clip((obs - mean) / deviation, -limit, limit).astype(np.float32)

    def _state(self) -> dict[str, Any]:
        # A subclass from a script has no import path, and is loaded as the class that it extends.
        algorithm = next(filter(None, map(import_path, type(self.model).__mro__)))
        return {"algorithm": algorithm, "own": self._shared.own, "statistics": self._statistics}

    def _begin_file(self, file: io.BytesIO) -> None:
        self.model.save(file)

    @classmethod
    def _restored(cls, file: Path, algorithm: str, own: Any, statistics: Any) -> Self:
        with GlobalGenerators(0).swapped_in():  # Loading seeds them.
            model = imported(algorithm).load(io.BytesIO(file.read_bytes()), device="cpu")
        policy = cls(model, SharedSpaces(own))
        policy._loaded = statistics
        return policy

    def _predict(self, index: int, obs: Any, deterministic: bool, options: Any) -> np.ndarray:
        model = self.model
        # DQN's own predict would explore with the generator that its training goes on to use.
        if hasattr(model, "exploration_rate") and not deterministic:
            if np.random.random() < model.exploration_rate:
                return np.array(np.random.randint(self._shared.actions.space.n))
            deterministic = True
        action, self._memory[index] = model.predict(
            obs, state=self._memory.get(index), deterministic=deterministic, **options
        )
        return action


def _statistics_of(normalizer: Any) -> dict[Any, tuple[np.ndarray, np.ndarray, float]]:
    """A `VecNormalize`'s present mean, deviation and limit, by key or for the whole under None."""
    if normalizer is None or not normalizer.norm_obs:
        return {}
    running = normalizer.obs_rms
    return {
        key: (one.mean.copy(), np.sqrt(one.var + normalizer.epsilon), normalizer.clip_obs)
        for key, one in (running if isinstance(running, dict) else {None: running}).items()
    }
