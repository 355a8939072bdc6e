"""The functions that suggested terms read. Each is a value that holds its own data."""

import math
import zlib
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_count, check_number
from reward_kernels.core.rows import flatten, flatten_columns
from reward_kernels.core.values import Value
from reward_kernels.rewards.steps import State, Transition

# The keys of a goal env's observation, as in Gymnasium-Robotics and SB3's hindsight replay.
GOAL_KEYS = ("achieved_goal", "desired_goal")


def name_of(item: Any) -> str:
    """A short name for an observation or an action: its one number, or else a checksum."""
    row = flatten(item, float)
    return f"{row[0]:.12g}" if len(row) == 1 else f"{zlib.crc32((row + 0.0).tobytes()):08x}"


class Scaled(Value, stored_as="suggesting.Scaled"):
    """Coordinates of the observation, each less its `centre` and over its `scale`."""

    coordinates: tuple[Any, ...]
    centre: tuple[float, ...]
    scale: tuple[float, ...]

    def check(self) -> None:
        lists = self.coordinates, self.centre, self.scale
        if not all(isinstance(one, tuple) and one and len(one) == len(lists[0]) for one in lists):
            raise InputError(f"coordinates, centre and scale must be equally long, got {lists}.")
        for coordinate, centre, scale in zip(*lists, strict=True):
            is_pair = isinstance(coordinate, tuple) and len(coordinate) == 2
            for index in coordinate if is_pair else [coordinate]:
                check_count("A coordinate, or each of a pair,", index, low=0)
            check_number("centre", centre)
            check_number("scale", scale, above=0)

    def _offsets(self, state: State) -> list[float]:
        read = flatten(state.obs, float).item
        return [
            ((read(at[0]) - read(at[1]) if isinstance(at, tuple) else read(at)) - centre) / scale
            for at, centre, scale in zip(self.coordinates, self.centre, self.scale, strict=True)
        ]


class Distance(Scaled, stored_as="suggesting.Distance"):
    """How far some coordinates are from `centre`: the root mean square, in units of `scale`.

    The answer has two decimals, so that a kernel can remember its values.

    Args:
        coordinates: Indices of the flattened observation, or pairs of them for their difference.
        centre: What is subtracted from each.
        scale: What each is then divided by.

    Examples:
        >>> Distance([0, [1, 2]], centre=[0, 0], scale=[1, 2])(State((3, 8, 2), {}))
        3.0
    """

    def __call__(self, state: State) -> float:
        return round(math.hypot(*self._offsets(state)) / math.sqrt(len(self.scale)), 2)


class GoalDistance(Value, stored_as="suggesting.GoalDistance"):
    """A function of a goal env's state: how far its `achieved_goal` is from its `desired_goal`.

    Args:
        scale: What the Euclidean distance is divided by.

    Raises:
        InputError: If `scale` is not positive.

    Examples:
        >>> state = State({"achieved_goal": (1, 1), "desired_goal": (4, 5)}, {})
        >>> float(GoalDistance(10)(state))
        0.5
    """

    reads = State
    batched = True

    scale: float = 1.0

    def check(self) -> None:
        check_number("scale", self.scale, above=0)

    def __call__(self, state: State) -> Any:
        rows = flatten_columns if state.is_batch else flatten
        achieved, desired = (rows(state.obs[key], float) for key in GOAL_KEYS)
        return np.sqrt(np.square(achieved - desired).sum(axis=-1)) / self.scale


class GridCell(Value, stored_as="suggesting.GridCell"):
    """A function of a state: the cell of a grid over some entries of the flattened observation.

    Args:
        indices: The entries, counted through tuples in order and through dicts by sorted key.
        sides: The length of a cell along each. Cell 0 is centred on 0.

    Raises:
        InputError: If the two lists differ in length, or a side is not positive.

    Examples:
        >>> GridCell([0, 2], sides=[0.25, 2])(State({"where": (3, -4.1), "fuel": 0.5}, {}))
        (2, -2)
    """

    reads = State
    batched = True

    indices: tuple[int, ...]
    sides: tuple[float, ...]

    def check(self) -> None:
        lists = self.indices, self.sides
        if not all(isinstance(one, tuple) and len(one) == len(lists[0]) for one in lists):
            raise InputError(f"indices and sides must be equally long lists, got {lists}.")
        for index, side in zip(*lists, strict=True):
            check_count("An index", index, low=0)
            check_number("A side", side, above=0)

    def __call__(self, state: State) -> Any:
        if state.is_batch:
            return np.rint(flatten_columns(state.obs, float).take(self.indices, 1) / self.sides)
        read = flatten(state.obs, float).item
        return tuple(
            [round(read(i) / side) for i, side in zip(self.indices, self.sides, strict=True)]
        )


class Hops(Value, stored_as="suggesting.Hops"):
    """The number of the ring that lists the observation; one past the last, if none does.

    Args:
        rings: For 0, 1, 2... moves from somewhere, the `name_of` each observation, between spaces.

    Examples:
        >>> [Hops(["14", "10 13"])(State(obs, {})) for obs in (14, 13, 0)]
        [0, 1, 2]
    """

    rings: tuple[str, ...]

    def check(self) -> None:
        _check_texts("rings", self.rings)

    @cached_property
    def _hops(self) -> dict[str, int]:
        return _numbered(self.rings)

    def __call__(self, state: State) -> int:
        return self._hops.get(name_of(state.obs), len(self.rings))

    def __repr__(self) -> str:
        return f"Hops(<{len(self._hops):,} observations in {len(self.rings)} rings>)"


class Risk(Value, stored_as="suggesting.Risk"):
    """The fraction of tries in which this action, at this observation, was seen to go wrong.

    Args:
        tenths: For fractions of 0.1, 0.2..., each move as ``name_of(observation):name_of(action)``,
            between spaces. A move that is not listed has the fraction 0.

    Examples:
        >>> Risk(["", "", "4:2 6:0"])(Transition(4, 2, 0.0, 8, False, False, {}))
        0.3
    """

    tenths: tuple[str, ...]

    def check(self) -> None:
        _check_texts("tenths", self.tenths)

    @staticmethod
    def move(place: str, action: Any) -> str:
        """Names a move as `tenths` lists it.

        Args:
            place: The short name of the observation.
            action: The action taken there.

        Returns:
            Both names, joined by a colon.
        """
        return f"{place}:{name_of(action)}"

    @cached_property
    def _tenth(self) -> dict[str, int]:
        return _numbered(self.tenths)

    def __call__(self, t: Transition) -> float:
        return (self._tenth.get(self.move(name_of(t.obs), t.action), -1) + 1) / 10

    def __repr__(self) -> str:
        return f"Risk(<{len(self._tenth):,} moves>)"


def _check_texts(name: str, texts: Any) -> None:
    if not isinstance(texts, tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"{name} must be a list of texts, got {texts!r}.")


def _numbered(texts: tuple[str, ...]) -> dict[str, int]:
    return {word: number for number, text in enumerate(texts) for word in text.split()}
