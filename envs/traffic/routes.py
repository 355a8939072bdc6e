"""The K shortest loopless routes of each pair (Yen 1971), under a fixed rule for ties.

Routes are ordered by their time on empty roads, then by their number of links, then by the first
link in which they differ: the one listed earlier in the network comes first.
"""

import functools
import math
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from reward_kernels.core.jit import jit
from reward_kernels.envs.traffic.graph import Paths, RoadGraph, tree
from reward_kernels.envs.traffic.network import Network


@functools.lru_cache(maxsize=8)
def shortest_routes(network: Network, count: int) -> Paths:
    """Up to `count` routes for each pair of `network`, best first."""
    times = _whole(network.travel_times(0))
    found = {}
    by_destination = np.argsort(network.destinations, kind="stable")
    ends, firsts = np.unique(network.destinations[by_destination], return_index=True)
    for end, pairs in zip(ends.tolist(), np.split(by_destination, firsts[1:]), strict=True):
        left, hops_left, _ = tree(network.reversed_graph, times, end)
        search = _Search(network.graph, times, left, hops_left, end)
        for pair in pairs.tolist():
            found[pair] = _yen(search, int(network.origins[pair]), count)
    lengths, links = zip(*(found[pair] for pair in range(len(found))), strict=True)
    first = np.cumsum([0, *map(len, lengths)])
    return Paths(first, np.concatenate([[0], *lengths]).cumsum(), np.concatenate(links))


def _whole(times: np.ndarray) -> np.ndarray:
    """Times as whole numbers of up to 12 digits, so that 0.1 + 0.2 ties with 0.3."""
    longest = times[np.isfinite(times)].max() or 1.0
    return np.round(times * 10.0 ** (11 - math.floor(math.log10(longest))))


class _Search(NamedTuple):
    """A destination, with the least time and links to it from each node."""

    graph: RoadGraph
    times: np.ndarray
    left: np.ndarray
    hops_left: np.ndarray
    end: int


@jit()
def _yen(search: _Search, origin: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The best routes' lengths, and their links end to end.

    `routes` is kept sorted. Each in turn is final, and yields its best detour from each of its
    nodes, starting where it left its own parent (Lawler 1972).
    """
    routes = [_best_after(search, origin, np.empty(0, np.int32), [-1], np.inf)]
    times, forks = [search.left[origin]], [0]
    done = 0
    while done < min(len(routes), count - 1):
        route = routes[done]
        for fork in range(forks[done], len(route)):
            root = route[:fork]
            taken = [-1]
            for other in routes[: done + 1]:
                if len(other) > fork and _compare(other[:fork], root) == 0:
                    taken.append(other[fork])
            limit = times[-1] if len(routes) == count else np.inf
            detour = _best_after(search, origin, root, taken, limit)
            if not len(detour):
                continue
            time, place = 0.0, len(routes)
            for link in detour:
                time += search.times[link]
            while place > done + 1:
                if (time, _compare(detour, routes[place - 1])) > (times[place - 1], 0):
                    break
                place -= 1
            routes.insert(place, detour)
            times.insert(place, time)
            forks.insert(place, fork)
            if len(routes) > count:
                routes.pop(), times.pop(), forks.pop()
        done += 1
    lengths = np.array([len(route) for route in routes])
    return lengths, np.array([link for route in routes for link in route], np.int32)


@jit()
def _best_after(
    search: _Search, origin: int, root: np.ndarray, taken: list[int], limit: float
) -> np.ndarray:
    """The best route that starts with `root` and takes none of `taken`, by A*.

    It is empty where there is none that takes at most `limit`.
    """
    (starts, links, tails, heads, through), times, left, hops_left, end = search
    least = np.full(len(through), np.inf)
    hops, last = np.empty(len(through), np.int64), np.empty(len(through), np.int32)
    node, time = np.int64(origin), 0.0
    for link in root:
        least[node] = -1.0  # No label is better, so no path comes back here.
        node, time = np.int64(heads[link]), time + times[link]
        last[node] = link
    least[node], hops[node] = time, len(root)
    heap = [(0.0, 0, len(root), time, node)]
    while heap:
        _, _, count, time, node = heappop(heap)
        if (time, count) != (least[node], hops[node]):
            continue
        if node == end:
            return _traced(tails, last, last[node], count)
        for place in range(starts[node], starts[node + 1]):
            link = links[place]
            head, then = np.int64(heads[link]), time + times[link]
            hope = then + left[head]
            if hope > limit or hope == np.inf or link in taken:
                continue
            if not (through[head] or head == end):
                continue
            if (then, count + 1) < (least[head], hops[head]):
                least[head], hops[head], last[head] = then, count + 1, link
                heappush(heap, (hope, count + 1 + hops_left[head], count + 1, then, head))
            elif (then, count + 1) == (least[head], hops[head]):
                held = _traced(tails, last, last[head], count + 1)
                if _compare(_traced(tails, last, link, count + 1), held) < 0:
                    last[head] = link
    return root[:0]


@jit()
def _traced(tails: np.ndarray, last: np.ndarray, link: int, count: int) -> np.ndarray:
    """The path of `count` links that ends with `link`."""
    path = np.empty(count, np.int32)
    for place in range(count - 1, -1, -1):
        path[place] = link
        link = last[tails[link]]
    return path


@jit()
def _compare(one: np.ndarray, other: np.ndarray) -> int:
    """Below 0 where `one` comes first among paths of equal time, and 0 where they are the same."""
    if len(one) != len(other):
        return len(one) - len(other)
    for place in range(len(one)):
        if one[place] != other[place]:
            return one[place] - other[place]
    return 0
