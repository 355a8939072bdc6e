"""Telling training envs from those for evaluation, and putting their episodes in one order.

The order follows from the envs' own step counts, so a race between processes cannot change it.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reward_kernels.learners.trainer.tapes import Episode, Tape

# Envs that step together, as those of a vector env do.
_Group = list[Tape]

# The most steps, as a fraction of the busiest group's, that count as probing before it starts
# and as evaluation after.
_PROBING, _EVALUATION = 0.1, 0.5


class Timeline(NamedTuple):
    """The training episodes in order, each with an `end` that counts all training envs' steps."""

    episodes: list[Episode]
    steps: int
    tapes: list[Tape]


def timeline(tapes: list[Tape]) -> Timeline:
    """The training that `tapes` show."""
    declared = [tape for tape in tapes if tape.declared]
    groups = _groups(declared) if declared else _training(_groups(tapes))
    episodes, end = [], 0
    for episode, gain in heapq.merge(*map(_in_order, groups), key=lambda pair: pair[0].end_time):
        end += gain
        episodes.append(episode._replace(end=end))
    return Timeline(episodes, sum(map(_steps, groups)), [tape for one in groups for tape in one])


def _groups(tapes: list[Tape]) -> list[_Group]:
    """An env joins a group if it starts before the group's first env has taken three steps."""
    groups: list[_Group] = []
    for tape in tapes:
        if groups and tape.first_time < groups[-1][0].third_time:
            groups[-1].append(tape)
        else:
            groups.append([tape])
    return groups


def _training(groups: list[_Group]) -> list[_Group]:
    """The groups that train. Where that is not plain, all of them count."""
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
    goes_on = sum(len(tape.episodes) for tape in groups[busiest]) > 1
    return [groups[busiest]] if stands_out and goes_on else groups


def _interrupted(groups: list[_Group]) -> list[_Group]:
    """The groups that wait in mid-episode while another plays a whole one, as training may."""
    rows = sorted(
        (episode.start_time, episode.end_time, number)
        for number, group in enumerate(groups)
        for tape in group
        for episode in tape.episodes
    )
    starts, ends, owners = np.array(rows, np.int64).reshape(-1, 3).T
    waiting = set()
    for row, stop in enumerate(np.searchsorted(starts, ends)):
        if ((ends[row:stop] < ends[row]) & (owners[row:stop] != owners[row])).any():
            waiting.add(owners[row])
    return [groups[number] for number in sorted(waiting)]


def _in_order(group: _Group) -> Iterator[tuple[Episode, int]]:
    """A group's episodes, each with the steps that the group took since the one before."""
    steps, before = np.array([tape.steps for tape in group]), 0
    for episode in sorted((one for tape in group for one in tape.episodes), key=_position):
        end = int(np.minimum(steps, episode.end).sum())
        yield episode, end - before
        before = end


def _position(episode: Episode) -> tuple[int, int, bool, str]:
    """Episodes that end on the same step are ordered by what they hold."""
    sums = episode.statistics
    held = repr([sums.returns, sums.terms, sums.metrics, sums.flags])
    return episode.end, episode.length, episode.terminated, held


def _steps(group: _Group) -> int:
    return sum(tape.steps for tape in group)
