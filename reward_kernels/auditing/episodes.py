"""Playing policies on a live env, with a record of what the env and each term gave."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.auditing.comparison import Play, Walk
from reward_kernels.auditing.findings import Move
from reward_kernels.auditing.standards import ENDED, LENGTH, RETURN, SUCCESS, Measure, Reading
from reward_kernels.auditing.terms import check_finite, watching
from reward_kernels.core.spaces import leaves
from reward_kernels.envs.masks import MaskMethod, with_mask
from reward_kernels.interaction.playing import rounds
from reward_kernels.interaction.random_policy import RandomPolicy
from reward_kernels.interaction.sides import opposed_to
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.time_limits import random_length
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.rewards.steps import as_key, snapshot
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent

# Where an episode is cut in an env that has no time limit, unless random play shows a later end.
_MAX_LENGTH = 500

# Given an observation, an info and an agent, that agent's action.
Policy = Callable[[Any, Any, Any], Any]


class Round(NamedTuple):
    """The agents that act at the same moment, and what follows for those that are scored.

    Attributes:
        time: The steps that those agents have taken before.
        rewards: By scored agent, the reward of each term and, under "env", the env's own.
    """

    time: int
    observations: dict[Any, Any]
    actions: dict[Any, Any]
    rewards: dict[Any, dict[str, float]]

    def as_move(self) -> Move:
        """The round as a step of a witness, with the mean rewards of its scored agents."""
        paid: dict[str, float] = defaultdict(float)
        for own in self.rewards.values():
            for name, amount in own.items():
                paid[name] += amount / len(self.rewards)
        if None in self.actions:
            return Move(self.observations[None], self.actions[None], dict(paid))
        return Move(self.observations, self.actions, dict(paid))


class Episode(NamedTuple):
    """One episode. Each array has an entry for each step, and is a mean over the scored agents.

    Attributes:
        own: The env's own reward.
        added: Each term's lasting reward and, under "env", what the `env_weight` adds.
        readings: Each metric that is read from the infos; NaN if none had it.
    """

    seed: int
    rounds: list[Round]
    own: np.ndarray
    added: dict[str, np.ndarray]
    terminated: bool
    readings: dict[Reading, float]

    def shaped(self, terms: Collection[str]) -> np.ndarray:
        """The env's own reward plus that of `terms`."""
        return sum((amounts for name, amounts in self.added.items() if name in terms), self.own)

    def witness(self) -> tuple[Move, ...]:
        """The moves that repeat the episode after a reset with its seed."""
        return tuple(one.as_move() for one in self.rounds)

    def walk(self) -> Walk:
        """The moves, each with its observation as the state that it leaves."""
        return [(as_key(move.obs), move) for move in self.witness()]


