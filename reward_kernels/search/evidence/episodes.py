"""Playing an episode, in a form that can be stored and played again."""

import json
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from reward_kernels.interaction.playing import Turn, rounds

# A reset's seed, and as JSON the actions in the order in which the agents took them.
Episode = tuple[int, str]
# The actions of the agents whose turn it is, or None to stop.
Actor = Callable[[list[Turn]], list[Any] | None]


def play(env: Any, seed: int, actor: Actor, taken: list[Any]) -> Iterator[Turn]:
    """Every turn of an episode. `taken` gets the actions of each step that the env completes."""
    actions: dict[Hashable, Any] = {}
    chosen: list[Any] = []
    for turns in rounds(env, seed, actions, as_listed=True):
        taken += chosen
        yield from turns
        acting = [turn for turn in turns if not turn.over]
        if (answer := actor(acting) if acting else []) is None:
            return
        chosen = answer
        for turn, action in zip(acting, chosen, strict=True):
            actions[turn.agent] = _in_space(action, env.action_space(turn.agent))


def stored(seed: int, taken: list[Any]) -> Episode:
    """An episode as text, from the actions that `play` collected."""
    return seed, json.dumps(taken, default=lambda array: array.tolist(), separators=(",", ":"))


def repeating(text: str) -> Actor:
    """An actor that takes the actions of a stored episode."""
    actions = iter(json.loads(text))

    def act(turns: list[Turn]) -> list[Any] | None:
        chosen = [action for _, action in zip(turns, actions, strict=False)]
        return chosen if len(chosen) == len(turns) else None

    return act


def _in_space(action: Any, space: Any) -> Any:
    """An action in the types of its space, which JSON does not keep."""
    if isinstance(space, gym.spaces.Discrete):
        return int(action)
    if isinstance(space, gym.spaces.Dict):
        return {key: _in_space(action[key], part) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(map(_in_space, action, space))
    return np.array(action, space.dtype) if space.shape is not None else action
