"""Everything that the compiled backend keeps of one task, for all its training runs."""

import contextlib
import copy
import gc
import pickle
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.envs.dynamics import dynamics_of
from reward_kernels.envs.finite import Declared
from reward_kernels.envs.toy_text import ToyText
from reward_kernels.interaction.metrics import is_flag
from reward_kernels.interaction.task import Task
from reward_kernels.mdp.readings import Readings
from reward_kernels.mdp.table import Table
from reward_kernels.mdp.verification import check_table
from reward_kernels.mdp.watch import Watch
from reward_kernels.rewards.term import NeedsLiveEnv
from reward_kernels.wrappers.layering import layers

# Where resets are random, this many show how varied the starts are.
_FIRST_RESETS = 128
# The steps of a new env that check a table from an earlier call.
_REUSE_STEPS = 100
# The latest model of an env that names its rules, with their key and a watch on the env's code.
# Threads never share a table.
_latest = threading.local()


class Rows(NamedTuple):
    """A table's transitions as arrays, with one column per transition.

    Attributes:
        terminal: For each state, whether the episode has ended.
        entries: The transition of each entry of `TableRewards`: every transition once, then
            each one whose reward depends on the step, once for every step.
        rewards: Each agent's env reward, by entry.
        tallies: For each metric, its sum over the scored agents' infos, then their count,
            by entry.
    """

    sources: np.ndarray
    targets: np.ndarray
    terminal: np.ndarray
    terminated: np.ndarray
    entries: np.ndarray
    rewards: np.ndarray
    tallies: np.ndarray


class Model:
    """A task's table, with the arrays and the readings of users' functions that follow from it.

    Args:
        masked: If False, also keep the masked actions whose outcome the env tells, as Taxi does.

    Raises:
        NeedsLiveEnv: Where no table is known to be exact.

    Attributes:
        scored: The positions of the scored agents.
        allowed: For each row of the stacked Q table, which actions may be taken.
        flags: The metrics that count once an episode, by their last value.
        flag_values: For each transition, every metric for every scored agent; NaN where it is
            not reported or is no flag. None where there are no flags.
    """

    def __init__(self, task: Task, *, masked: bool = True) -> None:
        env = task.make()
        dynamics = dynamics_of(list(layers(env)), task.agents, task.time_limit)
        masked = masked or not isinstance(dynamics, ToyText)
        self.table = table = Table(dynamics, env, task.agents, masked)
        self.metrics = task.metrics
        self.scored = [
            i for i, agent in enumerate(task.agents) if agent in (task.scored or [agent])
        ]
        self.forget_readings(task)
        self._refusal: str | None = None
        self._size: tuple[int, ...] = ()
        self.fill(list(table.starts) or table.reset(range(_FIRST_RESETS)))
        self._check_factory(task)

    def forget_readings(self, task: Task) -> None:
        """Discards the cached values of users' functions, so that they are called again."""
        self.readings = [
            Readings(self.table, index, task.built) for index in range(len(task.agents))
        ]

    def fill(self, states: list[int]) -> None:
        """Grow the table from `states`, and check a declared env against it."""
        table = self.table
        try:
            with _no_collection():
                table.fill(states)
            if isinstance(table.dynamics, Declared):
                check_table(table, table.dynamics)
        except NeedsLiveEnv as reason:
            # Training runs and rewards may still hold this model, so it drops the table itself.
            vars(self).clear()
            vars(_latest).clear()
            self._refusal = str(reason)
        self.refresh()

    def refresh(self) -> None:
        """Bring the arrays up to date with the table."""
        if self._refusal:
            raise NeedsLiveEnv(self._refusal)
        table = self.table
        if self._size == table.size:
            return
        self._size, self.arrays = table.size, table.arrays()
        targets = self.arrays.target.astype(np.intp)
        rewards = np.array([outcome.rewards for outcome in table.transitions]).T
        timed = [np.full(by_step.shape[1], row) for row, by_step in table.endings.items()]
        entries = np.concatenate([np.arange(len(targets)), *timed])
        self.rows = Rows(
            sources=np.array(table.sources, np.intp),
            targets=targets,
            terminal=self.arrays.terminal,
            terminated=self.arrays.terminal[targets],
            entries=entries,
            rewards=np.ascontiguousarray(np.hstack([rewards, *table.endings.values()])),
            tallies=self._tallies()[:, entries],
        )
        self.flags, self.flag_values = self._flags()
        self.allowed = np.array(table.masks, bool)
        self.q_rows = [np.array(rows) for rows in table.q_rows]

    def _check_factory(self, task: Task) -> None:
        """One table serves every run, so the factory must build the same env each time."""
        ours = self.table.dynamics
        other = dynamics_of(list(layers(task.sample)), task.agents, task.time_limit)
        try:
            if isinstance(other, Declared):
                check_table(self.table, other)
            same = not isinstance(ours, ToyText) or ours.same_as(other.env)
        except InputError:
            same = False
        if not same:
            raise NeedsLiveEnv("the factory builds a different env each time")

    def _flags(self) -> tuple[list[str], np.ndarray | None]:
        if not self.metrics:
            return [], None
        infos = [outcome.infos[i] for outcome in self.table.transitions for i in self.scored]
        flags = [
            name
            for name in self.metrics
            if all(is_flag(name, info[name]) for info in infos if name in info)
        ]
        if not flags:
            return [], None
        values = np.full((len(self.table.transitions), len(self.metrics), len(self.scored)), np.nan)
        for name in flags:
            column = [info.get(name, np.nan) for info in infos]
            values[:, self.metrics.index(name)] = np.reshape(column, (len(values), -1))
        return flags, values.reshape(len(values), -1)

    def _tallies(self) -> np.ndarray:
        transitions = self.table.transitions
        tallies = np.zeros((len(self.metrics), 2, len(transitions)))
        for tally, name in zip(tallies, self.metrics, strict=True):
            for index in self.scored:
                tally[0] += [outcome.infos[index].get(name, 0.0) for outcome in transitions]
                tally[1] += [name in outcome.infos[index] for outcome in transitions]
        return tallies.reshape(-1, len(transitions))


