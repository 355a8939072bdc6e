"""A road network with its demand, checked once and then held as arrays."""

import math
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reward_kernels.core.errors import InputError

if TYPE_CHECKING:
    from reward_kernels.envs.traffic.graph import RoadGraph

# Routes and equilibria need a search of all links from each origin, or to each destination.
MOST_SEARCHED = 500_000_000


class Link(NamedTuple):
    """A one-way road.

    At a flow x, its travel time is ``free_flow_time + slope * x``. Given a capacity, it is instead
    the BPR function ``free_flow_time * (1 + b * (x / capacity) ** power)``. An infinite time closes
    a link, and so does a capacity of 0 with a time above 0.

    Attributes:
        tail: The node at which the link starts.
        head: The node at which it ends.
        free_flow_time: The travel time with no traffic.
        slope: The extra time per trip, for a linear cost.
        capacity: The capacity in the BPR function, or None for a linear cost.
        b: The coefficient of the BPR function.
        power: The exponent of the BPR function.
        length: The distance. The default is the free-flow time.
        where: The file and line that the link was read from, for error messages.

    Examples:
        >>> Link("A", "B", 6.0, capacity=2000).power
        4.0
    """

    tail: Hashable
    head: Hashable
    free_flow_time: float
    slope: float = 0.0
    capacity: float | None = None
    b: float = 0.15
    power: float = 4.0
    length: float | None = None
    where: str = ""


class Demand(NamedTuple):
    """The trips from one node to another.

    Attributes:
        origin: The node at which the trips start.
        destination: The node at which they end.
        trips: The number of trips, which need not be whole.
        where: The file and line that the entry was read from, for error messages.

    Examples:
        >>> Demand("A", "B", 600).trips
        600
    """

    origin: Hashable
    destination: Hashable
    trips: float
    where: str = ""


class Network:
    """A road network, with the trips to be routed over it.

    Args:
        links: The one-way roads.
        demand: The trips between pairs of nodes.
        zones: Nodes at which a route may start or end, but which no route may pass through.

    Attributes:
        nodes: The nodes' names. The arrays refer to a node by its index in this list.
        tails: Each link's first node, in the order that the links were given.
        heads: Each link's second node.
        free_flow_times: Each link's travel time with no traffic.
        lengths: Each link's length.
        origins: The origin of each pair of different nodes that has trips.
        destinations: Each such pair's destination.
        trips: Each such pair's number of trips.
        total_trips: The number of all trips. Those that end where they start count, and take no
            time.

    Raises:
        InputError: If a link or a demand is invalid, a trip has no route, or the network is too
            large.

    Examples:
        >>> roads = [Link("A", "B", 10, slope=0.1), Link("A", "B", 20)]
        >>> network = Network(roads, [Demand("A", "B", 200)])
        >>> network.average_travel_time([50, 150])
        18.75
    """

    def __init__(
        self, links: Iterable[Link], demand: Iterable[Demand], zones: Iterable[Hashable] = ()
    ) -> None:
        links = list(links)
        if not links:
            raise InputError("A network needs at least one link.")
        self.nodes = list(dict.fromkeys(node for link in links for node in link[:2]))
        number = {node: i for i, node in enumerate(self.nodes)}
        self.tails = np.array([number[link.tail] for link in links], np.int32)
        self.heads = np.array([number[link.head] for link in links], np.int32)
        closed_to_through = set(zones)
        self.through = np.array([node not in closed_to_through for node in self.nodes])
        # A link's curve is (a, b, c, p) in a + b * (x / c) ** p.
        self.curves = np.array([_curve(link) for link in links], float)
        self.free_flow_times = self.curves[:, 0]
        lengths = [link.free_flow_time if link.length is None else link.length for link in links]
        self.lengths = np.array(lengths, float)

        wanted = _wanted(demand, number)
        self.total_trips = math.fsum(pair.trips for pair in wanted.values())
        pairs = sorted(pair for pair in wanted if pair[0] != pair[1])
        if not pairs:
            raise InputError("The demand has no trips between different nodes.")
        self.origins, self.destinations = np.array(pairs, np.int32).T.copy()
        self.trips = np.array([wanted[pair].trips for pair in pairs], float)
        self._check_size()
        self._check_connected([wanted[pair] for pair in pairs])

    def travel_times(self, flows: ArrayLike) -> np.ndarray:
        """Computes each link's travel time.

        Args:
            flows: The trips on each link, or one number for all links.

        Returns:
            An array of times. A closed link's time is infinite.

        Raises:
            InputError: If a flow is negative, or there is not one for each link.
        """
        from reward_kernels.envs.traffic.costs import travel_times

        return travel_times(self.curves, self._per_link(flows))

    def average_travel_time(self, flows: ArrayLike) -> float:
        """Computes the mean travel time of a trip.

        Args:
            flows: The trips on each link, or one number for all links.

        Returns:
            The sum over links of flow times travel time, divided by the number of trips.

        Raises:
            InputError: If a flow is negative, or there is not one for each link.
        """
        from reward_kernels.envs.traffic.costs import total_time

        flows = self._per_link(flows)
        return total_time(flows, self.travel_times(flows)) / self.total_trips

    @cached_property
    def graph(self) -> "RoadGraph":
        """The open links, listed by the node that they leave."""
        return self._listed(self.tails, self.heads)

    @cached_property
    def reversed_graph(self) -> "RoadGraph":
        """The graph with every link reversed, for searching back from a destination."""
        return self._listed(self.heads, self.tails)

    def __repr__(self) -> str:
        return (
            f"Network({len(self.nodes):,} nodes, {len(self.tails):,} links, "
            f"{self.total_trips:,.10g} trips)"
        )

    def _listed(self, tails: np.ndarray, heads: np.ndarray) -> "RoadGraph":
        from reward_kernels.envs.traffic.graph import RoadGraph

        links = np.flatnonzero(np.isfinite(self.free_flow_times)).astype(np.int32)
        links = links[np.argsort(tails[links], kind="stable")]
        starts = np.searchsorted(tails[links], np.arange(len(self.nodes) + 1))
        return RoadGraph(starts, links, tails, heads, self.through)

    def _per_link(self, flows: ArrayLike) -> np.ndarray:
        flows = np.asarray(flows, float)
        if flows.shape not in ((), self.tails.shape) or not (flows >= 0).all():
            raise InputError(f"flows must be {len(self.tails)} numbers of at least 0, one a link.")
        return np.full(self.tails.shape, flows)

    def _check_size(self) -> None:
        zones = max(len(np.unique(ends)) for ends in (self.origins, self.destinations))
        if zones * len(self.tails) > MOST_SEARCHED:
            raise InputError(
                f"The network has {len(self.tails):,} links, and {zones:,} origins or "
                f"destinations. Their product may be {MOST_SEARCHED:,}: merge zones."
            )

    def _check_connected(self, pairs: list[Demand]) -> None:
        from reward_kernels.envs.traffic.graph import unconnected

        stranded = unconnected(self.graph, self.reversed_graph, self.origins, self.destinations)
        if stranded:
            first = pairs[stranded[0]]
            percent = float(f"{100 * self.trips[stranded].sum() / self.total_trips:.2g}")
            raise _refused(
                first,
                f"no route leads there. Pairs without a route: {len(stranded):,}, with "
                f"{percent:g}% of all trips. A route takes no closed link, and passes "
                "through no zone.",
            )


