"""A term whose weight follows a schedule over training."""

import math
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, Self

import numpy as np

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import Tunable, check_function, check_number, extremes
from reward_kernels.core.values import FUNCTION
from reward_kernels.rewards.arguments import of_transitions
from reward_kernels.rewards.clock import Gate, ScheduleClock
from reward_kernels.rewards.single import FormulaPayer
from reward_kernels.rewards.steps import State, Transition, read
from reward_kernels.rewards.term import Function, Inputs, Numbers, Term

# Each maps the fraction of the schedule's length to the fraction of the way from start to end.
CURVES: dict[str, Callable[[Numbers], Numbers]] = {
    "linear": lambda x: x,
    "cosine": lambda x: (1 - np.cos(math.pi * x)) / 2,
    "exponential": lambda x: (1 - 0.01**x) / 0.99,
    "step": lambda x: 1.0 * (x >= 1),
}
_UNITS = ("steps", "episodes", "fraction")


class _ScheduledPayer(FormulaPayer):
    """Applies a schedule to a term that has its own `Payer`."""

    def __init__(self, term: "Scheduled", gamma: Any) -> None:
        super().__init__(term, gamma)
        self.inner = term.term.payer(term.term, gamma)

    def begin(self, state: State) -> None:
        self.inner.begin(state)
        super().begin(state)

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        self.inner.term = self.term.term
        self.inner_reward = self.inner.pay(transition, reached, terminated)
        return super().pay(transition, reached, terminated)

    def _formula(self, reached: State) -> float:
        return self.term.factor_at(self.clock) * self.inner_reward


def _inner(trait: str) -> Any:
    """Returns a property that forwards a trait of the scheduled term."""
    return property(lambda self: getattr(self.term, trait, getattr(Term, trait)))


