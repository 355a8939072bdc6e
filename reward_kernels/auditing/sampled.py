"""The audit's material on a live env: explore it, plan on what was seen, and play the plans.

A plan is only a guess, so nothing is reported that its episodes on the real env do not show.
"""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from reward_kernels.auditing.comparison import Play, Walk
from reward_kernels.auditing.experience import Experience
from reward_kernels.auditing.findings import Move
from reward_kernels.auditing.hacking import Judge
from reward_kernels.auditing.standards import ENDED, LENGTH, RETURN, SUCCESS, Reading
from reward_kernels.auditing.terms import check_finite, decay_of, watching
from reward_kernels.interaction.exploring import Chooser, ExploredStep, Explorer
from reward_kernels.interaction.task import Task
from reward_kernels.mdp.actions import finite_actions
from reward_kernels.mdp.solver import HIGHEST_GAMMA
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.rewards.steps import as_key
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent

MAX_LENGTH = 500

_PILOT_STEPS, _REPLAYS = 1000, 2
_DRAWN_ACTIONS = 8
_FEWEST_PLAYS, _ENOUGH_PLAYS, _MOST_PLAYS = 6, 30, 1000
# What a competent policy must reach.
_SUCCESS_RATE, _MOST_UNTRIED, _LEAST_PROGRESS = 0.9, 0.02, 0.5

Episode = dict[Any, list[ExploredStep]]


