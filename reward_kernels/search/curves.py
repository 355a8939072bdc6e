"""Averages along a training run, over its episodes or, where its budget is in steps, its steps."""

import numpy as np

from reward_kernels.learners.run import Run


def curve(run: Run, values: np.ndarray, points: int) -> list[float]:
    """The mean of `values`, one per episode, in each of `points` equal parts of the run.

    The parts hold equal numbers of steps where `run.budget_unit` is "steps", and of episodes
    otherwise. The curve is empty if no episode has ended.
    """
    episodes = len(values)
    if not episodes:
        return []
    if run.budget_unit == "steps":
        return means_over_steps(run, values, np.linspace(0, 1, points + 1)).tolist()
    edges = np.arange(points + 1) * episodes // points
    low, high = np.minimum(edges[:-1], episodes - 1), np.maximum(edges[1:], edges[:-1] + 1)
    totals = np.append(0.0, values).cumsum()
    return ((totals[high] - totals[low]) / (high - low)).tolist()


def means_over_steps(run: Run, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean of `values` between each two `edges`, which are fractions of the run's steps.

    Each episode counts once, and is divided among the parts in which its steps lie. Weighting it
    by its length instead would undervalue a policy whose successes are quick. NaNs are left out.
    """
    steps = np.append(0, np.maximum(run.lengths, 1)).cumsum()
    known = ~np.isnan(values)
    totals, counts = (
        np.diff(np.interp(edges * steps[-1], steps, np.append(0.0, amounts).cumsum()))
        for amounts in (np.where(known, values, 0.0), known)
    )
    return np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0)
