"""A finite env as a table, filled by stepping the real env once per distinct transition."""

import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.envs.finite import Dynamics, Outcome
from reward_kernels.learners.tabular.views import View
from reward_kernels.rewards.term import NeedsLiveEnv

# Transitions times agents. One takes about 700 bytes, besides what its info holds.
MAX_ENTRIES = 1_500_000
MAX_JOINT_ACTIONS = 4096
UNFILLED = -1

_FIRST_FILL = 2**15


class Arrays(NamedTuple):
    """The table as the compiled loop reads it.

    Attributes:
        first: For each state and joint action, the first of its transitions, or `UNFILLED`.
        below: For each transition, the `odds` of it and its earlier siblings together.
        target: For each transition, the state reached.
        terminal: For each state, whether the episode has ended.
        seen: For each state and agent, the row of the one Q table that all agents are stacked in.
        actions: How many actions each agent has.
        siblings: The most transitions that one joint action has, less one.
    """

    first: np.ndarray
    below: np.ndarray
    target: np.ndarray
    terminal: np.ndarray
    seen: np.ndarray
    actions: np.ndarray
    siblings: int


class Table:
    """The states and transitions of an env that are known so far. Both only ever grow.

    Attributes:
        states: The outcome that first led to each state.
        transitions: Each transition's outcome.
        sources, joints, targets: Each transition's state, joint action and next state.
        starts: The outcome of the reset that led to each start state.
        joint_actions: Each joint action, as one action per agent.
        q_rows: For each agent, where the rows of its view lie in the stacked Q table.
        masks: For each row of the stacked Q table, which columns are allowed.
    """

    def __init__(self, dynamics: Dynamics, env: Any, agents: list[Any]) -> None:
        self.dynamics, self.agents = dynamics, agents
        self.views = [View(env, agent) for agent in agents]
        if math.prod(len(view.actions) for view in self.views) > MAX_JOINT_ACTIONS:
            raise NeedsLiveEnv(f"the env has more than {MAX_JOINT_ACTIONS} joint actions")
        self.joint_actions = list(itertools.product(*(view.actions for view in self.views)))
        self.states: list[Outcome] = []
        self.transitions: list[Outcome] = []
        self.sources: list[int] = []
        self.joints: list[int] = []
        self.targets: list[int] = []
        self.starts: dict[int, Outcome] = {}
        self.q_rows: list[list[int]] = [[] for _ in agents]
        self.masks: list[tuple[int, ...]] = []
        self._width = max(len(view.actions) for view in self.views)
        self._numbers: dict[tuple[Hashable, bool], int] = {}
        self._seen: list[list[int]] = []
        self._filled: set[int] = set()
        self._start_chances: dict[int, float] = {}
        for outcome in dynamics.starts() or ():
            self._start_chances[self.start(outcome)] = outcome.probability

    @property
    def size(self) -> tuple[int, int, int]:
        """Changes whenever the table grows."""
        return len(self.states), len(self.transitions), len(self.starts)

    def start(self, outcome: Outcome) -> int:
        """The state in which a reset left the env."""
        state = self._number(outcome)
        self.starts.setdefault(state, outcome)
        return state

    @cached_property
    def known_starts(self) -> tuple[np.ndarray, np.ndarray | None] | None:
        """The start states and their chances (None for equal ones), if the env tells them."""
        if not self._start_chances:
            return None
        chances = np.array(list(self._start_chances.values()))
        return np.array(list(self._start_chances)), chances if np.ptp(chances) else None

    def fill(self, states: Iterable[int]) -> None:
        """Fill in the first of `states`, then the others and what lies near them.

        Each call may add half again, so a table grows a logarithmic number of times. A stochastic
        env is filled at once: its runs differ by path, so the path must not change midway.
        """
        enough = max(_FIRST_FILL, len(self.transitions) // 2) + len(self.transitions)
        queue = deque(states)
        while queue and (len(self.transitions) < enough or self.dynamics.stochastic):
            state = queue.popleft()
            if state not in self._filled and not self.states[state].terminated:
                known = len(self.targets)
                self._expand(state)
                queue.extend(self.targets[known:])

    def arrays(self) -> Arrays:
        """What is known now, for the compiled loop."""
        sources, joints = np.array(self.sources, np.int64), np.array(self.joints, np.int64)
        pairs = sources * len(self.joint_actions) + joints
        leads = np.flatnonzero(np.diff(pairs, prepend=-1))
        first = np.full((len(self.states), len(self.joint_actions)), UNFILLED, np.int32)
        first.flat[pairs[leads]] = leads
        counts = np.diff(leads, append=len(pairs))
        chances = np.cumsum([outcome.probability for outcome in self.transitions])
        chances -= np.repeat(np.append(0.0, chances)[leads], counts)
        chances[leads + counts - 1] = 1.0
        return Arrays(
            first=first,
            below=(chances * 2.0**32).astype(np.uint64),
            target=np.array(self.targets, np.uint32),
            terminal=np.array([state.terminated for state in self.states]),
            seen=np.array(self._seen, np.uint32),
            actions=np.array([len(view.actions) for view in self.views], np.uint64),
            siblings=int(counts.max(initial=1)) - 1,
        )

    def allowed(self, state: int) -> list[int]:
        """The joint actions that no agent's mask forbids in `state`."""
        flags = [
            self.masks[row][: len(view.actions)]
            for view, row in zip(self.views, self._seen[state], strict=True)
        ]
        return [joint for joint, each in enumerate(itertools.product(*flags)) if all(each)]

    def _expand(self, state: int) -> None:
        if len(self.transitions) * len(self.agents) > MAX_ENTRIES:
            raise NeedsLiveEnv(f"the table outgrew its limit of {MAX_ENTRIES:,} entries")
        key, outcomes_of = self.states[state].key, self.dynamics.outcomes
        found = [
            (joint, outcome)
            for joint in self.allowed(state)
            for outcome in outcomes_of(key, self.joint_actions[joint])
        ]
        self.targets += [self._number(outcome) for _, outcome in found]
        self.transitions += [outcome for _, outcome in found]
        self.joints += [joint for joint, _ in found]
        self.sources += [state] * len(found)
        self._filled.add(state)

    def _number(self, outcome: Outcome) -> int:
        number = self._numbers.get((outcome.key, outcome.terminated))
        if number is None:
            if outcome.terminated:
                rows = [0] * len(self.agents)
            else:
                rows = [self._q_row(index, outcome) for index in range(len(self.agents))]
            number = self._numbers[outcome.key, outcome.terminated] = len(self.states)
            self.states.append(outcome)
            self._seen.append(rows)
        return number

    def _q_row(self, index: int, outcome: Outcome) -> int:
        view, q_rows = self.views[index], self.q_rows[index]
        row = view.row(outcome.observations[index], outcome.infos[index])
        if row == len(q_rows):
            q_rows.append(len(self.masks))
            mask = view.masks[row] or (1,) * len(view.actions)
            self.masks.append(mask + (0,) * (self._width - len(mask)))
        return q_rows[row]
