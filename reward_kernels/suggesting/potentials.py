"""Candidates that say where to be. All are potentials, so none can change the best policy."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from reward_kernels.kernels import InverseRadial, Linear, Position
from reward_kernels.params import Range
from reward_kernels.rewards.potential import Potential
from reward_kernels.suggesting.evidence import Evidence
from reward_kernels.suggesting.idea import Idea, rounded, sizes
from reward_kernels.suggesting.readers import Distance, Entry, Hops

_MOST_COORDINATES = 6
_MOST_PAIRED = 32
_SAMPLE = 5000
# How much closer together than others the paying states must lie along a coordinate.
_TIGHT = 0.6
# By how many standard deviations an entry must differ where the env pays, to get a slope.
_STANDS_OUT = 0.7
_FEWEST_PAYING = 3


def near_pay(seen: Evidence) -> Iterator[Idea]:
    """Closeness to where the env paid: in moves if states recur, else along coordinates."""
    if not seen.paid.any():
        return
    if seen.few_states:
        hops = _hops(seen, seen.paid)
        if (far := len(hops.rings)) > 1:
            lengths = Range(rounded(far / 8), far * 8, log=True)
            kernel = InverseRadial(Position(hops, far), [0], lengths)
            why = "fewer moves, of those seen, from where the env paid"
            yield Idea("near_pay", _towards(seen, kernel), why)
    elif found := _paying_coordinates(seen):
        why = "closer to where the env paid, in the coordinates that mark those states"
        yield Idea("near_pay", _towards(seen, Linear(Position(*found), [0])), why)


def near_failure(seen: Evidence) -> Iterator[Idea]:
    """Distance, in moves, from where episodes ended badly."""
    if seen.few_states and seen.failed.any():
        hops = _hops(seen, seen.failed)
        if (far := len(hops.rings)) > 1:
            term = Potential(Linear(Position(hops, far)), sizes(seen.stake, 0.01, 1), optional=True)
            yield Idea("clear", term, "more moves, of those seen, from where episodes failed")


def off_centre(seen: Evidence) -> Iterator[Idea]:
    """Distance from where random play stays: more if pay lies out there, less if failure does."""
    if seen.few_states or not 0 < len(seen.varied) <= 2 * _MOST_COORDINATES:
        return
    x = seen.x[:, seen.varied]
    centre, scale = x[seen.random].mean(axis=0), x[seen.random].std(axis=0)
    reader, distances = _distance([seen.columns[i] for i in seen.varied], x, centre, scale)
    usual = np.quantile(distances[seen.random], 0.75)
    if seen.paid.any() or seen.failed.any():
        outwards = seen.paid.any() and np.median(distances[seen.paid]) > usual
        if not outwards and not (seen.failed.any() and np.median(distances[seen.failed]) > usual):
            return
    else:
        outwards = True
    far = rounded(
        np.median(distances[seen.paid]) if outwards and seen.paid.any() else distances.max()
    )
    kernel = Linear(Position(reader, far), [far if outwards else 0])
    name, way = ("outwards", "further from") if outwards else ("inwards", "closer to")
    yield Idea(name, _towards(seen, kernel), f"{way} where random play stays")


def slopes(seen: Evidence) -> Iterator[Idea]:
    """A slope along each of the two entries that go most with pay, or against failure."""
    if seen.few_states and not 1 < len(seen.columns) <= _MOST_PAIRED:
        return
    x, outcome = seen.x[:, seen.varied], seen.paid * 1.0 - seen.failed
    links = outcome @ ((x - x.mean(axis=0)) / x.std(axis=0)) / max(np.abs(outcome).sum(), 1)
    links *= seen.changes[:, seen.varied].any(axis=0)
    for rank in np.argsort(-np.abs(links), kind="stable")[:2]:
        column, index = seen.x[:, seen.varied[rank]], seen.columns[seen.varied[rank]]
        low, high = rounded(column.min()), rounded(column.max())
        if abs(links[rank]) > _STANDS_OUT and low < high:
            kernel = Linear(Position(Entry(index), high, low), [high if links[rank] > 0 else low])
            term = Potential(kernel, sizes(seen.stake, 0.01, 1), optional=True)
            way = "higher" if links[rank] > 0 else "lower"
            yield Idea(f"slope_{index}", term, f"a {way} entry {index} of the observation")


def milestones(seen: Evidence) -> Iterator[Idea]:
    """Values of entries that nearly always hold when the env pays, and never at the start."""
    if len(seen.columns) < 2 or seen.paid.sum() < _FEWEST_PAYING:
        return
    paying, starts = seen.x[seen.paid], seen.x[seen.length == seen.length.min()]
    values = np.median(paying, axis=0)
    marks = ((paying == values).mean(axis=0) > 0.8) & ((starts == values).mean(axis=0) < 0.02)
    holds = seen.x[:, marks] == values[marks]
    indices = np.flatnonzero(marks)
    for rank in _unlike(holds.astype(float), np.argsort(-holds.mean(axis=0), kind="stable"), 2):
        index, value = seen.columns[indices[rank]], float(values[indices[rank]])
        term = Potential(Entry(index, value), sizes(seen.stake, 0.01, 1), optional=True)
        yield Idea(f"reached_{index}", term, f"entry {index} at {value:g}, as when the env paid")


def _towards(seen: Evidence, kernel: Any) -> Potential:
    """A potential under which a naive learner wants the endings that are good.

    Φ falls to 0 when an episode ends. So it lies below 0 where ending is the aim, unless a table
    of values starting at 0 would then prefer standing still, and above 0 elsewhere.
    """
    ends_well = (seen.paid & seen.terminated).any() and not seen.failed.any()
    below = ends_well and (seen.usual < 0 or not seen.few_states)
    return Potential(kernel + -1 if below else kernel, sizes(seen.stake, 0.1, 10))


def _hops(seen: Evidence, steps: np.ndarray) -> Hops:
    names = seen.seen.names
    return Hops(tuple(" ".join(names[number] for number in ring) for ring in seen.rings(steps)))


def _paying_coordinates(seen: Evidence) -> tuple[Distance, float] | None:
    """The distance along the entries, and differences of two, in which paying states bunch."""
    paying, changes = seen.paying[:, seen.varied], seen.changes[:, seen.varied]
    if len(paying) < _FEWEST_PAYING:
        return None
    others = seen.x[seen.random][:, seen.varied]
    paying, others = (rows[:: len(rows) // _SAMPLE + 1] for rows in (paying, others))
    coordinates: list[Any] = [seen.columns[i] for i in seen.varied]
    if len(coordinates) <= _MOST_PAIRED:
        spread = others.std(axis=0)
        pairs = [
            (i, j)
            for i, j in itertools.combinations(range(len(coordinates)), 2)
            if 0.5 < spread[i] / spread[j] < 2
        ]
        first, second = np.array(pairs, int).reshape(-1, 2).T
        coordinates += [(coordinates[i], coordinates[j]) for i, j in pairs]
        paying, others, changes = (
            np.hstack([x, x[:, first] - x[:, second]]) for x in (paying, others, changes)
        )
    centre = np.median(paying, axis=0)
    near, scale = (np.sqrt(np.mean((x - centre) ** 2, axis=0)) for x in (paying, others))
    tightness = np.divide(near, scale, out=np.ones_like(near), where=scale > 0)
    useful = (tightness < _TIGHT) & changes.any(axis=0)
    order = [i for i in np.argsort(tightness, kind="stable") if useful[i]]
    if not (kept := _unlike(others, order, _MOST_COORDINATES)):
        return None
    chosen = [coordinates[i] for i in kept]
    reader, distances = _distance(chosen, others[:, kept], centre[kept], scale[kept])
    return reader, rounded(distances.max())


def _unlike(columns: np.ndarray, order: Any, most: int) -> list[int]:
    """The first columns in `order` that those before them do not nearly explain."""
    kept: list[int] = []
    for index in order:
        known = np.column_stack([np.ones(len(columns)), columns[:, kept]])
        column = columns[:, index]
        rest = column - known @ np.linalg.lstsq(known, column)[0]
        if rest.std() > 0.3 * column.std() > 0:
            kept.append(int(index))
        if len(kept) == most:
            break
    return kept


def _distance(
    coordinates: list[Any], x: np.ndarray, centre: np.ndarray, scale: np.ndarray
) -> tuple[Distance, np.ndarray]:
    """The reader, and about what it answers for each row of `x`."""
    reader = Distance(tuple(coordinates), tuple(map(rounded, centre)), tuple(map(rounded, scale)))
    return reader, np.sqrt(np.mean(((x - centre) / scale) ** 2, axis=1))
