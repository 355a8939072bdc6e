"""Running a term's formula on one step at a time."""

from collections.abc import Hashable
from typing import Any

from reward_kernels.rewards.clock import ScheduleClock
from reward_kernels.rewards.peers import PeerComparison, joint_rewards
from reward_kernels.rewards.steps import State, Transition, as_key, as_number, read
from reward_kernels.rewards.term import Function, Payer, Term, shaping

_NO_TRACES: tuple[Any, Any] = None, {}


def payer_for(term: Term, gamma: float | None) -> Payer:
    """Returns the `Payer` that computes `term` for one agent."""
    if term.payer or term.memory or term.reads_clock:
        return (term.payer or FormulaPayer)(term, gamma)
    return (_PlainPotentialPayer if term.is_potential else _PlainPayer)(term, gamma)


class FormulaPayer(Payer):
    """Runs a formula one step at a time. It is the formula's `Inputs`, and keeps its state.

    Attributes:
        before: Φ of the present state. It is kept, never recomputed, so that a potential may change
            in training (Devlin and Kudenko 2012).
        last_clock: The clock's counts before the latest step.
    """

    def __init__(self, term: Term, gamma: float | None) -> None:
        super().__init__(term, gamma)
        self._gate = term.gate
        self.clock, self.last_clock, self.before = (
            ScheduleClock(running=not self._gate),
            (0, 0),
            0.0,
        )
        self.memory: Any = None
        self._shown: Any = None
        self._remembered: dict[Hashable, float] = {}
        # For each smoothing, the latest transition and every agent's trace after it.
        self._traces: dict[float, tuple[Any, Any]] = {}
        self._declared, self._reads_state = term.memory, term.reads is State
        self._is_potential = term.is_potential

    def read(self, fn: Function) -> float:
        """See `Inputs`."""
        answer = fn(self._shown)
        if type(answer) is float and answer - answer == 0.0:  # The quickest test of finiteness.
            return answer
        return as_number(fn, answer)

    def read_where(self, needed: bool, fn: Function) -> float:
        """See `Inputs`."""
        return self.read(fn) if needed else 0.0

    def compare(self, comparison: PeerComparison) -> float:
        """See `Inputs`."""
        if not (smoothing := comparison.smoothing):
            return self.read(comparison)
        transition = self._shown
        latest, traces = self._traces.get(smoothing, _NO_TRACES)
        if latest is not transition:
            traces = joint_rewards(transition).smoothed(traces, smoothing)
            self._traces[smoothing] = transition, traces
        return traces.compared(comparison, transition.agent)

    def begin(self, state: State) -> None:
        self.clock.begin_episode()
        self._traces.clear()
        if self._declared and self._declared.per_episode:
            self._remembered.clear()
        if self._is_potential:
            self._shown = state
            self.before = self._formula(state)

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        self._shown = reached if self._reads_state else transition
        self.last_clock = self.clock.steps, self.clock.episodes
        self.clock.steps += self.clock.running
        value = 0.0 if terminated and self._is_potential else self._formula(reached)
        if self._gate and (terminated or transition.truncated):
            self.clock.end_episode(self._gate, read(self._gate.succeeded, transition))
        if not self._is_potential:
            return value + 0.0  # Never -0.0, which prints oddly.
        before, self.before = self.before, value
        return shaping(before, value, self.gamma)

    def move_to(self, steps: int, episodes: int) -> None:
        """Continues as if this many steps and episodes were complete."""
        self.clock.move_to(steps, episodes)
        if self._is_potential and self._shown is not None:
            self.before = self._formula(self._shown)

    def _formula(self, reached: State) -> float:
        if not (declared := self._declared):
            return self.term.formula(self)
        place = declared.place and as_key(declared.place(reached))
        self.memory = self._remembered.get(place, declared.initial)
        value = self.term.formula(self)
        self._remembered[place] = self.memory
        return value


class _PlainPayer(FormulaPayer):
    """For a term with no memory and no clock, whose step takes a fraction of a microsecond."""

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        self._shown = reached if self._reads_state else transition
        return self.term.formula(self) + 0.0


class _PlainPotentialPayer(FormulaPayer):
    """The same for a potential. It inlines `shaping`, whose call costs more than the sum."""

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        self._shown, before = reached, self.before
        self.before = after = 0.0 if terminated else self.term.formula(self)
        return self.gamma * after - before