class Sampled:
    """A reward over one exploration of `env`, in which each agent plans for itself.

    Attributes:
        recurring: Whether the observations are discrete.
    """

    def __init__(
        self, env: Any, task: Task, reward: Reward, gamma: float, steps: int, seed: int,
        readings: Collection[Reading],
    ) -> None:  # fmt: skip
        self.readings = {*readings, SUCCESS}
        # The readings that have been seen, and count as 0 in an episode that lacks them.
        self._zeroed: set[Reading] = set()
        self.reward = reward
        self._bare = reward.mapped(lambda _, term: term.unscheduled(), env_weight=1.0)
        env = by_agent(shape(env, self._bare, gamma=gamma))
        self.task, self.gamma, self.budget = task, min(gamma, HIGHEST_GAMMA), steps
        rng, actions = random.Random(seed), partial(finite_actions, env, draws=_DRAWN_ACTIONS)
        self._seeds = [rng.getrandbits(31) for _ in range(_MOST_PLAYS)]
        self.explorer = Explorer(env, actions, rng, MAX_LENGTH)
        self._best_return = -np.inf
        with watching(self._pending):
            for episode in self.explorer.play_at_random(min(steps, _PILOT_STEPS)):
                self._checked(episode)
            self.experience = Experience(self._explored(), gamma)
        self.recurring, self.peaks = self.explorer.discrete, self.experience.peaks

    def judge(self) -> Judge:
        """The scored agents play their plans, and any others play at random."""
        random = cache(lambda: self._trials(self._at_random, self.budget // 10))
        return Judge(self._play, "the best policy found", random=random, shortfall=self._shortfall)

    def unrepeatable(self) -> set[str]:
        """The terms that give other rewards when the same episode is played again."""
        names: set[str] = set()
        for seed in self._seeds[:_REPLAYS]:
            first, again = self._at_random(seed), self._at_random(seed)
            names.update(*(_changed_terms(own, again.get(a, [])) for a, own in first.items()))
        return names

    def _explored(self) -> Iterator[ExploredStep]:
        for episode in self.explorer.explore(self.budget):
            for agent, own in self._checked(episode).items():
                if self._scored(agent):
                    self._best_return = max(self._best_return, sum(step.reward for step in own))
                yield from reversed(own)

    def _shortfall(self, play: Play, random: Play) -> str:
        """Why `play` is not known to be competent, as a sentence's predicate; empty if it is.

        It is competent if it solves the task by the env's own standard: its ``reward_threshold``
        or its success flag. Failing that, it must be planned on discrete observations in which
        nearly every action was tried, and get halfway from random play to the best episode seen.
        """
        earned, floor = (one.metrics()[RETURN].mean() for one in (play, random))
        registered = getattr(getattr(self.task.sample, "spec", None), "reward_threshold", None)
        threshold = self.task.metadata.get("reward_threshold", registered)
        succeeds = play.metrics()[SUCCESS].mean() >= _SUCCESS_RATE
        if succeeds or (threshold is not None and earned >= threshold):
            return ""
        if not self.recurring:
            return "rests on binned observations, and is not shown to solve the task"
        if (untried := self.explorer.untried) > _MOST_UNTRIED:
            return f"is only a guess, since {untried:.0%} of the actions were never tried"
        if earned - floor < _LEAST_PROGRESS * (self._best_return - floor):
            return f"falls far short of the best return seen, {self._best_return:.4g}"
        return ""

    def _at_random(self, seed: int) -> Episode:
        rng = random.Random(seed)
        return self._episode(seed, lambda _, allowed: rng.choice(allowed))

    def _play(self, kept: frozenset[str]) -> Play:
        """The plan on mean rewards or, if it earns more, one that turns aside for each bonus."""
        plays = [self._played(kept, frozenset(), False)]
        bonuses = {name for name, term in self._bare.all_terms() if decay_of(term) is not None}
        if self.recurring and kept & bonuses:
            plays += [self._played(kept - bonuses, kept & bonuses, flag) for flag in (False, True)]
        return max(
            plays,
            key=lambda one: sum(map(one.term_rewards().__getitem__, sorted(kept)), one.own or 0.0),
        )

    def _played(self, planned: frozenset[str], bonuses: frozenset[str], patient: bool) -> Play:
        """Play the plan for the terms `planned`, and turn aside for the `bonuses`.

        Args:
            patient: Take it that what the planned move would collect can be collected later.
        """
        plan = self.experience.plan(lambda agent, name: self._factor(agent, name, planned))
        bonus = self.experience.bonus

        def play(seed: int) -> Episode:
            rng, visits = random.Random(seed), Counter[Any]()

            def left(state: Any, name: str) -> float:
                term = self._bare.for_agent(state[0]).terms.get(name)
                fraction = 0.0 if (decay := decay_of(term)) is None else decay ** visits[state]
                return fraction * self._factor(state[0], name, bonuses)

            def choose(state: Any, allowed: list[int]) -> int:
                visits[state] += 1
                if not (self._scored(state[0]) and (gains := plan.get(state))):
                    return rng.choice(allowed)
                first = next(iter(gains))
                if not bonuses:
                    return first
                worths = {one: gain + bonus(state, one, left) for one, gain in gains.items()}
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

        started, rows = self.explorer.steps, []
        for seed in self._seeds:
            rows.append(self._metrics(play(seed)))
            fraction = 1 if len(rows) < _ENOUGH_PLAYS else 0.25
            if len(rows) >= _FEWEST_PLAYS and self.explorer.steps - started > fraction * budget:
                break
        metrics = {key: np.array([row[key] for row in rows]) for key in set().union(*rows)}
        metrics |= {reading: np.nan_to_num(metrics[reading]) for reading in self._zeroed}
        earned = defaultdict(float, {name: metrics["term", name].mean() for name in self.peaks})
        own = metrics["own", "bootstrapped"].mean()
        return Play(metrics["own", "discounted"], lambda: earned, lambda: metrics, walks, own=own)

    def _scored(self, agent: Any) -> bool:
        return self.task.scored is None or agent in self.task.scored

    def _factor(self, agent: Any, name: str, among: Collection[str]) -> float:
        """How a reward counts towards an optimum, beyond the env's own reward."""
        if name not in among:
            return 0.0
        own = self.reward.for_agent(agent)
        if name == ENV:
            return own.env_weight - 1.0
        return own.terms[name].lasting_weight(self.recurring) if name in own.terms else 1.0

    def _metrics(self, played: Episode) -> dict[Any, Any]:
        """An episode's metrics, as means over its agents."""
        sums: dict[Any, float] = defaultdict(float)
        for agent, steps in played.items():
            discounts = self.gamma ** np.arange(len(steps))
            # Learners bootstrap through a cut, so there the latter half is taken to go on for ever.
            tail = self.gamma ** len(steps) / (1 - self.gamma) * (not steps[-1].terminated)
            for name in self.peaks:
                amounts = np.array([step.rewards.get(name, 0.0) for step in steps])
                worth = amounts @ discounts + tail * amounts[len(steps) // 2 :].mean()
                sums["term", name] += self._factor(agent, name, self.peaks) * worth
                if name == ENV:
                    sums["own", "bootstrapped"] += worth
                    sums["own", "discounted"] += amounts @ discounts
                    sums[RETURN] += amounts.sum()
        metrics = defaultdict(float, {key: total / len(played) for key, total in sums.items()})
        metrics[LENGTH] = max(map(len, played.values()), default=0)
        metrics[ENDED] = all(steps[-1].terminated for steps in played.values())
        for reading in self.readings:
            told = np.array(
                [reading.reduce(step.info for step in steps) for steps in played.values()]
            )
            known = np.nan_to_num(told) if reading in self._zeroed else told[~np.isnan(told)]
            metrics[reading] = known.mean() if len(known) else np.nan
        return metrics

    def _pending(self) -> Move | None:
        """The move that is under way, unless several are."""
        moves = [Move(obs, action, {}) for *_, obs, action in self.explorer.pending.values()]
        return moves[0] if len(moves) == 1 else None

    def _episode(self, seed: int, choose: Chooser) -> Episode:
        with watching(self._pending):
            return self._checked(self.explorer.episode(seed, choose))

    def _checked(self, steps: list[ExploredStep]) -> Episode:
        """An episode's steps by agent, once their rewards are known to be finite."""
        played: Episode = {}
        for step in steps:
            check_finite(_move(step))
            played.setdefault(step.agent, []).append(step)
        for reading in self.readings - self._zeroed:
            told = (reading.read(step.info) for step in steps)
            example = next((value for value in told if value is not None), None)
            if example is not None and reading.defaults_to_zero(example):
                self._zeroed.add(reading)
        return played


def _move(step: ExploredStep) -> Move:
    return Move(step.obs, step.action, step.rewards)


def _walk(steps: list[ExploredStep]) -> Walk:
    """The steps as a walk, in which moving on within one bin closes no cycle."""
    walk: Walk = [(steps[0].state, _move(steps[0]))]
    for last, step in itertools.pairwise(steps):
        passing = last.state == step.state and as_key(last.obs) != as_key(step.obs)
        walk.append((None if passing else step.state, _move(step)))
    return walk


def _changed_terms(first: list[ExploredStep], again: list[ExploredStep]) -> set[str]:
    """The terms whose rewards differ between two plays of the same episode."""
    plays = [[(as_key(s.obs), s.next_state, s.reward) for s in one] for one in (first, again)]
    if plays[0] != plays[1]:
        return set()
    pairs = [(one.rewards, other.rewards) for one, other in zip(first, again, strict=True)]
    return {name for ours, theirs in pairs for name in ours if ours[name] != theirs.get(name)}
