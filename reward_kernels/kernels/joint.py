"""Kernels over the joint action, which a reader first puts on an axis from 0 to 1."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import lru_cache
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import (
    Choice,
    Range,
    Tunable,
    check_count,
    check_flag,
    check_function,
    check_number,
    extremes,
)
from reward_kernels.core.values import FUNCTION, Value
from reward_kernels.kernels.family import Family
from reward_kernels.kernels.function import Role
from reward_kernels.kernels.sharing import Quantities, Quantity, SharingPlan
from reward_kernels.rewards.readers import Reader
from reward_kernels.rewards.steps import JointAction, Transition, TurnActions
from reward_kernels.rewards.term import Function, Numbers


class Cooperators(Value, stored_as="kernels.Cooperators"):
    """A function of a transition: the fraction of agents that play `action`.

    Args:
        action: The action that counts as cooperation.
        of: Reads the joint action from a transition. By default it is `t.actions` or, where one
            policy moves every agent, `t.action`.

    Examples:
        >>> Cooperators()(Transition(0, [1, 0, 1, 1], 0.0, 0, False, False, {}))
        0.75
    """

    action: int = 1
    of: Function | None = field(default=None, metadata=FUNCTION)

    @property
    def batched(self) -> bool:
        """Whether it takes a batch, which it does unless a user's function reads the actions."""
        return self.of is None

    def __call__(self, t: Transition) -> Numbers:
        if isinstance(t, Transition) and t.is_batch and self.of is None:
            played = _by_agent(t.action if (actions := t.actions) is None else actions)
            return np.add.reduce(played == self.action) / len(played)
        return _read(self._fraction, t, self.of)

    def _fraction(self, actions: Any) -> float:
        played = list(actions.values() if isinstance(actions, Mapping) else actions)
        return played.count(self.action) / len(played)


class Flattened(Value, stored_as="kernels.Flattened"):
    """A function of a transition: the joint action's index, scaled to run from 0 to 1.

    The first agent's action is the leading digit. Agents are sorted by name, with 2 before 10.

    Args:
        actions: How many actions each agent has.
        of: Reads the joint action from a transition, as in `Cooperators`.

    Raises:
        InputError: If `actions` is less than 2.

    Examples:
        >>> Flattened()(Transition(0, [0, 1, 0, 1], 0.0, 0, False, False, {})) == 5 / 15
        True
    """

    actions: int = 2
    of: Function | None = field(default=None, metadata=FUNCTION)

    def check(self) -> None:
        check_count("actions", self.actions, low=2)

    def __call__(self, t: Transition) -> float:
        return _read(self._index, t, self.of)

    def _index(self, digits: Any) -> float:
        if isinstance(digits, Mapping):
            digits = [digits[agent] for agent in _in_order(tuple(digits))]
        if not 0 <= min(digits) <= max(digits) < self.actions:
            raise InputError(f"{self!r} reads actions 0 to {self.actions - 1}, got {digits}.")
        # Later digits lie below a float's precision.
        leading, index = digits[:64], 0
        for digit in leading:
            index = index * self.actions + int(digit)
        return index / (self.actions ** len(leading) - 1)


class Played(Reader, stored_as="kernels.Played"):
    """Whether the agent itself played `action`. As a `stage`, it selects those agents.

    Args:
        action: The action to look for.

    Examples:
        >>> Played(1)(Transition(0, 1, 0.0, 0, False, False, {}))
        True
    """

    action: Tunable

    def __call__(self, t: Transition) -> Numbers:
        return t.action == self.action


class Joint(Family, stored_as="kernels.Joint"):
    """A kernel over the joint action, for use in a `Feature`.

    Args:
        joint: Puts a transition's joint action on the axis u, from 0 to 1.
        zero_mean: Subtract κ's mean over the axis. Otherwise κ is never negative.
    """

    joint: Function = field(default=Cooperators(), metadata=FUNCTION)
    zero_mean: Tunable = field(default=False, kw_only=True)

    def formula(self, u: np.ndarray) -> np.ndarray:
        """Computes κ on the joint-action axis.

        Args:
            u: The points, each from 0 to 1.

        Returns:
            κ at each point, from 0 to 1.
        """
        raise NotImplementedError

    def mean(self) -> float:
        """Returns the mean of `formula` over the axis."""
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        check_function("joint", self.joint)
        for flag in extremes(self.zero_mean):
            check_flag("zero_mean", flag)

    def ranges(self) -> dict[str, Any]:
        return {"zero_mean": Choice([False, True]), **super().ranges()}

    def readers(self) -> Iterator[tuple[Role, Any, Any]]:
        yield "joint", self.joint, self
        yield from super().readers()

    def _point(self, plan: SharingPlan) -> Quantity:
        answer, is_batch = plan.answer(self.joint), plan.is_batch

        def point(reading: Quantities) -> list[Any]:
            answers = reading[answer] if is_batch else [reading[answer]]
            u = np.array(answers, dtype=float)
            if u.size != len(u) or np.count_nonzero((u >= 0) & (u <= 1)) < u.size:
                raise InputError(
                    f"joint must return one number from 0 to 1, got {answers[0]!r}. To read a list "
                    "of actions, use Cooperators(of=your_function) or Flattened(of=your_function)."
                )
            return [u.ravel()] if is_batch else [u.item()]

        return plan.share(("axis", answer), point)

    def _kappa(self, plan: SharingPlan) -> Quantity:
        point, shift = self._point(plan), self.mean() if self.zero_mean else 0.0
        if plan.is_batch:
            return lambda reading: self.formula(reading[point][0]) - shift
        return lambda reading: float(self.formula(np.array(reading[point]))[0] - shift)

    def _kappa_bounds(self) -> tuple[float, float]:
        shift = self.mean() if self.zero_mean else 0.0
        return 0.0 - shift, 1 - shift


