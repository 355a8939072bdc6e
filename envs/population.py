"""Envs with many similar agents that step as arrays, and their PettingZoo interface."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike
from pettingzoo import ParallelEnv

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_count
from reward_kernels.envs.memory import check_fits

# By key: an array with one entry per row, or one value that holds for all rows.
Columns = Mapping[str, Any]
ByAgent = dict[Any, Any]


class Step:
    """The result of one step of a `Population`. Each argument has one entry per row.

    Args:
        states: The state reached.
        rewards: The env's own reward, or one number for all rows.
        terminated: Whether the agent reached a terminal state, or one flag for all rows.
        truncated: Whether the agent's episode was cut short, or one flag for all rows.
        info: Arrays by key. A value that is not an array applies to all rows.
        rows: The row of each agent that acted. Agents with the same outcome may share a row, which
            is then shaped once. Every row must belong to some agent. By default each agent has its
            own row.
        counts: The number of agents in each shared row, if the env knows it already.

    Raises:
        InputError: If an argument has the wrong number of entries.

    Examples:
        >>> Step([0, 1], rewards=[-2.0, -1.0], terminated=True, rows=[0, 0, 1]).terminated
        array([ True,  True])
    """

    __slots__ = ("counts", "info", "rewards", "rows", "states", "terminated", "truncated")

    def __init__(
        self,
        states: ArrayLike,
        rewards: ArrayLike,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        info: Columns | None = None,
        rows: ArrayLike | None = None,
        counts: ArrayLike | None = None,
    ) -> None:
        self.states = np.ascontiguousarray(states, np.int32)
        count = len(self.states)
        self.rewards = per_row("rewards", rewards, count, np.float64)
        self.terminated = per_row("terminated", terminated, count, np.bool_)
        self.truncated = per_row("truncated", truncated, count, np.bool_)
        self.info = {} if info is None else info
        self.rows = None if rows is None else np.ascontiguousarray(rows, np.int32)
        self.counts = None if counts is None else per_row("counts", counts, count, np.int32)


def per_row(name: str, values: ArrayLike, count: int, dtype: type) -> np.ndarray:
    """`values` as an array of `count` entries, where one value stands for all."""
    array: np.ndarray = np.asarray(values, dtype, order="C")
    if array.shape == (count,):
        return array
    if array.ndim:
        raise InputError(f"{name} has the shape {array.shape}, for {count} rows.")
    return array.repeat(count)


class Population:
    """The base of an env whose agents step as arrays. `PopulationEnv` makes it an env.

    A subclass sets `size` and `choices`, and writes `reset` and `step`. Agents, states and actions
    are numbered from 0. All agents start each episode together, and act at every step until their
    own episode ends. An array that has been returned must stay as it is until the next reset.

    Attributes:
        size: The number of agents.
        choices: For each state, its number of actions; 0 where no agent ever acts.
        time_limit: The most steps of an episode, if there is a limit. `step` enforces it.
        metadata: PettingZoo's metadata. ``"metrics"`` lists the info keys that a run records.

    Examples:
        >>> class Minority(Population):
        ...     size, choices = 101, [2]
        ...     def reset(self, seed=None):
        ...         return np.zeros(self.size, int), {}
        ...     def step(self, agents, actions):
        ...         crowd = np.bincount(actions)[actions]
        ...         return Step(np.zeros_like(agents), crowd <= self.size // 2, terminated=True)
        >>> env = PopulationEnv(Minority())
        >>> _ = env.reset()
        >>> rewards = env.step({agent: int(agent < 40) for agent in env.agents})[1]
        >>> rewards[0], rewards[100]
        (1.0, 0.0)
    """

    size: int
    choices: Sequence[int] | np.ndarray
    time_limit: int | None = None
    metadata: ClassVar[dict[str, Any]] = {}

    def reset(self, seed: int | None = None) -> tuple[np.ndarray, Columns]:
        """Starts an episode.

        Args:
            seed: The seed of the env's random numbers, or None to continue their sequence.

        Returns:
            Each agent's state, and the info with one row per agent.
        """
        raise NotImplementedError

    def step(self, agents: np.ndarray, actions: np.ndarray) -> Step:
        """Advances the episode by one step.

        Both arrays belong to the caller, so do not keep or change them.

        Args:
            agents: The numbers of all agents that are still in the episode, in ascending order.
            actions: The action of each of those agents.

        Returns:
            Their next states, rewards, flags and infos.
        """
        raise NotImplementedError

    def names(self) -> Sequence[Hashable]:
        """Returns the agents' names for PettingZoo and for rewards. By default, their numbers."""
        return range(self.size)

    def observe(self, states: np.ndarray) -> np.ndarray:
        """Converts states to observations. Different states must give different observations.

        Args:
            states: An array of state numbers.

        Returns:
            An array with one observation per row. The default is the states themselves.
        """
        return states

    def observation_space(self) -> spaces.Space[Any]:
        """Returns the space of one agent's observation."""
        return spaces.Discrete(len(self.choices))


class PopulationEnv(ParallelEnv):
    """A `Population` as a PettingZoo Parallel env.

    `QLearning` steps the population directly, unless this env has been wrapped. If states differ in
    their number of actions, each info has an ``"action_mask"``. For learners that ignore the mask,
    out-of-range actions wrap around.

    Args:
        population: The population.

    Raises:
        InputError: If its `size` or `choices` is invalid, or it would not fit in memory.

    Examples:
        >>> from reward_kernels.envs.dilemma import Dilemma
        >>> PopulationEnv(Dilemma(agents=2)).reset(seed=0)[0]
        {'agent_0': 0, 'agent_1': 0}
    """

    render_mode = None

    def __init__(self, population: Population) -> None:
        check_count("A population's size", population.size)
        choices = np.asarray(population.choices)
        if choices.ndim != 1 or choices.dtype.kind not in "iu" or not choices.any():
            raise InputError(f"choices must list each state's number of actions, got {choices}.")
        check_count("A state's number of actions", int(choices.min()), low=0)
        if hasattr(population, "action_masks"):
            raise InputError(
                "A population's action_masks would be ignored. Give each state its number of "
                "actions in choices."
            )
        check_fits(population.size, choices)
        self.population = population
        self.metadata = {"name": type(population).__name__, "render_modes": []}
        self.metadata |= population.metadata
        self.time_limit = population.time_limit
        self.agents: list[Any] = []
        self._choices = choices
        masks = (np.arange(choices.max()) < choices[:, None]).astype(np.int8)
        self._masks = None if masks[choices > 0].all() else masks
        self._observation_space = population.observation_space()
        self._action_spaces: dict[Hashable, spaces.Discrete[Any]] = {}

    @cached_property
    def possible_agents(self) -> list[Any]:
        """The names of all agents."""
        return list(self.population.names())

    def observation_space(self, agent: Hashable) -> spaces.Space[Any]:
        return self._observation_space

    def action_space(self, agent: Hashable) -> spaces.Space[Any]:
        # One for each agent, since a space holds the generator that samples it.
        if agent not in self._action_spaces:
            self._action_spaces[agent] = spaces.Discrete(int(self._choices.max()))
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: ByAgent | None = None) -> tuple[Any, Any]:
        states, info = self.population.reset(seed)
        self.agents = list(self.possible_agents)
        self._acting = np.arange(self.population.size, dtype=np.int32)
        self._states = per_row("reset's states", states, self.population.size, np.int32)
        return self._shown(self._states, info, self._acting)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            return {}, {}, {}, {}, {}
        step = self.population.step(self._acting, self._chosen(actions))
        rows = np.arange(len(step.states)) if step.rows is None else step.rows
        states = step.states[rows]
        observations, infos = self._shown(states, step.info, rows)
        rewards, terminated, truncated = (
            self._by_agent(column[rows])
            for column in (step.rewards, step.terminated, step.truncated)
        )
        stay = ~(step.terminated | step.truncated)[rows]
        self._acting, self._states = self._acting[stay], states[stay]
        self.agents = [self.possible_agents[number] for number in self._acting.tolist()]
        return observations, rewards, terminated, truncated, infos

    def render(self) -> None:
        """Does nothing, since a population has no picture."""

    def observations(self, states: np.ndarray) -> np.ndarray:
        """Converts states to observations of the observation space's dtype.

        Args:
            states: An array of state numbers.

        Returns:
            An array with one observation per row.
        """
        return self.population.observe(states).astype(self._observation_space.dtype)

    def masked(self, info: Columns, states: np.ndarray) -> Columns:
        """Adds action masks to an info, if states differ in their number of actions.

        Args:
            info: Arrays by key, with one row per state.
            states: An array of state numbers.

        Returns:
            The info, with ``"action_mask"`` if there are masks.
        """
        return info if self._masks is None else {**info, "action_mask": self._masks[states]}

    def _chosen(self, actions: ByAgent) -> np.ndarray:
        try:
            chosen = np.array([actions[agent] for agent in self.agents])
        except KeyError as error:
            raise InputError(f"Agent {error} is still in the episode, and has no action.") from None
        count = self._choices.max()
        legal = chosen.ndim == 1 and chosen.dtype.kind in "iub"
        if not legal or chosen.min() < 0 or chosen.max() >= count:
            raise InputError(f"Actions must be whole numbers from 0 to {count - 1}, got {chosen}.")
        return (chosen % self._choices[self._states]).astype(np.int32)

    def _shown(self, states: np.ndarray, info: Columns, rows: np.ndarray) -> tuple[Any, Any]:
        infos = split(self.masked(select(info, rows), states), len(rows))
        return self._by_agent(self.observations(states)), dict(zip(self.agents, infos, strict=True))

    def _by_agent(self, column: np.ndarray) -> ByAgent:
        return dict(zip(self.agents, entries(column), strict=True))


def select(info: Columns, rows: np.ndarray) -> dict[str, Any]:
    """Some rows of an info."""
    return {key: part[rows] if _is_column(part) else part for key, part in info.items()}


def split(info: Columns, count: int) -> list[dict[str, Any]]:
    """An info of `count` rows, as one dict for each."""
    if not info:
        return [{} for _ in range(count)]
    columns = [entries(part) if _is_column(part) else [part] * count for part in info.values()]
    return [dict(zip(info, row, strict=True)) for row in zip(*columns, strict=True)]


def entries(column: np.ndarray) -> list[Any]:
    """A column's rows: Python's own numbers, or arrays where a row holds several."""
    return column.tolist() if column.ndim == 1 else list(column)


def _is_column(part: object) -> bool:
    return isinstance(part, np.ndarray) and part.ndim > 0
