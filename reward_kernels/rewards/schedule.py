"""A term whose weight follows a schedule over training."""

from dataclasses import field
from typing import Any

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Tunable, check_number, extremes
from reward_kernels.rewards.potential import Potential, shaping
from reward_kernels.rewards.steps import State, Transition
from reward_kernels.rewards.term import Payer, Term


class _ScheduledPayer(Payer):
    def __init__(self, term: "Scheduled", gamma: Any) -> None:
        super().__init__(term, gamma)
        self.inner: Any = term.term.payer(term.term, gamma)
        self.is_potential = isinstance(term.term, Potential)
        self.steps, self.episodes, self.before = 0, -1, 0.0
        self.last_paid_at = 0, 0

    def begin(self, state: State) -> None:
        self.episodes += 1
        self.inner.term = self.term.term
        self.inner.begin(state)
        if self.is_potential:
            self.before = self.factor() * self.inner.before

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        self.inner.term = self.term.term
        amount = self.factor() * self.inner.pay(transition, reached, terminated)
        self.last_paid_at = self.steps, self.episodes
        self.steps += 1
        if not self.is_potential:
            return amount
        before, self.before = self.before, self.factor() * self.inner.before
        return shaping(before, self.before, self.gamma)

    def move_to(self, steps: int, episodes: int) -> None:
        """Go on as if this many steps and episodes were complete."""
        begun = self.episodes >= 0
        self.steps, self.episodes = steps, episodes if begun else episodes - 1
        if begun and self.is_potential:
            self.before = self.factor() * self.inner.before

    def factor(self) -> float:
        return self.term.factor(self.episodes if self.term.steps is None else self.steps)


class Scheduled(Term):
    """`term`, times a factor that moves linearly from `start` to `end` and then stays.

    The move takes `steps` or `episodes`, counted for each agent in each copy of the env. Of a
    `Potential`, Φ is scaled and not the payment, so optimal policies are kept throughout (Devlin
    and Kudenko 2012).

    >>> from reward_kernels import Constant, Feature
    >>> Scheduled(Feature(Constant()), steps=1000).factor(250)
    0.75
    """

    payer = _ScheduledPayer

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
    def reads(self) -> Any:  # type: ignore[override]
        return self.term.reads

    @property
    def needs_gamma(self) -> bool:  # type: ignore[override]
        return any(term.needs_gamma for term in extremes(self.term))

    def factor(self, count: int) -> float:
        """The factor after `count` steps or episodes."""
        share = min(count / (self.steps or self.episodes), 1.0)
        return (1 - share) * self.start + share * self.end

    def size(self) -> int:
        return self.term.size()