class JointLinear(Joint, stored_as="kernels.JointLinear"):
    """A kernel that rises linearly along the joint-action axis u: κ = u.

    Args:
        joint: A function that maps a transition's joint action to u, from 0 to 1.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each u.
        seed: The seed of the noise.
        zero_mean: Whether to subtract κ's mean over the axis. Otherwise κ is never negative.

    Raises:
        InputError: If an argument is invalid.

    Examples:
        >>> JointLinear(zero_mean=True).over([0, 0.5, 1]).tolist()
        [-0.5, 0.0, 0.5]
    """

    def formula(self, u: np.ndarray) -> np.ndarray:
        return u

    def mean(self) -> float:
        return 0.5


class JointPeriodic(Joint, stored_as="kernels.JointPeriodic"):
    """A wave along the joint-action axis u: κ = (1 + cos 2π(u − peak) / period) / 2.

    Multiply it by a `JointLinear` for peaks that rise with u.

    Args:
        joint: A function that maps a transition's joint action to u, from 0 to 1.
        period: The distance between two peaks on the axis.
        peak: A point of the axis at which κ is 1.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each u.
        seed: The seed of the noise.
        zero_mean: Whether to subtract κ's mean over the axis. Otherwise κ is never negative.

    Raises:
        InputError: If an argument is invalid.

    Examples:
        >>> JointPeriodic(period=0.5).over([0.5, 0.75, 1]).tolist()
        [1.0, 0.0, 1.0]
    """

    period: Tunable = 0.5
    peak: Tunable = 1.0

    def check(self) -> None:
        super().check()
        check_number("period", self.period, above=0)
        check_number("peak", self.peak)

    def ranges(self) -> dict[str, Any]:
        return {**super().ranges(), "period": Range(0.125, 4.0, log=True), "peak": Range(0.0, 1.0)}

    def formula(self, u: np.ndarray) -> np.ndarray:
        return (1 + np.cos(self._angle(u))) / 2

    def mean(self) -> float:
        rise = np.sin(self._angle(1.0)) - np.sin(self._angle(0.0))
        return float(0.5 + rise * self.period / (4 * np.pi))

    def _angle(self, u: Numbers) -> Numbers:
        return 2 * np.pi * (u - self.peak) / self.period


def _read(reader: Function, t: Transition, of: Function | None) -> float:
    """`reader` of the transition's joint action."""
    if not isinstance(t, Transition):
        raise InputError("A kernel over the joint action reads transitions: use it in a Feature.")
    actions = of(t) if of else t.action if t.actions is None else t.actions
    if type(actions) is JointAction:
        return actions.read_once(reader)
    if type(actions) is TurnActions:
        actions = actions.round
    if isinstance(actions, np.ndarray):
        actions = actions.tolist()
    if not isinstance(actions, Mapping | Sequence):
        raise _not_joint(actions)
    return reader(actions)


def _by_agent(actions: Any) -> np.ndarray:
    """A batch's joint actions, with agents along the first axis. A population's rows share one."""
    if isinstance(actions, Mapping):
        played = actions.values()
        return played if isinstance(played, np.ndarray) else np.array(list(played))
    if isinstance(actions, tuple):
        return np.array(actions)
    if np.ndim(actions) < 2:
        raise _not_joint(actions[0])
    return actions.swapaxes(0, 1)


def _not_joint(actions: object) -> InputError:
    return InputError(f"The joint action must list every agent's action, got {actions!r}.")


@lru_cache(maxsize=64)
def _in_order(agents: tuple[Hashable, ...]) -> list[Hashable]:
    def name_then_number(agent: Hashable) -> tuple[str, int, str]:
        name = str(agent)
        return name.rstrip("0123456789"), len(name), name

    return sorted(agents, key=name_then_number)
