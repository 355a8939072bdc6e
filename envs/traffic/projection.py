"""Equilibrium flows by gradient projection over paths (Jayakrishnan and others 1994).

Each round gives every pair its quickest path, and then moves trips from the pair's slower paths
to its quickest by Newton steps.
"""

import numpy as np

from reward_kernels.core.jit import jit
from reward_kernels.envs.traffic.costs import steepness, total_time, travel_time, travel_times
from reward_kernels.envs.traffic.graph import Paths, RoadGraph, tree
from reward_kernels.envs.traffic.network import Network

_MOST_SWEEPS = 30


def equilibrate(
    network: Network, curves: np.ndarray, gap: float, max_rounds: int
) -> tuple[np.ndarray, float]:
    """The link flows at which no trip has a quicker path under `curves`, and the gap reached."""
    pairs = network.origins, network.destinations, network.trips
    nothing = np.zeros(len(network.trips) + 1, np.int64)
    paths, loads = Paths(nothing, nothing[:1], np.empty(0, np.int32)), np.empty(0)
    flows: np.ndarray = np.zeros(len(curves))
    paths, loads, _ = _renewed(network.graph, travel_times(curves, flows), *pairs, paths, loads)
    for rounds in range(max_rounds + 1):
        flows = np.bincount(paths.links, loads.repeat(np.diff(paths.starts)), len(curves))
        times = travel_times(curves, flows)
        total = total_time(flows, times)
        paths, loads, least = _renewed(network.graph, times, *pairs, paths, loads)
        if total - least <= gap * total or rounds == max_rounds:
            break
        for _ in range(_MOST_SWEEPS):
            if _sweep(curves, flows, times, paths, loads) < (total - least) / 20:
                break
    return flows, max(total - least, 0.0) / total if total else 0.0


@jit()
def _renewed(
    graph: RoadGraph,
    times: np.ndarray,
    origins: np.ndarray,
    destinations: np.ndarray,
    trips: np.ndarray,
    paths: Paths,
    loads: np.ndarray,
) -> tuple[Paths, np.ndarray, float]:
    """The paths in use and each pair's quickest, their trips, and the total time on the latter."""
    first = np.zeros(len(trips) + 1, np.int64)
    starts, links, kept = [0], [np.int32(0)][:0], [0.0][:0]
    least_total = 0.0
    for pair in range(len(trips)):
        if pair == 0 or origins[pair] != origins[pair - 1]:
            least, _, last = tree(graph, times, int(origins[pair]))
        node, best = destinations[pair], np.inf
        least_total += trips[pair] * least[node]
        for path in range(paths.first[pair], paths.first[pair + 1]):
            if loads[path] > 0:
                best = min(best, _time_of(paths, path, times))
                for place in range(paths.starts[path], paths.starts[path + 1]):
                    links.append(paths.links[place])
                starts.append(len(links))
                kept.append(loads[path])
        if least[node] < best * (1 - 1e-13):
            while node != origins[pair]:
                links.append(last[node])
                node = graph.tails[last[node]]
            starts.append(len(links))
            kept.append(trips[pair] if best == np.inf else 0.0)
        first[pair + 1] = len(kept)
    return Paths(first, np.array(starts), np.array(links)), np.array(kept), least_total


@jit()
def _sweep(
    curves: np.ndarray, flows: np.ndarray, times: np.ndarray, paths: Paths, loads: np.ndarray
) -> float:
    """Shift each pair's trips once. Returns the time that they were losing on slower paths."""
    # How each link's flow changes for each trip moved; a link on both paths has 0.
    change = np.zeros(len(flows))
    lost = 0.0
    for pair in range(len(paths.first) - 1):
        low, high = paths.first[pair], paths.first[pair + 1]
        if high - low == 1:
            continue
        best, least = low, np.inf
        for path in range(low, high):
            time = _time_of(paths, path, times)
            if time < least:
                best, least = path, time
        for path in range(low, high):
            if path == best or loads[path] == 0:
                continue
            for one, sign in ((best, 1.0), (path, -1.0)):
                for place in range(paths.starts[one], paths.starts[one + 1]):
                    change[paths.links[place]] += sign
            saving = slope = 0.0
            for one in (best, path):
                for place in range(paths.starts[one], paths.starts[one + 1]):
                    link = paths.links[place]
                    if change[link]:
                        saving -= change[link] * times[link]
                        slope += steepness(curves, link, flows[link], times[link])
            saving = max(saving, 0.0)
            lost += loads[path] * saving
            moved = loads[path] if saving > slope * loads[path] else saving / max(slope, 1e-300)
            loads[path] -= moved
            loads[best] += moved
            for one in (best, path):
                for place in range(paths.starts[one], paths.starts[one + 1]):
                    link = paths.links[place]
                    if change[link]:
                        flows[link] = max(flows[link] + change[link] * moved, 0.0)
                        times[link] = travel_time(curves, link, flows[link])
                        change[link] = 0.0
    return lost


@jit(inline="always")
def _time_of(paths: Paths, path: int, times: np.ndarray) -> float:
    time = 0.0
    for place in range(paths.starts[path], paths.starts[path + 1]):
        time += times[paths.links[place]]
    return time