def model_of(task: Task) -> Model:
    """Returns a model of the task, reusing the last call's table if the rules are the same."""
    key = _rules_key(task.sample, task)
    if key is None or key != _rules_key(env := task.make(), task):
        return Model(task)
    try:
        key += (cloudpickle.dumps([_attributes(layer) for layer in layers(env)]),)
    except (TypeError, pickle.PicklingError):
        return Model(task)
    if getattr(_latest, "key", None) != key or _latest.code.changed() or not _fits(env, task):
        vars(_latest).clear()
        model, code = Model(task), Watch(map(type, layers(env)), our_code=True)
        vars(_latest).update(model=model, key=key, code=code)
    # Readings are never kept: between calls, a user may change what a function closes over.
    model = copy.copy(_latest.model)
    model.forget_readings(task)
    return model


def _attributes(layer: Any) -> dict[str, Any]:
    """What an env or a wrapper holds, without the layers below it."""
    below = list(map(id, layers(layer)))
    return {name: held for name, held in vars(layer).items() if id(held) not in below}


def _fits(env: Any, task: Task) -> bool:
    """Returns whether a new env behaves as the latest table predicts."""
    dynamics = dynamics_of(list(layers(env)), task.agents, task.time_limit)
    try:
        if isinstance(dynamics, Declared):
            check_table(_latest.model.table, dynamics, _REUSE_STEPS)
    except InputError:
        return False
    return True


def _rules_key(whole: Any, task: Task) -> tuple[Any, ...] | None:
    env = dynamics_of(list(layers(whole)), task.agents, task.time_limit).env
    if "rules_key" not in vars(type(env)):
        return None
    return type(env), env.rules_key(), task.time_limit, task.scored, tuple(task.metrics)


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Pause the garbage collector, which would walk the growing table again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
