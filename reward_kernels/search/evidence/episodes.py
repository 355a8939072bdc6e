"""Playing an episode, in a form that can be stored and played again."""

import contextlib
import copy
import json
import random
from collections.abc import Callable, Hashable, Iterator, Mapping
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
    for turns in rounds(env, seed, actions):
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


def at_random(env: Any) -> Callable[..., Any]:
    """A policy of random actions, among the legal ones where a mask tells which."""
    copies: dict[int, tuple[gym.Space[Any], gym.Space[Any]]] = {}

    def policy(obs: Any, info: Any, agent: Hashable) -> Any:
        own = env.action_space(agent)
        if id(own) not in copies:
            copies[id(own)] = own, copy.deepcopy(own)
            copies[id(own)][1].seed(len(copies))
        space = copies[id(own)][1]
        for holder in (obs, info):
            if isinstance(holder, Mapping) and "action_mask" in holder:
                return space.sample(np.asarray(holder["action_mask"], dtype=np.int8))
        return space.sample()

    return policy


@contextlib.contextmanager
def seeded_globally() -> Iterator[None]:
    """Make noise from `random` and `np.random` repeat, and leave both as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _in_space(action: Any, space: Any) -> Any:
    """An action in the types of its space, which JSON does not keep."""
    if isinstance(space, gym.spaces.Discrete):
        return int(action)
    if isinstance(space, gym.spaces.Dict):
        return {key: _in_space(action[key], part) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(map(_in_space, action, space))
    return np.array(action, space.dtype) if space.shape is not None else action
