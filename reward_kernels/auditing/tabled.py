"""The exact audit's material: what a reward pays over an env's table, and its optima."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from reward_kernels.auditing.findings import Move
from reward_kernels.auditing.gaming import ENDED, LENGTH, RETURN, Judge, Play, Walk
from reward_kernels.auditing.process import Process
from reward_kernels.auditing.terms import check_finite, lasting, only, watching
from reward_kernels.auditing.unrolling import Graph, Memory, unrolled
from reward_kernels.errors import TermError
from reward_kernels.learners.tabular.compiled import Tables
from reward_kernels.learners.tabular.ledger import Ledger
from reward_kernels.learners.tabular.model import Model
from reward_kernels.learners.task import Task
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.rewards.term import NeedsLiveEnv
from reward_kernels.wrappers.account import Account

# The longest episode that is followed where the env has no time limit.
MAX_LENGTH = 1000

# Where starts are known, a table may take this many times the steps that sampling would.
_TABLE_STEPS = 20
_WALKS = 20


class Tabled:
    """A reward over every transition that an episode can reach. Raises `NeedsLiveEnv` if it can't.

    Attributes:
        whole: Whether the table covers every start that is known.
        forgets: Whether the graph leaves out a bonus, or a term's use of the time limit.
        ignores_time: Whether it takes each ending whose reward depends on the time at its earliest.
        paid: For the env's own reward and each term, what it lastingly pays, by agent and edge.
    """

    def __init__(self, task: Task, reward: Reward, gamma: float, steps: int) -> None:
        self.model = model = Tables.of(task).model
        self.time_limit = task.time_limit
        self.rewards = [reward.for_agent(agent) for agent in task.agents]
        self.graph, self.start_chances = _reachable(model, task.time_limit, steps)
        self.whole = len(self.graph.starts) == len(model.table.starts)
        self.states = len(np.unique(self.graph.sources))
        self.peaks = {ENV: self._peak(ENV, model.rows.rewards)}
        ledgers = {name: self._ledger(reward, name, gamma) for name in dict(reward.all_terms())}
        self._pay(ledgers)
        table, rows = model.table, self.graph.rows
        chances = np.array([outcome.probability for outcome in table.transitions])[rows]
        joints = np.array(table.joints)[rows]
        self.process = Process(self.graph.sources, joints, chances, self.graph.targets, gamma)
        self._expected = {name: self.process.spread @ paid.T for name, paid in self.paid.items()}
        self._own = self._expected[ENV][:, model.scored].mean(axis=1)
        self._honest = cache(lambda: self.process.best(self._own)[0])

    def judges(self) -> Iterator[Judge]:
        """The scored agents as a team; then each agent, while the others play as the env asks."""
        table = self.model.table
        several = len(table.agents) > 1
        whose = "the team's" if several else "the"
        yield Judge(partial(self._play, self.model.scored, None), f"{whose} best policy")
        counts = [len(view.actions) for view in table.views]
        for index, agent in enumerate(table.agents if several else ()):
            others = np.delete(np.unravel_index(self.process.actions, counts), index, axis=0)
            allowed = (others == others[:, self._honest()[self.process.seats]]).all(axis=0)
            yield Judge(partial(self._play, [index], allowed), f"the best response of {agent}")

    def _ledger(self, reward: Reward, name: str, gamma: float) -> Ledger:
        """One term's payments, with no share of the env's."""
        term = only(reward, [name], unscheduled=True)
        groups = {who: own.replace(env_weight=0) for who, own in term.per_agent.items()}
        term = term.replace(env_weight=0, per_agent=groups)
        with watching(lambda: self._failing(term, gamma)), np.errstate(all="ignore"):
            ledger = Ledger(self.model, term, gamma)
        tables = np.split(ledger.paid.T, 2 if ledger.last_step else 1, axis=1)
        tables = tables if self.time_limit else tables[:1]
        tables += [ledger.fades.amounts.T] if ledger.fades else []
        self.peaks[name] = max(self._peak(name, amounts) for amounts in tables)
        return ledger

    def _peak(self, name: str, amounts: np.ndarray) -> float:
        sizes = np.abs(amounts[:, self.graph.rows]).max(axis=0)
        row = self.graph.rows[np.argmax(sizes)]
        check_finite(self._move(row, self.model.scored, {name: amounts[:, row].sum()}))
        return float(sizes.max())

    def _failing(self, reward: Reward, gamma: float) -> Move | None:
        """The first move that a wrapper could not pay for."""
        table = self.model.table
        for index, agent in enumerate(table.agents):
            account = Account(reward, gamma, agent, None)
            for row, to in enumerate(table.transitions):
                at, joint = table.states[table.sources[row]], table.joint_actions[table.joints[row]]
                with contextlib.suppress(TermError):
                    account.open(at.observations[index], at.infos[index])
                    account.settle(
                        joint[index], to.rewards[index], to.observations[index], to.terminated,
                        False, to.infos[index], dict(zip(table.agents, joint, strict=True)),
                    )  # fmt: skip
                    continue
                return self._move(row, [index], {})
        return None

    def _pay(self, ledgers: dict[str, Ledger]) -> None:
        """Set `paid`, on a graph that remembers what the payments depend on, if one fits."""
        model, time_limit = self.model, self.time_limit
        factors = {
            name: np.array(
                [lasting(own.terms[name]) if name in own.terms else 0 for own in self.rewards]
            )
            for name in ledgers
        }
        ledgers = {name: ledger for name, ledger in ledgers.items() if factors[name].any()}
        fades = [
            (name, agent, amounts, Memory(np.where(amounts, places.astype(int), -1), decay))
            for name, ledger in ledgers.items()
            if (of := ledger.fades)
            for agent, amounts, places, decay in zip(
                of.agents, of.amounts.T, of.places.T, of.decays, strict=True
            )
            if factors[name][agent]
        ]
        bonuses = [memory for *_, memory in fades if memory.decay < 1]
        reads_time = bool(time_limit) and any(ledger.last_step for ledger in ledgers.values())
        timed = reads_time or bool(model.table.endings)
        graph = self.graph
        if bonuses or timed:
            graph = unrolled(graph, bonuses, time_limit if timed else None) or graph
        lost = graph is self.graph
        self.forgets, self.ignores_time = lost and bool(bonuses or reads_time), lost and timed
        self.graph, ending = graph, model.arrays.ending[graph.rows]
        entries = np.where(ending, ending + graph.steps, graph.rows)
        self.tallies, cut = model.rows.tallies[:, entries], (graph.steps == time_limit) & (not lost)
        self.paid = {ENV: model.rows.rewards[:, entries]}
        for name, ledger in ledgers.items():
            self.paid[name] = (
                factors[name][:, None] * ledger.paid[entries + cut * ledger.last_step].T
            )
        shares = iter(graph.left.T)
        for name, agent, amounts, memory in fades:
            left = 1.0 if memory.decay == 1 else next(shares, 0.0)
            self.paid[name][agent] = factors[name][agent] * amounts[graph.rows] * left

    def _play(self, payees: list[int], allowed: np.ndarray | None, kept: frozenset[str]) -> Play:
        """Of the policies that pay `payees` most, the worst in the env's own reward."""
        process, expected = self.process, self._expected
        extra = np.array([own.env_weight - 1.0 for own in self.rewards])
        parts = {**expected, ENV: extra * expected[ENV]}
        parts = {name: part[:, payees].mean(axis=1) for name, part in parts.items()}
        pay = expected[ENV][:, payees].mean(axis=1)
        pay += sum(part for name, part in parts.items() if name in kept)
        policy, tied = process.best(pay, allowed, self._honest())
        policy, _ = process.best(-self._own, tied, policy)
        seats = process.acting.searchsorted(self.graph.starts)
        own, *paid = process.values(policy, np.column_stack([self._own, *parts.values()]))[seats].T
        starts = np.bincount(seats, self.start_chances, len(policy))
        limit = self.time_limit or MAX_LENGTH
        totals = {name: self.start_chances @ one for name, one in zip(parts, paid, strict=True)}
        return Play(
            scores=own,
            paid=lambda: defaultdict(float, totals),
            figures=cache(lambda: self._figures(process.episode(policy, starts, limit))),
            walks=lambda start: self._walks(policy, payees, self.graph.starts[start]),
            chances=self.start_chances,
        )

    def _figures(self, made: np.ndarray) -> dict[str, np.ndarray]:
        """An episode's expected figures, given how often it makes each edge."""
        model, sums = self.model, self.tallies @ made
        with np.errstate(invalid="ignore"):
            figures = dict(zip(model.metrics, sums[::2] / sums[1::2], strict=True))
        figures[RETURN] = self.paid[ENV][model.scored].mean(axis=0) @ made
        figures[LENGTH] = made.sum()
        figures[ENDED] = model.rows.terminated[self.graph.rows] @ made
        return {name: np.atleast_1d(figure) for name, figure in figures.items()}

    def _walks(self, policy: np.ndarray, payees: list[int], start: int) -> list[Walk]:
        """Episodes of `policy`, long enough to go round any of its cycles twice."""
        graph, spread, rng = self.graph, self.process.spread, np.random.default_rng(0)
        choices = dict(zip(self.process.acting.tolist(), policy.tolist(), strict=True))
        walks: list[Walk] = []
        steps = min(3 * self.states + 100, 5 * MAX_LENGTH)
        while len(walks) < _WALKS and sum(map(len, walks)) < max(steps, MAX_LENGTH):
            node = start
            walk: Walk = []
            while node in choices and len(walk) < steps:
                span = slice(*spread.indptr[choices[node] : choices[node] + 2])
                edge = rng.choice(spread.indices[span], p=spread.data[span])
                row, node = graph.rows[edge], graph.targets[edge]
                paid = {name: float(one[payees, edge].mean()) for name, one in self.paid.items()}
                walk.append((self.model.table.sources[row], self._move(row, payees, paid)))
            walks.append(walk)
        return walks

    def _move(self, row: int, payees: list[int], paid: dict[str, float]) -> Move:
        table = self.model.table
        joint = table.joint_actions[table.joints[row]]
        obs = table.states[table.sources[row]].observations[payees[0]]
        return Move(obs, joint if len(payees) > 1 else joint[payees[0]], paid)


