"""The few general terms of a proposed reward, each fitted to what exploring has shown."""

from collections.abc import Iterator

import numpy as np

from reward_kernels.core.parameters import Choice, Range
from reward_kernels.kernels import InverseRadial, Linear, Position, SquaredExponential
from reward_kernels.rewards.exploration import Exploration
from reward_kernels.rewards.fading import Novelty
from reward_kernels.rewards.feature import Feature
from reward_kernels.rewards.potential import Potential
from reward_kernels.rewards.readers import Constant
from reward_kernels.rewards.social import TeamReward
from reward_kernels.suggesting.candidate_term import CandidateTerm, rounded, sizes, span
from reward_kernels.suggesting.profile import RewardProfile, correlation
from reward_kernels.suggesting.progress import FEWEST_SUCCESSES, HELD, nearness
from reward_kernels.suggesting.readers import Distance, GoalDistance, GridCell, Hops, Risk

# What a step is worth, as a fraction of the reward scale.
_STEP = 0.01
# A learned potential looks at most this many steps ahead, and must explain this fraction of the
# variance in episodes that it was not fitted to.
_HORIZON, _EXPLAINED = 40, 0.5
# Cells of more real entries than this are hardly ever met twice.
_FEW_REAL_ENTRIES = 4
# An entry that lies this many times its spread from 0 is measured from its first value.
_FAR_FROM_ZERO = 100
# Beyond this many entries, it is too unlikely that a kernel over two of them helps.
_FEW_ENTRIES, _HILL_AXES, _HILL_CELLS = 12, 2, 32


def candidate_terms(seen: RewardProfile, *, tabular: bool) -> Iterator[CandidateTerm]:
    """The terms for tabular Q or for a deep learner, from the most promising."""
    yield from _to_goal(seen)
    yield from _steps_to_reward(seen, tabular=tabular) if seen.survey.recurring else _nearness(seen)
    yield from _outwards(seen)
    yield from _for_tables(seen) if tabular else _exploration(seen)
    yield from _risks(seen) if tabular else ()
    yield from _team(seen)
    yield from _hill(seen)


