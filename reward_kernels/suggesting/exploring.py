"""A bounded exploration, which knows an env only by stepping it.

It plays at random first. Then it returns to places that it has seldom seen, by replaying the seed
and the actions that led there, and plays on from them (Go-Explore; Ecoffet and others 2021). Half
of the time it holds each action for a while (εz-greedy; Dabney, Ostrovski and Barreto 2021).
"""

import copy
import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from reward_kernels.errors import InputError, describe
from reward_kernels.learners.task import Task
from reward_kernels.rewards.feature import Feature
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.steps import Transition
from reward_kernels.suggesting.readers import entries, name_of
from reward_kernels.suggesting.spaces import check_spaces
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import as_parallel

MAX_LENGTH = 1000
# Of a wider observation, only this many evenly spread entries are kept.
MAX_ENTRIES = 256

_RANDOM_SHARE = 0.2
_RARELY = 0.1
_LEG = 100
_FRESH = 0.25
_TOURNAMENT = 16
_PATIENCE = 5000
_CHECKED_STEPS = 30


class Step(NamedTuple):
    """One step of one agent.

    Attributes:
        before, after: The numbers of its observations.
        length, clock: The env steps so far in the episode, and in the exploration.
        seed: That of the episode's reset.
    """

    agent: Any
    before: int
    after: int
    action: Any
    reward: float
    terminated: bool
    info: dict[str, Any]
    length: int
    clock: int
    seed: int


@dataclass
class Exploration:
    """What was seen.

    Attributes:
        log: Every step that was no replay. The first `at_random` are of uniformly random play.
        names, rows: The name and the kept entries of each distinct observation.
        columns: For each agent, which of its observation's entries are kept.
        returns: The agents' mean return in each episode of random play.
        steps: The env steps taken, replays included.
        whole: Whether all observations were whole numbers.
        masked: Whether the env showed an action mask.
    """

    log: list[Step] = field(default_factory=list)
    at_random: int = 0
    names: list[str] = field(default_factory=list)
    rows: list[np.ndarray] = field(default_factory=list)
    columns: dict[Any, np.ndarray] = field(default_factory=dict)
    returns: list[float] = field(default_factory=list)
    steps: int = 0
    whole: bool = True
    masked: bool = False

    @cached_property
    def unseen(self) -> float:
        """The chance that random play on a new seed is somewhere new, estimated as the share of
        its steps whose observation no other seed showed (after Good 1953)."""
        seeds = Counter(before for before, _ in {(step.before, step.seed) for step in self.log})
        return sum(seeds[step.before] == 1 for step in self.log[: self.at_random]) / self.at_random

    @property
    def recurring(self) -> bool:
        """Whether observations recur, so that what was seen of one is worth keeping."""
        return self.whole and self.unseen < _RARELY


@dataclass(slots=True)
class _Place:
    """The shortest known way to a place: a seed, and the first `turns` of `actions`."""

    seed: int
    actions: list[Any]
    turns: int
    visits: int = 0


def explore(task: Task, steps: int, seed: int) -> Exploration:
    """Explore for about `steps` steps, summed over agents, or until no new move turns up."""
    check_spaces(task)
    explorer = _Explorer(task, seed)
    try:
        explorer.check_seeding()
        return explorer.run(steps)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The env failed under random play: {describe(error)}") from error
    finally:
        explorer.env.close()


