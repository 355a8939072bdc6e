"""Equilibria and optima at default settings, beside known values or a tighter solution (*)."""

import itertools

import numpy as np

from benchmarks.harness.resources import timed
from benchmarks.harness.tables import print_header
from reward_kernels.envs import traffic

KNOWN = {
    "OW": (67.15729, 66.92048),
    "ND": (50.27659, 50.02495),
    "Sioux Falls": (20.74383, 19.95079),
    "Anaheim": (13.562462, None),
}


def city(side, zones, trips, seed=0):
    """A grid of two-way streets with BPR costs, and about `trips` between random zones."""
    rng, links = np.random.default_rng(seed), []
    for node in range(side * side):
        row, column = divmod(node, side)
        for other in [node + 1] * (column < side - 1) + [node + side] * (row < side - 1):
            minutes, capacity = rng.uniform(0.5, 2), rng.choice([600, 1200, 3600])
            links += [
                traffic.Link(*ends, minutes, capacity=capacity)
                for ends in ((node, other), (other, node))
            ]
    pairs = list(itertools.permutations(rng.choice(side * side, zones, replace=False).tolist(), 2))
    amounts = rng.exponential(trips / len(pairs), len(pairs))
    return traffic.Network(links, map(traffic.Demand, *zip(*pairs, strict=True), amounts))


def arguments(parser):
    parser.add_argument("--tntp", nargs="*", default=[], help="paths, without _net.tntp")
    parser.add_argument("--grids", action="store_true", help="solve two generated cities instead")


def main(options):
    networks = {name: traffic.load(name) for name in ("OW", "ND", "Sioux Falls")}
    if options.quick:
        networks = {"OW": networks["OW"], "Small grid": city(4, 3, 1000)}
    for stem in options.tntp:
        networks[stem.split("/")[-1]] = traffic.read_tntp(f"{stem}_net.tntp", f"{stem}_trips.tntp")
    if options.grids:
        networks = {"Busy grid": city(32, 100, 100_000), "Jammed grid": city(32, 100, 250_000)}
    traffic.user_equilibrium("OW")
    print_header(
        "Network | Links | Pairs | Solution | Travel time | Gap | Reference | Off by | CPU"
    )
    for name, network in networks.items():
        solvers = {"equilibrium": traffic.user_equilibrium, "optimum": traffic.system_optimum}
        for (kind, solve), known in zip(solvers.items(), KNOWN.get(name, [None] * 2), strict=True):
            found, seconds = timed(solve, network)
            compared = "|"  # An optimum needs no reference: its gap bounds its error.
            if known or kind == "equilibrium":
                reference = known or solve(network, gap=found.relative_gap / 10).average_travel_time
                off = abs(found.average_travel_time / reference - 1)
                compared = f"{reference:.5f}{'' if known else '*'} | {off:.5%}"
            print(
                f"| {name} | {len(network.tails):,} | {len(network.trips):,} | {kind} | "
                f"{found.average_travel_time:.5f} | {found.relative_gap:.0e} | "
                f"{compared} | {seconds:.2g} s |",
                flush=True,
            )
