"""Markdown tables, printed row by row as the results come in."""

import numpy as np

from reward_kernels.search.ranking import Score


def print_header(columns):
    """Begin a table. `columns` has the titles, with " | " between them."""
    print(f"| {columns} |\n|{'---|' * (columns.count('|') + 1)}", flush=True)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def plus_minus(score, digits=3, unit=1):
    """A score's mean and the half-width of its 95% confidence interval, in `unit`s."""
    return f"{score.mean / unit:,.{digits}f} ± {(score.high - score.mean) / unit:,.{digits}f}"


def interval(samples, digits=3):
    """`plus_minus` of the samples' mean."""
    return plus_minus(Score.of(np.asarray(samples, dtype=float)), digits)
