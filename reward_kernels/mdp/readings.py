"""Users' functions, called once per row of a table and kept for every later trial."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from reward_kernels.mdp.probe import Probe
from reward_kernels.mdp.purity import EDITS
from reward_kernels.mdp.table import Table
from reward_kernels.rewards.batch import Numbering
from reward_kernels.rewards.peers import JointRewards
from reward_kernels.rewards.steps import State, Transition, snapshot, variant, withheld
from reward_kernels.rewards.term import Function, NeedsLiveEnv

_KEPT = 256


class _Undetermined(BaseException):
    """Raised when a function reads a field that its row does not determine."""


class NeedsPreviousAction(BaseException):
    """A function asked for the previous action, so it must be read once for each."""


class _PreviousAction:
    """The action that transitions show as the one before theirs. The table's rows all share it."""

    actions: Sequence[Any] = ()

    def get(self) -> Any:
        if not self.actions:
            raise NeedsPreviousAction
        return snapshot(self.actions[0])


def _refuse_edit(shown: Transition, name: str, value: object) -> NoReturn:
    raise NeedsLiveEnv(EDITS)


_LIVE = {name: withheld(NeedsLiveEnv, f"reads the {name}") for name in ("env", "step")}
_PREVIOUS = vars(Transition)["previous_action"]
_previous = property(lambda step: _PREVIOUS.__get__(step).get(), _PREVIOUS.__set__)

_TableTransition = variant(Transition, previous_action=_previous, **_LIVE)
# A transition that may or may not be the last before the time limit.
_UntimedTransition = variant(_TableTransition, truncated=withheld(_Undetermined))
# One that is shown to one function after another.
_SharedTransition = variant(_UntimedTransition, __setattr__=_refuse_edit)
# A terminating transition whose reward depends on when it comes.
_LateEnding = variant(
    _TableTransition, reward=withheld(_Undetermined), rewards=withheld(_Undetermined)
)
_TableState = variant(State, **_LIVE)
# A state that may be reached with different infos.
_StateWithoutInfo = variant(_TableState, info=withheld(_Undetermined))