def _to_goal(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """A goal env's own distance. Its Φ lies below 0, which would reward an episode for failing."""
    if all(len(own) > 1 for own in seen.goal_distances) and not (seen.graded or seen.failed.any()):
        distance = GoalDistance(rounded(max(map(max, seen.goal_distances))))
        low, high = (-rounded(factor * seen.goal_value) for factor in (3, 0.3))
        term = Potential(distance, Range(low, high, log=True), optional=True)
        why = "A potential based on the distance between the achieved and the desired goal."
        yield CandidateTerm("to_goal", term, why)


def _steps_to_reward(seen: RewardProfile, *, tabular: bool) -> Iterator[CandidateTerm]:
    """Where observations recur, the moves that were seen give the distance to a reward.

    A deep learner may do without it, since a partial view can recur in places that are far apart.
    """
    names = seen.survey.names
    hops = Hops(tuple(" ".join(names[number] for number in ring) for ring in seen.rings()))
    if (far := len(hops.rings)) > 1:
        kernel = InverseRadial(Position(hops, far), [0], Range(rounded(far / 8), far * 8, log=True))
        # Φ falls to 0 when an episode ends. So it lies below 0 where ending is the aim, unless a
        # table of values that start at 0 would then prefer standing still.
        is_below = seen.usual < 0 and not seen.failed.any()
        # In a stochastic env, the nearest way may not be the best, and a gentle hint does better.
        weight = sizes(seen.reward_scale, *((0.03, 3) if seen.stochastic else (0.1, 10)))
        why = "A potential based on the steps to rewarded states seen during exploration."
        term = Potential(kernel + -1 if is_below else kernel, weight, optional=not tabular)
        yield CandidateTerm("near_reward", term, why)


def _nearness(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """Elsewhere a network learns that distance, if it holds in episodes that it was not shown."""
    seeds = np.array([step.seed for step in seen.steps])
    successes = np.unique(seeds[seen.rewarded])
    can_tell = len(seen.varied) and np.ptp(seen.steps_left.clip(max=_HORIZON))
    if len(successes) < FEWEST_SUCCESSES or not can_tell:
        return
    others = np.setdiff1d(seeds, successes)
    held = np.isin(seeds, [*successes[1::HELD], *others[1::HELD]])
    horizon = min(_HORIZON, seen.length.max() / 4)
    network, explained = nearness(seen.columns, seen.x, seen.steps_left, held, horizon, 0)
    if explained >= _EXPLAINED:
        term = Potential(network, sizes(seen.goal_value, 0.1, 2), optional=True)
        why = "A potential that has learned from exploration how near a reward is."
        yield CandidateTerm("near_reward", term, why)


def _outwards(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """Distance from where random play stays, if the reward lies out there or was never seen."""
    if seen.survey.whole or seen.graded or not 0 < len(seen.varied) <= _FEW_ENTRIES:
        return
    x = seen.x[:, seen.varied]
    # Summing in float32 and rounding the centre would both lose a small spread around a large mean.
    origin = np.where(np.abs(x[0]) > _FAR_FROM_ZERO * np.ptp(x, axis=0), x[0], 0)
    x = x - origin
    centre, scale = x[seen.random].mean(axis=0), x[seen.random].std(axis=0)
    distances = np.sqrt(np.mean(((x - centre) / scale) ** 2, axis=1))
    far = np.median(distances[seen.rewarded]) if seen.rewarded.any() else distances.max()
    if far > np.quantile(distances[seen.random], 0.9) and not seen.failed.any():
        entries = tuple(seen.columns[axis] for axis in seen.varied)
        centre = origin + np.array([rounded(one) for one in centre])
        reader = Distance(entries, tuple(centre.tolist()), tuple(map(rounded, scale)))
        kernel = Linear(Position(reader, rounded(distances.max())))
        # Φ falls to 0 when an episode ends, so it lies below 0 where ending is the aim.
        is_below = seen.usual < 0 or seen.ended.any()
        weight = sizes(seen.goal_value, 0.2, 2)
        term = Potential(kernel + -1 if is_below else kernel, weight, optional=True)
        why = "A potential based on the distance from where random play stays."
        yield CandidateTerm("outwards", term, why)


def _exploration(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """It may be switched off only where random play finds the reward without it."""
    whole = seen.columns[-1] + 1
    if seen.survey.whole or len(seen.varied) <= _FEW_REAL_ENTRIES:
        windows = [min(3, whole), whole, 1]
    else:
        windows = [2, 1]
    term = Exploration(
        sizes(seen.reward_scale, 0.05, 3),
        window=Choice(list(dict.fromkeys(windows))) if whole > 1 else None,
        decay=Range(0.1, 0.9),
        half_life=Range(15.0, 1000.0, log=True),
        optional=bool((seen.rewarded & seen.random).sum() >= FEWEST_SUCCESSES),
    )
    if not seen.survey.whole:
        term = term.replace(bins=Range(8.0, 32.0, log=True))
    why = "A bonus for what an episode shows for the first time, which fades with success."
    yield CandidateTerm("explore", term, why)


def _for_tables(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """A constant and a bonus, both of which keep tabular Q on its table."""
    step = seen.reward_scale * _STEP
    # Where episodes can fail, a cost would reward failing, so a bonus is tried too.
    constant = Feature(Constant(), span(step, -1, int(seen.failed.any())), optional=True)
    yield CandidateTerm("step", constant, "A cost or a bonus for each step.")
    bonus = Novelty(Constant(), sizes(step, 0.1, 10), Range(0.5, 0.99), optional=True)
    why = "A bonus for seldom-visited states, which decays with each visit."
    yield CandidateTerm("novelty", bonus, why)


def _risks(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """In a stochastic env, a cost at every try teaches sooner than one at the unlucky tries."""
    wrong = seen.failed | (seen.reward < seen.usual)
    if not seen.survey.recurring or seen.dense or not wrong.any() or not seen.stochastic:
        return
    moves = [Risk.move(seen.survey.names[step.obs], step.action) for step in seen.steps]
    names, index = np.unique(moves, return_inverse=True)
    tenths = np.round(10 * np.bincount(index, wrong) / np.bincount(index))
    reader = Risk(tuple(" ".join(names[tenths == n]) for n in range(1, int(tenths.max()) + 1)))
    if reader.tenths:
        term = Feature(reader, span(seen.reward_scale, -10, 0), optional=True)
        why = "A penalty for an action, by how often it went wrong in that state."
        yield CandidateTerm("risky", term, why)


def _team(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """Where the agents are on one side, and their rewards differ."""
    if len(seen.survey.sides) <= 1 and not np.allclose(seen.team_reward, seen.reward):
        term = TeamReward(Range(0.0, 1.0), optional=True)
        yield CandidateTerm("team", term, "The team's mean reward, mixed into each agent's own.")


def _hill(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """A governance kernel, whose peak is searched, over the entries that go most with reward."""
    axes = seen.varied[seen.changes[:, seen.varied].any(axis=0)]
    if len(seen.columns) < 2 or not 0 < len(axes) <= _FEW_ENTRIES:
        return
    links = np.abs(correlation(seen.x[:, axes], seen.reward + seen.rewarded - seen.failed))
    axes = np.sort(axes[np.argsort(-links, kind="stable")[:_HILL_AXES]])
    x, indices = seen.x[:, axes], [seen.columns[axis] for axis in axes]
    sides = list(map(rounded, np.maximum(np.ptp(x, axis=0) / _HILL_CELLS, seen.survey.whole)))
    low, high = (np.rint(end(x, axis=0) / sides).astype(int) for end in (np.min, np.max))
    kernel = SquaredExponential(Position(GridCell(tuple(indices), tuple(sides)), high, low))
    weight = sizes(seen.reward_scale, 0.01, 1)
    why = f"A potential that peaks at a searched point in entries {indices} of the observation."
    term = Potential(kernel.space("anchor", "length_scale"), weight, optional=True)
    yield CandidateTerm("hill", term, why)
