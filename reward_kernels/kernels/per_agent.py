"""Agent-specific kernels."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import field
from functools import cached_property
from typing import Any, Self

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_function
from reward_kernels.core.values import FUNCTION, NAMED, Value
from reward_kernels.kernels.arithmetic import total
from reward_kernels.kernels.function import Role
from reward_kernels.kernels.kernel import Kernel, check_alike, check_kernel, readers_of
from reward_kernels.kernels.sharing import Quantity, SharingPlan
from reward_kernels.rewards.steps import State, Transition
from reward_kernels.rewards.term import Function


class IsAgent(Value, stored_as="kernels.IsAgent"):
    """Whether a step is that of the agent called `name`."""

    name: str
    who: Function | None = field(default=None, metadata=FUNCTION)

    @property
    def batched(self) -> bool:
        """Whether it takes a batch, which it does unless a user's function reads the name."""
        return self.who is None

    def __call__(self, step: State | Transition) -> bool | np.ndarray:
        agent = step.agent if self.who is None else self.who(step)
        if step.is_batch:
            return np.array([self._is_named(one) for one in agent.tolist()], dtype=bool)
        return self._is_named(agent)

    def _is_named(self, agent: Hashable) -> bool:
        if agent is None:
            raise InputError("PerAgent needs who= in a single-agent env, to say whose step it is.")
        return str(agent) == self.name


class PerAgent(Kernel, stored_as="kernels.PerAgent"):
    """An agent-specific kernel: each agent named has its own, and the others get 0.

    Args:
        kernels: Each agent's kernel, by the agent's name.
        who: Reads the agent's name, where one policy moves several. By default, `step.agent`.
        stage: A function of the step. Where it is false, the kernel is 0.

    Raises:
        InputError: If `kernels` is empty, or mixes kernels over states and over actions.

    Examples:
        >>> from reward_kernels import State
        >>> from reward_kernels.kernels import Linear, Position
        >>> line = Position.grid(5)
        >>> apart = PerAgent({"left": Linear(line, anchor=[0]), "right": Linear(line, anchor=[4])})
        >>> [apart(State(obs=1, info={}, agent=agent)) for agent in ("left", "right")]
        [0.75, 0.25]
    """

    _is_unconditional = False

    kernels: Mapping[str, Kernel] = field(metadata=NAMED)
    who: Function | None = field(default=None, metadata=FUNCTION)

    def check(self) -> None:
        super().check()
        if not isinstance(self.kernels, Mapping) or not self.kernels:
            raise InputError(f"kernels must map agents' names to kernels, got {self.kernels!r}.")
        for name, kernel in self.kernels.items():
            check_kernel(f"kernels[{name!r}]", kernel)
        check_alike(list(self.kernels.values()))
        check_function("who", self.who, optional=True)

    @cached_property
    def _cases(self) -> list[tuple[IsAgent, Kernel]]:
        return [(IsAgent(str(name), self.who), kernel) for name, kernel in self.kernels.items()]

    def readers(self) -> Iterator[tuple[Role, Any, Any]]:
        for is_agent, kernel in self._cases:
            yield from readers_of(kernel)
            yield "agent", is_agent, self
        yield from super().readers()

    def space(self, *names: str) -> Self:
        return self.replace(kernels={name: k.space(*names) for name, k in self.kernels.items()})

    def _value(self, plan: SharingPlan) -> Quantity:
        cases = [(plan.answer(own), self._value_of(kernel, plan)) for own, kernel in self._cases]
        if plan.is_batch:
            return lambda reading: total(
                np.where(reading[own], value(reading), 0.0) for own, value in cases
            )
        return lambda reading: next((value(reading) for own, value in cases if reading[own]), 0.0)

    def _bounds(self) -> tuple[float, float]:
        ends = [0.0, *(end for kernel in self.kernels.values() for end in kernel.bounds)]
        return min(ends), max(ends)
