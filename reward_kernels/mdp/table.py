"""A finite env as a table, filled by stepping the real env once per distinct transition."""

import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.envs.finite import Dynamics, Successor, false_declaration
from reward_kernels.mdp.views import View, situation
from reward_kernels.rewards.steps import snapshot
from reward_kernels.rewards.term import NeedsLiveEnv

MAX_BYTES = 2**30
MAX_JOINT_ACTIONS = 4096
UNFILLED = -1

# What a state takes, or a transition for each agent, besides keys, observations and infos.
_ENTRY_BYTES = 700
_FIRST_FILL = 2**15
_KEPT_RESETS = 200_000


class Arrays(NamedTuple):
    """The table as the compiled loop reads it.

    Attributes:
        first: For each state and joint action, the first of its transitions, or `UNFILLED`.
        below: For each transition, the cumulative probability among its siblings, times 2**32.
        target: For each transition, the state reached.
        terminal: For each state, whether the episode has ended.
        seen: For each state and agent, the row of the one Q table that all agents are stacked in.
        actions: How many actions each agent has.
        ending: For each transition whose reward depends on the step, its entry in `TableRewards`
            as step 0; else 0.
        outcomes: The most transitions that one joint action has.
    """

    first: np.ndarray
    below: np.ndarray
    target: np.ndarray
    terminal: np.ndarray
    seen: np.ndarray
    actions: np.ndarray
    ending: np.ndarray
    outcomes: int