class _Explorer:
    def __init__(self, task: Task, seed: int) -> None:
        env = shape(task.make(), Reward({"explored": Feature(self._note)}))
        self.env: Any = env if isinstance(env, AECEnv) else as_parallel(env)
        self.seen, self.rng = Exploration(), random.Random(seed)
        self._spaces: dict[Any, Any] = {}
        self._numbers: dict[tuple[int, str], int] = {}
        self._moves: set[tuple[int, int]] = set()
        self._places: list[_Place] = []
        self._place_of: dict[Hashable, _Place] = {}
        self._grids: dict[int, np.ndarray] = {}
        self._spent = self._last_news = self._length = 0
        self._episode, self._replayed = _Place(0, [], 0), 0

    def check_seeding(self) -> None:
        """Refuse an env that plays differently on the same seed and actions."""
        self._play(_Place(0, [], 0), _CHECKED_STEPS, sticky=False)
        first, self.seen.log = self.seen.log, []
        replay = iter(self._episode.actions)
        self._play(_Place(0, [], 0), _CHECKED_STEPS, False, lambda: next(replay, None))
        if [step[:3] + step[4:6] for step in first] != [s[:3] + s[4:6] for s in self.seen.log]:
            raise InputError(
                "The env cannot be seeded: after reset(seed=0), the same actions gave different "
                "observations or rewards. Draw all its randomness from a generator that reset "
                "seeds (in Gymnasium, call super().reset(seed=seed) and use self.np_random), and "
                "keep nothing from one episode to the next."
            )
        self.seen.log = []

    def run(self, budget: int) -> Exploration:
        seen, rng = self.seen, self.rng
        while not seen.log or self._goes_on(budget * _RANDOM_SHARE):
            start = len(seen.log)
            self._play(self._fresh(), MAX_LENGTH, sticky=False)
            played = seen.log[start:]
            if not played:
                raise InputError("An episode ended before any agent had acted: check reset.")
            agents = len({step.agent for step in played})
            seen.returns.append(sum(step.reward for step in played) / agents)
        seen.at_random, self._last_news = len(seen.log), self._spent
        if not seen.whole:
            self._lay_grids()
        while self._goes_on(budget):
            place = self._fresh()
            if self._places and rng.random() > _FRESH:
                place = min(rng.choices(self._places, k=_TOURNAMENT), key=lambda one: one.visits)
                place.visits += 1
            self._play(place, _LEG, sticky=rng.random() < 0.5)
        return seen

    def _goes_on(self, budget: float) -> bool:
        return self._spent < min(budget, 1.5 * self._last_news + _PATIENCE)

    def _fresh(self) -> _Place:
        return _Place(self.rng.randrange(2**31), [], 0)

    def _lay_grids(self) -> None:
        """Tell continuous places apart by cells, whose sides are the spread under random play."""
        self._places, self._place_of = [], {}
        for width in {len(row) for row in self.seen.rows}:
            spread = np.std([row for row in self.seen.rows if len(row) == width], axis=0)
            self._grids[width] = np.where(spread > 0, spread, 1.0)

    def _play(
        self, place: _Place, leg: int, sticky: bool, script: Callable[[], Any] = lambda: None
    ) -> None:
        """Replay the way to `place`, and play `leg` more steps."""
        self._episode = episode = _Place(place.seed, [], 0)
        self._replayed, self._length = place.turns, 0
        held: dict[Any, tuple[Any, int]] = {}

        def act(agent: Any, obs: Any, info: Any) -> Any:
            if (turn := len(episode.actions)) < place.turns:
                action = place.actions[turn]
            elif (action := script()) is None:
                mask = _mask(obs, info)
                action, left = held.get(agent, (None, 0))
                if not left or mask is not None:
                    action = self._draw(agent, mask)
                    left = int(self.rng.paretovariate(0.7)) if sticky else 1
                held[agent] = action, left - 1
            episode.actions.append(action)
            self._spent += 1
            return action

        for _ in self._steps(place.seed, act):
            self.seen.steps += 1
            leg -= len(episode.actions) > place.turns
            if not leg or self._length >= MAX_LENGTH:
                break

    def _steps(self, seed: int, act: Callable[[Any, Any, Any], Any]) -> Iterator[None]:
        """Play an episode, pausing after each step of the env."""
        env = self.env
        try:
            start = env.reset(seed=seed)
        except Exception as error:
            raise InputError(
                "The env cannot be seeded: its reset must take seed and options, and return the "
                f"observation and an info. reset(seed={seed}) raised {describe(error)}"
            ) from error
        if isinstance(env, AECEnv):
            for agent in env.agent_iter():
                obs, _, terminated, truncated, info = env.last()
                if terminated or truncated:
                    env.step(None)
                    continue
                self._length += 1
                env.step(act(agent, obs, info))
                yield
            return
        observations, infos = start
        while env.agents:
            actions = {a: act(a, observations[a], infos.get(a)) for a in env.agents}
            self._length += 1
            observations, _, _, _, infos = env.step(actions)
            yield

    def _draw(self, agent: Any, mask: Any) -> Any:
        if agent not in self._spaces:
            self._spaces[agent] = copy.deepcopy(self.env.action_space(agent))
            self._spaces[agent].seed(self.rng.randrange(2**31))
        space = self._spaces[agent]
        self.seen.masked |= mask is not None
        if not isinstance(space, spaces.Discrete):
            return space.sample()
        allowed = [] if mask is None else np.flatnonzero(mask).tolist()
        return int(space.start) + self.rng.choice(allowed or range(space.n))

    def _note(self, t: Transition) -> float:
        """Log a step. As a term's function, it sees every kind of env in the same way."""
        episode, seen = self._episode, self.seen
        if len(episode.actions) <= self._replayed:
            return 0.0
        before = self._number(t.agent, t.obs)
        after = before if t.next_obs is None else self._number(t.agent, t.next_obs)
        info = {key: item for key, item in t.info.items() if _is_plain(key, item)}
        ended = bool(t.terminated)
        when = self._length, seen.steps, episode.seed
        seen.log.append(Step(t.agent, before, after, t.action, t.reward, ended, info, *when))
        if (before, after) not in self._moves:
            self._moves.add((before, after))
            self._last_news = self._spent
        if not (ended or t.truncated or self._length >= MAX_LENGTH):
            self._visit(after)
        return 0.0

    def _visit(self, number: int) -> None:
        row, episode = self.seen.rows[number], self._episode
        grid = self._grids.get(len(row))
        key = number if grid is None else (row // grid).tobytes()
        turns = len(episode.actions)
        if (place := self._place_of.get(key)) is None:
            place = self._place_of[key] = _Place(episode.seed, episode.actions, turns)
            self._places.append(place)
        elif turns < place.turns:
            place.seed, place.actions, place.turns = episode.seed, episode.actions, turns
        place.visits += 1

    def _number(self, agent: Any, obs: Any) -> int:
        seen, row = self.seen, entries(obs)
        if agent not in seen.columns:
            kept = np.linspace(0, len(row) - 1, min(len(row), MAX_ENTRIES))
            seen.columns[agent] = kept.round().astype(int)
        name = name_of(row)
        number = self._numbers.setdefault((len(row), name), len(seen.names))
        if number == len(seen.names):
            if not np.isfinite(row).all():
                raise InputError(f"its observation is not finite, which no learner can use: {obs}")
            seen.whole = seen.whole and bool((row == row.round()).all())
            seen.names.append(name)
            seen.rows.append(row[seen.columns[agent]].astype(np.float32))
        return number


def _mask(obs: Any, info: Any) -> Any:
    shown = (one["action_mask"] for one in (obs, info) if _has_mask(one))
    return next(shown, None)


def _has_mask(shown: Any) -> bool:
    return isinstance(shown, Mapping) and "action_mask" in shown


def _is_plain(key: Any, item: Any) -> bool:
    return isinstance(key, str) and isinstance(item, str | int | float | np.number | np.bool_)
