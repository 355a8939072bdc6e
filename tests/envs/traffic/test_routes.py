import itertools

import numpy as np
import pytest

from reward_kernels.envs.traffic import Demand, Link, Network
from reward_kernels.envs.traffic.routes import shortest_routes


def every_route(links, zones, path, visited, destination):
    if visited[-1] == destination:
        yield path
    elif not path or visited[-1] not in zones:
        for number, link in enumerate(links):
            if link.tail == visited[-1] and link.head not in visited:
                yield from every_route(
                    links, zones, [*path, number], [*visited, link.head], destination
                )


@pytest.mark.parametrize("seed", range(40))
def test_routes_are_the_first_of_all_routes_in_the_stated_order(seed):
    rng = np.random.default_rng(seed)
    tenths = rng.integers(0, 4, 22).tolist()
    ends = rng.integers(0, 7, (22, 2)).tolist()
    links = [Link(*pair, time / 10) for pair, time in zip(ends, tenths, strict=True)]
    zones, count = {0, 1} if seed % 2 else set(), int(rng.integers(1, 12))
    expected = {}
    for origin, destination in itertools.permutations(range(7), 2):
        if found := list(every_route(links, zones, [], [origin], destination)):
            found.sort(key=lambda path: (sum(tenths[link] for link in path), len(path), path))
            expected[origin, destination] = found[:count]
    network = Network(links, [Demand(*pair, 1) for pair in expected], zones)

    first, starts, flat = shortest_routes(network, count)
    routes = [part.tolist() for part in np.split(flat, starts[1:-1])]
    for pair, nodes in enumerate(zip(network.origins, network.destinations, strict=True)):
        named = tuple(network.nodes[node] for node in nodes)
        assert routes[first[pair] : first[pair + 1]] == expected[named]