class Table:
    """The states and transitions of an env that are known so far. Both only ever grow.

    Args:
        masked: Whether to leave out the actions that a mask forbids.

    Attributes:
        states: The outcome that first led to each state.
        transitions: Each transition's outcome.
        sources, joints, targets: Each transition's state, joint action and next state.
        leaving: The transitions of each state that is filled in.
        endings: For each transition whose rewards depend on the step, those by agent and step.
        starts: The outcome of the reset that led to each start state.
        joint_actions: Each joint action, as one action per agent.
        q_rows: For each agent, where the rows of its view lie in the stacked Q table.
        masks: For each row of the stacked Q table, which columns are allowed.
    """

    def __init__(
        self, dynamics: Dynamics, env: Any, agents: list[Any], masked: bool = True
    ) -> None:
        self.dynamics, self.agents, self._masked = dynamics, agents, masked
        self.views = [View(env, agent) for agent in agents]
        if math.prod(len(view.actions) for view in self.views) > MAX_JOINT_ACTIONS:
            raise NeedsLiveEnv(f"the env has more than {MAX_JOINT_ACTIONS} joint actions")
        self.joint_actions = list(itertools.product(*(view.actions for view in self.views)))
        self.states: list[Successor] = []
        self.transitions: list[Successor] = []
        self.sources: list[int] = []
        self.joints: list[int] = []
        self.targets: list[int] = []
        self.leaving: dict[int, range] = {}
        self.endings: dict[int, np.ndarray] = {}
        self.starts: dict[int, Successor] = {}
        self.q_rows: list[list[int]] = [[] for _ in agents]
        self.masks: list[tuple[int, ...]] = []
        self._width = max(len(view.actions) for view in self.views)
        self._numbers: dict[tuple[Hashable, bool], int] = {}
        self._seen: list[list[int]] = []
        self._observation_hashes: list[int] = []
        self._resets: dict[int, int] = {}
        self._bytes = self._origins = 0
        self._start_probabilities: dict[int, float] = {}
        for outcome in dynamics.starts() or ():
            self._start_probabilities[self._start(outcome)] = outcome.probability

    @property
    def size(self) -> tuple[int, int, int]:
        """Changes whenever the table grows."""
        return len(self.states), len(self.transitions), len(self.starts)

    def find(self, outcome: Successor) -> int:
        """The state that `outcome` reaches, or `UNFILLED` if it is not known."""
        return self._numbers.get((outcome.key, outcome.terminated), UNFILLED)

    def reset(self, seeds: Iterable[int]) -> list[int]:
        """The state that the env's own reset gives for each seed."""
        known = self._resets
        if len(known) > _KEPT_RESETS:
            known.clear()
        return [
            known[seed]
            if seed in known
            else known.setdefault(seed, self._start(self.dynamics.reset(seed)))
            for seed in seeds
        ]

    @cached_property
    def known_starts(self) -> tuple[np.ndarray, np.ndarray | None] | None:
        """The start states and their probabilities (None if equal), if the env tells them."""
        if not self._start_probabilities:
            return None
        states = np.array(list(self._start_probabilities))
        probabilities = np.array(list(self._start_probabilities.values()))
        return states, probabilities if np.ptp(probabilities) else None

    def fill(self, states: Iterable[int]) -> None:
        """Fill in each of `states` in turn, with all that it leads to, nearest first; then others.

        A call stops once it has added 50% more, so a table grows a logarithmic number of times.
        A stochastic env is filled at once: its runs depend on the backend, which must not change.
        """
        enough = max(_FIRST_FILL, len(self.transitions) // 2) + len(self.transitions)
        for origin in itertools.chain(states, range(len(self.states))):
            queue, filled = deque([origin]), len(self.leaving)
            while queue and (len(self.transitions) < enough or self.dynamics.stochastic):
                state = queue.popleft()
                if state not in self.leaving and not self.states[state].terminated:
                    queue.extend(self._expand(state))
            self._origins += origin in self.starts and len(self.leaving) > filled
        if self._resets and self._bytes > 2 * MAX_BYTES * self._coverage():
            raise NeedsLiveEnv(f"its starts vary too much for a table of {MAX_BYTES >> 20:,} MiB")

    def arrays(self) -> Arrays:
        """What is known now, for the compiled loop."""
        sources, joints = np.array(self.sources, np.int64), np.array(self.joints, np.int64)
        pairs = sources * len(self.joint_actions) + joints
        leads = np.flatnonzero(np.diff(pairs, prepend=-1))
        first = np.full((len(self.states), len(self.joint_actions)), UNFILLED, np.int32)
        first.flat[pairs[leads]] = leads
        counts = np.diff(leads, append=len(pairs))
        probabilities = np.cumsum([outcome.probability for outcome in self.transitions])
        probabilities -= np.repeat(np.append(0.0, probabilities)[leads], counts)
        probabilities[leads + counts - 1] = 1.0
        ending = np.zeros(len(pairs), np.uint32)
        spans = [rewards.shape[1] for rewards in self.endings.values()]
        ending[list(self.endings)] = len(pairs) - 1 + np.cumsum(spans) - spans
        return Arrays(
            first=first,
            below=(probabilities * 2.0**32).astype(np.uint64),
            target=np.array(self.targets, np.uint32),
            terminal=np.array([state.terminated for state in self.states]),
            seen=np.array(self._seen, np.uint32),
            actions=np.array([len(view.actions) for view in self.views], np.uint64),
            ending=ending,
            outcomes=int(counts.max(initial=1)),
        )

    def _allowed(self, state: int) -> list[int]:
        """The joint actions that no agent's mask forbids in `state`."""
        if not self._masked:
            return list(range(len(self.joint_actions)))
        flags = [
            self.masks[row][: len(view.actions)]
            for view, row in zip(self.views, self._seen[state], strict=True)
        ]
        return [joint for joint, each in enumerate(itertools.product(*flags)) if all(each)]

    def _coverage(self) -> float:
        """The probability that a new reset starts within the table, judged by the resets so far.

        The starts from which the table was filled are no evidence, and are left out.
        """
        covered = sum(start in self.leaving for start in self._resets.values())
        return max(covered - self._origins, 0.5) / len(self._resets)

    def _expand(self, state: int) -> list[int]:
        """Fill in one state's transitions, and return the states that they reach."""
        if self._bytes > MAX_BYTES:
            raise NeedsLiveEnv(f"the table outgrew its limit of {MAX_BYTES >> 20:,} MiB")
        key, outcomes_of = self.states[state].key, self.dynamics.outcomes
        found = [
            (joint, self._number(outcome), outcome)
            for joint in self._allowed(state)
            for outcome in outcomes_of(key, self.joint_actions[joint])
        ]
        self.leaving[state] = rows = range(len(self.targets), len(self.targets) + len(found))
        for row, (joint, target, (probability, _, _, infos, rewards, ended)) in zip(
            rows, found, strict=True
        ):
            reached = self.states[target]
            outcome = Successor(
                probability, reached.key, reached.observations, infos, rewards, ended
            )
            if ended and (by_step := self.dynamics.endings(outcome)) is not None:
                self.endings[row] = by_step
                # An ending's entry for one step is only a row of numbers.
                self._bytes += by_step.size * _ENTRY_BYTES // 8
            self.transitions.append(outcome)
            self.sources.append(state)
            self.joints.append(joint)
            self.targets.append(target)
        self._bytes += len(rows) * (len(self.agents) * _ENTRY_BYTES + _size(outcome.infos))
        return self.targets[rows.start :]

    def _start(self, outcome: Successor) -> int:
        state = self._number(outcome)
        if state not in self.starts:
            self.starts[state] = outcome._replace(observations=self.states[state].observations)
        return state

    def _number(self, outcome: Successor) -> int:
        """The state that `outcome` reaches, which is added if it is new."""
        number = self._numbers.get((outcome.key, outcome.terminated))
        if number is not None and self.dynamics.stochastic:
            return number
        observed = tuple(map(situation, outcome.observations, outcome.infos))
        if number is None:
            if outcome.terminated:
                rows = [0] * len(self.agents)
            else:
                rows = [self._q_row(index, outcome) for index in range(len(self.agents))]
            number = self._numbers[outcome.key, outcome.terminated] = len(self.states)
            self.states.append(outcome._replace(observations=snapshot(outcome.observations)))
            self._bytes += _ENTRY_BYTES + _size(outcome.key) + 2 * _size(outcome.observations)
            self._seen.append(rows)
            self._observation_hashes.append(hash(observed))
        elif hash(observed) != self._observation_hashes[number]:
            evidence = f"the state {outcome.key!r} came with two different observations or masks"
            raise false_declaration(self.dynamics.env, evidence)
        return number

    def _q_row(self, index: int, outcome: Successor) -> int:
        view, q_rows = self.views[index], self.q_rows[index]
        row = view.row(outcome.observations[index], outcome.infos[index])
        if row == len(q_rows):
            q_rows.append(len(self.masks))
            mask = view.masks[row] or (1,) * len(view.actions)
            self.masks.append(mask + (0,) * (self._width - len(mask)))
        return q_rows[row]


def _size(item: Any) -> int:
    """About how many bytes a key, an observation or an info holds."""
    if isinstance(item, tuple | list | frozenset | dict):
        return 8 * len(item) + sum(map(_size, item.values() if isinstance(item, dict) else item))
    return len(item) if isinstance(item, str | bytes) else getattr(item, "nbytes", 0)
