"""The values of a reward's terms over an env's table."""

import contextlib

import numpy as np

from reward_kernels.auditing.findings import Move
from reward_kernels.auditing.terms import check_finite, only, watching
from reward_kernels.core.errors import TermError
from reward_kernels.mdp.graph import FadingBonus, Reached, unrolled
from reward_kernels.mdp.rewards import TableRewards
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.wrappers.computer import RewardComputer


class Tabled:
    """A reward over every transition that an episode can reach. Raises `NeedsLiveEnv` if it can't.

    Attributes:
        whole: Whether the table covers every start that is known.
        forgets: Whether the graph leaves out a bonus, or a term's use of the time limit.
        ignores_time: Whether it leaves out how an ending's reward depends on the time.
        earned: For the env's own reward and each term, its lasting reward by agent and edge.
    """

    def __init__(
        self, reached: Reached, time_limit: int | None, reward: Reward, gamma: float
    ) -> None:
        model, self.graph, self.start_probabilities = reached
        self.model, self.time_limit = model, time_limit
        self.rewards = [reward.for_agent(agent) for agent in model.table.agents]
        self.whole = len(self.graph.starts) == len(model.table.starts)
        self.states = len(np.unique(self.graph.sources))
        self.peaks = {ENV: self._peak(ENV, model.rows.rewards)}
        by_term = {name: self._term_rewards(reward, name, gamma) for name in reward.names()}
        self._unroll(by_term)

    def _term_rewards(self, reward: Reward, name: str, gamma: float) -> TableRewards:
        """One term's rewards, without the env's own."""
        term = only(reward, [name]).mapped(lambda _, one: one.unscheduled(), env_weight=0)
        with watching(lambda: self._failing(term, gamma)), np.errstate(all="ignore"):
            values = TableRewards(self.model, term, gamma)
        tables = np.split(values.shaped.T, 2 if values.last_step else 1, axis=1)
        tables = tables if self.time_limit else tables[:1]
        tables += [one.amounts.T for one, _, _ in values.remembering]
        self.peaks[name] = max(self._peak(name, amounts) for amounts in tables)
        return values

    def _peak(self, name: str, amounts: np.ndarray) -> float:
        sizes = np.abs(amounts[:, self.graph.rows]).max(axis=0)
        row = self.graph.rows[np.argmax(sizes)]
        check_finite(self.move(row, self.model.scored, {name: amounts[:, row].sum()}))
        return float(sizes.max())

    def _failing(self, reward: Reward, gamma: float) -> Move | None:
        """The first move whose reward a wrapper could not compute."""
        table = self.model.table
        for index, agent in enumerate(table.agents):
            computer = RewardComputer(reward, gamma, agent, None)
            for row, to in enumerate(table.transitions):
                at, joint = table.states[table.sources[row]], table.joint_actions[table.joints[row]]
                with contextlib.suppress(TermError):
                    computer.begin(at.observations[index], at.infos[index])
                    computer.step(
                        joint[index], to.rewards[index], to.observations[index], to.terminated,
                        False, to.infos[index], dict(zip(table.agents, joint, strict=True)),
                        self.model.readings[index].joint_rewards(to.rewards),
                    )  # fmt: skip
                    continue
                return self.move(row, [index], {})
        return None

    def _unroll(self, by_term: dict[str, TableRewards]) -> None:
        """Set `earned`, on a graph that remembers what the rewards depend on, if one fits."""
        model, time_limit = self.model, self.time_limit
        factors = {
            name: np.array(
                [
                    own.terms[name].lasting_weight() if name in own.terms else 0
                    for own in self.rewards
                ]
            )
            for name in by_term
        }
        by_term = {name: values for name, values in by_term.items() if factors[name].any()}
        remembering = [
            (name, agent, machine)
            for name, values in by_term.items()
            for machine, agent, _ in values.remembering
            if factors[name][agent]
        ]
        bonuses = [
            FadingBonus(np.where(one.amounts.any(axis=1), one.places.astype(int), -1), one.decay)
            for *_, one in remembering
            if one.decay < 1
        ]
        machines = [one for *_, one in remembering if one.amounts.shape[1] > 1]
        reads_time = bool(time_limit) and any(values.last_step for values in by_term.values())
        reweighed = any(own.env_weight != 1 for own in self.rewards)
        timed = reads_time or bool(model.table.endings and (by_term or reweighed))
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
        self.earned = {ENV: model.rows.rewards[:, entries]}
        for name, values in by_term.items():
            self.earned[name] = (
                factors[name][:, None] * values.shaped[entries + cut * values.last_step].T
            )
        fractions, states = iter(graph.left.T), iter(() if lost else graph.states.T)
        for name, agent, one in remembering:
            left = next(fractions, 0.0) if one.decay < 1 else 1.0
            state = next(states, 0) if one.amounts.shape[1] > 1 else 0
            left = 0.0 if lost and one.amounts.shape[1] > 1 else left
            self.earned[name][agent] = factors[name][agent] * one.amounts[graph.rows, state] * left

    def move(self, row: int, agents: list[int], rewards: dict[str, float]) -> Move:
        """A transition as the first of `agents` sees it."""
        table = self.model.table
        joint = table.joint_actions[table.joints[row]]
        obs = table.states[table.sources[row]].observations[agents[0]]
        return Move(obs, joint if len(agents) > 1 else joint[agents[0]], rewards)
