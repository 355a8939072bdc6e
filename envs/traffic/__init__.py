"""Traffic assignment: each trip is a driver that learns its own route (Grunitzki 2018, 5.2)."""

from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils import parallel_to_aec

from reward_kernels.core.errors import unknown
from reward_kernels.envs.population import PopulationEnv
from reward_kernels.envs.traffic.by_edge import EdgeDrivers
from reward_kernels.envs.traffic.by_route import RouteDrivers
from reward_kernels.envs.traffic.equilibria import Assignment, system_optimum, user_equilibrium
from reward_kernels.envs.traffic.features import (
    Distance,
    Flow,
    FreeFlowTime,
    MarginalCost,
    ReachesDestination,
    RepeatsLink,
    ReturnsToOrigin,
    TravelTime,
    difference_reward,
    effort,
    expert_reward,
)
from reward_kernels.envs.traffic.network import Demand, Link, Network
from reward_kernels.envs.traffic.plotting import plot_flows
from reward_kernels.envs.traffic.sources import Source, load
from reward_kernels.envs.traffic.tables import read_csv
from reward_kernels.envs.traffic.tntp import read_tntp

__all__ = [
    "Assignment",
    "Demand",
    "Distance",
    "EdgeDrivers",
    "Flow",
    "FreeFlowTime",
    "Link",
    "MarginalCost",
    "Network",
    "ReachesDestination",
    "RepeatsLink",
    "ReturnsToOrigin",
    "RouteDrivers",
    "TravelTime",
    "difference_reward",
    "effort",
    "env",
    "expert_reward",
    "load",
    "parallel_env",
    "plot_flows",
    "read_csv",
    "read_tntp",
    "system_optimum",
    "user_equilibrium",
]


def parallel_env(
    network: Source = "OW",
    *,
    mode: str = "route",
    routes: int = 10,
    max_hops: int = 100,
    trips_per_learner: float = 1,
) -> PopulationEnv:
    """Builds a road network's drivers, each rewarded with its negative travel time.

    Args:
        network: A `Network`, or anything that `load` takes.
        mode: ``"route"`` for `RouteDrivers`, who choose a whole route, or ``"edge"`` for
            `EdgeDrivers`, who choose a link at each node.
        routes: The number of shortest routes that a driver chooses among, in route mode.
        max_hops: The number of links after which a driver is truncated, in edge mode.
        trips_per_learner: The number of trips that one agent stands for.

    Returns:
        A PettingZoo Parallel env.

    Raises:
        InputError: If the network cannot be loaded, an argument is invalid, or the agents would not
            fit in memory.

    Examples:
        >>> env = parallel_env("OW")
        >>> _ = env.reset()
        >>> infos = env.step(dict.fromkeys(env.agents, 0))[4]
        >>> round(infos[0]["average_travel_time"], 2)
        96.35
    """
    if mode == "route":
        return PopulationEnv(RouteDrivers(load(network), routes, trips_per_learner))
    if mode == "edge":
        return PopulationEnv(EdgeDrivers(load(network), max_hops, trips_per_learner))
    raise unknown("mode", mode, ["route", "edge"])


def env(network: Source = "OW", **options: Any) -> AECEnv:
    """Builds the traffic task for PettingZoo's turn-based interface.

    Args:
        network: A `Network`, or anything that `load` takes.
        **options: The other arguments of `parallel_env`.

    Returns:
        A PettingZoo AEC env.

    Raises:
        InputError: If the network cannot be loaded, or an option is invalid.

    Examples:
        >>> env("OW", trips_per_learner=100).max_num_agents
        17
    """
    return parallel_to_aec(parallel_env(network, **options))
