"""Exploring an env that is known only by stepping it.

Random play comes first, and shows how to bin the observations. Then Q-learning on a count-based
bonus heads for the actions that have been tried least (after Strehl and Littman 2008). Where
observations are continuous, one step changes little, so each action is held for a while
(εz-greedy; Dabney, Ostrovski and Barreto 2021).
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from typing import Any, NamedTuple

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import mask_of
from reward_kernels.interaction.binning import Binner
from reward_kernels.interaction.playing import Turn, rounds
from reward_kernels.rewards.reward import ENV
from reward_kernels.rewards.steps import snapshot

_BINNING_SAMPLE = 1000
_LONGEST_HOLD = 32
# Of more allowed actions than this, a random few are compared at each step.
_MOST_COMPARED = 64

# Given a state and the indices of the actions allowed in it, the index of the one to take.
Chooser = Callable[[Any, list[int]], int]


class ExploredStep(NamedTuple):
    """One step of one agent.

    Attributes:
        state: The agent, the bin of its observation, and its action mask.
        choice: The index of the action.
        next_state: The state that the step reached; None after termination.
        rewards: The reward of each term and, under "env", the env's own.
        length: The agent's steps so far in the episode.
        clock: The env steps so far in the exploration.
        seed: The seed of the episode's reset.
    """

    agent: Any
    state: Any
    choice: int
    obs: Any
    action: Any
    next_state: Any
    next_obs: Any
    rewards: dict[str, float]
    info: dict[str, Any]
    length: int
    clock: int
    seed: int

    @property
    def reward(self) -> float:
        """The env's own reward."""
        return self.rewards[ENV]

    @property
    def terminated(self) -> bool:
        """Whether the step terminated the agent's episode."""
        return self.next_state is None


class Explorer:
    """Plays episodes of a shaped Parallel or AEC env, and lists their steps in order.

    Args:
        actions: Gives the finite list of actions that an agent chooses from.
        max_length: An episode is cut once an agent has taken this many steps.

    Attributes:
        steps, env_steps: The steps taken so far, summed over agents, and as calls of `step`.
        was_cut: Whether the latest episode was cut before the env ended it.
        pending: The state, choice, observation and action of each agent that awaits its outcome.
        tries: How often `explore` has taken each choice in each state.
    """

    def __init__(
        self, env: Any, actions: Callable[[Any], list[Any]], rng: random.Random, max_length: int
    ) -> None:
        self._env, self._actions, self._rng, self._max_length = env, cache(actions), rng, max_length
        self.steps, self.env_steps, self.was_cut = 0, 0, False
        self.pending: dict[Any, tuple[Any, int, Any, Any]] = {}
        self.tries: Counter[tuple[Any, int]] = Counter()
        self._allowed = cache(self._allowed_by)
        self._samples: dict[Any, list[Any]] = defaultdict(list)
        self._binners: dict[Any, Binner] = {}
        self._novelty: dict[Any, dict[int, float]] = defaultdict(dict)
        self._held: dict[Any, list[int]] = defaultdict(list)

    @property
    def discrete(self) -> bool:
        """Whether `explore` tells all observations apart exactly."""
        return all(binner.discrete for binner in self._binners.values())

    def play_at_random(self, steps: float, *, cut: bool = False) -> Iterator[list[ExploredStep]]:
        """Episodes of uniformly random play, to which `explore` fits its bins.

        Args:
            steps: Play until this many more steps are taken.
            cut: Whether to cut the last episode there.
        """
        enough = self.steps + _BINNING_SAMPLE
        for episode in self._episodes(lambda _, allowed: self._rng.choice(allowed), steps, cut):
            for step in episode if self.steps - len(episode) < enough else ():
                self._samples[step.agent].append(step.obs)
            yield episode

    def explore(self, steps: float, *, cut: bool = False) -> Iterator[list[ExploredStep]]:
        """Episodes that seek what was tried least. The arguments are those of `play_at_random`."""
        self._binners = {agent: Binner(sample) for agent, sample in self._samples.items()}
        for episode in self._episodes(self._most_novel, steps, cut):
            for step in reversed(episode):
                self.tries[step.state, step.choice] += 1
                onward = 0.0 if step.terminated else self._novelty_of(step.next_state)
                target = 0.05 / self.tries[step.state, step.choice] + 0.95 * onward
                values = self._novelty[step.state]
                values[step.choice] += 0.5 * (target - values[step.choice])
            yield episode

    def episode(self, seed: int, choose: Chooser, until: float = math.inf) -> list[ExploredStep]:
        """The steps of one episode, which is cut if `steps` reaches `until`."""
        played: list[ExploredStep] = []
        lengths: Counter[Any] = Counter()
        actions: dict[Any, Any] = {}
        self.pending, self.was_cut = {}, False
        for turns in rounds(self._env, seed, actions):
            for turn in turns:
                agent, obs, info = turn.agent, snapshot(turn.obs), turn.info
                state = None if turn.terminated else self._state(turn)
                choice = 0 if state is None else choose(state, self._allowed(agent, state[2]))
                if agent in self.pending:
                    lengths[agent] += 1
                    rewards = {**info["reward_terms"], ENV: info["env_reward"]}
                    outcome = state, obs, rewards, dict(info), lengths[agent], self.env_steps, seed
                    played.append(ExploredStep._make((agent, *self.pending.pop(agent), *outcome)))
                if not turn.over:
                    action = self._actions(agent)[choice]
                    actions[agent] = snapshot(action)
                    self.pending[agent] = state, choice, obs, action
            if acting := [lengths[turn.agent] for turn in turns if not turn.over]:
                spent = bool(played) and self.steps + len(played) >= until
                self.was_cut = spent or max(acting) >= self._max_length
                if self.was_cut:
                    break
                self.env_steps += 1
        self.steps += len(played) or 1
        return played

    def _episodes(self, choose: Chooser, steps: float, cut: bool) -> Iterator[list[ExploredStep]]:
        enough = self.steps + steps
        while self.steps < enough:
            yield self.episode(self._rng.getrandbits(31), choose, enough if cut else math.inf)

    def _state(self, turn: Turn) -> tuple[Any, Hashable, bytes | None]:
        binner = self._binners.get(turn.agent)
        return turn.agent, binner and binner(turn.obs), mask_of(turn.obs, turn.info)

    def _allowed_by(self, agent: Any, mask: bytes | None) -> list[int]:
        count = len(self._actions(agent))
        if mask is not None and len(mask) != count:
            raise InputError(f"The action mask has {len(mask)} entries, for {count} actions.")
        return [index for index in range(count) if mask is None or mask[index]] or [0]

    def _novelty_of(self, state: Any) -> float:
        """The value of a state's most novel action. An untried one has the highest, which is 1."""
        values = self._novelty[state]
        return max(values.values()) if len(values) == len(self._allowed(state[0], state[2])) else 1

    def _most_novel(self, state: Any, allowed: list[int]) -> int:
        values, held, rng = self._novelty[state], self._held[state[0]], self._rng
        if not held or held[0] not in allowed:
            if len(allowed) > _MOST_COMPARED:
                allowed = rng.sample(allowed, _MOST_COMPARED)
            best = max(allowed, key=lambda one: values.get(one, 1.0) * (1 + rng.random() / 1e3))
            held[:] = [best] * int((1 if self.discrete else _LONGEST_HOLD) ** rng.random())
        choice = held.pop()
        values[choice] = 0.99 * values.get(choice, 1.0)
        return choice
