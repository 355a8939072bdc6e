"""The compiled steps of both kinds of driver.

Each fills a table with one column for every distinct outcome. Its lines are those of
`drivers.REPORTED`, and then the env's reward.
"""

from typing import Any

import numpy as np

from reward_kernels.core.jit import jit
from reward_kernels.envs.traffic.costs import added_time, total_time, travel_time

_TIME, _FREE_FLOW, _DISTANCE, _FLOW, _COUNTERFACTUAL, _REWARD = range(6)
_ARRIVES, _RETURNS, _REPEATS = 1, 2, 4
_index: Any = np.uint64  # Numba tests every signed index for being negative.
# For loops that allocate nothing: on a small network, counting references is much of a call.
_loop = jit(_nrt=False)


@_loop
def take_routes(
    actions: np.ndarray,
    bounds: np.ndarray,
    loads: np.ndarray,
    first: np.ndarray,
    starts: np.ndarray,
    links: np.ndarray,
    roads: np.ndarray,
    unit: float,
    total_trips: float,
    flows: np.ndarray,
    by_link: np.ndarray,
    scratch: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
    table: np.ndarray,
) -> tuple[int, float]:
    """Send every driver down its route. Returns the number of outcomes, and the average time.

    `scratch` has five entries a route. Four are tallies, since adding to one many times running
    makes each addition wait for the last.
    """
    tallies, taken, count = scratch[first[-1] :], scratch[: first[-1]], 0
    flows.fill(0.0)
    tallies.fill(0)
    for pair in range(len(loads)):
        low, high = _index(bounds[pair]), _index(bounds[pair + 1])
        own = tallies[4 * first[pair] :]
        for driver in range(low, high):
            own[_index(4 * actions[driver] + (np.int64(driver) & 3))] += 1
        for action in range(first[pair + 1] - first[pair]):
            route, at = first[pair] + action, 4 * action
            drivers = own[at] + own[at + 1] + own[at + 2] + own[at + 3]
            own[action] = count  # From here on it holds the route's row.
            if drivers:
                taken[count], counts[count] = route, drivers
                count += 1
                for place in range(_index(starts[route]), _index(starts[route + 1])):
                    flows[_index(links[place])] += drivers * loads[pair]
        for driver in range(low, high):
            rows[driver] = own[_index(actions[driver])]
    average = _cost_links(roads, flows, unit, total_trips, by_link)
    for row in range(count):
        _report(table, row, by_link, links, starts[taken[row]], starts[taken[row] + 1], average)
    return count, average


@jit()
def take_links(
    agents: np.ndarray,
    actions: np.ndarray,
    pairs: np.ndarray,
    loads: np.ndarray,
    ends: np.ndarray,
    exits: np.ndarray,
    starts: np.ndarray,
    states: np.ndarray,
    heads: np.ndarray,
    roads: np.ndarray,
    unit: float,
    total_trips: float,
    flows: np.ndarray,
    by_link: np.ndarray,
    nodes: np.ndarray,
    travelled: np.ndarray,
) -> tuple[Any, ...]:
    """Move each driver over one link.

    Returns each driver's outcome; each outcome's drivers, link, state, three flags and column of
    the table; and the average time so far.
    """
    rows = np.empty(len(agents), np.int32)
    # Outcomes with the same link and flags are chained, as their states may yet differ.
    latest, earlier = np.full(8 * len(flows), -1, np.int32), np.empty(len(agents), np.int32)
    keys, reached = np.empty(len(agents), np.int32), np.empty(len(agents), np.int32)
    counts, count = np.empty(len(agents), np.int32), 0
    for place in range(len(agents)):
        agent = np.uint32(agents[place])
        pair = np.uint32(pairs[agent])
        origin, destination, goal = ends[pair, 0], ends[pair, 1], np.uint32(ends[pair, 2])
        link = np.uint32(exits[goal, np.uint64(starts[np.uint32(nodes[agent])] + actions[place])])
        node = nodes[agent] = heads[link]
        flows[link] += loads[pair]
        byte, bit = link >> 3, link & 7
        key = 8 * link + _ARRIVES * (node == destination) + _RETURNS * (node == origin)
        key += _REPEATS * ((travelled[byte, agent] >> bit) & 1)
        travelled[byte, agent] |= 1 << bit
        state, row = states[goal, np.uint32(node)], latest[np.uint32(key)]
        while row >= 0 and reached[row] != state:
            row = earlier[row]
        if row < 0:
            row, earlier[count], keys[count], reached[count] = count, latest[key], key, state
            latest[key], counts[row] = row, 0
            count += 1
        rows[place] = row
        counts[_index(row)] += 1
    average = _cost_links(roads, flows, unit, total_trips, by_link)
    table, flags = np.empty((_REWARD + 1, count)), np.empty((3, count), np.bool_)
    taken = (keys[:count] >> 3).astype(np.int32)
    for row in range(count):
        _report(table, row, by_link, taken, row, row + 1, average)
        for line, flag in enumerate((_ARRIVES, _RETURNS, _REPEATS)):
            flags[line, row] = keys[row] & flag
    return rows, counts[:count], taken, reached[:count], flags, table, average


@_loop
def _cost_links(
    roads: np.ndarray, flows: np.ndarray, unit: float, total_trips: float, by_link: np.ndarray
) -> float:
    """Fill in what each link in use adds to a line of the table. Returns the average travel time.

    A row of `roads` is a link's curve and then its length.
    """
    for link, flow in enumerate(flows):
        if flow:
            by_link[link, _TIME] = time = travel_time(roads, link, flow)
            by_link[link, _FREE_FLOW], by_link[link, _DISTANCE] = roads[link, 0], roads[link, 4]
            by_link[link, _FLOW] = flow
            by_link[link, _COUNTERFACTUAL] = added_time(roads, link, flow, time, unit) / total_trips
    return total_time(flows, by_link[:, _TIME]) / total_trips


@_loop
def _report(
    table: np.ndarray,
    row: int,
    by_link: np.ndarray,
    links: np.ndarray,
    low: int,
    high: int,
    average: float,
) -> None:
    """Fill a column of the table for the way ``links[low:high]``."""
    time = free_flow = distance = flow = added = 0.0
    for place in range(_index(low), _index(high)):
        link = _index(links[place])
        time += by_link[link, _TIME]
        free_flow += by_link[link, _FREE_FLOW]
        distance += by_link[link, _DISTANCE]
        flow += by_link[link, _FLOW]
        added += by_link[link, _COUNTERFACTUAL]
    for line, value in enumerate((time, free_flow, distance, flow, added - average, -time)):
        table[line, row] = value
