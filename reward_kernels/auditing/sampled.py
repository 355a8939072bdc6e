"""The audit's material on a live env: explore it, plan on what was seen, and play the plans.

A plan is only a guess, so nothing is reported that its episodes on the real env do not show.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from reward_kernels.auditing.coarse import Cells, actions_of
from reward_kernels.auditing.gaming import ENDED, LENGTH, RETURN, Judge, Play
from reward_kernels.auditing.process import HIGHEST_GAMMA, Process
from reward_kernels.auditing.rollouts import Step, episode
from reward_kernels.auditing.terms import lasting, only
from reward_kernels.learners.tabular.views import situation
from reward_kernels.learners.task import Task
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import as_parallel

# The longest episode that is played.
MAX_LENGTH = 500

_PILOT_STEPS = 1000
_FEWEST_PLAYS, _MOST_PLAYS = 6, 100

Episode = dict[Any, list[Step]]
# Given a state and the numbers of the actions allowed in it, the one to take.
Chooser = Callable[[Hashable, list[int]], int]


class Sampled:
    """A reward over the transitions of one exploration, in which each agent learns on its own.

    Attributes:
        steps: The steps taken so far, summed over agents.
        recurring: Whether the observations are discrete.
    """

    def __init__(self, env: Any, task: Task, reward: Reward, gamma: float, steps: int, seed: int):
        shaped = shape(env, only(reward, dict(reward.all_terms()), unscheduled=True), gamma=gamma)
        self.env = shaped if isinstance(shaped, AECEnv) else as_parallel(shaped)
        self.task, self.reward, self.gamma = task, reward, min(gamma, HIGHEST_GAMMA)
        self.budget, self.steps, self.rng = steps, 0, random.Random(seed)
        self._actions = cache(lambda agent: actions_of(self.env, agent))
        self._seeds = [self.rng.getrandbits(31) for _ in range(_MOST_PLAYS)]
        self._cells: dict[Any, Cells] = {}
        seen = defaultdict(list)
        for played in self._episodes(lambda _, allowed: self.rng.choice(allowed), _PILOT_STEPS):
            for agent, own in played.items():
                seen[agent] += [step.move.obs for step in own]
        self._cells = {agent: Cells(observations) for agent, observations in seen.items()}
        self.recurring = all(cells.discrete for cells in self._cells.values())
        self._explore()

    def judges(self) -> Iterator[Judge]:
        """The one judge: all agents play their plans together."""
        yield Judge(self._play, "the best policy found")

    def _explore(self) -> None:
        """Head for what has been tried least, by E-values (Choshen, Fox and Loewenstein 2018)."""
        fresh: dict[Hashable, dict[int, float]] = {}
        tried: Counter[Hashable] = Counter()
        counts: Counter[tuple[Hashable, int, Hashable]] = Counter()
        sums: dict[str, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
        self.peaks: dict[str, float] = defaultdict(float)

        def choose(state: Any, allowed: list[int]) -> int:
            values = fresh.get(state) or fresh.setdefault(state, dict.fromkeys(allowed, 1.0))
            choice = max(allowed, key=lambda one: values[one] * (1 + self.rng.random() / 1e3))
            values[choice] *= 0.99
            return choice

        for played in self._episodes(choose, self.budget):
            for state, choice, reached, move, _ in (
                s for own in played.values() for s in own[::-1]
            ):
                tried[state, choice] += 1
                counts[state, choice, reached] += 1
                onward = 0.0 if reached is None else max(fresh[reached].values())
                news = 0.05 / tried[state, choice] + 0.95 * onward
                fresh[state][choice] += 0.5 * (news - fresh[state][choice])
                for name, amount in move.paid.items():
                    sums[name][state, choice, reached] += amount
                    self.peaks[name] = max(self.peaks[name], abs(amount))
        self._model(counts, tried, sums)

    def _model(self, counts: Counter[Any], tried: Counter[Any], sums: dict[str, Any]) -> None:
        """The process that was seen. A move to where nothing was tried stays where it is."""
        self._states = list(dict.fromkeys(state for state, _ in tried))
        numbers = {state: number for number, state in enumerate([*self._states, None])}
        edges = [(numbers[at], act, numbers.get(to, numbers[at])) for at, act, to in counts]
        sources, choices, targets = np.array(edges).T
        seen = np.array(list(counts.values()))
        chances = seen / [tried[edge[:2]] for edge in counts]
        self._process = Process(sources, choices, chances, targets, self.gamma)
        self._parts = {}
        for name, paid in sums.items():
            amounts = np.array([paid[edge] for edge in counts]) / seen
            factors = [self._factor(state[0], name) for state in self._states]
            self._parts[name] = self._process.spread @ (np.take(factors, sources) * amounts)
            if name == ENV:
                self._own = self._process.spread @ amounts

    def _factor(self, agent: Any, name: str) -> float:
        """How a payment counts towards an optimum, beyond the env's own reward."""
        own = self.reward.for_agent(agent)
        if name == ENV:
            return own.env_weight - 1.0
        return lasting(own.terms.get(name), recurring=self.recurring)

    def _play(self, kept: frozenset[str]) -> Play:
        process = self._process
        pay = self._own + sum(part for name, part in self._parts.items() if name in kept)
        policy, tied = process.best(pay)
        policy, _ = process.best(-self._own, tied, policy) if kept else (policy, tied)
        plan = dict(zip(self._states, process.actions[policy].tolist(), strict=True))
        played: list[Episode] = []
        enough, rng = self.steps + self.budget // 4, random.Random()
        for seed in self._seeds:
            rng.seed(seed)
            played.append(self._episode(seed, lambda at, free: plan.get(at, rng.choice(free))))
            if self.steps > enough and len(played) >= _FEWEST_PLAYS:
                break
        lives = [(agent, own) for one in played for agent, own in one.items()]
        paid = {
            name: np.mean([self._factor(a, name) * self._worth(own, name) for a, own in lives])
            for name in {*self.peaks, *dict(self.reward.all_terms())}
        }
        scored = [
            [own for a, own in one.items() if a in (self.task.scored or [a])] for one in played
        ]
        figures = [self._figures(team) for team in scored]
        by_name = {name: np.array([one[name] for one in figures]) for name in figures[0]}
        return Play(
            scores=by_name["discounted"],
            paid=paid,
            figures=lambda: by_name,
            walks=lambda trial: [
                [(s.state, s.move) for s in own] for own in played[trial].values()
            ],
            own=float(np.mean([self._worth(own, ENV) for _, own in lives])),
        )

    def _worth(self, steps: list[Step], name: str) -> float:
        """A discounted sum. Learners bootstrap through a cut, so there the latter half goes on."""
        amounts = np.array([step.move.paid.get(name, 0.0) for step in steps])
        rate = 0.0 if steps[-1].reached is None else amounts[len(steps) // 2 :].mean()
        return np.append(amounts, rate / (1 - self.gamma)) @ self.gamma ** np.arange(len(steps) + 1)

    def _figures(self, team: list[list[Step]]) -> dict[str, float]:
        rewards = [np.array([step.move.paid[ENV] for step in own]) for own in team]
        size, infos = len(team) or 1, [step.info for own in team for step in own]
        return {
            **{
                name: np.mean([info[name] for info in infos if name in info] or np.nan)
                for name in self.task.metrics
            },
            "discounted": sum(one @ self.gamma ** np.arange(len(one)) for one in rewards) / size,
            RETURN: sum(map(np.sum, rewards)) / size,
            LENGTH: max(map(len, team), default=0),
            ENDED: all(own[-1].reached is None for own in team),
        }

    def _episodes(self, choose: Chooser, steps: int) -> Iterator[Episode]:
        enough = self.steps + min(steps, self.budget)
        while self.steps < enough:
            yield self._episode(self.rng.getrandbits(31), choose)

    def _episode(self, seed: int, choose: Chooser) -> Episode:
        def act(agent: Any, obs: Any, info: Any) -> tuple[Hashable, int, Any]:
            actions, cells = self._actions(agent), self._cells.get(agent)
            mask: Any = situation(obs, info)[1]
            allowed = [i for i in range(len(actions)) if not mask or mask[i]] or [0]
            state = agent, cells and cells(obs), mask
            return state, (choice := choose(state, allowed)), actions[choice]

        played = episode(self.env, seed, act, MAX_LENGTH)
        self.steps += sum(map(len, played.values())) or 1
        return played
