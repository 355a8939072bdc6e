"""Saying what shaped policies do, beside unshaped ones."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from reward_kernels.auditing.episodes import Episode
from reward_kernels.auditing.findings import shown
from reward_kernels.rewards.steps import as_key

# A difference is told from this fraction of the steps, or from this many standard deviations.
_FRACTION, _DEVIATIONS = 0.2, 0.5
_WIDEST = 256


def differences(shaped: Sequence[Episode], unshaped: Sequence[Episode]) -> str:
    """Sentences on the action and the observation in which the scored agents differ most."""
    ours, theirs = _steps(shaped), _steps(unshaped)
    told = [
        _commonest(ours["action"], theirs["action"]),
        *(_furthest(name, ours[name], theirs[name]) for name in ("action", "obs")),
    ]
    return " ".join(filter(None, told))


def _steps(episodes: Sequence[Episode]) -> dict[str, list[Any]]:
    steps = [
        (one, agent) for episode in episodes for one in episode.rounds for agent in one.rewards
    ]
    return {
        "action": [one.actions[agent] for one, agent in steps],
        "obs": [one.observations[agent] for one, agent in steps],
    }


def _commonest(ours: list[Any], theirs: list[Any]) -> str:
    """The action that the shaped policies take most often beyond the unshaped ones."""
    if not (ours and theirs):
        return ""
    counts, others = Counter(map(as_key, ours)), Counter(map(as_key, theirs))
    action = max(counts, key=lambda one: counts[one] / len(ours) - others[one] / len(theirs))
    fraction, other = counts[action] / len(ours), others[action] / len(theirs)
    if fraction - other < _FRACTION:
        return ""
    return f"They take action {shown(action)} in {fraction:.0%} of steps, against {other:.0%}."


def _furthest(name: str, ours: list[Any], theirs: list[Any]) -> str:
    """The continuous entry whose value or whose size differs most, in standard deviations."""
    shaped, unshaped = _columns(name, ours), _columns(name, theirs)
    gaps = [
        (abs(values.mean() - others.mean()) / spread, label, values.mean(), others.mean())
        for label, values in shaped.items()
        if (others := unshaped.get(label)) is not None
        and (spread := np.concatenate([values, others]).std()) > 0
    ]
    gap, label, mean, other = max(gaps, default=(0, "", 0, 0))
    return f"Their {label} averages {mean:.3g}, against {other:.3g}." * bool(gap >= _DEVIATIONS)


def _columns(name: str, items: list[Any]) -> dict[str, np.ndarray]:
    """Each entry of the float vectors in `items`, and its absolute value, by a label."""
    rows = defaultdict(list)
    for item in items:
        for label, vector in _vectors(name, item):
            rows[label, len(vector)].append(vector)
    columns = {
        f"{label}[{index}]": column
        for (label, _), vectors in rows.items()
        for index, column in enumerate(np.array(vectors, float).T)
    }
    return columns | {f"|{label}|": np.abs(one) for label, one in columns.items() if one.min() < 0}


def _vectors(label: str, item: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(item, Mapping):
        for key, part in item.items():
            yield from _vectors(f"{label}[{key!r}]", part)
    elif isinstance(item, np.ndarray) and item.dtype.kind == "f" and item.ndim == 1:
        yield from [(label, item)] * (item.size <= _WIDEST)