def _reachable(model: Model, time_limit: int | None, steps: int) -> tuple[Graph, np.ndarray]:
    """Fill in what episodes can reach, and give it as a graph, with the chance of each start.

    Where resets are random, it stops after `steps` with the starts that are complete by then.
    """
    table, limit = model.table, time_limit or np.inf
    while True:
        rows, starts = model.rows, np.array(list(table.starts))
        size = len(rows.terminal)
        edges = sparse.csr_array(
            (np.ones(len(rows.sources)), (rows.sources, rows.targets)), (size, size)
        )
        unfilled = np.flatnonzero(~rows.terminal & (np.diff(edges.indptr) == 0))
        gaps = dijkstra(edges.T, indices=unfilled, unweighted=True, min_only=True)
        complete = gaps[starts] >= limit
        spent = len(rows.sources) / steps
        if complete.all() or (complete.any() and spent > 1 and not table.known_starts):
            break
        if spent > _TABLE_STEPS:
            raise NeedsLiveEnv(f"its table has more than {_TABLE_STEPS * steps:,} transitions")
        depths = dijkstra(edges, indices=starts, unweighted=True, min_only=True)
        model.fill(unfilled[depths[unfilled] < limit][::-1].tolist())
    starts = starts[complete]
    depths = dijkstra(edges, indices=starts, unweighted=True, min_only=True)[rows.sources]
    kept = np.flatnonzero(depths < limit)
    chances = table.known_starts and table.known_starts[1]
    graph = Graph(
        kept, rows.sources[kept], rows.targets[kept], depths[kept].astype(int) + 1,
        np.empty((len(kept), 0)), starts,
    )  # fmt: skip
    return graph, np.full(len(starts), 1 / len(starts)) if chances is None else chances
