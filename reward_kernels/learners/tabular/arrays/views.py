"""What a term's function is shown of a population's step: all rows at once, or one at a time."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from reward_kernels.core.code import is_ours
from reward_kernels.core.errors import InputError
from reward_kernels.envs.population import PopulationEnv, Step, entries, per_row, select, split
from reward_kernels.mdp.purity import EDITS, unrepeatable
from reward_kernels.mdp.watch import Watch
from reward_kernels.rewards.peers import JointRewards, PeerComparison
from reward_kernels.rewards.steps import State, Transition, as_array, as_key, variant, withheld
from reward_kernels.rewards.term import Function, NeedsLiveEnv

ALL: Any = slice(None)
_CHECKED_ROWS = 8
# The fields that are the same in every row.
_JOINT = frozenset({"actions", "rewards"})


class NeedsAgents(BaseException):
    """A function asked for something in which the agents of one row may differ."""


@dataclass(eq=False)
class Scene:
    """A population's present step. The arrays of the acting agents have one entry for each.

    Attributes:
        final_actions: By agent, the last action of each whose episode is over.
        states: Where the acting agents were when they chose.
        rows: Their rows in `step`.
        length: The steps taken in the episode.
        before: The agents that acted in the step before, and their actions; None in the first.
        culprit: The agent for which a function failed, if that is known.
        foreign: Whether the reward has functions from outside this package.
        checking: Whether to check those functions on this step.
        traces: For each smoothing, the `length` when it was last read, and each agent's trace.
        teams: For each team that a term names, whether each agent is in it.
    """

    env: PopulationEnv
    final_actions: np.ndarray
    agents: Any = None
    states: Any = None
    actions: Any = None
    rows: Any = None
    step: Any = None
    length: int = 0
    before: Any = None
    culprit: Hashable = None
    foreign: bool = False
    checking: bool = False
    traces: dict[float, tuple[int, np.ndarray]] = field(default_factory=dict)
    teams: dict[str | None, np.ndarray | None] = field(default_factory=dict)

    @cached_property
    def names(self) -> np.ndarray:
        names = self.env.possible_agents
        numbered = all(type(name) is int for name in names)
        return np.fromiter(names, np.int64 if numbered else object, len(names))

    @cached_property
    def numbers(self) -> dict[Hashable, int]:
        return {name: number for number, name in enumerate(self.env.possible_agents)}

    def compared(self, comparison: PeerComparison) -> np.ndarray:
        """The comparison's answer for each of the acting agents."""
        rewards = self.step.rewards[self.rows]
        if smoothing := comparison.smoothing:
            length, traces = self.traces.get(smoothing) or (0, np.zeros(len(self.names)))
            if length < self.length:
                traces[self.agents] = smoothing * traces[self.agents] + rewards
                self.traces[smoothing] = self.length, traces
            rewards = traces[self.agents]
        if comparison.team not in self.teams:
            self.teams[comparison.team] = comparison.members(self.env.possible_agents)
        members = self.teams[comparison.team]
        return comparison.of_all(rewards, None if members is None else members[self.agents])

    def name_in(self, row: int) -> Hashable:
        """One of the agents in a row of the step."""
        return self.env.possible_agents[self.agents[np.argmax(self.rows == row)]]


class PopulationActions(Mapping[Hashable, int]):
    """Every agent's latest action, where `values` gives an array."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._actions = scene.final_actions.astype(np.int64)
        self._actions[scene.agents] = scene.actions

    def __getitem__(self, agent: Hashable) -> int:
        return int(self._actions[self._scene.numbers[agent]])

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._scene.env.possible_agents)

    def __len__(self) -> int:
        return len(self._actions)

    def values(self) -> Any:
        return self._actions


class PopulationJointRewards(Mapping[Hashable, float]):
    """The env's reward for each of the acting agents, where `values` gives an array."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._agents = scene, scene.agents
        self._rewards = scene.step.rewards[scene.rows]

    def __getitem__(self, agent: Hashable) -> float:
        place = self._agents.searchsorted(number := self._scene.numbers[agent])
        if place == len(self) or self._agents[place] != number:
            raise KeyError(agent)
        return self._rewards.item(place)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._scene.names[self._agents].tolist())

    def __len__(self) -> int:
        return len(self._rewards)

    def values(self) -> Any:
        return self._rewards


