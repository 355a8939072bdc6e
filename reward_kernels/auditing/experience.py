"""What exploring a live env has shown, where to explore next, and the policies that it suggests."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.auditing.process import Process
from reward_kernels.auditing.rollouts import Step
from reward_kernels.rewards.reward import ENV

# Given a state and the numbers of the actions allowed in it, the one to take.
Chooser = Callable[[Any, list[int]], int]
# Given an agent and a term, a number.
ByTerm = Callable[[Any, str], float]


class Experience:
    """Counts of moves, and sums of what they paid. A state's first entry is its agent.

    Args:
        hold: The most steps for which `explore` repeats an action.

    Attributes:
        peaks: The largest absolute payment of each term, and of the env's own reward.
    """

    def __init__(self, gamma: float, rng: random.Random, hold: int) -> None:
        self.gamma, self.rng, self.hold = gamma, rng, hold
        self._held: dict[Any, list[int]] = defaultdict(list)
        self.peaks: dict[str, float] = defaultdict(float)
        self._novelty: dict[Hashable, dict[int, float]] = {}
        self._tried: Counter[Any] = Counter()
        self._counts: Counter[Any] = Counter()
        self._sums: dict[str, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
        self._arrivals: dict[str, dict[Any, float]] = defaultdict(lambda: defaultdict(float))

    def explore(self, state: Any, allowed: list[int]) -> int:
        """The `Chooser` that heads for what has been tried least."""
        values = self._novelty.setdefault(state, dict.fromkeys(allowed, 1.0))
        held = self._held[state[0]]
        if not held or held[0] not in values:
            best = max(allowed, key=lambda one: values[one] * (1 + self.rng.random() / 1e3))
            held[:] = [best] * int(self.hold ** self.rng.random())
        values[choice := held.pop()] *= 0.99
        return choice

    def add(self, steps: Sequence[Step]) -> None:
        """Count one agent's episode of `explore`, and learn the value of its novelty."""
        for state, choice, reached, move, _ in reversed(steps):
            self._tried[state, choice] += 1
            self._counts[state, choice, reached] += 1
            onward = 0.0 if reached is None else max(self._novelty[reached].values())
            target = 0.05 / self._tried[state, choice] + 0.95 * onward
            self._novelty[state][choice] += 0.5 * (target - self._novelty[state][choice])
            for name, amount in move.paid.items():
                self._sums[name][state, choice, reached] += amount
                self.peaks[name] = max(self.peaks[name], abs(amount))
                self._arrivals[name][reached] = max(self._arrivals[name][reached], amount, key=abs)

    @property
    def blind(self) -> bool:
        """Whether every policy seen so far earns the same of the env's own reward."""
        own = self._model[2][ENV]
        ends = any(reached is None for *_, reached in self._counts)
        return np.allclose(own, own[0], atol=0) and not (ends and own[0])

    @property
    def untried(self) -> float:
        """The fraction of the actions in the states seen that were never taken."""
        return 1 - len(self._tried) / sum(map(len, self._novelty.values()))

    def plan(self, factor: ByTerm) -> dict[Any, dict[int, float]]:
        """Each action's advantage under the env's own reward plus each term times its `factor`.

        Of tied actions, the worst in the env's own reward comes first.
        """
        process, states, expected = self._model
        agents = [states[seat][0] for seat in process.seats]
        pay = expected[ENV].copy()
        for name, amounts in expected.items():
            factors = {agent: factor(agent, name) for agent in set(agents)}
            pay += amounts * [factors[agent] for agent in agents]
        policy, tied = process.best(pay)
        policy, _ = process.best(-expected[ENV], tied, policy)
        values = process.values(policy, pay)
        losses = np.minimum(pay + process.gamma * process.moves @ values - values[process.seats], 0)
        plan = {
            at: {int(act): 0.0} for at, act in zip(states, process.actions[policy], strict=True)
        }
        for seat, action, loss in zip(process.seats, process.actions.tolist(), losses, strict=True):
            plan[states[seat]].setdefault(action, loss)
        return plan

    def lure(self, state: Any, choice: int, left: Callable[[Any, str], float]) -> float:
        """What a move may earn on arrival, given the share `left` of each term in each state."""
        return sum(
            chance * left(reached, name) * arrivals[reached]
            for reached, chance in self._onward[state, choice].items()
            for name, arrivals in self._arrivals.items()
        )

    @cached_property
    def _onward(self) -> Mapping[Any, dict[Any, float]]:
        onward: dict[Any, dict[Any, float]] = defaultdict(dict)
        for (state, choice, reached), count in self._counts.items():
            if reached is not None:
                onward[state, choice][reached] = count / self._tried[state, choice]
        return onward

    @cached_property
    def _model(self) -> tuple[Process, list[Any], dict[str, np.ndarray]]:
        """The process that was seen. A move to where nothing was tried stays where it is."""
        states, counts = list(dict.fromkeys(state for state, _ in self._tried)), self._counts
        numbers = {state: number for number, state in enumerate([*states, None])}
        edges = [(numbers[at], act, numbers.get(to, numbers[at])) for at, act, to in counts]
        sources, choices, targets = np.array(edges).T
        seen = np.array(list(counts.values()))
        chances = seen / [self._tried[edge[:2]] for edge in counts]
        process = Process(sources, choices, chances, targets, self.gamma)
        expected = {
            name: process.spread @ ([sums[edge] for edge in counts] / seen)
            for name, sums in self._sums.items()
        }
        return process, states, expected
