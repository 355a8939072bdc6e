"""A bounded exploration, which knows an env only by stepping it.

It plays at random first. Then it returns to places that it has seldom seen, by replaying the seed
and the actions that led there, and plays on from them (Go-Explore; Ecoffet and others 2021). Half
of the time it holds each action for a while (εz-greedy; Dabney, Ostrovski and Barreto 2021).
"""

import copy
import math
import random
from collections import Counter
from collections.abc import Hashable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError, describe
from reward_kernels.interaction.playing import rounds
from reward_kernels.interaction.sides import sides_of
from reward_kernels.interaction.task import Task
from reward_kernels.mdp.views import View, mask_of
from reward_kernels.rewards.feature import Feature
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.steps import Transition
from reward_kernels.suggesting.exploration import MAX_LENGTH, Exploration, Step
from reward_kernels.suggesting.spaces import check_spaces
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent

_RANDOM_SHARE = 0.2
# The steps played on from a place, and the share of such legs that start from a new reset.
_LEG = 100
_FRESH = 0.25
_TOURNAMENT = 16
# Exploring ends when a third of it, and this much more, has shown no new move.
_PATIENCE = 5000
_CHECKED_STEPS = 200


def explore(task: Task, steps: float, seed: int) -> Exploration:
    """Explore for `steps` steps, summed over agents, or until no new move turns up."""
    check_spaces(task)
    try:
        with closing(task.make()) as env:
            checked = _check_seeding(env, task)
            explorer = _Explorer(env, seed)
            explorer.play_at_random(steps * _RANDOM_SHARE)
            explorer.seek(steps)
        explorer.seen.sides = sides_of(task)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            "The env failed under random play. It must take every action of its action space, or "
            f"show an action_mask, and keep to its observation space. {describe(error)}"
        ) from error
    explorer.seen.steps += checked
    return explorer.seen


def _check_seeding(env: Any, task: Task) -> int:
    """Refuse an env that plays differently on the same seeds. Returns the steps that this took.

    Either a new env or the same one must repeat the play: some factories draw a layout, and some
    resets depend on the episode before.
    """
    first = _opening(env)
    with closing(task.make()) as twin:
        for tries, other in enumerate((twin, env), start=2):
            if (again := _opening(other)).names == first.names and _moves(again) == _moves(first):
                return tries * first.steps
    raise InputError(
        "The env cannot be seeded: after the same reset(seed=...), the same actions gave different "
        "observations or rewards. Draw all its randomness from a generator that reset seeds (in "
        "Gymnasium, call super().reset(seed=seed) and use self.np_random)."
    )


def _opening(env: Any) -> Exploration:
    explorer = _Explorer(env, 0)
    explorer.play_at_random(_CHECKED_STEPS)
    return explorer.seen


def _moves(seen: Exploration) -> list[tuple[Any, ...]]:
    return [(step.before, step.after, step.reward) for step in seen.log]


@dataclass(slots=True)
class _Place:
    """The shortest known way to a place: a seed, and the first `turns` of `actions`."""

    seed: int
    actions: list[Any]
    turns: int = 0
    visits: int = 0