class PopulationRows:
    """Some rows of a step, whose fields are made when they are read.

    Args:
        rows: Which rows of `step`.
        who: For each, its agent's place among the acting agents. None where agents share rows.
    """

    one: Any
    is_batch = True
    env = withheld(NeedsLiveEnv, "reads the env")

    def __init__(self, scene: Scene, step: Step, rows: Any, who: Any) -> None:
        self._scene, self._step, self._rows, self._who = scene, step, rows, who

    def __len__(self) -> int:
        return len(self._step.states if self._rows is ALL else self._rows)

    def read(self, fn: Function) -> np.ndarray:
        """`fn` of each row, as one float for each."""
        return per_row("its function's answer", self.answers(fn), len(self), np.float64)

    def answers(self, fn: Function) -> Any:
        """`fn` of each row, or one answer for all. A part of a kernel may answer with vectors."""
        if not self._scene.foreign or is_ours(fn):
            return self._answers(fn)
        # Rows that are picked by number are copies, so `fn` cannot change the env's arrays.
        shared = self._rows is ALL and getattr(fn, "batched", False)
        answers = (self._picked(np.arange(len(self))) if shared else self)._answers(fn)
        # Answers of the wrong shape are refused afterwards.
        if self._scene.checking and len(self) and np.shape(answers)[:1] in ((), (len(self),)):
            self._check(fn, answers)
        return answers

    def _picked(self, places: np.ndarray) -> "PopulationRows":
        rows = places if self._rows is ALL else self._rows[places]
        who = self._who
        if who is not None:
            who = places if isinstance(who, slice) else who[places]
        return type(self)(self._scene, self._step, rows, who)

    def _check(self, fn: Function, answers: Any) -> None:
        """Compare `answers` with what `fn` gives for a few rows alone, as in a wrapper."""
        places = np.unique(np.linspace(0, len(self) - 1, _CHECKED_ROWS, dtype=int))
        few, batched = self._picked(places), getattr(fn, "batched", False)
        listing, fresh = _Listing(few), _Listing(few)
        try:
            alone = [fn(self.one(listing, place)) for place in range(len(places))]
        except Exception:
            if batched:  # It was written for arrays only, so its batch is all that there is.
                return
            raise
        if any(repr(as_key(listing[n])) != repr(as_key(fresh[n])) for n in listing.keys() - _JOINT):
            raise NeedsLiveEnv(EDITS)
        together = np.asarray(answers)[places] if np.ndim(answers) else answers
        if np.allclose(together, alone, atol=1e-6, equal_nan=True):
            return
        again = self._picked(np.arange(len(self)))._answers(fn)
        if not batched or not np.array_equal(answers, again, equal_nan=True):
            raise unrepeatable(Watch([fn]))
        raise InputError(
            f"it is marked as batched, and gave {together} for some rows of a batch, but "
            f"{np.array(alone)} for each alone. A row's answer must not depend on the other rows."
        )

    def _answers(self, fn: Function) -> Any:
        if getattr(fn, "batched", False):
            return fn(self)
        if hasattr(fn, "combine"):
            return fn.combine(self._part)
        listing, answers = _Listing(self), []
        try:
            answers.append(fn(self.one(listing, 0)))
            if listing.keys() <= _JOINT:  # It read nothing that differs between rows.
                answers *= len(self)
            for place in range(len(answers), len(self)):
                answers.append(fn(self.one(listing, place)))
        except Exception:
            self._scene.culprit = self._name_at(len(answers))
            raise
        try:
            return as_array(fn, answers)
        except InputError:
            are_numbers = [isinstance(answer, Real | np.bool_) for answer in answers]
            self._scene.culprit = self._name_at(int(np.argmin(are_numbers)))
            raise

    @property
    def info(self) -> Any:
        step, rows, masked = self._step, self._rows, self._scene.env.masked
        if rows is ALL:
            return masked(step.info, step.states)
        return masked(select(step.info, rows), step.states[rows])

    @property
    def agent(self) -> np.ndarray:
        if self._who is None:
            raise NeedsAgents
        return self._scene.names[self._scene.agents[self._who]]

    @property
    def step(self) -> np.ndarray:
        return np.full(len(self), self._scene.length)

    def _part(self, fn: Function) -> np.ndarray:
        answers = np.asarray(self.answers(fn), float)
        return answers if answers.ndim else answers.repeat(len(self))

    def _name_at(self, place: int) -> Hashable:
        if self._who is not None:
            return entries(self.agent)[place]
        row = place if self._rows is ALL else self._rows[place]
        return self._scene.name_in(row) if self._step is self._scene.step else None

    def _reached(self) -> np.ndarray:
        return self._scene.env.observations(self._step.states[self._rows])