class Scheduled(Term):
    """Multiplies a term by a factor that moves from `start` to `end` during training.

    For a potential, Φ is scaled rather than the reward, so optimal policies are preserved
    throughout (Devlin and Kudenko 2012). Each agent in each copy of the env counts its own steps
    and episodes.

    Args:
        term: The term to scale. It cannot be another schedule.
        start: The factor before the schedule begins.
        end: The factor after the schedule ends.
        steps: The length of the schedule in steps.
        episodes: The length in episodes, in place of `steps`.
        fraction: The length as a fraction of the training run, in place of either. The built-in
            learners and `ShapingCallback` convert it, whatever the number of copies.
        delay: The wait before the schedule begins, in the same unit as its length.
        curve: ``"linear"``, ``"cosine"``, ``"exponential"`` (fastest at first), ``"step"`` (all at
            the end), or a function that maps the elapsed fraction of the length to the fraction of
            the way from `start` to `end`.
        success: If given, the schedule first waits until this fraction of the last 20 episodes were
            successes. With no length, the factor is `end` from the next episode on.
        succeeded: A function of an episode's last `Transition` that tells whether it was a success.
            The default reads ``is_success`` or ``success`` from the info or, without those, looks
            for a positive reward at termination.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If there is no length or more than one, or the curve is unknown.

    Examples:
        >>> from reward_kernels import Constant, Feature
        >>> fading = Scheduled(Feature(Constant()), steps=1000, delay=500)
        >>> [fading.factor(steps) for steps in (400, 750, 2000)]
        [1.0, 0.75, 0.0]
    """

    reads = _inner("reads")
    memory = _inner("memory")
    is_potential = _inner("is_potential")
    compares = _inner("compares")
    counts_over_run = _inner("counts_over_run")
    reads_clock = True

    term: Any
    start: Tunable = field(default=1.0, kw_only=True)
    end: Tunable = field(default=0.0, kw_only=True)
    steps: Tunable = field(default=None, kw_only=True)
    episodes: Tunable = field(default=None, kw_only=True)
    fraction: Tunable = field(default=None, kw_only=True)
    delay: Tunable = field(default=0, kw_only=True)
    curve: Any = field(default="linear", kw_only=True)
    success: Tunable = field(default=None, kw_only=True)
    succeeded: Function | None = field(default=None, kw_only=True, metadata=FUNCTION)

    def check(self) -> None:
        super().check()
        for term in extremes(self.term):
            if not isinstance(term, Term) or isinstance(term, Scheduled):
                raise InputError(f"term must be a Feature, a Potential or the like, got {term!r}.")
            if term.optional:
                raise InputError("Give optional=True to the Scheduled, not to the term inside it.")
        check_number("start", self.start)
        check_number("end", self.end)
        units = [unit for unit in _UNITS if getattr(self, unit) is not None]
        if len(units) > 1 or not (units or self.success is not None):
            raise InputError(
                "A schedule needs its length: give either steps, episodes or fraction."
            )
        most = 1 if self.fraction is not None else math.inf
        for unit in units:
            check_number(unit, getattr(self, unit), above=0, high=most)
        check_number("delay", self.delay, low=0, high=most)
        for curve in extremes(self.curve):
            if not callable(curve) and curve not in list(CURVES):
                raise unknown("curve", curve, CURVES)
        if self.success is not None:
            check_number("success", self.success, above=0, high=1)
        check_function("succeeded", self.succeeded, optional=True)
        if self.succeeded is not None and self.success is None:
            raise InputError("succeeded is used only with success, the success rate to wait for.")

    @property
    def payer(self) -> Any:  # type: ignore[override]
        return self.term.payer and _ScheduledPayer

    @property
    def gate(self) -> Gate | None:  # type: ignore[override]
        if self.succeeded:
            return Gate(self.success, of_transitions(self.succeeded))
        return self.success and Gate(self.success)

    @property
    def needs_gamma(self) -> bool:
        return any(term.needs_gamma for term in extremes(self.term))

    def factor(self, count: Numbers) -> Numbers:
        """Evaluates the schedule.

        Args:
            count: The number of steps or episodes so far, or an array of such numbers.

        Returns:
            The factor that multiplies the term.

        Raises:
            InputError: If the length is a `fraction` that has not been converted to steps or
                episodes.
        """
        if self.fraction and np.any(count > 0):
            raise InputError(
                "its schedule runs over a fraction of training, whose length is not known here. "
                "Pass ShapingCallback() to learn, shape with reward.over_training(steps=...), or "
                "give the schedule steps."
            )
        length, moved = self.steps or self.episodes or 1, count - self.delay
        x = moved / length * (moved > 0) * (moved < length) + (moved >= length)
        if not callable(self.curve):
            way = CURVES[self.curve](x)
        elif np.ndim(x):
            way = np.array([read(self.curve, one) for one in x])
        else:
            way = read(self.curve, x)
        return (1 - way) * self.start + way * self.end

    def factor_at(self, clock: ScheduleClock) -> Numbers:
        """Evaluates the schedule for an agent's current step.

        Args:
            clock: The agent's step and episode counts.

        Returns:
            The factor at the start of the step or, for a potential, at the state that it reaches.
        """
        steps = clock.steps - (not self.is_potential)
        return self.factor(steps if self.steps or self.fraction else clock.episodes)

    def formula(self, inputs: Inputs) -> Numbers:
        return self.factor_at(inputs.clock) * self.term.formula(inputs)

    def over_training(self, unit: str, length: float) -> Self:
        if self.fraction is None:
            return self
        scaled = {unit: self.fraction * length, "delay": self.delay * length}
        return self.replace(fraction=None, **scaled)

    def for_run(self, *, is_shared: bool) -> Self:
        term = self.term.for_run(is_shared=is_shared)
        return self if term is self.term else self.replace(term=term)

    def lasting_weight(self, recurring: bool = True) -> float:
        last = read(self.curve, 1.0) if callable(self.curve) else 1.0
        factor = (1 - last) * self.start + last * self.end
        # A reward that keeps the agent from succeeding never passes its gate.
        factor = factor if self.success is None else max(factor, self.start, key=abs)
        return factor * self.term.lasting_weight(recurring)

    def unscheduled(self) -> Term:
        return self.term

    def offsets(self) -> list[float]:
        factors = [*extremes(self.start), *extremes(self.end)]
        return [k * end for term in extremes(self.term) for end in term.offsets() for k in factors]

    def teams(self) -> list[str]:
        return [team for term in extremes(self.term) for team in term.teams()]

    def weights(self, name: str) -> list[str]:
        return self.term.weights(name)

    def reweighed(self, name: str, weights: Mapping[str, float]) -> Self:
        return self.replace(term=self.term.reweighed(name, weights))

    def size(self) -> int:
        return self.term.size()