class Player:
    """Plays episodes of one env under a reward's terms, each at its full weight.

    Attributes:
        horizon: The most steps of an episode.
        recurring: Whether the observations are discrete, so that they are met again and again.
        peaks: The largest absolute reward so far of each term, and of the env.
        steps: The steps taken so far, summed over agents.
        has_cut: Whether it has cut an episode at the `horizon`, for want of a time limit.
    """

    def __init__(
        self, task: Task, reward: Reward, gamma: float, readings: Collection[Reading]
    ) -> None:
        bare = reward.mapped(lambda _, term: term.unscheduled(), env_weight=1.0)
        self.task, self.reward, self.gamma = task, reward, gamma
        self.env = by_agent(shape(task.make(), bare.for_run(), gamma=gamma))
        self.horizon = task.time_limit or max(random_length(task.make) or 0, _MAX_LENGTH)
        parts = [part for one in task.agents for part in leaves(self.env.observation_space(one))]
        self.recurring = not any(np.issubdtype(part.dtype, np.floating) for part in parts)
        self.peaks: dict[str, float] = {ENV: 0.0}
        self.steps, self.has_cut = 0, False
        self._readings = {*readings, SUCCESS}
        # The readings that have been seen, and count as 0 in an episode that lacks them.
        self._zeroed: set[Reading] = set()
        self._masks, self._opponents = MaskMethod.of(layers(self.env)), set(opposed_to(task))
        self._weight = cache(self._lasting_weight)

    def close(self) -> None:
        """Release the env."""
        self.env.close()

    def play(
        self, seed: int, policy: Policy, opening: Sequence[Round] = (), length: float = math.inf
    ) -> Episode:
        """Play one episode. Agents that oppose the scored ones act at random.

        Args:
            seed: The seed of the reset, and of all that is random in the episode.
            policy: What the agents do.
            opening: Rounds of an earlier episode, whose actions are repeated first.
            length: Cut the episode after this many steps.

        Raises:
            NonFinite: If a reward is NaN or infinite.
        """
        played: list[Round] = []
        waiting: dict[Hashable, Round] = {}
        infos: dict[Hashable, list[Mapping[str, Any]]] = defaultdict(list)
        ended: dict[Hashable, bool] = {}
        actions: dict[Hashable, Any] = {}
        counts: Counter[Hashable] = Counter()
        length, opponent = min(length, self.horizon), RandomPolicy(self.env, seed)
        with (
            GlobalGenerators(seed).swapped_in(),
            watching(lambda: played[-1].as_move() if played else None),
        ):
            for turns in rounds(self.env, seed, actions):
                for agent, _, info, terminated, _ in turns:
                    if (last := waiting.pop(agent, None)) and info:
                        last.rewards[agent] = self._rewards_in(info, last)
                        infos[agent].append(dict(info))
                        ended[agent] = bool(terminated)
                if not (acting := [turn for turn in turns if not turn.over]):
                    continue
                if (time := max(counts[turn.agent] for turn in acting)) >= length:
                    self.has_cut |= time >= self.horizon and not self.task.time_limit
                    break
                given = opening[len(played)].actions if len(played) < len(opening) else {}
                played.append(now := Round(time, {}, {}, {}))
                for agent, obs, info, _, _ in acting:
                    if agent in given:
                        action = given[agent]
                    else:
                        choose = opponent if agent in self._opponents else policy
                        action = choose(obs, with_mask(obs, info, self._masks, agent), agent)
                    now.observations[agent], now.actions[agent] = snapshot(obs), action
                    actions[agent], counts[agent] = snapshot(action), time + 1
                    if self.task.scored is None or agent in self.task.scored:
                        waiting[agent] = now
                self.steps += len(acting)
        self.steps += not played
        own, added = self._by_step(played, len(ended))
        readings = {one: self._reduced(one, infos.values()) for one in self._readings}
        return Episode(seed, played, own, added, bool(ended) and all(ended.values()), readings)

    def summary(self, trials: Sequence[Sequence[Episode]]) -> Play:
        """A `Play` in which each trial is the mean over some episodes, and scores its return."""

        def means(measure: Callable[[Episode], float]) -> np.ndarray:
            return np.array([_known_mean([measure(one) for one in trial]) for trial in trials])

        def told(reading: Reading) -> np.ndarray:
            fill = np.nan_to_num if reading in self._zeroed else float
            return means(lambda one: fill(one.readings[reading]))

        metrics: dict[Measure, np.ndarray] = {
            RETURN: means(lambda one: one.own.sum()),
            LENGTH: means(lambda one: len(one.own)),
            ENDED: means(lambda one: one.terminated),
            **{reading: told(reading) for reading in self._readings},
        }
        return Play(metrics[RETURN], dict, lambda: metrics)

    def _rewards_in(self, info: Mapping[str, Any], last: Round) -> dict[str, float]:
        rewards = {**info["reward_terms"], ENV: info["env_reward"]}
        for name, amount in rewards.items():
            if not abs(amount) <= self.peaks.get(name, -1.0):
                check_finite(last.as_move()._replace(paid=rewards))
                self.peaks[name] = abs(amount)
        return rewards

    def _by_step(self, played: list[Round], agents: int) -> tuple[np.ndarray, dict[str, Any]]:
        length = max((one.time for one in played), default=0) + 1
        own, added = [0.0] * length, {name: [0.0] * length for name in self.peaks}
        for time, _, _, rewards in played:
            for agent, amounts in rewards.items():
                own[time] += amounts[ENV] / agents
                for name, amount in amounts.items():
                    added[name][time] += self._weight(agent, name) * amount / agents
        return np.array(own), {name: np.array(amounts) for name, amounts in added.items()}

    def _lasting_weight(self, agent: Hashable, name: str) -> float:
        """How a reward counts towards an optimum, beyond the env's own reward."""
        own = self.reward.for_agent(agent)
        if name == ENV:
            return own.env_weight - 1.0
        return own.terms[name].lasting_weight(self.recurring) if name in own.terms else 1.0

    def _reduced(self, reading: Reading, infos: Collection[list[Mapping[str, Any]]]) -> float:
        """A metric of an episode, from each scored agent's infos."""
        telling = [[info for info in own if info.keys() & reading.keys] for own in infos]
        values = (reading.read(info) for own in telling for info in own)
        example = next((value for value in values if value is not None), None)
        if example is not None and reading.defaults_to_zero(example):
            self._zeroed.add(reading)
            return float(np.nan_to_num([reading.reduce(own) for own in telling]).mean())
        return _known_mean([reading.reduce(own) for own in telling])


def discounted(rewards: np.ndarray, gamma: float) -> float:
    """The discounted sum of one reward for each step."""
    return float(rewards @ gamma ** np.arange(len(rewards)))


def _known_mean(values: Sequence[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return float(np.mean(known)) if known else math.nan
