import copy
import itertools
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import parallel_api_test

import reward_kernels as rk
from reward_kernels.envs import traffic
from reward_kernels.envs.traffic import Demand, Link, Network


def time_on(network, flows):
    """Each link's time by (tail, head), worked out apart from the package's own formula."""
    ends = zip(network.tails, network.heads, network.curves, strict=True)
    curves = {(network.nodes[tail], network.nodes[head]): curve for tail, head, curve in ends}
    return {link: a + b * (flows[link] / c) ** p for link, (a, b, c, p) in curves.items()}


def average(network, ways, trips):
    flows = Counter()
    for way in ways:
        for link in itertools.pairwise(way):
            flows[link] += trips
    times = time_on(network, flows)
    return sum(flows[link] * times[link] for link in flows) / network.total_trips, flows, times


@pytest.mark.parametrize(("name", "trips"), [("OW", 1), ("ND", 50), ("Sioux Falls", 100)])
def test_a_route_is_rewarded_at_the_final_flows(name, trips):
    network = traffic.load(name)
    env = traffic.parallel_env(network, trips_per_learner=trips)
    env.reset()
    actions = dict(enumerate(np.random.default_rng(0).integers(10, size=len(env.agents))))
    ways = [env.population.route(*choice) for choice in actions.items()]
    _, rewards, terminated, _, infos = env.step(actions)

    everyone, flows, times = average(network, ways, trips)
    assert all(terminated.values()) and not env.agents
    assert np.mean(list(rewards.values())) == pytest.approx(-everyone)
    for agent in range(0, len(ways), len(ways) // 7):
        links = list(itertools.pairwise(ways[agent]))
        time, empty = sum(map(times.get, links)), sum(map(time_on(network, Counter()).get, links))
        without = average(network, ways[:agent] + ways[agent + 1 :], trips)[0]
        assert rewards[agent] == pytest.approx(-time)
        assert infos[agent] == pytest.approx(
            {
                "travel_time": time,
                "free_flow_time": empty,
                "distance": empty,
                "flow": sum(map(flows.get, links)),
                "global_reward": -everyone,
                "counterfactual_reward": -without,
                "average_travel_time": everyone,
            },
            rel=1e-12,
        )


def test_a_link_is_rewarded_at_the_flow_so_far():
    network, rng = traffic.load("ND"), np.random.default_rng(0)
    env = traffic.parallel_env(network, mode="edge", trips_per_learner=50, max_hops=12)
    observations, infos = env.reset()
    ways = {agent: [network.nodes[node]] for agent, node in observations.items()}
    goals = [network.nodes[node] for node in network.destinations[env.population.pairs]]
    cut_off = 0
    while env.agents:
        actions = {agent: rng.integers(infos[agent]["action_mask"].sum()) for agent in env.agents}
        observations, rewards, terminated, truncated, infos = env.step(actions)
        for agent, node in observations.items():
            ways[agent].append(network.nodes[node])
        everyone, flows, times = average(network, ways.values(), 50)
        for agent, info in infos.items():
            *earlier, link = itertools.pairwise(ways[agent])
            assert rewards[agent] == pytest.approx(-times[link])
            assert info["flow"] == flows[link]
            assert info["global_reward"] == pytest.approx(-everyone)
            assert info["repeats_link"] == (link in earlier)
            assert info["returns_to_origin"] == (link[1] == ways[agent][0])
            assert info["reaches_destination"] == terminated[agent] == (link[1] == goals[agent])
            assert truncated[agent] == (len(earlier) == 11 and not terminated[agent])
            assert ("hops" in info) == (not env.agents)
            cut_off += truncated[agent]
    assert 0 < cut_off < len(ways)
    assert info["average_travel_time"] == pytest.approx(everyone)
    assert info["hops"] == pytest.approx(np.mean([len(way) - 1 for way in ways.values()]))


def test_no_link_is_offered_into_a_dead_end_or_anothers_zone():
    ends = ["AX", "XB", "XC", "XD", "BC", "XY", "YX", "XA"]
    links = [*(Link(*pair, 1) for pair in ends), Link("Y", "B", np.inf)]
    network = Network(links, [Demand("A", "B", 30), Demand("A", "C", 30)], zones="ABC")
    env = traffic.parallel_env(network, mode="edge")
    env.reset()
    rng, taken = np.random.default_rng(0), {0: set(), 1: set()}
    while env.agents:
        infos = env.step({agent: rng.integers(2) for agent in env.agents})[4]
        for agent, info in infos.items():
            taken[agent // 30].add(ends[info["link"]])
    assert taken == {0: {"AX", "XB", "XY", "YX"}, 1: {"AX", "XC", "XY", "YX"}}


def test_learners_share_out_fractional_trips_and_few_routes():
    links = [Link(0, 1, 1), Link(0, 2, 1), Link(0, 2, 2)]
    network = Network(links, [Demand(0, 1, 0.4), Demand(0, 2, 27)])
    env = traffic.parallel_env(network, trips_per_learner=10)
    observations, infos = env.reset()
    assert observations == {0: 1, 1: 2, 2: 2, 3: 2}
    assert infos[0]["action_mask"].tolist() == [1, 0]
    env.step({0: 1, 1: 0, 2: 1, 3: 1})
    assert env.population.flows.tolist() == [0.4, 9, 18]


@pytest.mark.parametrize("mode", ["route", "edge"])
def test_pettingzoo_accepts_it(mode):
    env = pettingzoo.make("parallel", "reward_kernels/Traffic-v0", mode=mode, trips_per_learner=100)
    parallel_api_test(env, num_cycles=120)


@pytest.mark.parametrize("mode", ["route", "edge"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_rewards_as_a_new_env_does(mode, clone):
    def rewards_of(env, action):
        env.reset()
        return env.step(dict.fromkeys(env.agents, action))[1]

    used, new = (traffic.parallel_env(mode=mode, trips_per_learner=100) for _ in range(2))
    assert rewards_of(used, 0) != rewards_of(clone(used), 1) == rewards_of(new, 1)


@pytest.mark.parametrize("mode", ["route", "edge"])
def test_too_many_learners_are_refused_with_a_setting_that_fits(mode, monkeypatch):
    monkeypatch.setattr("reward_kernels.envs.memory.memory_limit", lambda: 1e7)
    # Pairs with different numbers of routes make the tables larger than they first seem.
    links = [Link(0, head, 1) for head in range(1, 11) for _ in range(head)]
    network = Network(links, [Demand(0, head, 1e12) for head in range(1, 11)])
    with pytest.raises(rk.InputError, match=r"10,000,000,000,000 agents .* GB") as refusal:
        traffic.parallel_env(network, mode=mode)
    trips = int(str(refusal.value).partition("trips_per_learner=")[2].split()[0])
    assert traffic.parallel_env(network, mode=mode, trips_per_learner=trips).population.size > 1e3


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "link"},
        {"routes": 0},
        {"routes": 10**6},
        {"trips_per_learner": 0},
        {"max_hops": 1.5, "mode": "edge"},
    ],
)
def test_bad_options(options):
    with pytest.raises(rk.InputError, match=next(iter(options))):
        traffic.parallel_env(**options)


def test_importing_it_loads_nothing_heavy():
    code = "import sys, reward_kernels.envs.traffic; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "reward_kernels.envs.traffic" in loaded.split()
    assert not {"numba", "scipy", "matplotlib"} & set(loaded.split())
