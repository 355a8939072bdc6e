"""The transitions that episodes can reach, as a graph whose nodes may hold a reward's memory."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from reward_kernels.mdp.batch import Machine
from reward_kernels.mdp.model import Model
from reward_kernels.rewards.term import NeedsLiveEnv

MAX_EDGES = 600_000

# A table may take this many times the steps that exploring would; less where starts are random.
_TABLE_STEPS, _RANDOM_TABLE_STEPS = 20, 2
_RESETS = 1000
_MAX_PLACES = 16
# A bonus is followed until this fraction of it is left, and then counts as 0.
_SPENT = 1e-6


class Graph(NamedTuple):
    """Edges between numbered nodes.

    Attributes:
        rows: The table's transition that each edge stands for.
        steps: Which step of its episode each edge is; 1 where time is not kept.
        left: For each edge and bonus, the fraction of the bonus that is left.
        starts: The node of each start state.
        states: For each edge and machine, the machine's state.
    """

    rows: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    steps: np.ndarray
    left: np.ndarray
    starts: np.ndarray
    states: Any = None


class FadingBonus(NamedTuple):
    """A bonus that fades within an episode.

    Attributes:
        places: For each transition, the place that it is rewarded for reaching, or -1.
    """

    places: np.ndarray
    decay: float


class Reached(NamedTuple):
    """What episodes can reach in a model's table, with the probability of each start."""

    model: Model
    graph: Graph
    start_probabilities: np.ndarray


def reachable(model: Model, time_limit: int | None, steps: int) -> Reached:
    """Fills in the part of the table that episodes can reach.

    Where resets are random, it stops early, with the starts that are complete.
    """
    table, limit = model.table, time_limit or np.inf
    if not table.known_starts:
        table.reset(range(_RESETS))
    while True:
        model.refresh()
        rows, starts = model.rows, np.array(list(table.starts))
        size = len(rows.terminal)
        edges = sparse.csr_array(
            (np.ones(len(rows.sources)), (rows.sources, rows.targets)), (size, size)
        )
        unfilled = np.flatnonzero(~rows.terminal & (np.diff(edges.indptr) == 0))
        gaps = dijkstra(edges.T, indices=unfilled, unweighted=True, min_only=True)
        complete = gaps[starts] >= limit
        spent = len(rows.sources) / steps
        enough = spent > _RANDOM_TABLE_STEPS and not table.known_starts
        if complete.all() or (complete.any() and enough):
            break
        if spent > _TABLE_STEPS:
            raise NeedsLiveEnv(f"its table has more than {_TABLE_STEPS * steps:,} transitions")
        depths = dijkstra(edges, indices=starts, unweighted=True, min_only=True)
        model.fill(unfilled[depths[unfilled] < limit][::-1].tolist())
    starts = starts[complete]
    depths = dijkstra(edges, indices=starts, unweighted=True, min_only=True)[rows.sources]
    kept = np.flatnonzero(depths < limit)
    probabilities = table.known_starts and table.known_starts[1]
    graph = Graph(
        kept, rows.sources[kept], rows.targets[kept], np.ones_like(kept),
        np.empty((len(kept), 0)), starts,
    )  # fmt: skip
    equal = np.full(len(starts), 1 / len(starts))
    return Reached(model, graph, equal if probabilities is None else probabilities)


def unrolled(
    graph: Graph, bonuses: list[FadingBonus], machines: list[Machine], time_limit: int | None
) -> Graph | None:
    """`graph` with a node for each state, count of visits to each rewarded place, state of
    each machine, and step.

    Steps are counted only where a `time_limit` is given. Returns None past `MAX_EDGES`.
    """
    slots: dict[tuple[int, int], int] = {}
    leaving: dict[int, list[tuple[int, int, list[int]]]] = {}
    if len(graph.rows) * (time_limit or 1) > 2 * MAX_EDGES:
        return None
    for row, source, target in zip(*(part.tolist() for part in graph[:3]), strict=True):
        reached = [(i, bonus.places[row]) for i, bonus in enumerate(bonuses)]
        hits = [slots.setdefault(one, len(slots)) if one[1] >= 0 else -1 for one in reached]
        leaving.setdefault(source, []).append((row, target, hits))
        if len(slots) > _MAX_PLACES:
            return None
    spans = [math.ceil(math.log(_SPENT, one.decay)) if one.decay else 1 for one in bonuses]
    firsts = tuple(one.initial for one in machines)
    nodes = [(start, 0, (0,) * len(slots), firsts) for start in graph.starts.tolist()]
    following = [one.following.tolist() for one in machines]
    numbers = {node: number for number, node in enumerate(nodes)}
    edges, left = [], []
    for number, (state, step, counts, states) in enumerate(nodes):
        for row, target, hits in leaving.get(state, ()) if step != time_limit else ():
            visits = list(counts)
            for slot, bonus, span in zip(hits, bonuses, spans, strict=True):
                lasts = slot >= 0 and counts[slot] < span
                left.append(bonus.decay ** counts[slot] if lasts else 0.0)
                if lasts:
                    visits[slot] += 1
            moved = tuple(table[row][k] for table, k in zip(following, states, strict=True))
            node = target, step + bool(time_limit), tuple(visits), moved
            if numbers.setdefault(node, len(nodes)) == len(nodes):
                nodes.append(node)
            edges.append((row, number, numbers[node], step + 1, *states))
        if len(edges) > MAX_EDGES:
            return None
    columns = np.array(edges).T
    rows, sources, targets, steps = columns[:4]
    fractions = np.reshape(left, (len(edges), len(bonuses)))
    return Graph(
        rows, sources, targets, steps, fractions, np.arange(len(graph.starts)), columns[4:].T
    )