class Readings:
    """The cached values of functions for one agent on a table, extended as the table grows.

    A function whose value does not follow from its row alone raises `NeedsLiveEnv`.

    Args:
        built: The envs, by id, that the task's factory has built.
    """

    def __init__(self, table: Table, index: int, built: Mapping[int, Any]) -> None:
        self.table, self.index, self.agent = table, index, table.agents[index]
        several = self.agent is not None
        self._actions = [
            dict(zip(table.agents, joint, strict=True)) if several else None
            for joint in table.joint_actions
        ]
        self._probe = Probe(table, index, built, self._actions)
        self._refused: dict[Hashable, tuple[Function, str]] = {}
        self._numberings: dict[Hashable, Function] = {}
        self._untimed: list[Any] = []
        self._previous, self._read_previous = _PreviousAction(), set[Hashable]()
        self._kept: OrderedDict[Hashable, tuple[Function, list[Any]]] = OrderedDict()

    def on_transitions(self, fn: Function, previous: int | None = None) -> np.ndarray:
        """`fn` of each transition, as one row; or, if it reads `truncated`, one for each case.

        Args:
            previous: The action before: 0 for none, or else its number from 1.

        Raises:
            NeedsPreviousAction: If `fn` reads that, and it is not given.
        """
        if _key(fn) not in self._read_previous:
            self._previous.actions = ()
            if (answers := self._on_transitions(fn, "transitions")) is not None:
                return answers
            self._read_previous.add(_key(fn))
        if previous is None:
            raise NeedsPreviousAction
        self._previous.actions = [[None, *self.table.views[self.index].actions][previous]]
        return self._on_transitions(fn, ("after", previous))

    def _on_transitions(self, fn: Function, scope: Hashable) -> Any:
        kept = self._entry(fn, scope, [np.empty((1, 0))])
        done = kept[0].shape[1]
        if done < len(self.table.transitions):
            new = range(done, len(self.table.transitions))
            for step in self._steps(_UntimedTransition, range(len(self._untimed), new.stop), None):
                step.__class__ = _SharedTransition
                self._untimed.append(step)
            rows = None
            with self._reading(fn, infos=True) as answers, contextlib.suppress(NeedsPreviousAction):
                self._check_endings(fn, [row for row in self.table.endings if row >= done])
                try:
                    rows = [answers(self._untimed[done:])]
                except _Undetermined:
                    rows = [
                        answers(self._steps(_TableTransition, new, cut)) for cut in (False, True)
                    ]
            if rows is None:
                return None
            kept[0] = _extended(kept[0], np.array(rows))
        return kept[0]

    def on_states(self, fn: Function, terminal: bool) -> np.ndarray:
        """`fn` of each terminal state or of each other state, in the table's order."""
        kept = self._entry(fn, terminal, [np.empty((1, 0)), (0, 0, 0), False])
        answers, (states, *_), reads_info = kept
        if kept[1] != self.table.size:
            new = [state for state in self.table.states[states:] if state.terminated == terminal]
            shown = [
                _StateWithoutInfo(state.observations[self.index], None, self.agent) for state in new
            ]
            if not reads_info:
                with self._reading(fn, infos=False) as read:
                    try:
                        answers = _extended(answers, read(shown)[None])
                    except _Undetermined:
                        reads_info = True
            if reads_info:
                answers = self._on_arrivals(fn, terminal)[None]
            kept[:] = answers, self.table.size, reads_info
        return answers[0]

    def joint_rewards(self, rewards: Sequence[float]) -> JointRewards | None:
        """The agents' `rewards` as a transition shows them."""
        return None if self.agent is None else JointRewards(self.table.agents, rewards)

    def numbering(self, where: Function) -> Function:
        """A function that numbers the distinct answers of `where`, in the order met."""
        return self._numberings.setdefault(_key(where), Numbering(where))

    @contextlib.contextmanager
    def _reading(
        self, fn: Function, infos: bool
    ) -> Iterator[Callable[[Sequence[Any]], np.ndarray]]:
        """The probe's `reading`. A function that it has refused is not called again."""
        if refused := self._refused.get(_key(fn)):
            raise NeedsLiveEnv(refused[1])
        try:
            source = fn.where if isinstance(fn, Numbering) else fn
            with self._probe.reading(fn, source, infos) as answers:
                yield answers
        except NeedsLiveEnv as reason:
            self._refused[_key(fn)] = fn, str(reason)
            raise

    def _on_arrivals(self, fn: Function, terminal: bool) -> np.ndarray:
        """`on_states` for a function that reads infos, if they depend only on the state."""
        table, index = self.table, self.index
        arrivals = [*table.starts.items(), *zip(table.targets, table.transitions, strict=True)]
        arrivals = [
            (state, arrival) for state, arrival in arrivals if arrival.terminated == terminal
        ]
        shown = [
            _TableState(arrival.observations[index], arrival.infos[index], self.agent)
            for _, arrival in arrivals
        ]
        with self._reading(fn, infos=True) as read:
            answers = read(shown)
        states = [state for state, _ in arrivals]
        _, firsts, groups = np.unique(states, return_index=True, return_inverse=True)
        if not np.array_equal(answers[firsts][groups], answers):
            raise NeedsLiveEnv("depends on how a state was reached")
        return answers[firsts]

    def _check_endings(self, fn: Function, rows: list[int]) -> None:
        """Refuses a function whose value depends on a final reward that varies with time."""
        try:
            for step in self._steps(_LateEnding, rows, False):
                fn(step)
        except _Undetermined:
            for row, step in zip(rows, self._steps(_TableTransition, rows, False), strict=True):
                first = fn(step)
                for rewards in np.transpose(self.table.endings[row]).tolist():
                    step.reward, step.rewards = rewards[self.index], self.joint_rewards(rewards)
                    if not np.array_equal(fn(step), first):
                        raise NeedsLiveEnv("depends on when the episode ends") from None

    def _steps(self, kind: type[Transition], rows: Iterable[int], truncated: Any) -> list[Any]:
        table, index, agent = self.table, self.index, self.agent
        return [
            kind(
                table.states[table.sources[row]].observations[index],
                table.joint_actions[table.joints[row]][index],
                (outcome := table.transitions[row]).rewards[index],
                outcome.observations[index],
                outcome.terminated,
                truncated,
                outcome.infos[index],
                agent,
                None,
                self._actions[table.joints[row]],
                self._previous,
                rewards=self.joint_rewards(outcome.rewards),
            )
            for row in rows
        ]

    def _entry(self, fn: Function, scope: Hashable, new: list[Any]) -> list[Any]:
        key = _key(fn), scope
        # Holding `fn` keeps its id from being used again.
        entry = self._kept.setdefault(key, (fn, new))
        self._kept.move_to_end(key)
        if len(self._kept) > _KEPT:
            self._kept.popitem(last=False)
        return entry[1]


def _key(fn: Function) -> Hashable:
    try:
        hash(fn)
    except TypeError:
        return id(fn)
    return fn


def _extended(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Columns joined, where either side may have one row in place of two equal ones."""
    if not old.shape[1] or not new.shape[1]:
        return new if new.shape[1] else old
    rows = max(len(old), len(new))
    return np.concatenate([part.repeat(rows // len(part), axis=0) for part in (old, new)], axis=1)
