"""Telling training envs from those for evaluation, and putting their episodes in one order.

The order follows from the envs' own step counts, so a race between processes cannot change it.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reward_kernels.learners.trainer.env_logs import EnvLog, Episode

# Envs that step together, as those of a vector env do.
_Group = list[EnvLog]

# The most steps, as a fraction of the busiest group's, that count as probing before it starts
# and as evaluation after.
_PROBING, _EVALUATION = 0.1, 0.5


class Timeline(NamedTuple):
    """The training episodes in order, each with an `end` that counts all training envs' steps."""

    episodes: list[Episode]
    steps: int
    logs: list[EnvLog]


def timeline(logs: list[EnvLog]) -> Timeline:
    """The training that `logs` show."""
    declared = [log for log in logs if log.declared]
    groups = _groups(declared) if declared else _training(_groups(logs))
    episodes, end = [], 0
    for episode, new_steps in heapq.merge(
        *map(_in_order, groups), key=lambda pair: pair[0].end_time
    ):
        end += new_steps
        episodes.append(episode._replace(end=end))
    return Timeline(episodes, sum(map(_steps, groups)), [log for one in groups for log in one])


def _groups(logs: list[EnvLog]) -> list[_Group]:
    """An env joins a group if it starts before the group's first env has taken three steps."""
    groups: list[_Group] = []
    for log in logs:
        if groups and log.first_time < groups[-1][0].third_time:
            groups[-1].append(log)
        else:
            groups.append([log])
    return groups


def _training(groups: list[_Group]) -> list[_Group]:
    """The groups that train. If that is unclear, all of them count."""
    if len(groups) < 2:
        return groups
    if waiting := _interrupted(groups):
        return waiting
    steps = [_steps(group) for group in groups]
    busiest = int(np.argmax(steps))
    stands_out = (
        sum(steps[:busiest]) <= _PROBING * steps[busiest]
        and sum(steps[busiest + 1 :]) <= _EVALUATION * steps[busiest]
    )
    goes_on = sum(len(log.episodes) for log in groups[busiest]) > 1
    return [groups[busiest]] if stands_out and goes_on else groups


def _interrupted(groups: list[_Group]) -> list[_Group]:
    """The groups that wait in mid-episode while another plays a whole one, as training may."""
    rows = sorted(
        (episode.start_time, episode.end_time, number)
        for number, group in enumerate(groups)
        for log in group
        for episode in log.episodes
    )
    starts, ends, owners = np.array(rows, np.int64).reshape(-1, 3).T
    waiting = set()
    for row, stop in enumerate(np.searchsorted(starts, ends)):
        if ((ends[row:stop] < ends[row]) & (owners[row:stop] != owners[row])).any():
            waiting.add(owners[row])
    return [groups[number] for number in sorted(waiting)]


def _in_order(group: _Group) -> Iterator[tuple[Episode, int]]:
    """A group's episodes, each with the steps that the group took since the one before."""
    steps, before = np.array([log.steps for log in group]), 0
    for episode in sorted((one for log in group for one in log.episodes), key=_position):
        end = int(np.minimum(steps, episode.end).sum())
        yield episode, end - before
        before = end


def _position(episode: Episode) -> tuple[int, int, bool, str]:
    """Episodes that end on the same step are ordered by what they hold."""
    sums = episode.statistics
    held = repr([sums.returns, sums.terms, sums.metrics, sums.flags])
    return episode.end, episode.length, episode.terminated, held


def _steps(group: _Group) -> int:
    return sum(log.steps for log in group)
