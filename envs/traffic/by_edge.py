"""Drivers who choose a link at every node (Grunitzki 2018, section 5.2.3.1)."""

import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces

from reward_kernels.core.parameters import check_count
from reward_kernels.envs.population import Columns, Step
from reward_kernels.envs.traffic.drivers import REPORTED, Drivers
from reward_kernels.envs.traffic.network import Network

_FLAGS = ("reaches_destination", "returns_to_origin", "repeats_link")


class EdgeDrivers(Drivers):
    """Drivers who observe their node and choose the next link. Rewards use the flow so far.

    Loops are allowed, but a driver is not offered a link after which it could not arrive, such as
    one into a dead end or into another zone.

    Args:
        network: The road network.
        max_hops: The number of links after which a driver is truncated. Its links still count
            towards the flows.
        trips_per_learner: The number of trips that one agent stands for.

    Raises:
        InputError: If an argument is invalid, or the agents would not fit in memory.

    Examples:
        >>> from reward_kernels.envs import traffic
        >>> EdgeDrivers(traffic.load("ND"), trips_per_learner=100).size
        20
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": "traffic",
        "metrics": ["average_travel_time", "hops"],
    }

    def __init__(self, network: Network, max_hops: int = 100, trips_per_learner: float = 1) -> None:
        from reward_kernels.envs.traffic.moves import take_links

        check_count("max_hops", max_hops)
        super().__init__(network, trips_per_learner, np.diff(network.graph.starts), margin=2)
        signs = _signposts(network)
        self._offer(signs.choices)
        self.time_limit = int(max_hops)
        self._node_of = signs.nodes
        self._origins = network.origins[self.pairs]
        self._starts = signs.states[signs.goals[self.pairs], self._origins]
        self._take = take_links
        ends = np.column_stack([network.origins, network.destinations, signs.goals])
        ways = signs.exits, network.graph.starts, signs.states, network.heads
        self._fixed = (self.pairs, self._loads, ends, *ways, *self._costing)

    def observe(self, states: np.ndarray) -> np.ndarray:
        return self._node_of[states]

    def observation_space(self) -> spaces.Space[Any]:
        return spaces.Discrete(len(self.network.nodes))

    def reset(self, seed: int | None = None) -> tuple[np.ndarray, Columns]:
        self.flows.fill(0.0)
        self._nodes = self._origins.copy()
        self._travelled = np.zeros((len(self.flows) // 8 + 1, self.size), np.uint8)
        self._steps = self._hops = 0
        return self._starts, {}

    def step(self, agents: np.ndarray, actions: np.ndarray) -> Step:
        rows, counts, links, states, flags, table, average = self._take(
            agents, actions, *self._fixed, self._nodes, self._travelled
        )
        self._steps += 1
        self._hops += len(agents)
        info = dict(zip(REPORTED + _FLAGS, (*table[:-1], *flags), strict=True))
        info["link"], info["global_reward"] = links, -average
        arrived, late = flags[0], self._steps == self.time_limit
        if late or np.count_nonzero(arrived) == len(arrived):
            info["average_travel_time"], info["hops"] = average, self._hops / self.size
        return Step(states, table[-1], arrived, late and ~arrived, info, rows, counts)


class _Signposts(NamedTuple):
    """Where a driver may go next, given its goal: its destination's place among all destinations.

    A state is a node together with its number of usable links, which may depend on the goal.

    Attributes:
        goals: Each pair's goal.
        exits: By goal, the graph's links, with each node's usable ones moved to its front.
        states: By goal, each node's state.
        nodes, choices: Each state's node, and its number of usable links.
    """

    goals: np.ndarray
    exits: np.ndarray
    states: np.ndarray
    nodes: np.ndarray
    choices: np.ndarray


@functools.lru_cache(maxsize=8)
def _signposts(network: Network) -> _Signposts:
    from reward_kernels.envs.traffic.graph import tree

    links, size = network.graph.links, len(network.nodes)
    tails, heads = network.tails[links], network.heads[links]
    destinations, goals = np.unique(network.destinations, return_inverse=True)
    exits, keys = [], []
    for destination in destinations.tolist():
        left = tree(network.reversed_graph, network.free_flow_times.copy(), destination)[0]
        usable = (heads == destination) | (network.through & np.isfinite(left))[heads]
        exits.append(links[np.lexsort((~usable, tails))])
        keys.append(np.arange(size) * (len(links) + 1) + np.bincount(tails[usable], minlength=size))
    distinct, states = np.unique(keys, return_inverse=True)
    nodes, choices = np.divmod(distinct, len(links) + 1)
    return _Signposts(
        goals.astype(np.int32), np.array(exits), states.astype(np.int32), nodes, choices
    )
