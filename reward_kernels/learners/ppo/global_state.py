"""What a central critic sees of the whole env, as in MAPPO (Yu et al. 2022)."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError
from reward_kernels.interaction.encoding import Encoding
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.interaction.playing import Turn
from reward_kernels.learners.ppo.policy_options import MAX_WIDTH
from reward_kernels.wrappers.layering import get_attribute, layers


class GlobalState(Protocol):
    """The state of one copy of an env, as a row.

    Attributes:
        boxes: Whether each column comes from a Box.
    """

    boxes: np.ndarray

    def begin(self) -> None:
        """Begin an episode."""

    def read(self, turns: Sequence[Turn]) -> np.ndarray:
        """The row for a round of the episode. Later rounds do not change it."""


def global_state(env: Any, networks: Sequence[NetworkSpaces]) -> GlobalState:
    """The `state()` of an env that has been reset or, if it has none, its agents' observations."""
    if (sample := _own_state(env)) is None:
        return _JoinedObservations(networks)
    space = get_attribute(env, "state_space", None)
    if not isinstance(space, spaces.Space):
        space = spaces.Box(-np.inf, np.inf, np.shape(sample))
    return _EnvState(env, Encoding(space, networks[0].scale_images))


class _EnvState:
    def __init__(self, env: Any, encoding: Encoding) -> None:
        self._env, self._encoding, self.boxes = env, encoding, _boxes([encoding])

    def begin(self) -> None:
        self._row = np.zeros(len(self.boxes), np.float32)

    def read(self, turns: Sequence[Turn]) -> np.ndarray:
        # A terminal state has no value, and an env whose agents have gone may be unable to show it.
        if not all(turn.terminated for turn in turns):
            self._row = self._encoding.rows([self._env.state()])[0]
        return self._row


class _JoinedObservations:
    """Each agent's latest observation, end to end. That of an absent agent is zeros."""

    def __init__(self, networks: Sequence[NetworkSpaces]) -> None:
        self._parts, start = {}, 0
        for network in networks:
            for agent, encoding in zip(network.agents, network.encodings, strict=True):
                self._parts[agent] = encoding, slice(start, start := start + encoding.width)
        self.boxes = _boxes([encoding for encoding, _ in self._parts.values()])

    def begin(self) -> None:
        self._row = np.zeros(len(self.boxes), np.float32)
        self._cut: list[Any] = []

    def read(self, turns: Sequence[Turn]) -> np.ndarray:
        row = self._row = self._row.copy()
        for agent in self._cut:
            row[self._parts[agent][1]] = 0
        for turn in turns:
            encoding, columns = self._parts[turn.agent]
            if turn.terminated:
                row[columns] = 0
            elif turn.obs is not None:
                row[columns] = encoding.rows([turn.obs])[0]
        # In an AEC env, agents are shown a time limit one by one, and each needs the whole state.
        self._cut = [turn.agent for turn in turns if turn.over] if len(turns) > 1 else []
        return row


def _own_state(env: Any) -> Any:
    """What `state()` returns, or None where the env lacks it or uses that name for its data."""
    if not all(callable(getattr(layer, "state", None)) for layer in layers(env)):
        return None
    try:
        return env.state()
    except NotImplementedError:
        return None


def _boxes(encodings: Sequence[Encoding]) -> np.ndarray:
    if (width := sum(encoding.width for encoding in encodings)) > MAX_WIDTH:
        raise InputError(
            f"The global state has {width:,} entries, and PPO takes at most {MAX_WIDTH:,}. Give "
            'the env a smaller state(), or pass critic="local".'
        )
    return np.concatenate([encoding.box_columns() for encoding in encodings])
