"""A kernel as a function: what it reads, and how it is computed on one step and on a batch."""

from collections.abc import Callable, Iterator
from dataclasses import field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from reward_kernels.core.parameters import check_function
from reward_kernels.core.values import FUNCTION, Value, check_concrete
from reward_kernels.kernels.sharing import Quantities, Quantity, SharingPlan
from reward_kernels.rewards.arguments import argument_of
from reward_kernels.rewards.steps import State, Transition
from reward_kernels.rewards.term import Function

Read = Callable[[Function], np.ndarray]
Role = Literal["position", "anchor", "stage", "agent", "joint"]


class KernelFunction(Value, stored_as="kernels.Function"):
    """The part of `Kernel` that computes. A subclass gives `_value` and `_bounds`."""

    stage: Function | None = field(default=None, kw_only=True, metadata=FUNCTION)

    def check(self) -> None:
        check_function("stage", self.stage, optional=True)

    def __call__(self, step: State | Transition) -> float:
        reading = Quantities()
        reading.source = step
        return self._on_step(reading)

    def combine(self, read: Read) -> np.ndarray:
        """Evaluates the kernel on a batch of steps.

        Args:
            read: Returns the values of one of the kernel's readers, as an array with a row for each
                step. It is called once for each distinct reader.

        Returns:
            An array with one value for each step.
        """
        reading = Quantities()
        reading.source = read
        return self._on_batch(reading)

    @cached_property
    def reads(self) -> type[State] | type[Transition]:
        """What the kernel takes: a `State` if it has a position, unless that reads a transition."""
        kinds = [argument_of(reader) for role, reader, _ in self.readers() if role == "position"]
        return State if kinds and Transition not in kinds else Transition

    @property
    def bounds(self) -> tuple[float, float]:
        """A lower and an upper bound on the kernel's values."""
        check_concrete(self)
        low, high = self._bounds()
        return (low, high) if self.stage is None else (min(low, 0.0), max(high, 0.0))

    @cached_property
    def place(self) -> Function:
        """The key under which a `Bonus` counts visits: the positions, the stages and the agent."""
        parts = dict.fromkeys(reader for role, reader, _ in self.readers() if role != "anchor")
        return next(iter(parts)) if len(parts) == 1 else Place(tuple(parts))

    def readers(self) -> Iterator[tuple[Role, Any, Any]]:
        """Yields (role, function, owning kernel) for each function that the kernel reads."""
        for part in self._inner:
            yield from part.readers()
        if self.stage is not None:
            yield "stage", self.stage, self

    def __getstate__(self) -> dict[str, Any]:
        return self.arguments()

    @cached_property
    def _on_step(self) -> Quantity:
        check_concrete(self)
        return self._staged(SharingPlan(is_batch=False))

    @cached_property
    def _on_batch(self) -> Quantity:
        check_concrete(self)
        return self._staged(SharingPlan(is_batch=True))

    def _staged(self, plan: SharingPlan) -> Quantity:
        """The kernel's value. On one step, nothing else is read where the stage is false."""
        value = self._value(plan)
        if self._is_unconditional:
            inputs = (reader for role, reader, _ in self.readers() if role != "stage")
            value = plan.cached(value, inputs)
        if self.stage is None:
            return value
        stage = plan.answer(self.stage)
        if plan.is_batch:
            return lambda reading: np.where(reading[stage], value(reading), 0.0)
        return lambda reading: value(reading) if reading[stage] else 0.0

    def _value(self, plan: SharingPlan) -> Quantity:
        """The kernel's value where its own stage is true."""
        raise NotImplementedError

    def _value_of(self, part: Any, plan: SharingPlan) -> Quantity:
        """The value of a number or a kernel inside this one."""
        if not isinstance(part, KernelFunction):
            return lambda reading: part
        if part._overrides_call:
            method = part.combine if plan.is_batch else part
            return lambda reading: method(reading.source)
        return part._value(plan) if self._is_unconditional else part._staged(plan)

    @property
    def _inner(self) -> list[Any]:
        """The kernels directly inside this one, with every option of a choice."""
        return []

    @property
    def _overrides_call(self) -> bool:
        kind = type(self)
        return (
            kind.__call__ is not KernelFunction.__call__
            or kind.combine is not KernelFunction.combine
        )

    @cached_property
    def _is_unconditional(self) -> bool:
        """Whether `_value` needs every reader at every step, and depends on nothing else."""
        return all(
            part.stage is None and not part._overrides_call and part._is_unconditional
            for part in self._inner
        )

    def _bounds(self) -> tuple[float, float]:
        raise NotImplementedError


class Place(Value, stored_as="kernels.Place"):
    """A function that returns the values of several readers as one tuple."""

    readers: tuple[Function, ...] = field(metadata=FUNCTION)

    def __call__(self, step: State | Transition) -> tuple[Any, ...]:
        return tuple([reader(step) for reader in self.readers])
