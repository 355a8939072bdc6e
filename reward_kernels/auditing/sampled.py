"""The audit's material on a live env: explore it, plan on what was seen, and play the plans.

A plan is only a guess, so nothing is reported that its episodes on the real env do not show.
"""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from reward_kernels.auditing.coarse import Cells, actions_of
from reward_kernels.auditing.comparison import Play, Walk
from reward_kernels.auditing.competence import Competence
from reward_kernels.auditing.experience import Chooser, Experience
from reward_kernels.auditing.gaming import Judge
from reward_kernels.auditing.process import HIGHEST_GAMMA
from reward_kernels.auditing.rollouts import Step, changed_terms, episode, reduced
from reward_kernels.auditing.standards import ENDED, LENGTH, RETURN, SUCCESS, Reading
from reward_kernels.auditing.terms import lasting, only
from reward_kernels.interaction.task import Task
from reward_kernels.mdp.views import situation
from reward_kernels.rewards.fading import Bonus
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.rewards.steps import as_key
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent

MAX_LENGTH = 500

_PILOT_STEPS, _REPLAYS = 1000, 2
# Where observations are continuous, one step changes little, so exploring holds its actions.
_LONGEST_HOLD = 32
_FEWEST_PLAYS, _ENOUGH_PLAYS, _MOST_PLAYS = 6, 30, 1000

Episode = dict[Any, list[Step]]


