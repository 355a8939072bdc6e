"""What a reward pays over an env's table."""

import contextlib

import numpy as np

from reward_kernels.auditing.findings import Move
from reward_kernels.auditing.terms import check_finite, only, watching
from reward_kernels.core.errors import TermError
from reward_kernels.mdp.graph import Memory, Reached, unrolled
from reward_kernels.mdp.rewards import TableRewards
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.wrappers.computer import RewardComputer


class Tabled:
    """A reward over every transition that an episode can reach. Raises `NeedsLiveEnv` if it can't.

    Attributes:
        whole: Whether the table covers every start that is known.
        forgets: Whether the graph leaves out a bonus, or a term's use of the time limit.
        ignores_time: Whether it leaves out how an ending's reward depends on the time.
        paid: For the env's own reward and each term, what it lastingly pays, by agent and edge.
    """

    def __init__(
        self, reached: Reached, time_limit: int | None, reward: Reward, gamma: float
    ) -> None:
        model, self.graph, self.start_chances = reached
        self.model, self.time_limit = model, time_limit
        self.rewards = [reward.for_agent(agent) for agent in model.table.agents]
        self.whole = len(self.graph.starts) == len(model.table.starts)
        self.states = len(np.unique(self.graph.sources))
        self.peaks = {ENV: self._peak(ENV, model.rows.rewards)}
        ledgers = {name: self._ledger(reward, name, gamma) for name in reward.names()}
        self._pay(ledgers)

    def _ledger(self, reward: Reward, name: str, gamma: float) -> TableRewards:
        """One term's payments, with no share of the env's."""
        term = only(reward, [name], unscheduled=True)
        groups = {who: own.replace(env_weight=0) for who, own in term.per_agent.items()}
        term = term.replace(env_weight=0, per_agent=groups)
        with watching(lambda: self._failing(term, gamma)), np.errstate(all="ignore"):
            ledger = TableRewards(self.model, term, gamma)
        tables = np.split(ledger.paid.T, 2 if ledger.last_step else 1, axis=1)
        tables = tables if self.time_limit else tables[:1]
        tables += [one.amounts.T for one, _, _ in ledger.remembering]
        self.peaks[name] = max(self._peak(name, amounts) for amounts in tables)
        return ledger

    def _peak(self, name: str, amounts: np.ndarray) -> float:
        sizes = np.abs(amounts[:, self.graph.rows]).max(axis=0)
        row = self.graph.rows[np.argmax(sizes)]
        check_finite(self.move(row, self.model.scored, {name: amounts[:, row].sum()}))
        return float(sizes.max())

    def _failing(self, reward: Reward, gamma: float) -> Move | None:
        """The first move that a wrapper could not pay for."""
        table = self.model.table
        for index, agent in enumerate(table.agents):
            account = RewardComputer(reward, gamma, agent, None)
            for row, to in enumerate(table.transitions):
                at, joint = table.states[table.sources[row]], table.joint_actions[table.joints[row]]
                with contextlib.suppress(TermError):
                    account.open(at.observations[index], at.infos[index])
                    account.settle(
                        joint[index], to.rewards[index], to.observations[index], to.terminated,
                        False, to.infos[index], dict(zip(table.agents, joint, strict=True)),
                    )  # fmt: skip
                    continue
                return self.move(row, [index], {})
        return None

    def _pay(self, ledgers: dict[str, TableRewards]) -> None:
        """Set `paid`, on a graph that remembers what the payments depend on, if one fits."""
        model, time_limit = self.model, self.time_limit
        factors = {
            name: np.array(
                [
                    own.terms[name].lasting_weight() if name in own.terms else 0
                    for own in self.rewards
                ]
            )
            for name in ledgers
        }
        ledgers = {name: ledger for name, ledger in ledgers.items() if factors[name].any()}
        remembering = [
            (name, agent, machine)
            for name, ledger in ledgers.items()
            for machine, agent, _ in ledger.remembering
            if factors[name][agent]
        ]
        bonuses = [
            Memory(np.where(one.amounts.any(axis=1), one.places.astype(int), -1), one.decay)
            for *_, one in remembering
            if one.decay < 1
        ]
        machines = [one for *_, one in remembering if one.amounts.shape[1] > 1]
        reads_time = bool(time_limit) and any(ledger.last_step for ledger in ledgers.values())
        reweighed = any(own.env_weight != 1 for own in self.rewards)
        timed = reads_time or bool(model.table.endings and (ledgers or reweighed))
        graph = self.graph
        if bonuses or machines or timed:
            graph = unrolled(graph, bonuses, machines, time_limit if timed else None) or graph
        lost = graph is self.graph
        self.forgets, self.ignores_time = (
            lost and bool(bonuses or machines or reads_time),
            lost and timed,
        )
        self.forgets |= reads_time and bool(machines)
        self.graph, ending = graph, model.arrays.ending[graph.rows]
        entries = np.where(ending, ending + graph.steps, graph.rows)
        cut = (graph.steps == time_limit) & (not lost)
        self.paid = {ENV: model.rows.rewards[:, entries]}
        for name, ledger in ledgers.items():
            self.paid[name] = (
                factors[name][:, None] * ledger.paid[entries + cut * ledger.last_step].T
            )
        fractions, states = iter(graph.left.T), iter(() if lost else graph.states.T)
        for name, agent, one in remembering:
            left = next(fractions, 0.0) if one.decay < 1 else 1.0
            state = next(states, 0) if one.amounts.shape[1] > 1 else 0
            left = 0.0 if lost and one.amounts.shape[1] > 1 else left
            self.paid[name][agent] = factors[name][agent] * one.amounts[graph.rows, state] * left

    def move(self, row: int, payees: list[int], paid: dict[str, float]) -> Move:
        """A transition as the first of `payees` sees it."""
        table = self.model.table
        joint = table.joint_actions[table.joints[row]]
        obs = table.states[table.sources[row]].observations[payees[0]]
        return Move(obs, joint if len(payees) > 1 else joint[payees[0]], paid)
