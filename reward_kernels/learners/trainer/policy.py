"""Whatever a training function returns, as a `Policy`."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from reward_kernels.core.errors import InputError, describe
from reward_kernels.envs.masks import joined_mask
from reward_kernels.interaction.task import Task
from reward_kernels.learners.trainer.adapters import Adapters
from reward_kernels.wrappers.views import by_agent

_FORMS = "Return a function from one observation to one action, an object with predict, or nothing."


def as_policy(returned: Any, task: Task, adapters: Adapters) -> "ReturnedPolicy | None":
    """The policy in `returned`, or None if it is something else, such as a list of losses."""
    is_by_agent = isinstance(returned, Mapping) and all(agent in returned for agent in task.agents)
    models = {agent: returned[agent] if is_by_agent else returned for agent in task.agents}
    if not all(callable(getattr(model, "predict", model)) for model in models.values()):
        return None
    env = by_agent(task.sample)
    actors = {a: _Actor(model, env.action_space(a), adapters) for a, model in models.items()}
    return ReturnedPolicy(returned, actors)


class ReturnedPolicy:
    """The policy that a training function returned.

    Attributes:
        model: What the function returned.
    """

    def __init__(self, model: Any, actors: Mapping[Any, "_Actor"]) -> None:
        self.model, self._actors = model, actors

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """The action of `agent`.

        Args:
            obs: The agent's observation, as the env gave it.
            info: The agent's info, which may hold its action mask.
            agent: Who acts. It may be left out where all agents act alike.
            deterministic: Passed on, if the model takes it. By default a model acts greedily, and
                a function as it does without the argument.
        """
        actor = next(iter(self._actors.values())) if agent is None else self._actors[agent]
        return actor(obs, info, agent, deterministic)

    def reset(self) -> None:
        """Begin an episode, which clears any memory."""
        for actor in self._actors.values():
            actor.reset()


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
            f"The policy that the training function returned gave {action!r}, which is no action "
            f"in {space}. {_FORMS}"
        )
    array = array.astype(space.dtype).reshape(space.shape)
    return array.item() if isinstance(space, gym.spaces.Discrete) else array
