import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar

from reward_kernels import InputError
from reward_kernels.envs import traffic
from reward_kernels.envs.traffic import Demand, Link, Network


@pytest.mark.parametrize(
    ("name", "selfish", "best"),
    [("OW", 67.15729, 66.92048), ("ND", 50.27659, 50.02495), ("Sioux Falls", 20.74383, 19.95079)],
)
def test_known_travel_times(name, selfish, best):
    for solve, known in ((traffic.user_equilibrium, selfish), (traffic.system_optimum, best)):
        solution = solve(name)
        assert solution.average_travel_time == pytest.approx(known, rel=1e-6)
        assert solution.relative_gap <= 1e-7


@pytest.mark.parametrize("name", ["SiouxFalls", "Anaheim"])
def test_flows_match_the_best_published(tntp, name):
    published = np.loadtxt(tntp(name, ["flow"])[0], skiprows=1)
    network = traffic.read_tntp(*tntp(name))
    assert traffic.user_equilibrium(network).average_travel_time == pytest.approx(
        published[:, 2] @ published[:, 3] / network.total_trips, rel=1e-5
    )
    flows = traffic.user_equilibrium(network, gap=1e-12).flows
    assert flows == pytest.approx(published[:, 2], abs=0.1)


def test_braess_paradox():
    links = [Link(1, 3, 0, 10), Link(1, 4, 50, 1), Link(3, 2, 50, 1), Link(4, 2, 0, 10)]
    trips = [Demand(1, 2, 6)]
    with_shortcut = Network([*links, Link(3, 4, 10, 1)], trips)
    assert traffic.user_equilibrium(Network(links, trips)).average_travel_time == pytest.approx(83)
    assert traffic.user_equilibrium(with_shortcut).flows == pytest.approx([4, 2, 2, 4, 2])
    assert traffic.system_optimum(with_shortcut).average_travel_time == pytest.approx(83)


@pytest.mark.parametrize("powers", [(0.3, 0.5), (4, 0), (1.5, 16), (0.1, 4), (4, 0.1)])
def test_two_parallel_links_against_a_line_search(powers):
    links = [Link(0, 1, 5 + i, capacity=40, b=1, power=power) for i, power in enumerate(powers)]
    network = Network([*links, Link(0, 1, np.inf)], [Demand(0, 1, 100)])

    def times(x):
        return 5 * (1 + (x / 40) ** powers[0]), 6 * (1 + ((100 - x) / 40) ** powers[1])

    level = brentq(lambda x: times(x)[0] - times(x)[1], 0, 100)
    best = minimize_scalar(lambda x: np.dot((x, 100 - x), times(x)) / 100, bounds=(0, 100))
    assert traffic.user_equilibrium(network).flows[0] == pytest.approx(level, rel=1e-5)
    assert traffic.system_optimum(network).average_travel_time == pytest.approx(best.fun)


def test_the_gap_reached_is_reported():
    assert traffic.user_equilibrium("Sioux Falls", max_rounds=1).relative_gap > 0.01
    assert traffic.user_equilibrium(Network([Link(0, 1, 0)], [Demand(0, 1, 1)])).relative_gap == 0
    with pytest.raises(InputError, match="gap must be at least 0"):
        traffic.user_equilibrium("OW", gap=-1)