class Sampled:
    """A reward over one exploration of `env`, in which each agent plans for itself.

    Attributes:
        steps: The steps taken so far, summed over agents.
        recurring: Whether the observations are discrete.
    """

    def __init__(
        self, env: Any, task: Task, reward: Reward, gamma: float, steps: int, seed: int,
        readings: Collection[Reading],
    ) -> None:  # fmt: skip
        self.readings = {*readings, SUCCESS}
        # The readings that have been seen, and count as 0 in an episode that lacks them.
        self._zeroed: set[Reading] = set()
        self.reward, self._bare = reward, only(reward, reward.names(), unscheduled=True)
        self.env = by_agent(shape(env, self._bare, gamma=gamma))
        self.task, self.gamma, self.budget, self.steps = task, min(gamma, HIGHEST_GAMMA), steps, 0
        self._rng = rng = random.Random(seed)
        self._seeds = [rng.getrandbits(31) for _ in range(_MOST_PLAYS)]
        self._actions = cache(partial(actions_of, self.env))
        self._cells: dict[Any, Cells] = {}
        seen: dict[Any, list[Any]] = defaultdict(list)
        for agent, own in self._lives(lambda _, free: rng.choice(free), min(steps, _PILOT_STEPS)):
            seen[agent] += [step.move.obs for step in own]
        self._cells = {agent: Cells(observations) for agent, observations in seen.items()}
        self.recurring = all(cells.discrete for cells in self._cells.values())
        self.experience = Experience(gamma, rng, 1 if self.recurring else _LONGEST_HOLD)
        self._best_return = -np.inf
        for agent, own in self._lives(self.experience.explore, steps):
            self.experience.add(own)
            if self._scored(agent):
                self._best_return = max(self._best_return, sum(s.move.paid[ENV] for s in own))
        self.peaks = self.experience.peaks

    def judges(self) -> Iterator[Judge]:
        """The one judge: the scored agents play their plans, and any others play at random."""
        random = cache(lambda: self._trials(self._at_random, self.budget // 10))
        untried = self.experience.untried if self.recurring else None
        shortfall = Competence(self.task, random, untried, self._best_return).shortfall
        yield Judge(self._play, "the best policy found", random=random, shortfall=shortfall)

    def unrepeatable(self) -> set[str]:
        """The terms that give other rewards when the same episode is played again."""
        names: set[str] = set()
        for seed in self._seeds[:_REPLAYS]:
            first, again = self._at_random(seed), self._at_random(seed)
            names.update(*(changed_terms(own, again.get(a, [])) for a, own in first.items()))
        return names

    def _at_random(self, seed: int) -> Episode:
        rng = random.Random(seed)
        return self._episode(seed, lambda _, allowed: rng.choice(allowed))

    def _play(self, kept: frozenset[str]) -> Play:
        """The plan on mean payments or, if it earns more, one that turns aside for each bonus."""
        plays = [self._played(kept, frozenset(), False)]
        bonuses = {name for name, term in self._bare.all_terms() if isinstance(term, Bonus)}
        if self.recurring and kept & bonuses:
            plays += [self._played(kept - bonuses, kept & bonuses, flag) for flag in (False, True)]
        return max(
            plays, key=lambda one: sum(map(one.paid().__getitem__, sorted(kept)), one.own or 0.0)
        )

    def _played(self, planned: frozenset[str], lures: frozenset[str], patient: bool) -> Play:
        """Play the plan for the terms `planned`, and turn aside for the `lures`.

        Args:
            patient: Take it that what the planned move would collect can be collected later.
        """
        plan = self.experience.plan(lambda agent, name: self._factor(agent, name, planned))
        lure = self.experience.lure

        def play(seed: int) -> Episode:
            rng, visits = random.Random(seed), Counter[Any]()

            def left(state: Any, name: str) -> float:
                term = self._bare.for_agent(state[0]).terms.get(name)
                share = term.decay ** visits[state] if isinstance(term, Bonus) else 0.0
                return share * self._factor(state[0], name, lures)

            def choose(state: Any, allowed: list[int]) -> int:
                visits[state] += 1
                if not (self._scored(state[0]) and (gains := plan.get(state))):
                    return rng.choice(allowed)
                first = next(iter(gains))
                if not lures:
                    return first
                worths = {one: gain + lure(state, one, left) for one, gain in gains.items()}
                worths[first] *= not patient
                return max(worths, key=worths.__getitem__)

            return self._episode(seed, choose)

        return self._trials(play, self.budget)

    def _trials(self, episode_of: Callable[[int], Episode], budget: int) -> Play:
        """Play a policy on the seeds that all policies share, for about `budget` steps."""

        def play(seed: int) -> Episode:
            return {agent: own for agent, own in episode_of(seed).items() if self._scored(agent)}

        def walks(trial: int) -> list[Walk]:
            return list(map(_walk, play(self._seeds[trial]).values()))

        started, rows = self.steps, []
        for seed in self._seeds:
            rows.append(self._figures(play(seed)))
            share = 1 if len(rows) < _ENOUGH_PLAYS else 0.25
            if len(rows) >= _FEWEST_PLAYS and self.steps - started > share * budget:
                break
        figures = {key: np.array([row[key] for row in rows]) for key in set().union(*rows)}
        figures |= {reading: np.nan_to_num(figures[reading]) for reading in self._zeroed}
        paid = defaultdict(float, {name: figures["paid", name].mean() for name in self.peaks})
        own = figures["own", "bootstrapped"].mean()
        return Play(figures["own", "discounted"], lambda: paid, lambda: figures, walks, own=own)

    def _scored(self, agent: Any) -> bool:
        return self.task.scored is None or agent in self.task.scored

    def _factor(self, agent: Any, name: str, among: Collection[str]) -> float:
        """How a payment counts towards an optimum, beyond the env's own reward."""
        if name not in among:
            return 0.0
        own = self.reward.for_agent(agent)
        if name == ENV:
            return own.env_weight - 1.0
        return lasting(own.terms.get(name), recurring=self.recurring)

    def _figures(self, played: Episode) -> dict[Any, Any]:
        """An episode's figures, as means over its agents."""
        sums: dict[Any, float] = defaultdict(float)
        for agent, steps in played.items():
            discounts = self.gamma ** np.arange(len(steps))
            # Learners bootstrap through a cut, so there the latter half is taken to go on for ever.
            tail = self.gamma ** len(steps) / (1 - self.gamma) * (steps[-1].reached is not None)
            for name in self.peaks:
                amounts = np.array([step.move.paid.get(name, 0.0) for step in steps])
                worth = amounts @ discounts + tail * amounts[len(steps) // 2 :].mean()
                sums["paid", name] += self._factor(agent, name, self.peaks) * worth
                if name == ENV:
                    sums["own", "bootstrapped"] += worth
                    sums["own", "discounted"] += amounts @ discounts
                    sums[RETURN] += amounts.sum()
        figures = defaultdict(float, {key: total / len(played) for key, total in sums.items()})
        figures[LENGTH] = max(map(len, played.values()), default=0)
        figures[ENDED] = all(steps[-1].reached is None for steps in played.values())
        for reading in self.readings:
            told = np.array([reduced(reading, steps) for steps in played.values()])
            known = np.nan_to_num(told) if reading in self._zeroed else told[~np.isnan(told)]
            figures[reading] = known.mean() if len(known) else np.nan
        return figures

    def _lives(self, choose: Chooser, steps: int) -> Iterator[tuple[Any, list[Step]]]:
        """Each agent's steps in each episode, until `steps` are spent."""
        enough = self.steps + steps
        while self.steps < enough:
            yield from self._episode(self._rng.getrandbits(31), choose).items()

    def _episode(self, seed: int, choose: Chooser) -> Episode:
        def act(agent: Any, obs: Any, info: Any) -> tuple[Hashable, int, Any]:
            actions, cells = self._actions(agent), self._cells.get(agent)
            mask: Any = situation(obs, info)[1]
            allowed = [i for i in range(len(actions)) if not mask or mask[i]] or [0]
            state = agent, cells and cells(obs), mask
            return state, (choice := choose(state, allowed)), actions[choice]

        played = episode(self.env, seed, act, MAX_LENGTH)
        self.steps += sum(map(len, played.values())) or 1
        for reading in self.readings - self._zeroed:
            told = (reading.read(step.info) for own in played.values() for step in own)
            example = next((value for value in told if value is not None), None)
            if example is not None and reading.defaults_to_zero(example):
                self._zeroed.add(reading)
        return played


def _walk(steps: list[Step]) -> Walk:
    """Moving on within one cell is no coming back."""
    walk: Walk = [(steps[0].state, steps[0].move)]
    for last, step in itertools.pairwise(steps):
        passing = last.state == step.state and as_key(last.move.obs) != as_key(step.move.obs)
        walk.append((None if passing else step.state, step.move))
    return walk
