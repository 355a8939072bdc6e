"""The terms that a vector env computes on arrays, once a step for all its copies."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from reward_kernels.core.errors import term_failed
from reward_kernels.core.spaces import leaves
from reward_kernels.rewards.arguments import functions_in, inherits_batch_form, is_built_in
from reward_kernels.rewards.batch import BatchComputer
from reward_kernels.rewards.clock import ScheduleClock
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.steps import State, Transition, as_key, snapshot
from reward_kernels.rewards.term import Memory, Numbers, Payer, Term
from reward_kernels.wrappers.batches import (
    ALL,
    VectorStates,
    VectorStep,
    VectorTransitions,
    placed,
    rows_of,
)

# With fewer copies, the built-in functions are faster one copy at a time.
_ENOUGH_COPIES = 8
# The values of these spaces differ in shape, so they make no arrays.
_RAGGED = spaces.Sequence, spaces.Graph, spaces.OneOf
_CHECKED_STEPS = frozenset(8**power for power in range(6))


class BatchedTerms:
    """Computes the terms that have a batched function, and keeps what they need between steps.

    Args:
        reward: The reward.
        gamma: The learner's discount factor.
        agents: The agent of each copy.
        observation_space: The batched observation space.
        action_space: The batched action space.

    Attributes:
        columns: The batched terms, each for the copies whose agents have it.
        is_whole: Whether they make up the whole reward of every copy.
    """

    def __init__(
        self,
        reward: Reward,
        gamma: float | None,
        agents: Sequence[Hashable],
        observation_space: Space[Any],
        action_space: Space[Any],
    ) -> None:
        size, owners = len(agents), [reward.for_agent(agent) for agent in agents]
        self._spaces = observation_space, action_space
        self._agents = np.fromiter(agents, object, size)
        is_ragged = any(isinstance(leaf, _RAGGED) for leaf in leaves(observation_space))
        self.columns = [
            Column(name, term, gamma, np.array([one is own for one in owners]))
            for own in {id(own): own for own in owners}.values()
            for name, term in own.in_summing_order()
            if not is_ragged and _is_batched(term, size)
        ]
        self.is_whole = not reward.per_agent and len(self.columns) == len(reward.terms)
        self._reads_transitions = any(one.reads_transitions for one in self.columns)
        self._steps = np.zeros(size, int)
        self._obs: Any = None
        self._action: Any = None
        self._count = 0

    def payers(self, copy: int) -> dict[str, Payer]:
        """Returns, by term name, the objects from which one copy's computer reads its rows."""
        return {one.name: _RowPayer(one, copy) for one in self.columns if one.members[copy]}

    def begin(self, observations: Any, infos: Any, chosen: np.ndarray) -> None:
        """Start the episodes of the `chosen` copies, whose rows are those after a reset."""
        self._steps = self._steps * ~chosen
        step = VectorStep(*self._spaces, self._agents, observations, infos, self._steps)
        for column in self.columns:
            if len(who := (chosen & column.members).nonzero()[0]):
                try:
                    column.computer.begin(who, VectorStates(step, who))
                except Exception as error:
                    raise term_failed(column.name, self._agents[who[0]], error) from error
        if self._reads_transitions and (self._obs is None or chosen.all()):
            self._obs = snapshot(observations)
        elif self._reads_transitions:
            who, rows = chosen.nonzero()[0].tolist(), rows_of(self._spaces[0], observations)
            self._obs = placed(self._spaces[0], self._obs, who, [rows[copy] for copy in who])

    def step(
        self,
        results: tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any],
        actions: Any,
        idle: np.ndarray | None,
        restarting: bool = False,
        joint: Sequence[Any] | None = None,
        joint_rewards: Sequence[Any] | None = None,
    ) -> None:
        """Computes each column's `latest` rewards.

        Args:
            results: The observations reached, the env's own rewards, the two flags and the infos.
            actions: The batch of actions.
            idle: Which copies made no transition, if any did not.
            restarting: Whether the idle copies show the start of their next episode.
            joint: For each copy whose env has several agents, their actions.
            joint_rewards: For each such copy, their rewards.
        """
        observations, rewards, terminated, truncated, infos = results
        self._steps = self._steps + 1
        if idle is not None:
            self._steps[idle] = 0
        step = VectorStep(*self._spaces, self._agents, observations, infos, self._steps)
        self._count += 1
        step.is_checked = self._count in _CHECKED_STEPS
        if self._reads_transitions:
            actions = np.asarray(actions) if isinstance(actions, list) else actions
            step.obs, step.action, step.reward, step.actions = self._obs, actions, rewards, joint
            step.terminated, step.truncated, step.rewards = terminated, truncated, joint_rewards
            step.previous_action = actions if self._action is None else self._action
            self._obs, self._action = snapshot(observations), snapshot(actions)
        restarted = idle.nonzero()[0] if restarting and idle is not None else None
        batches: dict[Any, tuple[Any, VectorTransitions, VectorStates]] = {}
        for column in self.columns:
            computer = column.computer
            # A potential reads the states that are reached and the new starts in one call.
            starting = idle if restarting and computer.term.is_potential else None
            if (key := (column.group, starting is None)) not in batches:
                who = column.copies(idle if starting is None else None)
                batches[key] = who, VectorTransitions(step, who), VectorStates(step, who)
            who, moves, reached = batches[key]
            try:
                if restarted is not None and (computer.term.memory or computer.clock):
                    computer.restart(restarted)
                column.compute(who, moves, reached, terminated, truncated, starting)
            except Exception as error:
                raise term_failed(column.name, self._agents[who][0], error) from error