def _curve(link: Link) -> tuple[float, float, float, float]:
    for name in ("free_flow_time", "slope", "capacity", "b", "power", "length"):
        if getattr(link, name) is not None or name not in ("capacity", "length"):
            _check_amount(link, name, endless=name in ("free_flow_time", "capacity", "length"))
    time, capacity = link.free_flow_time, link.capacity
    if capacity is not None and link.slope:
        raise _refused(link, "it has a slope and a capacity. Give one of them.")
    if time == math.inf or (capacity == 0 and time > 0):
        return math.inf, 0.0, 1.0, 1.0
    if capacity is None or capacity == 0:
        return time, link.slope, 1.0, 1.0
    return time, time * link.b, capacity, link.power


def _wanted(demand: Iterable[Demand], number: dict[Hashable, int]) -> dict[Any, Demand]:
    """The entries that have trips, by the numbers of their nodes."""
    wanted: dict[tuple[int, int], Demand] = {}
    for pair in demand:
        _check_amount(pair, "trips", endless=False)
        if not pair.trips:
            continue
        for node in pair[:2]:
            if node not in number:
                raise _refused(pair, f"node {node!r} is unknown: no link starts or ends there.")
        key = number[pair.origin], number[pair.destination]
        if key in wanted:
            earlier = f" ({wanted[key].where})" if wanted[key].where else ""
            raise _refused(pair, f"this pair was given before{earlier}. Give its sum once.")
        wanted[key] = pair
    return wanted


def _check_amount(entry: Link | Demand, name: str, *, endless: bool) -> None:
    amount = getattr(entry, name)
    if not isinstance(amount, float | int | np.number) or math.isnan(amount):
        raise _refused(entry, f"{name} must be a number, got {amount!r}.")
    if amount < 0:
        raise _refused(entry, f"{name} is negative ({amount:g}); it must be at least 0.")
    if amount == math.inf and not endless:
        raise _refused(entry, f"{name} must be finite.")


def _refused(entry: Link | Demand, cause: str) -> InputError:
    subject = f"{type(entry).__name__} from {entry[0]} to {entry[1]}: {cause}"
    return InputError(f"{entry.where}: {subject}" if entry.where else subject)
