"""The functions that suggested terms read. Each is a value that holds its own data."""

import math
import zlib
from functools import cached_property
from typing import Any, ClassVar

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_count, check_number
from reward_kernels.core.values import Value
from reward_kernels.interaction.spaces import flatten
from reward_kernels.rewards.steps import State, Transition, as_key


def name_of(item: Any) -> str:
    """A short name for an observation or an action: its one number, or else a checksum."""
    row = flatten(item, float)
    return f"{row[0]:.12g}" if len(row) == 1 else f"{zlib.crc32((row + 0.0).tobytes()):08x}"


class Entry(Value, stored_as="suggesting.Entry"):
    """One of the observation's entries, as `flatten` orders them, or whether it `equals` a value.

    >>> Entry(1)(State((3, 5), {})), Entry(1, equals=4)(State((3, 5), {}))
    (5.0, False)
    """

    index: int
    equals: float | None = None

    def check(self) -> None:
        check_count("index", self.index, low=0)

    def __call__(self, state: State) -> float:
        number = float(flatten(state.obs, float)[self.index])
        return number if self.equals is None else number == self.equals


class _Scaled(Value, stored_as="suggesting.Scaled"):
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


class Distance(_Scaled, stored_as="suggesting.Distance"):
    """How far some coordinates are from `centre`: the root mean square, in units of `scale`.

    A coordinate is the index of one of the observation's entries, or a pair of indices for their
    difference. The answer has two decimals, so that a kernel can remember its values.

    >>> Distance([0, [1, 2]], centre=[0, 0], scale=[1, 2])(State((3, 8, 2), {}))
    3.0
    """

    def __call__(self, state: State) -> float:
        return round(math.hypot(*self._offsets(state)) / math.sqrt(len(self.scale)), 2)


class Region(_Scaled, stored_as="suggesting.Region"):
    """The cell in which some coordinates lie, on a grid whose cells have the sides `scale`.

    >>> Region([0, 1], centre=[0, 0], scale=[0.5, 2])(State((1.1, -3.9), {}))
    (2, -2)
    """

    def __call__(self, state: State) -> tuple[int, ...]:
        return tuple(map(round, self._offsets(state)))


class Quadratic(_Scaled, stored_as="suggesting.Quadratic"):
    """A sum of products of scaled coordinates, each of which is first clipped to ±`REACH`.

    Args:
        products: Each is a factor, then the positions in `coordinates` of up to two to multiply.

    >>> bowl = Quadratic([0, 2], centre=[0, 1], scale=[1, 2], products=[[5], [-1, 0, 0], [3, 1]])
    >>> bowl(State((2, 9, 5), {}))
    7.0
    """

    REACH: ClassVar[float] = 4.0

    products: tuple[tuple[Any, ...], ...]

    def check(self) -> None:
        super().check()
        for product in self.products if isinstance(self.products, tuple) else [None]:
            if not isinstance(product, tuple) or not 1 <= len(product) <= 3:
                raise InputError(f"products must be lists, as [[-0.5, 0, 1]]: {self.products!r}.")
            check_number("A product's factor", product[0])
            for at in product[1:]:
                check_number("A position", at, low=0, high=len(self.scale) - 1, integer=True)

    @cached_property
    def _padded(self) -> list[tuple[Any, ...]]:
        return [(*product, -1, -1)[:3] for product in self.products]

    def __call__(self, state: State) -> float:
        z = [min(max(offset, -self.REACH), self.REACH) for offset in self._offsets(state)] + [1.0]
        return sum([factor * z[i] * z[j] for factor, i, j in self._padded])


class Hops(Value, stored_as="suggesting.Hops"):
    """The number of the ring that lists the observation; one past the last, if none does.

    Args:
        rings: For 0, 1, 2... moves from somewhere, the `name_of` each observation, between spaces.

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

    >>> Risk(["", "", "4:2 6:0"])(Transition(4, 2, 0.0, 8, False, False, {}))
    0.3
    """

    tenths: tuple[str, ...]

    def check(self) -> None:
        _check_texts("tenths", self.tenths)

    @staticmethod
    def move(place: str, action: Any) -> str:
        """How a move is listed, given the `name_of` its observation."""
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


class Failed(Value, stored_as="suggesting.Failed"):
    """Whether the episode terminated on a step whose reward was `at_most` or less.

    >>> Failed()(Transition(0, 1, 0.0, 5, True, False, {}))
    True
    """

    at_most: float = 0.0

    def check(self) -> None:
        check_number("at_most", self.at_most)

    def __call__(self, t: Transition) -> bool:
        return bool(t.terminated and t.reward <= self.at_most)


class Unmoved(Value, stored_as="suggesting.Unmoved"):
    """Whether the step left the observation as it was, and the episode going.

    >>> Unmoved()(Transition(4, 1, 0.0, 4, False, False, {}))
    True
    """

    def __call__(self, t: Transition) -> bool:
        return not t.terminated and as_key(t.obs) == as_key(t.next_obs)


class Agreed(Value, stored_as="suggesting.Agreed"):
    """Whether all agents took the same action.

    >>> Agreed()(Transition(0, 1, 0.0, 0, False, False, {}, actions={"a": 1, "b": 1}))
    True
    """

    def __call__(self, t: Transition) -> bool:
        return len(set(map(as_key, t.actions.values()))) == 1
