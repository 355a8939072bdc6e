"""Candidates that say where to be. All are potentials, so none can change the best policy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from reward_kernels.core.parameters import Range
from reward_kernels.kernels import InverseRadial, Linear, Position, SquaredExponential
from reward_kernels.rewards.potential import Potential
from reward_kernels.suggesting import fitting
from reward_kernels.suggesting.candidate_term import CandidateTerm, rounded, sizes
from reward_kernels.suggesting.profile import RewardProfile, correlation, sample
from reward_kernels.suggesting.readers import Entry, Hops, Region

# Beyond this many entries, a distance over all of them says little.
_FEW_ENTRIES = 12
_HILL_AXES = 2
_HILL_CELLS = 32
# A forecast looks about seven steps ahead, where random play's noise has not yet drowned it.
_FORECAST_DISCOUNT = 0.85


def near_reward(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """Closeness to rewarded states: in steps if states recur, else along coordinates."""
    if not seen.rewarded.any():
        return
    if seen.exploration.recurring:
        hops = _hops(seen, seen.rewarded)
        if (far := len(hops.rings)) > 1:
            lengths = Range(rounded(far / 8), far * 8, log=True)
            kernel = InverseRadial(Position(hops, far), [0], lengths)
            why = "A potential based on the steps to rewarded states seen during exploration."
            yield CandidateTerm("near_pay", _towards(seen, kernel), why)
    elif found := fitting.distance_to_goals(seen):
        why = "A potential based on the distance to rewarded states seen during exploration."
        term = (_aside if seen.graded else _towards)(seen, Linear(Position(*found), [0]))
        yield CandidateTerm("near_pay", term, why)


def forecast(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """A formula for the next few rewards, where steps differ in reward or episodes can fail."""
    if seen.exploration.recurring or not (seen.dense or (seen.failed.any() and seen.usual > 0)):
        return
    if not (found := fitting.quadratic(seen, seen.outlook(_FORECAST_DISCOUNT))):
        return
    reader, values = found
    # Φ falls to 0 when an episode ends, which must not reward failure nor punish success.
    level = (
        values.min() if seen.failed.any() else values.max() if seen.ended.any() else values.mean()
    )
    (constant,), *rest = reader.products
    reader = reader.replace(products=[(rounded(constant - level),), *rest])
    why = "A potential that predicts the next few rewards."
    yield CandidateTerm("forecast", Potential(reader, Range(0.5, 5.0, log=True)), why)


def outwards(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """Distance from where random play stays, if the reward lies out there or was never seen."""
    if seen.exploration.recurring or seen.graded or not 0 < len(seen.varied) <= _FEW_ENTRIES:
        return
    x = seen.x[:, seen.varied]
    centre, scale = x[seen.random].mean(axis=0), x[seen.random].std(axis=0)
    reader, distances = fitting.distance([seen.columns[i] for i in seen.varied], x, centre, scale)
    far = np.median(distances[seen.rewarded]) if seen.rewarded.any() else distances.max()
    if far > np.quantile(distances[seen.random], 0.9) and (
        seen.rewarded.any() or not seen.ended.any()
    ):
        kernel = Linear(Position(reader, rounded(distances.max())))
        # It points every way at once, so a strong one outweighs the env's own aim.
        term = _towards(seen, kernel).replace(weight=sizes(seen.reward_scale, 0.1, 2))
        yield CandidateTerm(
            "outwards", term, "A potential based on the distance from where random play stays."
        )


def clear(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """Distance, in moves, from where episodes ended badly."""
    if seen.exploration.recurring and seen.failed.any():
        hops = _hops(seen, seen.failed)
        if (far := len(hops.rings)) > 1:
            why = "A potential based on the steps from states in which episodes failed."
            yield CandidateTerm("clear", _aside(seen, Linear(Position(hops, far))), why)


def milestones(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """Values of entries that nearly always hold in rewarded states, and never at the start."""
    if len(seen.columns) < 2 or seen.rewarded.sum() < fitting.FEWEST_GOALS:
        return
    goals, starts = seen.x[seen.rewarded], seen.x[seen.length == seen.length.min()]
    values = np.median(goals, axis=0)
    marks = ((goals == values).mean(axis=0) > 0.8) & ((starts == values).mean(axis=0) < 0.02)
    indices = np.flatnonzero(marks & (values == values.round()))
    holds = (sample(seen.x)[:, indices] == values[indices]).astype(float)
    for rank in fitting.unlike(holds, np.argsort(-holds.mean(axis=0), kind="stable"), 2):
        index, value = seen.columns[indices[rank]], int(values[indices[rank]])
        why = f"A potential for entry {index} of the observation being {value}, as at a reward."
        yield CandidateTerm(f"reached_{index}", _aside(seen, Entry(index, value)), why)


def hill(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """A governance kernel, whose peak is searched, over the entries that go most with reward."""
    axes = seen.varied[seen.changes[:, seen.varied].any(axis=0)]
    if len(seen.columns) < 2 or not 0 < len(axes) <= _FEW_ENTRIES:
        return
    links = np.abs(correlation(seen.x[:, axes], seen.reward + seen.rewarded - seen.failed))
    axes = np.sort(axes[np.argsort(-links, kind="stable")[:_HILL_AXES]])
    low, spans = seen.x[:, axes].min(axis=0), np.ptp(seen.x[:, axes], axis=0)
    sides = np.maximum(spans / _HILL_CELLS, seen.exploration.whole)
    indices = [seen.columns[axis] for axis in axes]
    cells = Region(tuple(indices), tuple(map(rounded, low)), tuple(map(rounded, sides)))
    kernel = SquaredExponential(Position(cells, (spans / sides).round().astype(int)))
    why = f"A potential that peaks at a searched point in entries {indices} of the observation."
    yield CandidateTerm("hill", _aside(seen, kernel.space("anchor", "length_scale")), why)


def _towards(seen: RewardProfile, kernel: Any) -> Potential:
    """A potential under which a naive learner wants the endings that are good.

    Φ falls to 0 when an episode ends. So it lies below 0 where ending is the aim, unless a table
    of values starting at 0 would then prefer standing still, and above 0 elsewhere.
    """
    recurring = seen.exploration.recurring
    below = not seen.failed.any() and (seen.usual < 0 or (seen.ended.any() and not recurring))
    # In a stochastic env, the nearest way may not be the best, and a gentle hint does better.
    low, high = (0.2, 4) if not recurring else (0.03, 3) if seen.stochastic else (0.1, 10)
    return Potential(kernel + -1 if below else kernel, sizes(seen.reward_scale, low, high))


def _aside(seen: RewardProfile, fn: Any) -> Potential:
    return Potential(fn, sizes(seen.reward_scale, 0.01, 1), optional=True)


def _hops(seen: RewardProfile, steps: np.ndarray) -> Hops:
    names = seen.exploration.names
    return Hops(tuple(" ".join(names[number] for number in ring) for ring in seen.rings(steps)))