class _Explorer:
    def __init__(self, env: Any, seed: int) -> None:
        self.env = by_agent(shape(env, Reward({"explored": Feature(self._note)})))
        self.seen, self.rng = Exploration(), random.Random(seed)
        self._spaces: dict[Any, Any] = {}
        self._listed: dict[Any, list[Any]] = {}
        self._moves: set[tuple[int, int]] = set()
        self._places: list[_Place] = []
        self._place_of: dict[Hashable, _Place] = {}
        self._grids: dict[int, np.ndarray] = {}
        self._spent = self._last_news = self._replayed = 0
        self._episode = _Place(0, [])
        self._turns: Counter[Any] = Counter()

    def play_at_random(self, budget: float) -> None:
        seen = self.seen
        while not seen.log or self._goes_on(budget):
            start = len(seen.log)
            over = self._play(self._fresh(), math.inf, budget, sticky=False)
            if len(seen.log) == start:
                raise InputError("An episode ended before any agent had acted: check reset.")
            if over:
                seen.episodes.append(seen.log[start:])
            seen.endless |= max(self._turns.values()) >= MAX_LENGTH and not over
        seen.at_random, self._last_news = len(seen.log), self._spent

    def seek(self, budget: float) -> None:
        rng = self.rng
        if not self.seen.whole:
            self._lay_grids()
        while self._goes_on(budget):
            place = self._fresh()
            if self._places and rng.random() > _FRESH:
                place = min(rng.choices(self._places, k=_TOURNAMENT), key=lambda one: one.visits)
                place.visits += 1
            self._play(place, _LEG, budget, sticky=rng.random() < 0.5)

    def _goes_on(self, budget: float) -> bool:
        return self._spent < min(budget, 1.5 * self._last_news + _PATIENCE)

    def _fresh(self) -> _Place:
        return _Place(self.rng.randrange(2**31), [])

    def _lay_grids(self) -> None:
        """Tell continuous places apart by cells, whose sides are the spread under random play."""
        self._places, self._place_of = [], {}
        for width in {len(row) for row in self.seen.rows}:
            spread = np.std([row for row in self.seen.rows if len(row) == width], axis=0)
            self._grids[width] = np.where(spread > 0, spread, 1.0)

    def _play(self, place: _Place, leg: float, budget: float, sticky: bool) -> bool:
        """Replay the way to `place`, and play `leg` more steps. True if the episode ended."""
        self._episode = episode = _Place(place.seed, [])
        self._replayed, logged = place.turns, len(self.seen.log)
        self._turns.clear()
        held: dict[Any, tuple[Any, int]] = {}

        def act(agent: Any, obs: Any, info: Any) -> Any:
            mask, turn = mask_of(obs, info), len(episode.actions)
            action, left = held.get(agent, (None, 0))
            # A replay can go astray, where a reset depends on the episode before.
            if turn < place.turns and place.actions[turn][:2] == (agent, mask):
                action = place.actions[turn][2]
            elif left and mask is None:
                held[agent] = action, left - 1
            else:
                action = self._draw(agent, mask)
                held[agent] = action, int(self.rng.paretovariate(0.7)) - 1 if sticky else 0
            episode.actions.append((agent, mask, action))
            self._turns[agent] += 1
            self._spent += 1
            return action

        actions: dict[Any, Any] = {}
        for turns in rounds(self.env, place.seed, actions):
            if not (acting := [turn for turn in turns if not turn.over]):
                continue
            spent = self._spent >= budget and len(self.seen.log) > logged
            if not leg or spent or max(self._turns.values(), default=0) >= MAX_LENGTH:
                return False
            for agent, obs, info, _, _ in acting:
                actions[agent] = act(agent, obs, info)
            self.seen.steps += 1
            leg -= len(episode.actions) > place.turns
        return True

    def _draw(self, agent: Any, mask: bytes | None) -> Any:
        if mask is not None:
            self.seen.masked = True
            if agent not in self._listed:
                self._listed[agent] = View(self.env, agent).actions
            actions = self._listed[agent]
            if len(mask) != len(actions):
                raise InputError(
                    f"The action mask has {len(mask)} entries, for {len(actions)} actions."
                )
            allowed = np.flatnonzero(np.frombuffer(mask, bool)).tolist()
            return actions[self.rng.choice(allowed or range(len(actions)))]
        if agent not in self._spaces:
            self._spaces[agent] = copy.deepcopy(self.env.action_space(agent))
            self._spaces[agent].seed(self.rng.randrange(2**31))
        space = self._spaces[agent]
        if isinstance(space, spaces.Discrete):  # Far quicker than its `sample`.
            return int(space.start) + self.rng.randrange(space.n)
        return space.sample()

    def _note(self, t: Transition) -> float:
        """Log a step. As a term's function, it sees every kind of env in the same way."""
        episode, seen = self._episode, self.seen
        if len(episode.actions) <= self._replayed:
            return 0.0
        step = seen.add(t, self._turns[t.agent], episode.seed)
        if (step.before, step.after) not in self._moves:
            self._moves.add((step.before, step.after))
            self._last_news = self._spent
        if not (step.terminated or step.truncated or step.length >= MAX_LENGTH):
            self._visit(step)
        return 0.0

    def _visit(self, step: Step) -> None:
        row, episode = self.seen.rows[step.after], self._episode
        grid = self._grids.get(len(row))
        key = step.after if grid is None else (row // grid).tobytes()
        turns = len(episode.actions)
        if (place := self._place_of.get(key)) is None:
            place = self._place_of[key] = _Place(episode.seed, episode.actions, turns)
            self._places.append(place)
        elif turns < place.turns:
            place.seed, place.actions, place.turns = episode.seed, episode.actions, turns
        place.visits += 1
