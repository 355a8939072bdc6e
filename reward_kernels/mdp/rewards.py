"""A reward evaluated over a table: each transition's reward, and what an episode records."""

from typing import Any, NamedTuple

import numpy as np

from reward_kernels.interaction.metrics import reported_mean
from reward_kernels.mdp.batch import Machine, TableComputer
from reward_kernels.mdp.model import Model
from reward_kernels.mdp.purity import blaming
from reward_kernels.rewards.reward import ENV, Reward

# A machine, the position of its agent, and its column in the episode's sums.
Placed = tuple[Machine, int, int]


class Machines(NamedTuple):
    """The terms whose rewards the loop adds one by one: the `Machine`s of all agents, side by side.

    Attributes:
        amounts: The rewards by transition and state, and again for a step at the time limit.
        following, initial, places, decays, per_episode: See `Machine`. States are numbered across
            all the machines.
        agents: The agent that each machine rewards.
        columns: Where it is recorded, or -1 if that agent is not scored.
    """

    amounts: np.ndarray
    following: np.ndarray
    initial: np.ndarray
    places: np.ndarray
    decays: np.ndarray
    per_episode: np.ndarray
    agents: np.ndarray
    columns: np.ndarray


class TableRewards:
    """A reward over the table as it is now.

    Attributes:
        shaped: For each of `Rows.entries` and each agent, the reward, without the `machines`.
        recorded: For each entry, what is added to the episode's sums. Its columns are the
            incentive, each term, each scored agent's env reward, and each metric's sum and count.
        remembering, machines: The terms that the loop adds, one by one and side by side.
        layout: Their sizes and places, which a run in progress needs to stay the same.
        last_step: What to add to an entry's number when the time limit cuts it. It is 0
            unless a term reads `truncated`; then both arrays hold each entry twice.
    """

    def __init__(self, model: Model, reward: Reward, gamma: float) -> None:
        self.model, self.reward, self.gamma = model, reward, gamma
        self.size = model.table.size
        self.names = [ENV, *reward.names()]
        self.shaped, self.recorded, self.remembering, timed = self._evaluate(truncated=False)
        self.last_step, at_limit = len(self.shaped) if timed else 0, self.remembering
        if timed:
            shaped, recorded, at_limit, _ = self._evaluate(truncated=True)
            self.shaped = np.concatenate([self.shaped, shaped])
            self.recorded = np.concatenate([self.recorded, recorded])
        self.machines = self._stacked(at_limit) if self.remembering else None
        self.layout = [(one.amounts.shape[1], *place) for one, *place in self.remembering]

    def episodes(self, sums: np.ndarray, last_flags: np.ndarray) -> dict[str, Any]:
        """The fields of a `Run`, from each episode's sums of `recorded` and its last flags."""
        scored, terms = len(self.model.scored), len(self.names)
        means = sums[:, : 1 + terms].T / scored
        returns = sums[:, 1 + terms : 1 + terms + scored].T
        tallies = sums[:, 1 + terms + scored :].T[: 2 * len(self.model.metrics)]
        with np.errstate(invalid="ignore"):
            metrics = dict(zip(self.model.metrics, tallies[::2] / tallies[1::2], strict=True))
        flags = {
            name: reported_mean(last_flags[:, place * scored : (place + 1) * scored])
            for place, name in enumerate(metrics)
            if name in self.model.flags
        }
        return {
            "returns": sum(returns) / scored,
            "incentive": means[0],
            "terms": dict(zip(self.names, means[1:], strict=True)),
            "metrics": metrics | flags,
            "metric_means": metrics,
        }

    def _evaluate(self, truncated: bool) -> tuple[np.ndarray, np.ndarray, list[Placed], bool]:
        model, rows = self.model, self.model.rows
        shaped = np.empty_like(rows.rewards)
        recorded = np.zeros((1 + len(self.names), rows.rewards.shape[1]))
        remembering: list[Placed] = []
        timed = False
        for index, agent in enumerate(model.table.agents):
            own, scored = self.reward.for_agent(agent), index in model.scored
            computer = TableComputer(model.readings[index], rows, truncated)
            shaped[index] = own.env_weight * rows.rewards[index]
            recorded[1] += scored * shaped[index]
            is_late = False
            for name, term in own.in_summing_order():
                with blaming(name, agent):
                    machine = computer.machine(term, self.gamma)
                column = 1 + self.names.index(name)
                # Once one term is left to the loop, so are the rest: sums then round as live.
                if is_late := is_late or machine.remembers:
                    remembering.append((machine, index, column if scored else -1))
                    continue
                amounts = machine.amounts[:, 0]
                if len(rows.entries) > len(amounts):
                    amounts = amounts[rows.entries]
                shaped[index] += amounts
                if scored:
                    recorded[0] += np.abs(amounts)
                    recorded[column] += amounts
            timed |= computer.timed
        columns = [*recorded, *rows.rewards[model.scored], *rows.tallies]
        # The loop is compiled for each width, so widths are rounded up to keep them few.
        columns += [np.zeros(shaped.shape[1])] * (-len(columns) % 4)
        return shaped.T.copy(), np.stack(columns, axis=1), remembering, timed

    def _stacked(self, at_limit: list[Placed]) -> Machines:
        machines, agents, columns = zip(*self.remembering, strict=True)
        firsts = np.cumsum([0, *(one.amounts.shape[1] for one in machines)])
        transitions, states = len(self.model.rows.targets), len(self.model.rows.terminal)
        pairs = list(zip(machines, firsts.tolist(), strict=False))
        cases = (machines, [one for one, _, _ in at_limit])[: 1 + bool(self.last_step)]
        following = [np.broadcast_to(one.following + k, one.amounts.shape) for one, k in pairs]
        initial = [np.broadcast_to(one.initial + k, states) for one, k in pairs]
        places = [np.zeros(transitions) if one.places is None else one.places for one in machines]
        return Machines(
            amounts=np.array([np.hstack([one.amounts for one in case]) for case in cases]),
            following=np.hstack(following).astype(np.uint32, order="C"),
            initial=np.stack(initial, axis=1).astype(np.uint32, order="C"),
            places=np.stack(places, axis=1).astype(np.uint32, order="C"),
            decays=np.array([one.decay for one in machines], float),
            per_episode=np.array([one.per_episode for one in machines]),
            agents=np.array(agents),
            columns=np.array(columns),
        )
