"""How the parts of a kernel share what they read, on one step and on a batch.

A kernel is turned once into nested functions of `Quantities`. What several of them need, such as a
position, is looked up there, and computed the first time.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from reward_kernels.rewards.steps import as_key
from reward_kernels.rewards.term import Function

Quantity = Callable[["Quantities"], Any]

_CACHE_SIZE = 1 << 14


class Quantities(dict[Quantity, Any]):
    """The quantities computed so far in one call of a kernel.

    Attributes:
        source: The step or, for a batch, the function that gives a reader's answers.
    """

    __slots__ = ("source",)
    source: Any

    def __missing__(self, quantity: Quantity) -> Any:
        self[quantity] = value = quantity(self)
        return value


class SharingPlan:
    """The quantities that the parts of one kernel share.

    Args:
        is_batch: Whether a value is an array with an entry for each row, and not a number.
    """

    def __init__(self, is_batch: bool) -> None:
        self.is_batch = is_batch
        self._shared: dict[Hashable, Quantity] = {}

    def share(self, key: Hashable, quantity: Quantity) -> Quantity:
        """The first quantity that was given under this key."""
        return self._shared.setdefault(key, quantity)

    def answer(self, reader: Function) -> Quantity:
        """What `reader` returns. Equal readers give the same quantity."""
        quantity: Quantity = (
            (lambda reading: reading.source(reader))
            if self.is_batch
            else (lambda reading: reader(reading.source))
        )
        try:
            return self.share(reader, quantity)
        except TypeError:  # A reader that cannot be hashed is equal only to itself.
            return self.share(id(reader), quantity)

    def cached(self, value: Quantity, readers: Iterable[Function]) -> Quantity:
        """`value`, stored for each answer of the readers that decide it: a grid has few cells."""
        if self.is_batch:
            return value
        answers = list(dict.fromkeys(map(self.answer, readers)))
        cache: dict[Hashable, float] = {}

        def looked_up(reading: Quantities) -> float:
            key: Any = ()
            for answer in answers:
                given = reading[answer]
                key += (given if type(given) is tuple else as_key(given),)
            try:
                found = cache.get(key)
            except TypeError:
                found = cache.get(key := as_key(key))
            if found is None:
                if len(cache) >= _CACHE_SIZE:
                    cache.clear()
                cache[key] = found = value(reading)
            return found

        return looked_up
