"""Pictures of kernels."""

import textwrap
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from reward_kernels.rewards.term import Function

_SLICES = 6

Values = Callable[[np.ndarray], np.ndarray]


def plot(kernel: Any, held: Mapping[Function, Any] | None, agent: Hashable) -> Figure:
    """Draw `kernel` over its first position's box, or over the joint-action axis."""
    values = partial(kernel.over, held=held, agent=agent)
    role, reader, owner = next(r for r in kernel.readers() if r[0] in ("position", "joint"))
    if role == "joint":
        figure = _curve(values, np.linspace(0, 1, 257), f"joint action, as {reader!r}")
    else:
        ticks = [_ticks(*ends) for ends in zip(*owner.position.corners, strict=True)]
        figure = _maps(values, ticks) if ticks[1:] else _curve(values, ticks[0], "position")
    figure.suptitle(textwrap.fill(repr(kernel), 90, max_lines=3), fontsize=8, parse_math=False)
    return figure


def _ticks(low: float, high: float) -> np.ndarray:
    """Each cell of a side that looks like a grid's, or else an even sample."""
    is_grid = low == 0 and high.is_integer() and 2 <= high <= 128
    return np.linspace(low, high, int(high) + 1 if is_grid else 65)


def _curve(values: Values, points: np.ndarray, label: str) -> Figure:
    figure, axes = plt.subplots(layout="constrained")
    axes.plot(points, values(points))
    axes.set_xlabel(label, parse_math=False)
    axes.set_ylabel("kernel")
    return figure


def _maps(values: Values, ticks: list[np.ndarray]) -> Figure:
    """Heat maps of the last two coordinates: one, or slices along the first coordinate."""
    *outer, rows, columns = ticks
    heights = [
        np.unique(side[np.linspace(0, len(side) - 1, _SLICES, dtype=int)]) for side in outer[:1]
    ]
    middles = [side[[len(side) // 2]] for side in outer[1:]]
    points = np.stack(np.meshgrid(*heights, *middles, rows, columns, indexing="ij"), axis=-1)
    layers = values(points.reshape(-1, len(ticks))).reshape(-1, len(rows), len(columns))
    size = (max(6.4, 2.4 * len(layers)), 3.2 if outer else 4.8)
    figure, panels = plt.subplots(1, len(layers), squeeze=False, figsize=size, layout="constrained")
    for index, (axes, layer) in enumerate(zip(panels[0], layers, strict=True)):
        mesh = axes.pcolormesh(columns, rows, layer, vmin=layers.min(), vmax=layers.max())
        axes.invert_yaxis()
        axes.set_xlabel(f"coordinate {len(ticks) - 1}")
        if outer:
            axes.set_title(f"coordinate 0 = {heights[0][index]:g}", fontsize=9)
    panels[0, 0].set_ylabel(f"coordinate {len(ticks) - 2}")
    figure.colorbar(mesh, ax=panels[0].tolist())
    return figure
