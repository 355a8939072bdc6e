"""A model of a live env, estimated from an exploration, and the policies that it suggests."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from reward_kernels.interaction.exploring import ExploredStep
from reward_kernels.mdp.solver import DecisionProcess
from reward_kernels.rewards.reward import ENV

# Given an agent or a state, and a term's name, a number.
ByTerm = Callable[[Any, str], float]


class Experience:
    """The process that `steps` show. A transition to where nothing was tried stays where it is.

    Attributes:
        peaks: The largest absolute reward of each term, and of the env.
        blind: Whether every policy that was seen earns the same of the env's own reward.
    """

    def __init__(self, steps: Iterable[ExploredStep], gamma: float) -> None:
        counts, tries = Counter[Any](), Counter[Any]()
        sums: dict[str, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
        self._arrivals: dict[str, dict[Any, float]] = defaultdict(lambda: defaultdict(float))
        for step in steps:
            counts[edge := (step.state, step.choice, step.next_state)] += 1
            tries[step.state, step.choice] += 1
            for name, amount in step.rewards.items():
                sums[name][edge] += amount
                arrivals = self._arrivals[name]
                arrivals[step.next_state] = max(arrivals[step.next_state], amount, key=abs)
        self.peaks = {name: max(map(abs, one.values())) for name, one in self._arrivals.items()}
        self._onward: dict[Any, dict[Any, float]] = defaultdict(dict)
        for (state, choice, reached), count in counts.items():
            self._onward[state, choice][reached] = count / tries[state, choice]
        self._states = list(dict.fromkeys(state for state, _ in tries))
        numbers = {state: number for number, state in enumerate([*self._states, None])}
        edges = [(numbers[at], act, numbers.get(to, numbers[at])) for at, act, to in counts]
        sources, choices, targets = np.array(edges).T
        seen = np.array(list(counts.values()))
        probabilities = seen / [tries[edge[:2]] for edge in counts]
        self._process = DecisionProcess(sources, choices, probabilities, targets, gamma)
        self._expected = {
            name: self._process.spread @ ([totals[edge] for edge in counts] / seen)
            for name, totals in sums.items()
        }
        own, ends = self._expected[ENV], len(self._states) in targets
        self.blind = np.allclose(own, own[0], atol=0) and not (ends and own[0])

    def plan(self, factor: ByTerm) -> dict[Any, dict[int, float]]:
        """Each action's advantage under the env's own reward plus each term times its `factor`.

        Of tied actions, the worst in the env's own reward comes first.
        """
        process, states, expected = self._process, self._states, self._expected
        agents = [states[owner][0] for owner in process.owners]
        rewards = expected[ENV].copy()
        for name, amounts in expected.items():
            factors = {agent: factor(agent, name) for agent in set(agents)}
            rewards += amounts * [factors[agent] for agent in agents]
        policy, tied = process.best(rewards)
        policy, _ = process.best(-expected[ENV], tied, policy)
        values = process.values(policy, rewards)
        losses = np.minimum(
            rewards + process.gamma * process.moves @ values - values[process.owners], 0
        )
        plan = {
            at: {int(act): 0.0} for at, act in zip(states, process.actions[policy], strict=True)
        }
        for owner, action, loss in zip(
            process.owners, process.actions.tolist(), losses, strict=True
        ):
            plan[states[owner]].setdefault(action, loss)
        return plan

    def bonus(self, state: Any, choice: int, left: ByTerm) -> float:
        """What an action may earn on arrival, given the fraction `left` of each term there."""
        return sum(
            probability * left(reached, name) * arrivals[reached]
            for reached, probability in self._onward[state, choice].items()
            if reached is not None
            for name, arrivals in self._arrivals.items()
        )
