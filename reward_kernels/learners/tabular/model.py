"""Everything that the compiled path keeps of one task, for all its lifetimes."""

from typing import NamedTuple

import numpy as np

from reward_kernels.envs.dynamics import dynamics_of
from reward_kernels.learners.tabular.readings import Readings
from reward_kernels.learners.tabular.replay import check_table
from reward_kernels.learners.tabular.table import Table
from reward_kernels.learners.task import Task
from reward_kernels.rewards.term import NeedsLiveEnv
from reward_kernels.wrappers.stack import layers


class Rows(NamedTuple):
    """A table's transitions as arrays, with one column per transition.

    Attributes:
        terminal: For each state, whether the episode has ended.
        rewards: Each agent's env reward.
        tallies: For each metric, its sum over the scored agents' infos, then their count.
    """

    sources: np.ndarray
    targets: np.ndarray
    terminal: np.ndarray
    terminated: np.ndarray
    rewards: np.ndarray
    tallies: np.ndarray


class Model:
    """A task's table, with the arrays and the readings of users' functions that follow from it.

    Raises:
        NeedsLiveEnv: Where no table is known to be exact.

    Attributes:
        scored: The positions of the scored agents.
        allowed: For each row of the stacked Q table, which actions may be taken.
    """

    def __init__(self, task: Task) -> None:
        env = task.make()
        dynamics = dynamics_of(list(layers(env)), task.agents, task.time_limit)
        self.table = table = Table(dynamics, env, task.agents)
        self.metrics = task.metrics
        self.scored = [
            i for i, agent in enumerate(task.agents) if agent in (task.scored or [agent])
        ]
        self.readings = [Readings(table, index) for index in range(len(task.agents))]
        self._given_up: str | None = None
        table.fill(list(table.starts) or [table.start(dynamics.reset(0))])
        check_table(table, task)
        self._size: tuple[int, ...] = ()
        self.refresh()

    def fill(self, states: list[int]) -> None:
        """Grow the table from `states`."""
        try:
            self.table.fill(states)
        except NeedsLiveEnv as reason:
            self._given_up = str(reason)
        self.refresh()

    def refresh(self) -> None:
        """Bring the arrays up to date with the table."""
        if self._given_up:
            raise NeedsLiveEnv(self._given_up)
        table = self.table
        if self._size == table.size:
            return
        self._size, self.arrays = table.size, table.arrays()
        targets = self.arrays.target.astype(np.intp)
        self.rows = Rows(
            sources=np.array(table.sources, np.intp),
            targets=targets,
            terminal=self.arrays.terminal,
            terminated=self.arrays.terminal[targets],
            rewards=np.array([outcome.rewards for outcome in table.transitions]).T.copy(),
            tallies=self._tallies(),
        )
        self.allowed = np.array(table.masks, bool)
        self.q_rows = [np.array(rows) for rows in table.q_rows]

    def _tallies(self) -> np.ndarray:
        transitions = self.table.transitions
        tallies = np.zeros((len(self.metrics), 2, len(transitions)))
        for tally, name in zip(tallies, self.metrics, strict=True):
            for index in self.scored:
                tally[0] += [outcome.infos[index].get(name, 0.0) for outcome in transitions]
                tally[1] += [name in outcome.infos[index] for outcome in transitions]
        return tallies.reshape(-1, len(transitions))
