"""A reward computed over a population's steps, and the sums that a `Run` records of it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.errors import InputError, NotFiniteError, term_failed
from reward_kernels.envs.population import Columns
from reward_kernels.interaction.metrics import is_flag, reported_mean
from reward_kernels.interaction.task import Task
from reward_kernels.learners.tabular.arrays import loop
from reward_kernels.learners.tabular.arrays.batch import AgentBatch, DensePlaces, start_as_step
from reward_kernels.learners.tabular.arrays.views import (
    ALL,
    NeedsAgents,
    PopulationStates,
    PopulationTransitions,
    Scene,
)
from reward_kernels.learners.tabular.settings import Settings
from reward_kernels.mdp.purity import blaming, check_formulas, checked_formula
from reward_kernels.rewards.batch import BatchComputer, BatchInputs
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.rewards.steps import State
from reward_kernels.rewards.term import NeedsLiveEnv, Numbers, Term


class _Group(NamedTuple):
    """The agents that have the same reward; `members` is None where that is all of them."""

    members: np.ndarray | None
    env_weight: float
    terms: dict[str, BatchComputer]


class PopulationRewards:
    """Computes each step's rewards by distinct row, or by agent once some term needs that.

    They are kept in lines: for each group the env's weighted reward, and then each of its terms.
    """

    def __init__(self, task: Task, reward: Reward, settings: Settings, scene: Scene) -> None:
        self.scene, self.gamma, self.metrics = scene, settings.gamma, task.metrics
        size = scene.env.population.size
        self.groups = _groups(reward, task.agents, self._computer)
        self.names = [ENV, *reward.names()]
        self.lines = [name for group in self.groups for name in (ENV, *group.terms)]
        self.by_agent = self.groups[0].members is not None or any(
            term.reads is State or term.memory or term.reads_clock for _, term in reward.all_terms()
        )
        self.scored = np.array([a in task.scored for a in task.agents] if task.scored else [], bool)
        self.everyone = np.arange(size, dtype=np.int32)
        self.amounts = np.empty((len(self.lines) + 1, size))
        self.shaped, self.ones = self.amounts[-1], np.ones(size, np.int32)
        self.sums = np.zeros((settings.episodes, 1 + 2 * len(self.lines)))
        self.tallies: list[list[Any]] = []
        # For each metric that has been a flag so far: its value in each finished episode, and
        # each agent's last value in this one.
        self.flags: dict[str, list[float]] = {name: [] for name in self.metrics}
        self.last_flags: dict[str, np.ndarray] = {}

    def begin(self, states: np.ndarray, info: Columns) -> None:
        """Start an episode with what the population's reset gave."""
        self.episode = self.sums[len(self.tallies)]
        self.tallies.append([0.0, 0.0] * len(self.metrics))
        self.scene.traces.clear()
        if not self.by_agent:
            return
        scene, start = self.scene, start_as_step(states, info)
        scene.agents, rows = self.everyone, self.everyone if start.rows is None else start.rows
        for group in self.groups:
            who: Any = slice(None) if group.members is None else np.flatnonzero(group.members)
            for name, computer in group.terms.items() if len(rows[who]) else ():
                try:
                    computer.begin(who, AgentBatch(scene, PopulationStates, start, rows, who))
                except (Exception, NeedsLiveEnv):
                    self._blame(name, who)

    def finish(self) -> None:
        """End an episode."""
        for name, past in self.flags.items():
            last = self.last_flags.pop(name, np.empty(0))
            scored = last[self.scored] if len(self.scored) and len(last) else last
            past.append(float(reported_mean(scored)))

    def step(self) -> np.ndarray:
        """Set `shaped` for the scene's step. Returns each acting agent's place there."""
        scene, rewards = self.scene, self.scene.step.rewards
        if not self.by_agent:
            try:
                self._compute(self.groups[0], 0, rewards, slice(len(rewards)))
                return self._record(rewards, scene.rows)
            except NeedsAgents:
                self.by_agent = True
        if scene.rows.view(np.uint32).max() >= len(rewards):
            raise self._refusal(loop.BAD_ROW, len(rewards), scene.rows)
        rewards, line = rewards[scene.rows], 0
        for group in self.groups:
            who: Any = slice(len(rewards))
            if group.members is not None:
                who = np.flatnonzero(group.members[scene.agents])
                self.amounts[line : line + 1 + len(group.terms), : len(rewards)] = 0.0
            if len(own := rewards[who]):
                self._compute(group, line, own, who)
            line += 1 + len(group.terms)
        return self._record(rewards, self.everyone[: len(rewards)])

    def episodes(self) -> dict[str, Any]:
        """The fields of a `Run` that follow from the sums of the episodes so far."""
        done, lines = len(self.tallies), np.array(self.lines)
        means = self.sums[:done].T / (np.count_nonzero(self.scored) or len(self.everyone))
        signed, absolute = np.split(means[1:], 2)
        tallies = np.reshape(self.tallies, (done, 2 * len(self.metrics))).T
        with np.errstate(invalid="ignore"):
            metrics = dict(zip(self.metrics, tallies[::2] / tallies[1::2], strict=True))
        return {
            "returns": means[0],
            "terms": {name: signed[lines == name].sum(axis=0) for name in self.names},
            "incentive": absolute[lines != ENV].sum(axis=0),
            "metrics": metrics | {name: np.array(past) for name, past in self.flags.items()},
            "metric_means": metrics,
        }

    def _computer(self, name: str, term: Term) -> BatchComputer:
        size, memory = self.scene.env.population.size, term.memory
        with blaming(name, None):
            check_formulas(term)
            places = DensePlaces(memory, size) if memory and memory.place else None
            return BatchComputer(term, self.gamma, size, places, self._formula)

    def _formula(self, term: Term, inputs: BatchInputs) -> Numbers:
        return checked_formula(term, inputs) if self.scene.checking else term.formula(inputs)

    def _compute(self, group: _Group, line: int, rewards: np.ndarray, who: Any) -> None:
        """Fill a group's lines, for the agents at the positions `who`, or for the step's rows."""
        scene, amounts, step = self.scene, self.amounts, self.scene.step
        amounts[line, who] = rewards if group.env_weight == 1 else group.env_weight * rewards
        if self.by_agent:
            moves = AgentBatch(scene, PopulationTransitions, step, scene.rows, who)
            reached = AgentBatch(scene, PopulationStates, step, scene.rows, who)
            shown = scene.agents[who], moves, reached, step.terminated[scene.rows[who]]
        else:
            inputs = BatchInputs(PopulationTransitions(scene, step, ALL, None).read)
        for name, computer in group.terms.items():
            line += 1
            try:
                if self.by_agent:
                    amounts[line, who] = computer.step(*shown)
                    if computer.gate:
                        ended = (step.terminated | step.truncated)[scene.rows[who]]
                        computer.end_episodes(scene.agents[who], moves, ended)
                else:
                    amounts[line, who] = self._formula(computer.term, inputs)
            except (Exception, NeedsLiveEnv):
                self._blame(name, who)

    def _blame(self, name: str, who: Any) -> None:
        """Raise the present exception again, with the term and the agent at fault."""
        scene = self.scene
        first = scene.env.possible_agents[scene.agents[who][0]]
        with blaming(name, first if scene.culprit is None else scene.culprit):
            raise

    def _record(self, rewards: np.ndarray, places: np.ndarray) -> np.ndarray:
        scene, tally = self.scene, self.tallies[-1]
        size, counts = len(rewards), scene.step.counts
        if len(self.scored):
            counts = self._counted(places[self.scored[scene.agents]], size)
        elif self.by_agent or scene.step.rows is None:
            counts = self.ones
        elif counts is None:
            counts = self._counted(places, size)
        recorded = loop.record(self.amounts, rewards, places, counts, size, self.episode)
        if recorded < 0:
            raise self._refusal(recorded, size, places)
        for place, name in enumerate(self.metrics):
            if (values := scene.step.info.get(name)) is None:
                continue
            if name in self.flags:
                self._keep_flag(name, values)
            if isinstance(values, np.ndarray) and values.ndim:
                values = values if places is scene.rows else values[scene.rows]
                tally[2 * place] += values @ counts[:size]
            else:
                tally[2 * place] += values * recorded
            tally[2 * place + 1] += recorded
        return places

    def _keep_flag(self, name: str, values: Any) -> None:
        if not is_flag(name, values):
            del self.flags[name]
            return
        if name not in self.last_flags:
            self.last_flags[name] = np.full(len(self.everyone), np.nan)
        scene = self.scene
        self.last_flags[name][scene.agents] = values[scene.rows] if np.ndim(values) else values

    def _counted(self, places: np.ndarray, size: int) -> np.ndarray:
        # Rows out of bounds are refused afterwards.
        return np.bincount(places.clip(0, size), minlength=size).astype(np.int32)

    def _refusal(self, code: int, size: int, places: np.ndarray) -> InputError:
        if code == loop.BAD_ROW:
            return InputError(
                f"A step has {size} rows, so its `rows` must lie from 0 to {size - 1}."
            )
        rewards = self.scene.step.rewards
        if not (finite := np.isfinite(rewards)).all():
            return NotFiniteError(
                f"The environment returned a NaN or infinite reward: {rewards[~finite][0]}, for "
                f"agent {self.scene.name_in(int(finite.argmin()))!r}."
            )
        amounts = self.amounts[:-1, :size]
        line, row = np.unravel_index(
            np.nan_to_num(abs(amounts), nan=np.inf).argmax(), amounts.shape
        )
        agent = self.scene.env.possible_agents[self.scene.agents[np.argmax(places == row)]]
        cause = NotFiniteError(f"it gave {amounts[line, row]}; a reward must be a finite number.")
        return term_failed(self.lines[line], agent, cause)


def _groups(
    reward: Reward, agents: list[Any], computer: Callable[[str, Term], BatchComputer]
) -> list[_Group]:
    rewards, owners = [reward, *reward.per_agent.values()], None
    if reward.per_agent:
        numbers = {id(own): number for number, own in enumerate(rewards)}
        owners = np.array([numbers[id(reward.for_agent(agent))] for agent in agents])
    return [
        _Group(
            None if owners is None else owners == number,
            own.env_weight,
            {name: computer(name, term) for name, term in own.in_summing_order()},
        )
        for number, own in enumerate(rewards)
    ]
