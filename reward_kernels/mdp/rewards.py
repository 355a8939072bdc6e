"""A reward evaluated over a table: what each transition pays, and what an episode records."""

from typing import Any, NamedTuple

import numpy as np

from reward_kernels.interaction.metrics import reported_mean
from reward_kernels.mdp.batch import TableComputer
from reward_kernels.mdp.model import Model
from reward_kernels.mdp.purity import blaming
from reward_kernels.rewards.reward import ENV, Reward


class Fades(NamedTuple):
    """The payments that fade: one for each such term of each agent.

    Attributes:
        amounts, places: For each transition and fade, the first payment and the place reached.
        agents: Whom each fade pays.
        columns: Where it is recorded, or -1 if that agent is not scored.
    """

    amounts: np.ndarray
    places: np.ndarray
    agents: np.ndarray
    columns: np.ndarray
    decays: np.ndarray
    per_episode: np.ndarray


class TableRewards:
    """One reward's payments over the table as it is now.

    Attributes:
        paid: For each of `Rows.entries` and each agent, the payment, without what fades.
        recorded: For each entry, what is added to the episode's sums. Its columns are the
            incentive, each term, each scored agent's env reward, and each metric's sum and count.
        last_step: What to add to an entry's number when the time limit cuts it. It is 0
            unless a term reads `truncated`; then both arrays hold each entry twice.
    """

    def __init__(self, model: Model, reward: Reward, gamma: float) -> None:
        self.model, self.reward, self.gamma = model, reward, gamma
        self.size = model.table.size
        self.names = [ENV, *reward.names()]
        self.paid, self.recorded, self.fades, timed = self._evaluate(truncated=False)
        self.last_step = len(self.paid) if timed else 0
        if timed:
            paid, recorded, _, _ = self._evaluate(truncated=True)
            self.paid = np.concatenate([self.paid, paid])
            self.recorded = np.concatenate([self.recorded, recorded])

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

    def _evaluate(self, truncated: bool) -> tuple[np.ndarray, np.ndarray, Fades | None, bool]:
        model, rows = self.model, self.model.rows
        paid = np.empty_like(rows.rewards)
        recorded = np.zeros((1 + len(self.names), rows.rewards.shape[1]))
        fades, timed = [], False
        for index, agent in enumerate(model.table.agents):
            own, scored = self.reward.for_agent(agent), index in model.scored
            computer = TableComputer(model.readings[index], rows, truncated)
            paid[index] = own.env_weight * rows.rewards[index]
            recorded[1] += scored * paid[index]
            for name, term in own.in_summing_order():
                with blaming(name, agent):
                    amounts, fade = computer.rewards(term, self.gamma)
                column = 1 + self.names.index(name)
                if fade:
                    column = column if scored else -1
                    fades.append((amounts, fade.places, index, column, *fade[1:]))
                    continue
                if len(rows.entries) > len(amounts):
                    amounts = amounts[rows.entries]
                paid[index] += amounts
                if scored:
                    recorded[0] += np.abs(amounts)
                    recorded[column] += amounts
            timed |= computer.timed
        columns = [*recorded, *rows.rewards[model.scored], *rows.tallies]
        # The loop is compiled for each width, so widths are rounded up to keep them few.
        columns += [np.zeros(paid.shape[1])] * (-len(columns) % 4)
        return paid.T.copy(), np.stack(columns, axis=1), _stacked(fades) if fades else None, timed


def _stacked(fades: list[tuple[Any, ...]]) -> Fades:
    amounts, places, *rest = zip(*fades, strict=True)
    kinds = np.int64, np.int64, float, bool
    return Fades(np.stack(amounts, axis=1), np.stack(places, axis=1), *map(np.array, rest, kinds))
