"""Counting what observations show, in bounded memory: over a training run, and in each episode."""

import math
from typing import NamedTuple

import numpy as np

from reward_kernels.core.jit import jit

# A run's counts are a table of this size, indexed by hash. Items that collide share a count.
_COUNTS = 2**20
# What an episode has shown is a Bloom filter of this many bits, of which an item sets three.
# After 10,000 distinct items, one new item in a hundred passes for an old one.
_BITS, _PROBES = 2**17, 3
# Of a wider observation's windows, only about this many evenly spread ones are counted.
_MOST_WINDOWS = 1024

# The success rate is a moving average over about this many episodes.
_RECENT = 50
_RATE, _FOUND, _FLAGGED = range(3)


class Episodes(NamedTuple):
    """The present episodes of some agents, with a row for each.

    Attributes:
        seen: The Bloom filter of the items that it has shown.
        best: Its highest env reward so far, or infinity once it has been counted as a success.
    """

    seen: np.ndarray
    best: np.ndarray

    @classmethod
    def empty(cls, agents: int) -> "Episodes":
        """The record of `agents` agents that have yet to act."""
        return cls(np.zeros((agents, _BITS // 64), np.uint64), np.zeros(agents))


class Visits(NamedTuple):
    """What all copies in a training run have shown.

    Attributes:
        counts: By the hash of an item, the episodes that showed it.
        ranges: For each entry: its least value, its greatest, and 1 if it was ever not whole.
        outcomes: Under `_RATE`, the recent fraction of successful episodes; under `_FOUND`, the sum
            of that fraction at each success; under `_FLAGGED`, 1 if a step has had a success flag.
    """

    counts: np.ndarray
    ranges: np.ndarray
    outcomes: np.ndarray

    @classmethod
    def empty(cls, width: int) -> "Visits":
        """The record of a new run, for observations with `width` entries."""
        ranges = np.tile([np.inf, -np.inf, 0.0], (width, 1))
        return cls(np.zeros(_COUNTS, np.uint32), ranges, np.zeros(3))


@jit()
def _mixed(key: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014)."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@jit()
def _hash_entries(ranges: np.ndarray, row: np.ndarray, bins: float, sums: np.ndarray) -> None:
    """Set `sums[j]` to the hash of the first j entries. A window's hash is then a difference.

    A real entry is cut into `bins` cells over its range so far, rounded up to a power of two, so
    that the grid changes only when the range doubles.
    """
    for j in range(len(row)):
        cell, power = row[j], 0
        if math.isfinite(cell):
            low, high = min(ranges[j, 0], cell), max(ranges[j, 1], cell)
            ranges[j, 0], ranges[j, 1] = low, high
            if ranges[j, 2] or cell != np.floor(cell):
                ranges[j, 2], power = 1.0, math.frexp(high - low)[1]
                cell = np.floor(math.ldexp(cell * bins, -power))
        else:
            cell, power = 0.0, 2**12
        key = np.uint64(np.int64(cell)) + (np.uint64(j * 2**13 + power + 2**11) << np.uint64(32))
        sums[j + 1] = sums[j] + _mixed(key)


@jit()
def _visit(counts: np.ndarray, seen: np.ndarray, sums: np.ndarray, window: int) -> int:
    """Count the items that are new in the episode. Return the least of their counts, or 0."""
    windows, least = len(sums) - window, 0
    for start in range(0, windows, windows // _MOST_WINDOWS + 1):
        key, is_new = _mixed(sums[start + window] - sums[start]), False
        for probe in range(_PROBES):
            place = (key >> np.uint64(17 * probe)) % np.uint64(_BITS)
            word, bit = place >> np.uint64(6), np.uint64(1) << (place & np.uint64(63))
            is_new |= not seen[word] & bit
            seen[word] |= bit
        if is_new:
            at = _mixed(key) % np.uint64(_COUNTS)
            counts[at] += 1
            least = min(least, int(counts[at])) if least else int(counts[at])
    return least


# These two take the fields of a `Visits` and of an `Episodes` one by one, since Numba needs far
# longer to recognise a tuple than to count a small observation.


@jit()
def begin(
    counts: np.ndarray,
    ranges: np.ndarray,
    outcomes: np.ndarray,
    seen: np.ndarray,
    best: np.ndarray,
    who: np.ndarray,
    rows: np.ndarray,
    window: int,
    bins: float,
) -> None:
    """Start the episodes of the agents `who` at these observations."""
    sums = np.zeros(rows.shape[1] + 1, np.uint64)
    for i, agent in enumerate(who):
        for word in range(seen.shape[1]):
            seen[agent, word] = 0
        outcomes[_RATE] *= 1 - 1 / _RECENT
        best[agent] = -np.inf
        _hash_entries(ranges, rows[i], bins, sums)
        _visit(counts, seen[agent], sums, window)


@jit()
def step(
    counts: np.ndarray,
    ranges: np.ndarray,
    outcomes: np.ndarray,
    seen: np.ndarray,
    best: np.ndarray,
    who: np.ndarray,
    rows: np.ndarray,
    results: np.ndarray,
    window: int,
    bins: float,
    decay: float,
    half_life: float,
) -> np.ndarray:
    """The novelty of the observation that each agent has reached, from 0 to 1.

    Args:
        results: Three rows: the env's rewards, the terminations, and the success flags or −1.
    """
    sums, novelty = np.zeros(rows.shape[1] + 1, np.uint64), np.zeros(len(who))
    for i, agent in enumerate(who):
        _hash_entries(ranges, rows[i], bins, sums)
        count = _visit(counts, seen[agent], sums, window)
        if count:
            novelty[i] = count**-decay * 0.5 ** (outcomes[_FOUND] / half_life)
        reward, terminated, flag, before = results[0, i], results[1, i], results[2, i], best[agent]
        best[agent] = max(before, reward)
        outcomes[_FLAGGED] = max(outcomes[_FLAGGED], flag >= 0)
        ends_costs = (terminated > 0) & math.isfinite(before) & (before < 0) & (reward >= before)
        is_success = flag > 0 if outcomes[_FLAGGED] else (reward > 0) | ends_costs
        if is_success and before < np.inf:
            best[agent] = np.inf
            outcomes[_RATE] += 1 / _RECENT
            outcomes[_FOUND] += min(outcomes[_RATE], 1.0)
    return novelty
