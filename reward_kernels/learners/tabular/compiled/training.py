"""Tabular Q over a table: the training run that feeds the compiled loop."""

import numpy as np

from reward_kernels.core.errors import NotFiniteError
from reward_kernels.interaction.task import Task
from reward_kernels.learners.run import Run
from reward_kernels.learners.tabular import rule
from reward_kernels.learners.tabular.compiled import loop
from reward_kernels.learners.tabular.policy import QPolicy
from reward_kernels.learners.tabular.settings import Settings
from reward_kernels.mdp.model import Model, model_of
from reward_kernels.mdp.rewards import TableRewards
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.term import NeedsLiveEnv


class Tables:
    """A task's model, or the reason why it has none, and the latest reward over its table."""

    def __init__(self, task: Task) -> None:
        self._rewards: TableRewards | None = None
        self._model: Model | str
        try:
            self._model = model_of(task)
        except NeedsLiveEnv as reason:
            self._model = str(reason)

    @staticmethod
    def of(task: Task) -> "Tables":
        """The task's own, built on first use."""
        return task.kept(Tables, lambda: Tables(task))

    @property
    def model(self) -> Model:
        """The model, up to date. Raises `NeedsLiveEnv` where there is none."""
        if isinstance(self._model, str):
            raise NeedsLiveEnv(self._model)
        self._model.refresh()
        return self._model

    def rewards(self, reward: Reward, gamma: float) -> TableRewards:
        """`reward` over the table as it is now."""
        model, last = self.model, self._rewards
        if not (
            last and last.reward is reward and (last.gamma, last.size) == (gamma, model.table.size)
        ):
            _check_rewards(model)
            last = self._rewards = TableRewards(model, reward, gamma)
        return last


def _check_rewards(model: Model) -> None:
    rows, table = model.rows, model.table
    if not (finite := np.isfinite(rows.rewards)).all():
        agent, entry = np.argwhere(~finite)[0]
        row = rows.entries[entry]
        raise NotFiniteError(
            f"The environment returned a NaN or infinite reward: {rows.rewards[agent, entry]}, for "
            f"the action {table.joint_actions[table.joints[row]][agent]} in the state "
            f"{table.states[table.sources[row]].key!r}."
        )


class CompiledTraining:
    """The `Training` of independent Q learners on a table. Any step may raise `NeedsLiveEnv`."""

    def __init__(self, task: Task, reward: Reward, settings: Settings) -> None:
        self.tables, self.reward, self.settings = Tables.of(task), reward, settings
        self.time_limit = task.time_limit or -1
        rewards, episodes = self.tables.rewards(reward, settings.gamma), settings.episodes
        self.starts = self._drawn_starts(rewards.model)
        self.layout = rewards.layout
        machines = len(rewards.remembering)
        self.memory = loop.LoopState(
            q=np.empty((0, rewards.model.allowed.shape[1])),
            best=np.empty(0),
            greedy=np.empty(0, np.int32),
            left=np.empty((0, machines)),
            filled_in=np.empty((0, machines), np.int64),
            sums=np.zeros((episodes, rewards.recorded.shape[1])),
            last_flags=np.full((episodes, len(task.metrics) * len(rewards.model.scored)), np.nan),
            lengths=np.zeros(episodes, np.int64),
            terminated=np.zeros(episodes, bool),
            position=np.zeros(4, np.int64),
            rng=rule.streams(settings.seed, 2),
            epsilon=np.array([settings.epsilon]),
            machine_states=np.zeros(machines, np.uint32),
        )

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        settings = self.settings
        episodes, steps = settings.pause_at(until, max_steps)
        self._reset_up_to(episodes)
        while True:
            rewards = self.tables.rewards(self.reward, settings.gamma)
            if rewards.layout != self.layout:
                raise NeedsLiveEnv("a term reads the previous action only in some states")
            self._grow(rewards)
            missing = loop.run_episodes(
                rewards.model.arrays,
                rewards.shaped,
                rewards.recorded,
                rewards.last_step,
                rewards.machines,
                rewards.model.flag_values,
                self.memory,
                self.starts[:episodes],
                steps,
                self.time_limit,
                settings.max_length,
                (settings.alpha, settings.gamma, settings.epsilon_decay),
                loop.unrolled(
                    rewards.shaped.shape[1],
                    self.memory.q.shape[1],
                    rewards.recorded.shape[1],
                    rewards.model.arrays.outcomes,
                ),
            )
            if missing == loop.NOWHERE:
                return self._run(rewards)
            rewards.model.fill([missing, *self.starts.tolist()])

    def close(self) -> None:
        """The env belongs to the task, so there is nothing to release."""

    def _drawn_starts(self, model: Model) -> np.ndarray:
        """Each episode's start, if the env tells its starts; else none yet."""
        if model.table.known_starts is None:
            return np.empty(0, np.int64)
        states, probabilities = model.table.known_starts
        if len(states) == 1:
            return states.repeat(self.settings.episodes)
        rng = np.random.default_rng(self.settings.seed)
        return rng.choice(states, self.settings.episodes, p=probabilities)

    def _reset_up_to(self, episodes: int) -> None:
        if len(self.starts) < episodes:
            table = self.tables.model.table
            seeds = self.settings.reset_seeds()[len(self.starts) : episodes].tolist()
            self.starts = np.append(self.starts, table.reset(seeds))

    def _grow(self, rewards: TableRewards) -> None:
        """Give the memory a row for everything that the table has gained."""
        memory, model = self.memory, rewards.model
        if len(memory.q) < len(model.allowed):
            q = np.where(model.allowed, self.settings.initial_q, -np.inf)
            q[: len(memory.q)] = memory.q
            best, greedy = loop.surveyed(q)
            memory = memory._replace(q=q, best=best, greedy=greedy)
        if memory.left.shape[1] and (new := len(model.table.states) - len(memory.left)):
            memory = memory._replace(
                left=np.pad(memory.left, ((0, new), (0, 0)), constant_values=1.0),
                filled_in=np.pad(memory.filled_in, ((0, new), (0, 0))),
            )
        self.memory = memory

    def _run(self, rewards: TableRewards) -> Run:
        memory, settings, table = self.memory, self.settings, rewards.model.table
        done = int(memory.position[loop.EPISODE])
        agents = table.agents
        return Run(
            **rewards.episodes(memory.sums[:done], memory.last_flags[:done]),
            lengths=memory.lengths[:done],
            terminated=memory.terminated[:done],
            ends=memory.lengths[:done].cumsum(),
            steps=int(memory.position[loop.STEPS]),
            step_budget=settings.step_budget,
            progress=done / settings.episodes,
            reward=self.reward,
            policy=QPolicy(
                dict(zip(agents, table.views, strict=True)),
                {
                    agent: memory.q.take(rows, 0)
                    for agent, rows in zip(agents, rewards.model.q_rows, strict=True)
                },
            ),
            path="compiled",
            step_cost=1,
            why="the env's table is exact",
        )
