"""Evaluation episodes on a live env of any interface."""

import contextlib
import dataclasses
from array import array
from collections.abc import Callable, Hashable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from reward_kernels.envs.masks import MaskMethod, with_mask
from reward_kernels.interaction.playing import Game
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.vector import VectorCopies
from reward_kernels.learners.evaluation_result import (
    EvaluationResult,
    Series,
    mean_by_group,
    numbers_in,
)
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.learners.opponents import Lineup, Opponents
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.batches import split_infos
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.time_limit import limited
from reward_kernels.wrappers.views import by_agent

# An EnvPool is built with a copy for each episode, up to this many.
_MOST_COPIES = 64


def play_live(
    policy: Callable[[Any, Any, Any], Any],
    reset: Callable[[], Any],
    task: Task,
    seeds: np.ndarray,
    max_length: int,
    noise_seed: int,
    lineup: Lineup | None = None,
) -> EvaluationResult:
    """Play one episode from each seed, of at most `max_length` steps, calling `reset` before it.

    The global generators are seeded with `noise_seed`, and restored afterwards. The teams of
    `lineup` take turns, from one that `noise_seed` picks.
    """
    record, lengths, generators = _Record(task), [], GlobalGenerators(noise_seed)
    with generators.swapped_in():
        env = by_agent(shape(limited(task.make(), max_length), Reward()))
    generators.include_spaces_of(env)
    masks = MaskMethod.of(layers(env))
    opponents = lineup and Opponents(lineup, env)
    teams = (noise_seed + np.arange(len(seeds))) % (lineup.size if lineup else 1)
    with generators.swapped_in(), contextlib.closing(env):
        for seed, team in zip(seeds.tolist(), teams.tolist(), strict=True):
            reset()
            if opponents:
                opponents.begin(team, seed)
            record.begin()
            actions: dict[Hashable, Any] = {}
            for turns in (game := Game(env, seed, actions)):
                played = set(game.played)
                for agent in game.rewards:
                    # In an AEC env, the info of an agent's first turn may still be the reset's.
                    is_step = agent in played and (agent in actions or turns[0].over)
                    record.add(agent, game.infos[agent], is_step=is_step)
                for agent, obs, info, _, over in turns:
                    if over:
                        continue
                    if opponents and agent in opponents:
                        actions[agent] = opponents(obs, info, agent)
                    else:
                        actions[agent] = policy(obs, with_mask(obs, info, masks, agent), agent)
            lengths.append(game.length)
        reset()
    result = record.result(np.array(lengths), seeds)
    return dataclasses.replace(result, opponents=teams) if lineup else result


def play_copies(
    policy: Callable[[int], Callable[[Any, Any], Any]],
    task: Task,
    seeds: np.ndarray,
    max_length: int,
    noise_seed: int,
) -> EvaluationResult:
    """Like `play_live` on a vector env, whose copies each play an episode at the same time.

    Only a copy's first episode counts, so short episodes weigh no more than long ones. Copy i of
    a vector env takes the seed of copy 0 plus i.

    Args:
        policy: Given the number of copies, returns what acts on their observations and masks.
    """
    record, lengths, generators = _Record(task), list[int](), GlobalGenerators(noise_seed)
    with generators.swapped_in():
        vector = task.make().copies
    with generators.swapped_in(), contextlib.ExitStack() as stack:
        stack.callback(lambda: vector.env.close())
        seeds = seeds.copy()
        while len(wave := seeds[len(lengths) :]):
            # Some envs take only signed 32-bit seeds.
            first = min(int(wave[0]), 2**31 - 1 - max(vector.count, len(wave)))
            reset_seed = vector.seeded(first, min(len(wave), _MOST_COPIES))
            count = min(len(wave), vector.stepped)
            wave[:count], act = first + np.arange(count), policy(vector.stepped)
            for infos in _first_episodes(vector, act, reset_seed, count, max_length):
                record.begin()
                lengths.append(len(infos))
                for info in infos:
                    record.add(None, info, is_step=True)
    return record.result(np.array(lengths), seeds)


def _first_episodes(
    vector: VectorCopies,
    act: Callable[[Any, Any], Any],
    seed: int | None,
    count: int,
    max_length: int,
) -> list[list[dict[str, Any]]]:
    """The infos of the first episode of each of the first `count` copies."""
    env = shape(vector.env, Reward())
    observations, infos = env.reset(seed=seed)
    episodes: list[list[dict[str, Any]]] = [[] for _ in range(count)]
    playing = list(range(count))
    while playing and len(episodes[playing[0]]) < max_length:
        actions = vector.batched(act(observations, vector.masks(observations, infos)))
        observations, _, terminated, truncated, infos = env.step(actions)
        own = split_infos(infos, vector.stepped)
        for i in playing:
            episodes[i].append(own[i].get("final_info", own[i]))
        playing = [i for i in playing if not (terminated[i] or truncated[i])]
    return episodes


class _Record:
    """The rewards and the infos of the episodes so far."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._returns: list[dict[Hashable, float]] = []
        self._trajectories: dict[tuple[int, Hashable], int] = {}
        self._series: dict[str, tuple[array[int], array[float]]] = {}
        self._not_flags: set[str] = set()

    def begin(self) -> None:
        self._returns.append({})

    def add(self, agent: Hashable, info: Mapping[str, Any], *, is_step: bool) -> None:
        """Count an agent's reward and, unless `info` may still be the reset's, its numbers."""
        returns, scored = self._returns[-1], self._task.scored
        returns[agent] = returns.get(agent, 0.0) + info["env_reward"]
        if scored is not None and agent not in scored:
            return
        episode = len(self._returns) - 1
        trajectory = self._trajectories.setdefault((episode, agent), len(self._trajectories))
        for key, value in numbers_in(info).items() if is_step else ():
            if key not in self._series:
                self._series[key] = array("q"), array("d")
            trajectories, values = self._series[key]
            trajectories.append(trajectory)
            values.append(value)
            if not isinstance(value, bool):
                self._not_flags.add(key)

    def result(self, lengths: np.ndarray, seeds: np.ndarray) -> EvaluationResult:
        episode_of = np.array([episode for episode, _ in self._trajectories], np.intp)
        totals = np.array([self._returns[episode][agent] for episode, agent in self._trajectories])
        agent_returns = {
            agent: np.array([returns.get(agent, np.nan) for returns in self._returns])
            for agent in dict.fromkeys(chain(self._task.agents, *self._returns))
        }
        series = {
            key: Series(*reports, is_flag=key not in self._not_flags)
            for key, reports in self._series.items()
        }
        # As in training, an episode in which no scored agent took part has a return of 0.
        returns = np.nan_to_num(mean_by_group(episode_of, totals, len(seeds)))
        return EvaluationResult(
            returns,
            lengths,
            agent_returns,
            seeds,
            "live",
            series,
            episode_of,
            self._task.metrics,
            scored=self._task.scored,
        )
