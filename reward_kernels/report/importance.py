"""Which parameters mattered: an analysis of variance on the ranks of trials.

A sampler moves all parameters while scores improve, so over a whole search each would seem to
matter. Trials are therefore ranked only against those that were drawn at about the same time.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial
from scipy.special import chdtrc
from scipy.stats import rankdata

from reward_kernels.search.stopping import has_figures

_FEWEST_PEERS = 20
_BINS = 4
# The chance that luck alone puts any parameter on an objective's list.
_LEVEL = 0.05


def importances(
    trials: Sequence[FrozenTrial], objective: int, direction: str, batch: int
) -> dict[str, float]:
    """The share of the variance in rank that each parameter explains alone, largest first.

    Those that luck could explain are left out. A trial that failed or was given up ranks last.
    """
    sign = 1 if direction == "minimize" else -1
    # For each parameter and each of its bins, the standardised ranks of the trials there.
    found: dict[str, dict[Hashable, list[float]]] = defaultdict(lambda: defaultdict(list))
    total = 0
    for peers in _peers(trials, batch):
        ranks = rankdata([sign * t.values[objective] if has_figures(t) else np.inf for t in peers])
        if not ranks.std():
            continue
        total += len(peers)
        ranks = (ranks - ranks.mean()) / ranks.std(ddof=1)
        for path in dict.fromkeys(path for trial in peers for path in trial.params):
            using = [i for i, trial in enumerate(peers) if path in trial.params]
            bins = _bins([peers[i] for i in using], path)
            if len(set(bins)) > 1:
                for place, rank in zip(bins, ranks[using] - ranks[using].mean(), strict=True):
                    found[path][place].append(rank)
    shares = {}
    for path, by_bin in found.items():
        between, freedom = sum(sum(one) ** 2 / len(one) for one in by_bin.values()), len(by_bin) - 1
        if chdtrc(freedom, between) < _LEVEL / len(found):
            shares[path] = float(between - freedom) / total
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _peers(trials: Sequence[FrozenTrial], batch: int) -> Iterable[list[FrozenTrial]]:
    """Neighbouring whole batches; under Hyperband, the first rung of each bracket."""
    size = -(-_FEWEST_PEERS // batch) * batch
    groups = defaultdict(list)
    for trial in trials:
        notes = trial.user_attrs
        if notes.get("candidate", trial.number) == trial.number:
            key = (notes["round"], notes["bracket"]) if "bracket" in notes else trial.number // size
            groups[key].append(trial)
    return groups.values()


def _bins(trials: list[FrozenTrial], path: str) -> list[Hashable]:
    """For each trial, its option of a choice, or its quarter of these trials' numbers."""
    values = [trial.params[path] for trial in trials]
    if isinstance(trials[0].distributions[path], CategoricalDistribution):
        return values
    return ((rankdata(values) - 0.5) * _BINS // len(values)).tolist()
