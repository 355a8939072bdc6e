"""The distance to a goal env's goal, around the obstacles that exploring has met."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_number
from reward_kernels.core.rows import flatten, flatten_columns
from reward_kernels.core.values import Value
from reward_kernels.rewards.steps import State
from reward_kernels.suggesting.candidate_term import rounded

# The keys of a goal env's observation, as in Gymnasium-Robotics and SB3's hindsight replay.
GOAL_KEYS = ("achieved_goal", "desired_goal")
# A map has this many landmarks, which are too few for goals of more entries than the second.
_LANDMARKS, _MAPPED_ENTRIES = 64, 3
# Even in the open, a way over landmarks is up to this factor longer than the straight line.
_ZIGZAG = 1.2
# A map is kept if its detours add this fraction to the mean distance between landmarks.
_LEAST_DETOUR = 0.03
# A point is shared among the landmarks within about this fraction of a link's length.
_BLUR = 0.4


class GoalDistance(Value, stored_as="suggesting.GoalDistance"):
    """A function of a goal env's state: how far its `achieved_goal` is from its `desired_goal`.

    That is the Euclidean distance, plus the detour that a map shows between the landmarks near
    the two. A detour is what the shortest way over the links adds to 1.2 times the straight line.
    Landmarks with no way between them have none.

    Args:
        scale: What the distance is divided by.
        landmarks: The map's points, each with as many entries as a goal. By default, no map.
        links: Pairs of indices of the landmarks between which nothing stands.

    Raises:
        InputError: If `scale` is not positive, or the links do not join two distinct landmarks.

    Examples:
        >>> state = State({"achieved_goal": (0, 0), "desired_goal": (0, 5)}, {})
        >>> float(GoalDistance(10)(state))
        0.5
        >>> corners = [(0, 0), (5, 0), (5, 5), (0, 5)]  # Three sides of a square.
        >>> round(float(GoalDistance(1, corners, [(0, 1), (1, 2), (2, 3)])(state)))
        13
    """

    reads = State
    batched = True

    scale: float = 1.0
    landmarks: tuple[tuple[float, ...], ...] = ()
    links: tuple[tuple[int, int], ...] = ()

    def check(self) -> None:
        check_number("scale", self.scale, above=0)
        if not (self.landmarks or self.links):
            return
        try:
            lengths = self._link_lengths
            is_map = np.min(self.links) >= 0 and lengths.all() and np.isfinite(self._points).all()
        except (IndexError, TypeError, ValueError):
            is_map = False
        if not is_map:
            raise InputError(
                "landmarks must be points of one size, and links must be pairs of indices, each "
                "of two distinct landmarks."
            )

    @cached_property
    def _points(self) -> np.ndarray:
        return np.array(self.landmarks, float)

    @cached_property
    def _straight(self) -> np.ndarray:
        return np.linalg.norm(self._points[:, None] - self._points, axis=2)

    @cached_property
    def _link_lengths(self) -> np.ndarray:
        starts, ends = np.transpose(self.links)
        return self._straight[starts, ends]

    @cached_property
    def _detours(self) -> np.ndarray:
        from scipy.sparse.csgraph import shortest_path

        graph = np.zeros_like(self._straight)
        graph[tuple(np.transpose(self.links))] = self._link_lengths
        excess = shortest_path(graph, directed=False) - _ZIGZAG * self._straight
        return np.where(np.isfinite(excess), excess.clip(0), 0)

    @cached_property
    def _closeness(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centre, slopes and offsets of −|x − landmark|² / 2σ², less what all have alike."""
        centre = self._points.mean(axis=0)
        points, variance = self._points - centre, (_BLUR * np.median(self._link_lengths)) ** 2
        return centre, points.T / variance, np.square(points).sum(axis=1) / 2 / variance

    def __call__(self, state: State) -> Any:
        rows = flatten_columns if state.is_batch else flatten
        ends = np.array([rows(state.obs[key], float) for key in GOAL_KEYS])
        distance = np.sqrt(np.square(ends[0] - ends[1]).sum(axis=-1))
        return (distance + self._detour(ends) if self.links else distance) / self.scale

    def _detour(self, ends: np.ndarray) -> Any:
        """The mean detour between the landmarks near each end, which changes smoothly with both."""
        centre, slopes, offsets = self._closeness
        logits = (ends - centre) @ slopes - offsets
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        here, there = weights / weights.sum(axis=-1, keepdims=True)
        return (here @ self._detours * there).sum(axis=-1)

    def __repr__(self) -> str:
        mapped = f", <{len(self.landmarks)} landmarks>" if self.landmarks else ""
        return f"GoalDistance({self.scale}{mapped})"


def goals_in(obs: Any) -> np.ndarray | None:
    """The achieved and the desired goal, if an observation has both as points of one size."""
    if not isinstance(obs, Mapping) or not all(key in obs for key in GOAL_KEYS):
        return None
    if any(isinstance(obs[key], str | Integral) for key in GOAL_KEYS):  # These are labels.
        return None
    achieved, desired = (flatten(obs[key], float) for key in GOAL_KEYS)
    return np.array([achieved, desired]) if len(achieved) == len(desired) else None


def mapped_distance(before: np.ndarray, after: np.ndarray) -> GoalDistance | None:
    """The distance for these steps, from 0 to about 1. None if the goal was always equally far.

    Args:
        before, after: For each step, the goals that `goals_in` read before it and after it.
    """
    straight = np.linalg.norm(before[:, 0] - before[:, 1], axis=1)
    if not np.ptp(straight):
        return None
    if before.shape[2] <= _MAPPED_ENTRIES and (mapped := _map_of(before[:, 0], after[:, 0])):
        detours = mapped._detours
        if detours.mean() > _LEAST_DETOUR * mapped._straight.mean():
            longest = max((mapped._straight + detours).max(), straight.max())
            return mapped.replace(scale=rounded(longest))
    return GoalDistance(rounded(straight.max()))


def _map_of(starts: np.ndarray, ends: np.ndarray) -> GoalDistance | None:
    """Landmarks by k-means, linked wherever a step led from near one to near the other."""
    from scipy.cluster.vq import kmeans2, vq

    places = np.unique(starts, axis=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        points, _ = kmeans2(places, min(_LANDMARKS, len(places)), minit="++", rng=0)
    decimals = 3 - int(np.floor(np.log10(np.ptp(places, axis=0).max() or 1)))
    points = np.unique(points.round(decimals), axis=0)
    moves = np.sort([vq(one, points)[0] for one in (starts, ends)], axis=0).T
    links = np.unique(moves[moves[:, 0] < moves[:, 1]], axis=0)
    return GoalDistance(1.0, points.tolist(), links.tolist()) if len(links) else None
