"""A term whose weight follows a schedule over training."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, Self

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Tunable, check_number, extremes
from reward_kernels.rewards.single import FormulaPayer
from reward_kernels.rewards.steps import State, Transition
from reward_kernels.rewards.term import Clock, Inputs, Numbers, Term


class _ScheduledPayer(FormulaPayer):
    """Runs the schedule of a term that has a payer of its own."""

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
    """A trait that a schedule has from its term."""
    return property(lambda self: getattr(self.term, trait, getattr(Term, trait)))


class Scheduled(Term):
    """`term`, times a factor that moves linearly from `start` to `end` and then stays.

    The move takes `steps` or `episodes`, counted for each agent in each copy of the env. Of a
    `Potential`, Φ is scaled and not the reward, so optimal policies are kept throughout (Devlin
    and Kudenko 2012).

    >>> from reward_kernels import Constant, Feature
    >>> Scheduled(Feature(Constant()), steps=1000).factor(250)
    0.75
    """

    reads = _inner("reads")
    memory = _inner("memory")
    is_potential = _inner("is_potential")
    reads_clock = True

    term: Any
    start: Tunable = field(default=1.0, kw_only=True)
    end: Tunable = field(default=0.0, kw_only=True)
    steps: Tunable = field(default=None, kw_only=True)
    episodes: Tunable = field(default=None, kw_only=True)

    def check(self) -> None:
        super().check()
        for term in extremes(self.term):
            if not isinstance(term, Term) or isinstance(term, Scheduled):
                raise InputError(f"term must be a Feature, a Potential or the like, got {term!r}.")
            if term.optional:
                raise InputError("Give optional=True to the Scheduled, not to the term inside it.")
        check_number("start", self.start)
        check_number("end", self.end)
        if (self.steps is None) == (self.episodes is None):
            raise InputError("A schedule needs its length: give either steps or episodes.")
        unit = "episodes" if self.steps is None else "steps"
        check_number(unit, getattr(self, unit), above=0)

    @property
    def payer(self) -> Any:  # type: ignore[override]
        return self.term.payer and _ScheduledPayer

    @property
    def needs_gamma(self) -> bool:
        return any(term.needs_gamma for term in extremes(self.term))

    def factor(self, count: Numbers) -> Numbers:
        """The factor after `count` steps or episodes."""
        length = self.steps or self.episodes
        fraction = count / length * (count < length) + (count >= length)
        return (1 - fraction) * self.start + fraction * self.end

    def factor_at(self, clock: Clock) -> Numbers:
        """The factor of a step's reward, which is that at its start, or of the Φ it reaches."""
        steps = clock.steps - (not self.is_potential)
        return self.factor(clock.episodes if self.steps is None else steps)

    def formula(self, inputs: Inputs) -> Numbers:
        return self.factor_at(inputs.clock) * self.term.formula(inputs)

    def lasting_weight(self, recurring: bool = True) -> float:
        return self.end * self.term.lasting_weight(recurring)

    def unscheduled(self) -> Term:
        return self.term

    def offsets(self) -> list[float]:
        factors = [*extremes(self.start), *extremes(self.end)]
        return [k * end for term in extremes(self.term) for end in term.offsets() for k in factors]

    def weights(self, name: str) -> list[str]:
        return self.term.weights(name)

    def reweighed(self, name: str, weights: Mapping[str, float]) -> Self:
        return self.replace(term=self.term.reweighed(name, weights))

    def size(self) -> int:
        return self.term.size()
