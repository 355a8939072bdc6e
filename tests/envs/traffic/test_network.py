import math

import numpy as np
import pytest

from reward_kernels import InputError
from reward_kernels.envs import traffic
from reward_kernels.envs.traffic import Demand, Link, Network

TRIP = [Demand("A", "B", 10)]


@pytest.mark.parametrize(
    ("link", "time"),
    [
        (Link("A", "B", 7, slope=0.02), 9.0),
        (Link("A", "B", 6, capacity=50), 6 * (1 + 0.15 * 2**4)),
        (Link("A", "B", 6, capacity=25, b=0.5, power=0.5), 12.0),
        (Link("A", "B", 6, capacity=25, b=0.5, power=0), 9.0),
        (Link("A", "B", 0, capacity=0), 0.0),
        (Link("A", "B", 6, capacity=math.inf), 6.0),
        (Link("A", "B", 6, capacity=0), math.inf),
        (Link("A", "B", math.inf, capacity=9), math.inf),
    ],
)
def test_time_at_a_flow_of_100(link, time):
    network = Network([link, Link("A", "B", 1)], TRIP)
    assert network.travel_times([100, 0])[0] == pytest.approx(time)


def test_trips_within_a_zone_count_and_take_no_time():
    network = Network([Link("A", "B", 8)], [*TRIP, Demand("A", "A", 30)])
    assert network.average_travel_time([10]) == 2.0


@pytest.mark.parametrize(
    ("links", "demand", "message"),
    [
        ([Link("A", "B", -1)], TRIP, "Link from A to B: free_flow_time is negative"),
        ([Link("A", "B", 1, slope=-1)], TRIP, "slope is negative"),
        ([Link("A", "B", 1, capacity=5, b=math.inf)], TRIP, "b must be finite"),
        ([Link("A", "B", math.nan)], TRIP, "must be a number"),
        ([Link("A", "B", "1")], TRIP, "must be a number"),
        ([Link("A", "B", 1, slope=1, capacity=5)], TRIP, "a slope and a capacity"),
        ([Link("A", "C", 1)], TRIP, "Demand from A to B: node 'B' is unknown"),
        ([Link("B", "A", 1)], TRIP, "no route leads there.*100% of all trips"),
        ([Link("A", "B", math.inf)], TRIP, "no route"),
        ([Link("A", "B", 1)], TRIP * 2, "given before"),
        ([Link("A", "B", 1)], [Demand("A", "B", -1)], "trips is negative"),
        ([Link("A", "B", 1)], [Demand("A", "B", 0)], "no trips"),
        ([], TRIP, "at least one link"),
    ],
)
def test_refusals(links, demand, message):
    with pytest.raises(InputError, match=message):
        Network(links, demand)


def test_too_many_origins_for_so_many_links():
    links = [Link(node, 0, 1) for node in range(1, 23_000)]
    with pytest.raises(InputError, match=r"22,999 origins.*may be 500,000,000"):
        Network(links, [Demand(link.tail, 0, 1) for link in links])


@pytest.mark.parametrize("seed", range(20))
def test_pairs_without_a_route_are_counted_as_a_closure_counts_them(seed):
    rng = np.random.default_rng(seed)
    joined, zones = rng.random((8, 8)) < 0.25, np.flatnonzero(rng.random(8) < seed / 19)
    links = [Link(a, b, 1) for a, b in np.argwhere(joined | np.eye(8, dtype=bool))]
    for node in set(range(8)) - set(zones):
        joined |= np.outer(joined[:, node], joined[node])
    stranded = np.count_nonzero(~joined & ~np.eye(8, dtype=bool))
    demand = [Demand(a, b, 1) for a in range(8) for b in range(8)]
    with pytest.raises(InputError, match=f"without a route: {stranded},"):
        Network(links, demand, zones)


def test_no_route_passes_through_a_zone():
    with pytest.raises(InputError, match="no route"):
        Network([Link("A", "Z", 1), Link("Z", "B", 1)], TRIP, zones=["A", "B", "Z"])


@pytest.mark.parametrize("flows", [[1, 2], np.full(48, -1), np.full(48, np.nan)])
def test_flows_are_checked(flows):
    with pytest.raises(InputError, match="48 numbers"):
        traffic.load("OW").travel_times(flows)


def test_shipped_networks_by_any_spelling():
    assert traffic.load("sioux_falls").total_trips == traffic.load("SiouxFalls").total_trips
    with pytest.raises(InputError, match="Did you mean 'Sioux Falls'"):
        traffic.load("Sioux Fall")
    with pytest.raises(InputError, match="'net' and 'trips'"):
        traffic.load({"net": "x.tntp"})


def test_plot_draws_every_open_link_by_its_flow(tmp_path):
    links = [Link("A", "$B", 1, slope=1), Link("A", "$B", 2), Link("$B", "A", math.inf)]
    network = Network(links, [Demand("A", "$B", 4)])
    ax = traffic.plot_flows(network, [1, 3, 0])
    lines = ax.collections[0]
    assert lines.get_array().tolist() == [1, 0]
    assert lines.get_linewidths()[0] < lines.get_linewidths()[1]
    ax.figure.savefig(tmp_path / "flows.png", dpi=20)
    with pytest.raises(InputError, match="positions lacks"):
        traffic.plot_flows(network, 0, positions={"A": (0, 0)})
