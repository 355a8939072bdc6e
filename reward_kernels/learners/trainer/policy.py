"""Whatever a training function returns, as a `Policy`."""

import inspect
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np

from reward_kernels.core.errors import InputError, describe, unknown
from reward_kernels.envs.masks import joined_mask
from reward_kernels.interaction.task import Task
from reward_kernels.learners.policy_files import SavedPolicy
from reward_kernels.learners.trainer.adapters import Adapters
from reward_kernels.learners.trainer.pickling import dumps, loads
from reward_kernels.wrappers.views import by_agent

_FORMS = "Return a function from one observation to one action, an object with predict, or nothing."


def as_policy(returned: Any, task: Task, adapters: Adapters) -> "ReturnedPolicy | None":
    """The policy in `returned`, or None if it is something else, such as a list of losses."""
    models = _by_agent(returned, task.agents)
    if not all(callable(getattr(model, "predict", model)) for model in models.values()):
        return None
    env = by_agent(task.sample)
    return ReturnedPolicy(returned, {agent: env.action_space(agent) for agent in models}, adapters)


def _by_agent(returned: Any, agents: Collection[Any]) -> dict[Any, Any]:
    has_each = isinstance(returned, Mapping) and all(agent in returned for agent in agents)
    return {agent: returned[agent] if has_each else returned for agent in agents}


class ReturnedPolicy(SavedPolicy):
    """The policy that a training function returned. Its file holds a pickle of that.

    Attributes:
        model: What the function returned.
    """

    kind = "Trainer"

    def __init__(self, model: Any, spaces: Mapping[Any, gym.Space], adapters: Adapters) -> None:
        self.model, self._spaces, self._adapters = model, spaces, adapters
        self._actors = {
            agent: _Actor(own, spaces[agent], adapters)
            for agent, own in _by_agent(model, spaces).items()
        }

    def __copy__(self) -> Self:
        return type(self)(self.model, self._spaces, self._adapters)

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """Chooses an action.

        Args:
            obs: The agent's observation, as the env gave it.
            info: The agent's info, which may hold its action mask.
            agent: The agent's name. It may be left out if all agents act alike.
            deterministic: Passed on, if the model takes it. By default a model acts greedily, and a
                function as it does without the argument.

        Returns:
            The action.
        """
        if agent is not None and agent not in self._actors:
            raise unknown("agent", agent, self._actors)
        actor = next(iter(self._actors.values())) if agent is None else self._actors[agent]
        return actor(obs, info, agent, deterministic)

    def reset(self) -> None:
        """Begin an episode, which clears any memory."""
        for actor in self._actors.values():
            actor.reset()

    def _state(self) -> dict[str, Any]:
        held = self.model, self._spaces, self._adapters.names, self._adapters.layers
        return {"pickled": np.frombuffer(dumps(held), np.uint8)}

    @classmethod
    def _restored(cls, file: Path, pickled: np.ndarray) -> Self:
        model, spaces, names, layers = loads(pickled.tobytes())
        return cls(model, spaces, Adapters(names, layers))


class _Actor:
    """One agent's use of a model, with that agent's recurrent state."""

    def __init__(self, model: Any, space: gym.Space, adapters: Adapters) -> None:
        self._model = model
        self._is_model = hasattr(model, "predict")
        self._act = model.predict if self._is_model else model
        try:
            self._takes = list(inspect.signature(self._act).parameters)
        except ValueError:  # A built-in, such as a dict's __getitem__, may have no signature.
            self._takes = []
        self._adapters = Adapters() if {"info", "agent"} <= set(self._takes) else adapters
        self._space = self._adapters.action_space(space)
        self._normalizer = getattr(model, "get_vec_normalize_env", lambda: None)()
        self._state: Any = None

    def reset(self) -> None:
        self._state = None
        getattr(self._model, "reset", lambda: None)()

    def __call__(self, obs: Any, info: Any, agent: Any, deterministic: bool | None) -> Any:
        offered = {"info": info, "agent": agent}
        if self._is_model:
            offered |= {"state": self._state, "deterministic": deterministic in (None, True)}
        elif deterministic is not None:
            offered["deterministic"] = deterministic
        if "action_masks" in self._takes:
            offered["action_masks"] = joined_mask(obs, info)
        obs = self._adapters.observation(obs)
        if self._normalizer:
            obs = self._normalizer.normalize_obs(obs)
        given = {name: offered[name] for name in self._takes[1:] if name in offered}
        try:
            action = self._act(obs, **given)
        except Exception as error:
            raise InputError(
                f"The policy that the training function returned raised {describe(error)}. {_FORMS}"
            ) from error
        is_pair = self._is_model and isinstance(action, tuple) and len(action) == 2
        if is_pair and not isinstance(self._space, gym.spaces.Tuple):
            action, self._state = action
        return self._adapters.action(_in_space(action, self._space))


def _in_space(action: Any, space: gym.Space) -> Any:
    """An action that may be a tensor or a batch of one, in the form that the env expects."""
    if space.shape is None:
        return action
    array = np.asarray(action.tolist() if hasattr(action, "tolist") else action)
    if array.dtype.kind not in "biuf" or array.size != np.prod(space.shape):
        raise InputError(
            f"The policy that the training function returned gave {action!r}, which is not an "
            f"action in {space}. {_FORMS}"
        )
    array = array.astype(space.dtype).reshape(space.shape)
    return array.item() if isinstance(space, gym.spaces.Discrete) else array
