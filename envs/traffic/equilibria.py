"""The two reference assignments: the user equilibrium and the system optimum."""

from dataclasses import dataclass, field

import numpy as np

from reward_kernels.core.parameters import check_count, check_number
from reward_kernels.envs.traffic.network import Network
from reward_kernels.envs.traffic.sources import Source, load


@dataclass(frozen=True, eq=False)
class Assignment:
    """An assignment of trips to a network's links, as the equilibrium solvers return it.

    Attributes:
        network: The road network.
        average_travel_time: The mean travel time of a trip.
        relative_gap: The fraction of the total cost that would be saved if every trip took its
            cheapest route, at the present costs. It is 0 at the exact solution.
        flows: The trips on each link, in the network's order.

    Examples:
        >>> user_equilibrium("ND").flows.shape
        (38,)
    """

    network: Network
    average_travel_time: float
    relative_gap: float
    flows: np.ndarray = field(repr=False)


def user_equilibrium(network: Source, *, gap: float = 1e-7, max_rounds: int = 500) -> Assignment:
    """Computes the flows at which no driver has a quicker route (Wardrop 1952).

    Args:
        network: A `Network`, or anything that `load` takes.
        gap: The relative gap at which the solver stops.
        max_rounds: The maximum number of searches for new routes.

    Returns:
        The assignment, with the relative gap that was reached.

    Raises:
        InputError: If the network cannot be loaded, or an argument is invalid.

    Examples:
        >>> round(user_equilibrium("OW").average_travel_time, 3)
        67.157
    """
    network = load(network)
    return _solved(network, network.curves, gap, max_rounds)


def system_optimum(network: Source, *, gap: float = 1e-7, max_rounds: int = 500) -> Assignment:
    """Computes the flows with the least average travel time.

    These are the user equilibrium under marginal costs.

    Args:
        network: A `Network`, or anything that `load` takes.
        gap: The relative gap at which the solver stops.
        max_rounds: The maximum number of searches for new routes.

    Returns:
        The assignment, with the relative gap that was reached.

    Raises:
        InputError: If the network cannot be loaded, or an argument is invalid.

    Examples:
        >>> round(system_optimum("OW").average_travel_time, 3)
        66.92
    """
    network = load(network)
    marginal = network.curves.copy()
    marginal[:, 1] *= 1 + marginal[:, 3]
    return _solved(network, marginal, gap, max_rounds)


def _solved(network: Network, curves: np.ndarray, gap: float, max_rounds: int) -> Assignment:
    from reward_kernels.envs.traffic.projection import equilibrate

    check_number("gap", gap, low=0)
    check_count("max_rounds", max_rounds)
    flows, reached = equilibrate(network, curves, gap, max_rounds)
    return Assignment(network, network.average_travel_time(flows), reached, flows)
