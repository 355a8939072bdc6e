"""A picture of a network's flows."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from reward_kernels.core.errors import InputError
from reward_kernels.envs.traffic.network import Network
from reward_kernels.envs.traffic.sources import Source, load

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 60
_PIVOTS = 50


def plot_flows(
    network: Source,
    flows: ArrayLike,
    *,
    positions: Mapping[Any, tuple[float, float]] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws a network. A link is wider with more flow, and redder with more delay.

    Each link is drawn on the right-hand side of its road.

    Args:
        network: A `Network`, or anything that `load` takes.
        flows: The trips on each link, such as the `flows` of an `Assignment` or of an env's
            population.
        positions: Each node's x and y. By default, nodes are laid out according to their links'
            lengths.
        ax: The axes to draw on. The default is a new figure, which ``ax.figure.savefig`` writes.

    Returns:
        The axes.

    Raises:
        InputError: If `flows` or `positions` does not fit the network.

    Examples:
        >>> plot_flows("OW", np.full(48, 100)).get_title()
        'Average travel time 29.41'
    """
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    network = load(network)
    links = network.graph.links
    delays = network.travel_times(flows)[links] - network.travel_times(0)[links]
    loads = np.broadcast_to(np.asarray(flows, float), network.tails.shape)[links]
    places = _laid_out(network) if positions is None else _placed(network, positions)
    ends = np.stack([places[network.tails[links]], places[network.heads[links]]], axis=1)
    along = ends[:, 1] - ends[:, 0]
    lengths = np.hypot(*along.T)
    right = along[:, ::-1] * (1, -1) / np.maximum(lengths, 1e-12)[:, None]
    few = len(places) <= _MOST_LABELS
    lines = LineCollection(
        list(ends + 0.04 * np.median(lengths) * right[:, None]),
        linewidths=0.3 + (4.5 if few else 2.5) * loads / (loads.max() or 1),
        array=delays,
        cmap="coolwarm",
    )
    ax = ax or Figure(figsize=(8, 6), layout="constrained").subplots()
    ax.add_collection(lines)
    ax.figure.colorbar(lines, ax=ax, label="Delay on the link", shrink=0.7)
    circle = {"boxstyle": "circle", "facecolor": "white", "edgecolor": "grey"}
    for node, (x, y) in zip(network.nodes if few else (), places, strict=False):
        ax.text(x, y, str(node), ha="center", va="center", bbox=circle, parse_math=False)
    ax.set(title=f"Average travel time {network.average_travel_time(flows):.4g}", aspect="equal")
    ax.autoscale()
    ax.set_axis_off()
    return ax


def _placed(network: Network, positions: Mapping[Hashable, Any]) -> np.ndarray:
    by_name = {str(node): place for node, place in positions.items()}
    if missing := [node for node in network.nodes if str(node) not in by_name]:
        raise InputError(f"positions lacks {len(missing)} of the nodes, such as {missing[0]!r}.")
    return np.array([by_name[str(node)] for node in network.nodes], float)


def _laid_out(network: Network) -> np.ndarray:
    """Pivot scaling (Brandes and Pich 2006) of the distances in links between nodes."""
    from scipy.sparse import coo_array, csgraph

    size = len(network.nodes)
    joined = coo_array((np.ones(len(network.tails)), (network.tails, network.heads)), (size, size))
    pivots = np.linspace(0, size - 1, min(size, _PIVOTS)).astype(int)
    apart = csgraph.dijkstra(joined.tocsr(), directed=False, unweighted=True, indices=pivots).T
    squares = np.minimum(apart, apart[np.isfinite(apart)].max() + 1) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    axes, spreads, _ = np.linalg.svd(squares, full_matrices=False)
    return axes[:, :2] * np.sqrt(spreads[:2])
