"""Short formulas over an observation's entries, fitted to what was seen."""

import itertools
from typing import Any

import numpy as np

from reward_kernels.suggesting.candidate_term import rounded
from reward_kernels.suggesting.profile import RewardProfile, correlation, sample
from reward_kernels.suggesting.readers import Distance, Quadratic

FEWEST_GOALS = 3

_MOST_COORDINATES = 6
# Among how many entries pairs are looked for.
_MOST_PAIRED = 32
_MOST_PRODUCTS = 24
# How much closer together than others the rewarded states must lie along a coordinate.
_TIGHT = 0.6
# How much more two entries must be correlated in rewarded states, for their difference to count.
_LINKED = 0.3
# The fraction of the variance that a formula must explain, on episodes that it was not fitted to.
_EXPLAINED = 0.05


def distance(
    coordinates: list[Any], x: np.ndarray, centre: np.ndarray, scale: np.ndarray
) -> tuple[Distance, np.ndarray]:
    """The reader, and about what it answers for each row of `x`."""
    reader = Distance(tuple(coordinates), tuple(map(rounded, centre)), tuple(map(rounded, scale)))
    return reader, np.sqrt(np.mean(((x - centre) / scale) ** 2, axis=1))


def distance_to_goals(seen: RewardProfile) -> tuple[Distance, float] | None:
    """The distance along the entries, and differences of two, in which rewarded states bunch, and
    the furthest that random play was."""
    goals, changes = sample(seen.goals)[:, seen.varied], seen.changes[:, seen.varied]
    if len(goals) < FEWEST_GOALS:
        return None
    others = sample(seen.x[seen.random])[:, seen.varied]
    coordinates: list[Any] = [seen.columns[i] for i in seen.varied]
    pairs = _linked(goals, others) if len(coordinates) <= _MOST_PAIRED else []
    first, second = np.array(pairs, int).reshape(-1, 2).T
    coordinates += [(coordinates[i], coordinates[j]) for i, j in pairs]
    goals, others, changes = (
        np.hstack([x, x[:, first] - x[:, second]]) for x in (goals, others, changes)
    )
    centre = goals.mean(axis=0)
    near, scale = (np.sqrt(np.mean((x - centre) ** 2, axis=0)) for x in (goals, others))
    tightness = np.divide(near, scale, out=np.ones_like(near), where=scale > 0)
    useful = (tightness < _TIGHT) & changes.any(axis=0)
    order = [i for i in np.argsort(tightness, kind="stable") if useful[i]]
    if not (kept := unlike(others, order, _MOST_COORDINATES)):
        return None
    chosen = [coordinates[i] for i in kept]
    reader, distances = distance(chosen, others[:, kept], centre[kept], scale[kept])
    return reader, rounded(distances.max())


def _linked(goals: np.ndarray, others: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of columns that go together in rewarded states, as an agent and its target do."""
    spreads = goals.std(axis=0)
    gains = [
        correlation(goals, goals[:, i]) - correlation(others, others[:, i])
        for i in range(goals.shape[1])
    ]
    return [
        (i, j)
        for i, j in itertools.combinations(range(len(gains)), 2)
        if gains[i][j] > _LINKED and spreads[[i, j]].max() < 2.5 * spreads[[i, j]].min()
    ]


def unlike(columns: np.ndarray, order: Any, most: int) -> list[int]:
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


def quadratic(seen: RewardProfile, target: np.ndarray) -> tuple[Quadratic, np.ndarray] | None:
    """A few entries and products of two that predict `target`, and what they predict for a sample.

    Products are added one by one (forward selection). A quarter of the seeds is held out, and
    decides how many are kept.
    """
    rows = sample(np.arange(len(target)))
    held = np.array([seen.steps[row].seed % 4 == 0 for row in rows])
    x, y = seen.x[rows].astype(float), target[rows]
    axes = seen.varied[np.ptp(x[:, seen.varied], axis=0) > 0]
    if held.all() or not held.any() or not len(axes):
        return None
    centre, scale = x[:, axes].mean(axis=0), x[:, axes].std(axis=0)
    z = np.clip((x[:, axes] - centre) / scale, -Quadratic.REACH, Quadratic.REACH)
    links = np.abs(correlation(z, y)) + np.abs(correlation(z**2, y))
    best = np.argsort(-links, kind="stable")[:_MOST_PAIRED].tolist()
    products = [(), *zip(best), *itertools.combinations_with_replacement(sorted(best), 2)]
    features = np.column_stack([z[:, list(product)].prod(axis=1) for product in products])
    order, errors = _forward(features, y, held)
    if errors.min() >= (1 - _EXPLAINED) * errors[0]:
        return None
    order = order[: np.argmax(errors <= errors.min() + 0.01 * errors[0]) + 1]
    weights = np.linalg.lstsq(features[:, order], y)[0]
    used = sorted({axis for i in order for axis in products[i]})
    reader = Quadratic(
        tuple(seen.columns[axes[axis]] for axis in used),
        tuple(map(rounded, centre[used])),
        tuple(map(rounded, scale[used])),
        tuple(
            (rounded(weight), *map(used.index, products[i]))
            for i, weight in zip(order, weights, strict=True)
        ),
    )
    return reader, features[:, order] @ weights


def _forward(features: np.ndarray, y: np.ndarray, held: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Columns from the first on, by what each adds to a fit, and the held-out error after each."""
    fitted = features[~held]
    gram, moments = fitted.T @ fitted, fitted.T @ y[~held]
    order, errors = [0], []
    while True:
        through = np.linalg.solve(gram[np.ix_(order, order)], gram[order])
        weights = np.linalg.solve(gram[np.ix_(order, order)], moments[order])
        errors.append(np.mean((features[:, order][held] @ weights - y[held]) ** 2))
        left = gram.diagonal() - (gram[order] * through).sum(axis=0)
        new = np.flatnonzero(left > 1e-3 * len(fitted))
        if len(order) > _MOST_PRODUCTS or not len(new):
            return order, np.array(errors)
        gains = (moments - weights @ gram[order])[new] ** 2 / left[new]
        order.append(int(new[gains.argmax()]))