class Column:
    """One term, for the copies that are its `members`.

    Attributes:
        latest: Each copy's reward in the latest step.
    """

    def __init__(self, name: str, term: Term, gamma: float | None, members: np.ndarray) -> None:
        self.name, self.members, size = name, members, len(members)
        self.group = None if members.all() else members.tobytes()
        self.reads_transitions = term.reads is Transition or bool(term.gate)
        places = _SparsePlaces(term.memory, size) if term.memory and term.memory.place else None
        self.computer = (term.batch_computer or partial(BatchComputer, places=places))(
            term, gamma, size
        )
        self.latest = np.zeros(size)

    def copies(self, idle: np.ndarray | None) -> Any:
        """The members that are not `idle`."""
        if idle is None:
            return ALL if self.group is None else self.members.nonzero()[0]
        return (~idle if self.group is None else self.members & ~idle).nonzero()[0]

    def compute(
        self,
        who: Any,
        moves: VectorTransitions,
        reached: VectorStates,
        terminated: np.ndarray,
        truncated: np.ndarray,
        starting: np.ndarray | None,
    ) -> None:
        """Set `latest`, which is 0 for all but `who`."""
        computer, self.latest = self.computer, np.zeros(len(self.members))
        if who is not ALL and not len(who):
            return
        if computer.term.is_potential or computer.gate:
            terminated, starting = terminated[who], None if starting is None else starting[who]
        self.latest[who] = computer.step(who, moves, reached, terminated, starting)
        if computer.gate:
            computer.end_episodes(who, moves, terminated | truncated[who])


class _RowPayer(Payer):
    """One copy's view of a column, in the form of the `FormulaPayer` that it stands for."""

    def __init__(self, column: Column, copy: int) -> None:
        self._column, self._computer, self._copy = column, column.computer, copy
        self.gamma = column.computer.gamma

    @property
    def term(self) -> Term:
        return self._computer.term

    @term.setter
    def term(self, term: Term) -> None:
        self._computer.term = term

    @property
    def clock(self) -> ScheduleClock:
        return self._computer.clock[self._copy]

    @property
    def last_clock(self) -> tuple[int, int]:
        return self._computer.last_clock(self._copy)

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        return self._column.latest.item(self._copy) + 0.0

    def move_to(self, steps: int, episodes: int) -> None:
        self._computer.move_to(self._copy, steps, episodes)


class _SparsePlaces:
    """A term's memory as a dict of places for each copy."""

    def __init__(self, memory: Memory, size: int) -> None:
        self._place: Any = memory.place
        self._initial = memory.initial
        self._tables = np.fromiter(({} for _ in range(size)), object, size)

    def take(self, who: Any, reached: VectorStates) -> tuple[np.ndarray, Any]:
        places = [as_key(self._place(state)) for state in reached.each()]
        key = list(zip(self._tables[who], places, strict=True))
        return np.array([table.get(place, self._initial) for table, place in key], float), key

    def put(self, key: Any, memory: Numbers) -> None:
        for (table, place), value in zip(key, np.broadcast_to(memory, len(key)), strict=True):
            table[place] = value

    def forget(self, who: Any) -> None:
        for table in self._tables[who]:
            table.clear()


def _is_batched(term: Term, copies: int) -> bool:
    """Returns whether a term is built in and gains from arrays. Others are computed per copy."""
    functions = list(functions_in(term))
    if term.compares:  # The agents of a game share one comparison already.
        return False
    if not is_built_in(term.unscheduled()) or any(map(inherits_batch_form, functions)):
        return False
    if term.payer:
        return bool(term.batch_computer)
    marked = [fn for fn in functions if getattr(fn, "batched", False)]
    has_batch_form = marked or any(hasattr(fn, "combine") for fn in functions)
    return not all(map(is_built_in, marked)) or (copies >= _ENOUGH_COPIES and bool(has_batch_form))
