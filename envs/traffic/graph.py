"""Shortest paths over links that may be parallel, between nodes that may be closed to passage."""

import itertools
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from reward_kernels.core.jit import jit


class RoadGraph(NamedTuple):
    """The open links out of a node are ``links[starts[node] : starts[node + 1]]``, in order."""

    starts: np.ndarray
    links: np.ndarray
    tails: np.ndarray
    heads: np.ndarray
    through: np.ndarray


class Paths(NamedTuple):
    """Some paths for each pair of nodes.

    A pair has the paths from ``first[pair]`` up to ``first[pair + 1]``, and a path has the links
    ``links[starts[path] : starts[path + 1]]``.
    """

    first: np.ndarray
    starts: np.ndarray
    links: np.ndarray


@jit()
def tree(
    graph: RoadGraph, times: np.ndarray, root: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Dijkstra's search. For each node: the least time, the fewest links in it, the last link."""
    starts, links, _, heads, through = graph
    least = np.full(len(through), np.inf)
    hops = np.zeros(len(through), np.int64)
    last = np.full(len(through), -1, np.int32)
    least[root] = 0.0
    heap = [(0.0, 0, np.int64(root))]
    while heap:
        time, count, node = heappop(heap)
        if (time, count) != (least[node], hops[node]) or not (through[node] or node == root):
            continue
        for place in range(starts[node], starts[node + 1]):
            link = links[place]
            head, then = np.int64(heads[link]), time + times[link]
            if (then, count + 1) < (least[head], hops[head]):
                least[head], hops[head], last[head] = then, count + 1, link
                heappush(heap, (then, count + 1, head))
    return least, hops, last


def unconnected(
    graph: RoadGraph, turned: RoadGraph, origins: np.ndarray, destinations: np.ndarray
) -> list[int]:
    """The pairs that no path joins, where pairs are sorted by origin.

    Two searches cover all that are joined through one busy node; `turned` is the reversed graph.
    """
    times = np.ones(len(graph.heads))
    hub = int(np.argmax(np.diff(graph.starts) * graph.through))
    via_hub = tree(turned, times, hub)[0][origins] + tree(graph, times, hub)[0][destinations]
    doubtful = np.flatnonzero(np.isinf(via_hub) | ~graph.through[hub]).tolist()
    stranded: list[int] = []
    for origin, pairs in itertools.groupby(doubtful, origins.item):
        least = tree(graph, times, origin)[0]
        stranded += (pair for pair in pairs if least[destinations[pair]] == np.inf)
    return stranded
