"""A potential that is learned from successful episodes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Parameter, Tunable, check_count, check_number
from reward_kernels.core.rows import flatten_batch
from reward_kernels.rewards.potential import Potential
from reward_kernels.suggesting.network import Network, fitted

FEWEST_SUCCESSES = 4
# One episode in this many is held out of the fit.
HELD = 4


def fit_potential(
    successes: Iterable[Sequence[Any]],
    failures: Iterable[Sequence[Any]] = (),
    *,
    weight: Tunable = 1.0,
    offset: Tunable = 0.0,
    horizon: float | None = None,
    seed: int = 0,
) -> Potential:
    """Learns a potential from demonstrations: how near an observation is to success.

    A small network is fitted to ``exp(−steps left / horizon)`` in the successful episodes, and to 0
    in the failed ones. It reads only the observation, so it carries over to new layouts, and its
    weights are saved with the reward. Like any potential, it cannot change the optimal policy.

    Args:
        successes: At least four episodes that end in success, each a list of its observations.
        failures: Episodes that never succeed, such as those of random play. They teach it that
            observations off the demonstrated paths are far from success.
        weight: The potential's weight. The network's output is from 0 to 1.
        offset: The potential's offset.
        horizon: The steps over which the target falls by a factor of e. By default, the median
            length of the successes.
        seed: The seed of the fit.

    Returns:
        A `Potential`.

    Raises:
        InputError: If there are too few episodes, or their observations differ in size, never
            change, or are not finite numbers.

    Examples:
        >>> from reward_kernels import State
        >>> walks = [[[x, start] for x in range(start, 10)] for start in range(8)]
        >>> near = fit_potential(walks).fn
        >>> near(State([2, 1], {})) < near(State([5, 1], {})) < near(State([8, 1], {}))
        True
    """
    check_count("seed", seed, low=0)
    good, bad = _rows("successes", successes), _rows("failures", failures)
    if len(good) < FEWEST_SUCCESSES:
        raise InputError(f"successes needs at least {FEWEST_SUCCESSES} episodes, got {len(good)}.")
    if len(widths := {rows.shape[1] for rows in good + bad}) > 1:
        raise InputError(f"All observations must have the same size, got sizes {sorted(widths)}.")
    horizon = float(np.median([len(rows) for rows in good])) if horizon is None else horizon
    check_number("horizon", horizon, above=0)
    if isinstance(horizon, Parameter):
        raise InputError(f"horizon is never searched: give a number, not {horizon!r}.")
    left = [np.arange(len(rows))[::-1] for rows in good] + [np.full(len(x), np.inf) for x in bad]
    held = [np.full(len(x), i % HELD == 1) for one in (good, bad) for i, x in enumerate(one)]
    x, steps_left = np.concatenate(good + bad), np.concatenate(left)
    moves = [np.ptp(rows, axis=0).any() for rows in good if len(rows) > 1]
    if not any(moves or np.ptp(x, axis=0)):
        raise InputError(
            "The observations never change within a successful episode, so nothing tells how near "
            "success is. If the env reuses its observation array, record a copy at each step."
        )
    network, _ = nearness(range(x.shape[1]), x, steps_left, np.concatenate(held), horizon, seed)
    return Potential(network, weight, offset)


def nearness(
    entries: Sequence[int],
    x: np.ndarray,
    steps_left: np.ndarray,
    held: np.ndarray,
    horizon: float,
    seed: int,
) -> tuple[Network, float]:
    """`fitted` to the steps left until success. Near rows count as much in all as far ones."""
    is_near = steps_left <= 3 * horizon
    emphasis = 1 / np.where(is_near, is_near.sum(), max((~is_near).sum(), 1))
    return fitted(entries, x, np.exp(-steps_left / horizon), emphasis, held, seed)


def _rows(name: str, episodes: Iterable[Sequence[Any]]) -> list[np.ndarray]:
    """Each episode's flattened observations."""
    try:
        rows = [flatten_batch(_observations(episode)) for episode in episodes]
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} must list episodes, each a list of one or more observations of one space. "
            f"Reading them failed: {error}."
        ) from error
    if not all(np.isfinite(one).all() for one in rows):
        raise InputError(f"An observation in {name} has a NaN or infinite entry.")
    return rows


def _observations(episode: Sequence[Any]) -> list[Any]:
    """An episode as a list. Iterating over a dict or a text would give its keys or its letters."""
    if isinstance(episode, Mapping | str):
        raise TypeError(f"an episode is a {type(episode).__name__}")
    return list(episode)