class _Listing(dict[str, Any]):
    """The fields of some rows as lists, each made when it is first read."""

    def __init__(self, rows: PopulationRows) -> None:
        self.rows = rows

    def __missing__(self, name: str) -> Any:
        field, count = getattr(self.rows, name), len(self.rows)
        if name == "actions":
            self[name] = [dict(zip(field, field.values().tolist(), strict=True))] * count
        elif name == "rewards":
            self[name] = [JointRewards(list(field), field.values().tolist())] * count
        elif field is None:
            self[name] = [None] * count
        else:
            self[name] = split(field, count) if name == "info" else entries(field)
        return self[name]


def _one_row(kind: type) -> type:
    """A `State` or a `Transition` that reads its fields from a listing."""

    def init(self: Any, listing: _Listing, place: int) -> None:
        self._listing, self._place = listing, place

    def listed(name: str) -> property:
        return property(lambda self: self._listing[name][self._place])

    members = {field.name: listed(field.name) for field in fields(kind)}
    return variant(kind, __init__=init, __slots__=("_listing", "_place"), **members)


class PopulationStates(PopulationRows, State):
    """Rows as the states that they reach."""

    one = _one_row(State)
    obs = property(PopulationRows._reached)


class PopulationTransitions(PopulationRows, Transition):
    """Rows of the scene's present step."""

    one = _one_row(Transition)
    obs = property(lambda self: self._scene.env.observations(self._own(self._scene.states)))
    action = property(lambda self: self._own(self._scene.actions).astype(np.int64))
    reward = property(lambda self: self._step.rewards[self._rows])
    next_obs = property(PopulationRows._reached)
    terminated = property(lambda self: self._step.terminated[self._rows])
    truncated = property(lambda self: self._step.truncated[self._rows])
    actions = property(lambda self: PopulationActions(self._scene))
    rewards = property(lambda self: PopulationJointRewards(self._scene))

    @property
    def previous_action(self) -> np.ndarray | None:
        if self._scene.before is None:
            return None
        agents, actions = self._scene.before
        return self._own(actions[agents.searchsorted(self._scene.agents)]).astype(np.int64)

    def compared(self, comparison: PeerComparison) -> np.ndarray:
        """The comparison's answer for each row."""
        return self._own(self._scene.compared(comparison))

    def _own(self, by_agent: np.ndarray) -> np.ndarray:
        """Something known of each agent, for each row."""
        if self._who is not None:
            return by_agent[self._who]
        by_row = np.zeros(len(self._step.states), by_agent.dtype)
        by_row[self._scene.rows] = by_agent
        if not np.array_equal(by_row[self._scene.rows], by_agent):
            raise NeedsAgents
        return by_row[self._rows]
