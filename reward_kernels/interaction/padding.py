"""Padding agents' spaces to one observation space and one action space that a network can use."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError
from reward_kernels.core.spaces import has_fixed_size, leaves

_DISCRETE = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def spaces_by_agent(env: Any) -> dict[Any, tuple[Any, Any]]:
    """The observation space and the action space of each agent of a Parallel or an AEC env."""
    if not (agents := list(getattr(env, "possible_agents", ()))):
        raise InputError(
            f"{env} has no possible_agents. Every agent that may appear needs a slot, "
            "so list them all there."
        )
    return {agent: (env.observation_space(agent), env.action_space(agent)) for agent in agents}


class SharedSpaces:
    """Agents in order, and the spaces that they share, given their `spaces_by_agent`."""

    def __init__(self, own: Mapping[Any, Sequence[Any]]) -> None:
        self.own, self.agents = own, list(own)
        self.index = {agent: index for index, agent in enumerate(own)}
        self.observations = Observations([seen for seen, _ in own.values()])
        self.actions = Actions([action_space for _, action_space in own.values()])


class Observations:
    """The space that agents share, and the conversion to it from each agent's own.

    Boxes are padded with zeros to the largest. What is nested, or of mixed kinds, is flattened
    first. A Box with no dimensions, which a network cannot flatten, gets one.

    Examples:
        >>> shared = Observations([spaces.Box(1, 2, (1,)), spaces.Discrete(2)])
        >>> shared.encode(0, [1.5]).tolist(), shared.encode(1, 1).tolist()
        ([1.5, 0.0], [0.0, 1.0])
    """

    def __init__(self, own: Sequence[Any]) -> None:
        self.own, first = own, own[0]
        self.as_given = _alike(own) and is_readable(first)
        self.space: Any = first
        self._flatten = False
        if self.as_given:
            return
        if _all(own, spaces.Discrete):
            self.space = spaces.Discrete(max(space.n for space in own))
        elif _alike(own) and type(first) is spaces.Dict and is_readable(_without_scalars(first)):
            self.space = _without_scalars(first)
        elif _all(own, spaces.Box) and first.shape and len({len(one.shape) for one in own}) == 1:
            self.space = _enclosing(own, np.result_type(*{space.dtype for space in own}))
        elif all(map(has_fixed_size, own)):
            self._flatten = True
            self.space = _enclosing([spaces.flatten_space(space) for space in own], np.float32)
        else:
            raise InputError(
                f"A network needs observations of a fixed size, got {_listed(own)}. Encode or "
                "remove the other parts with a wrapper, such as Gymnasium's FilterObservation."
            )

    def encode(self, index: int, obs: Any) -> Any:
        """The observation of the agent at `index`, in the shared space."""
        if self.as_given:
            return obs
        if isinstance(self.space, spaces.Discrete):
            return obs - self.own[index].start
        if isinstance(self.space, spaces.Dict):
            return {key: np.reshape(obs[key], part.shape) for key, part in self.space.items()}
        obs = spaces.flatten(self.own[index], obs) if self._flatten else np.asarray(obs)
        padded = np.zeros(self.space.shape, self.space.dtype)
        padded[_corner(obs.shape)] = obs
        return padded

    def stack(self, encoded: Sequence[Any]) -> Any:
        """Encoded observations as a new batch."""
        space = self.space
        if type(space) is not spaces.Dict:
            return np.array(encoded, space.dtype)
        return {key: np.array([obs[key] for obs in encoded], space[key].dtype) for key in space}

    def blank(self) -> Any:
        """What an absent agent is shown: the nearest thing to zeros."""
        return _blank(self.space)


class Actions:
    """The space that agents share, and the conversion from it to each agent's own.

    The parts of a Tuple or a Dict are laid end to end. Out-of-range discrete actions wrap around. A
    box is truncated and clipped. Where there are boxes, a choice among n discrete actions takes n
    numbers, and the largest wins.

    Examples:
        >>> shared = Actions([spaces.Discrete(2), spaces.Discrete(5)])
        >>> shared.space, shared.decode(0, 3)
        (Discrete(5), 1)
    """

    def __init__(self, own: Sequence[Any]) -> None:
        self.own, first = own, own[0]
        self.as_given = _alike(own) and _plain(first) and not _is_integer_box(first)
        self.space: Any = first
        if self.as_given:
            return
        by_agent = [leaves(space) for space in own]
        if _all(own, spaces.Discrete):
            self.space = spaces.Discrete(max(space.n for space in own))
        elif all(_all(parts, _DISCRETE) for parts in by_agent):
            counts = [np.concatenate([option_counts(part) for part in parts]) for parts in by_agent]
            width = max(map(len, counts))
            padded = [np.pad(count, (0, width - len(count))) for count in counts]
            self.space = spaces.MultiDiscrete(np.max(padded, axis=0))
        elif all(_all(parts, _DISCRETE | spaces.Box) for parts in by_agent):
            flat = [spaces.flatten_space(spaces.Tuple(map(_as_box, parts))) for parts in by_agent]
            self.space = _enclosing(flat, np.float32)
        else:
            raise InputError(
                f"A network cannot act in {_listed(own)}. Give every agent a Discrete, "
                "MultiDiscrete, MultiBinary or Box action space, or a Tuple or Dict of those."
            )

    def decode(self, index: int, action: Any) -> Any:
        """A shared action, in the space of the agent at `index`."""
        if self.as_given:
            return action
        own = self.own[index]
        if isinstance(self.space, spaces.Discrete):
            return int(action % own.n + own.start)
        return self._take(own, iter(action))

    def _take(self, own: Any, numbers: Iterator[Any]) -> Any:
        """An action of `own`, from as many of `numbers` as it needs."""
        if isinstance(own, spaces.Tuple):
            return tuple([self._take(part, numbers) for part in own])
        if isinstance(own, spaces.Dict):
            return {key: self._take(part, numbers) for key, part in own.items()}
        if isinstance(own, spaces.Box):
            cut = np.fromiter(numbers, float, own.low.size).reshape(own.shape)
            cut = cut.round() if _is_integer_box(own) else cut
            return np.asarray(np.clip(cut, own.low, own.high), own.dtype)
        if isinstance(self.space, spaces.Box):
            chosen = [np.fromiter(numbers, float, n).argmax() for n in option_counts(own)]
        else:
            chosen = [next(numbers) % count for count in option_counts(own)]
        return (np.reshape(chosen, own.shape) + getattr(own, "start", 0)).astype(own.dtype)[()]


def _as_box(space: Any) -> spaces.Box:
    return (
        space if isinstance(space, spaces.Box) else spaces.Box(-1, 1, (option_counts(space).sum(),))
    )


def _all(own: Sequence[Any], kind: Any) -> bool:
    return all(isinstance(space, kind) for space in own)


def _alike(own: Sequence[Any]) -> bool:
    return all(space is own[0] or space == own[0] for space in own)


def _listed(own: Sequence[Any]) -> str:
    return ", ".join(dict.fromkeys(map(str, own)))


def _plain(space: Any) -> bool:
    if isinstance(space, _DISCRETE):
        return len(space.shape or ()) <= 1 and not np.any(getattr(space, "start", 0))
    return isinstance(space, spaces.Box) and bool(space.shape)


def _is_integer_box(space: Any) -> bool:
    return isinstance(space, spaces.Box) and not np.issubdtype(space.dtype, np.floating)


def _without_scalars(space: spaces.Dict) -> spaces.Dict:
    parts = dict(space)
    for key, part in space.items():
        if isinstance(part, spaces.Box) and not part.shape:
            parts[key] = spaces.flatten_space(part)
    return spaces.Dict(list(parts.items()))


def is_readable(space: Any) -> bool:
    """Whether SB3 takes observations of `space` as they are."""
    return all(map(_plain, space.values())) if type(space) is spaces.Dict else _plain(space)


def option_counts(space: Any) -> np.ndarray:
    """How many options each entry of a discrete action has."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, 2).ravel()
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)


def _corner(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(map(slice, shape))


def _enclosing(boxes: Sequence[Any], dtype: Any) -> spaces.Box:
    """The least box that holds each of `boxes` once it is padded with zeros."""
    shape = (len(boxes), *np.max([box.shape for box in boxes], axis=0))
    low, high = np.zeros(shape, dtype), np.zeros(shape, dtype)
    for i, box in enumerate(boxes):
        low[i][_corner(box.shape)], high[i][_corner(box.shape)] = box.low, box.high
    return spaces.Box(low.min(axis=0), high.max(axis=0), dtype=dtype)


def _blank(space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _blank(part) for key, part in space.items()}
    zeros = np.zeros(space.shape, space.dtype)
    return np.clip(zeros, space.low, space.high) if isinstance(space, spaces.Box) else zeros
