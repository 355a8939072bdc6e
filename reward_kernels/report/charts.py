"""The report's pictures, each as a data URL."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator
from numpy.typing import ArrayLike

from reward_kernels.kernels import Kernel

_BEST, _BASELINE, _FRONT, _TRIAL, _PARTIAL = "#0b6bcb", "#c2570c", "#1f2933", "#7b8794", "#d0d7de"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "reward-kernels",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["Helvetica Neue", "Arial", "DejaVu Sans"],
    "axes.edgecolor": "#9aa5b1",
    **dict.fromkeys(["axes.labelcolor", "xtick.color", "ytick.color"], "#59636e"),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#edf0f3",
    "legend.frameon": False,
    "legend.columnspacing": 1,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.4,
}


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    """The report's style, whatever the user's own is."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # Text stays text, for the browser to draw in a font that has these glyphs.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def learning_curves(curves: Mapping[str, Any], label: str, start: float = 0.0) -> str:
    """The curves of "Baseline" and perhaps "Best", from the fraction `start` of training."""
    axes, means = _axes("training (%)", label), []
    for name, points in curves.items():
        fractions = (np.arange(len(points)) + 0.5) / len(points)
        shown = fractions > start
        means += _band(axes, name, 100 * fractions[shown], np.array(points)[shown])
    _choose_scale(axes, means)
    return _svg(axes)


def objective_curves(curves: Mapping[str, Any], label: str) -> str:
    """An objective of "Baseline" and perhaps "Best", from pairs of env steps and a score."""
    axes = _axes("env steps", label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    for name, points in curves.items():
        _band(axes, name, *zip(*points, strict=True))
    return _svg(axes)


def _band(axes: Axes, name: str, x: ArrayLike, scores: ArrayLike) -> list[float]:
    """Draw means with their confidence intervals, and return the means."""
    mean, low, high = np.transpose(scores)
    colour, dashes = (_BEST, "-") if name == "Best" else (_BASELINE, "--")
    axes.plot(x, mean, dashes, marker="." if len(mean) < 10 else "", color=colour, label=name)
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    return mean.tolist()


def front(groups: Mapping[str, Sequence[Any]], names: Sequence[str]) -> str:
    """Plots candidates, grouped by role, on two objectives with their confidence intervals."""
    axes = _axes(*names)
    looks = {"Front": (_FRONT, "o", 4), "Baseline": (_BASELINE, "s", 7), "Best": (_BEST, "*", 13)}
    for role, candidates in groups.items():
        colour, marker, size = looks[role]
        x, y = ([one["scores"][name] for one in candidates] for name in names)
        axes.errorbar(
            [score["mean"] for score in x],
            [score["mean"] for score in y],
            xerr=[score["high"] - score["mean"] for score in x],
            yerr=[score["high"] - score["mean"] for score in y],
            fmt=marker,
            color=colour,
            markersize=size,
            elinewidth=0.8,
            label=role,
        )
    return _svg(axes)


def history(
    whole: Mapping[int, float], partial: Mapping[int, float], name: str, direction: str
) -> str:
    """Plots each trial's score on one objective, and the best fully trained score so far."""
    axes = _axes("trial", name)
    many = len(whole) + len(partial) > 300
    look: Any = {"ms": 3 if many else 6, "rasterized": many}
    for label, dots, colour in (("Partly trained", partial, _PARTIAL), ("Trial", whole, _TRIAL)):
        if dots:
            axes.plot(list(dots), list(dots.values()), ".", color=colour, label=label, **look)
    if values := list(whole.values()):
        record = (np.minimum if direction == "minimize" else np.maximum).accumulate(values)
        axes.step(list(whole), record, where="post", color=_BEST, label="Best so far")
        _choose_scale(axes, values)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _svg(axes)


def kernel(shown: Kernel) -> str:
    """The kernel's own plot."""
    from matplotlib import pyplot

    with pyplot.ioff():
        figure = shown.plot()
    try:
        figure.suptitle("").set_in_layout(False)
        figure.set_size_inches(figure.get_size_inches() * 0.65)
        for axes in figure.axes:
            axes.grid(visible=False)
        return _url(figure, "png", "image/png")
    finally:
        pyplot.close(figure)


def _axes(x_label: str, y_label: str) -> Axes:
    """Axes that are narrow enough to read on a phone."""
    axes = Figure(figsize=(4.4, 3.0), layout="constrained").subplots()
    axes.set(xlabel=_printable(x_label), ylabel=_printable(y_label))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    return axes


def _choose_scale(axes: Axes, values: Sequence[float]) -> None:
    """Switches to a log scale if a few large values would flatten all the others."""
    if min(values) > 0 and 8 * np.median(values) < max(values):
        axes.set_yscale("log")
        axes.set_ylim(bottom=0.8 * min(values))
        axes.yaxis.set_major_formatter("{x:g}")
        if max(values) < 200 * min(values):
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.minorticks_off()


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _svg(axes: Axes) -> str:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.6)
    return _url(axes.figure, "svg", "image/svg+xml", metadata={"Date": None})


def _url(figure: Any, kind: str, media_type: str, **options: Any) -> str:
    figure.savefig(image := io.BytesIO(), format=kind, dpi=160, **options)
    return data_url(image.getvalue(), media_type)


def data_url(data: bytes, media_type: str) -> str:
    """A file's content, for a page that needs no other file."""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
