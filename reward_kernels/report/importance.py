"""Which parameters mattered: an analysis of variance on the ranks of trials.

A sampler moves all parameters while scores improve, so over a whole search each would seem to
matter. Trials are therefore ranked only against those that were drawn at about the same time.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from reward_kernels.search.trials import Trial

_FEWEST_PEERS = 20
_BINS = 4
# The probability that noise alone puts any parameter on an objective's list.
_LEVEL = 0.05


def importances(
    trials: Sequence[Trial],
    objective: int,
    direction: str,
    batch: int,
    choices: Container[str] = (),
) -> dict[str, float]:
    """The fraction of the variance in rank that each parameter explains alone, largest first.

    Parameters whose effect is not significant are left out. A trial that failed or was pruned ranks
    last. `choices` are compared by option, and numbers by quartile.
    """
    sign = 1 if direction == "minimize" else -1
    # For each parameter and each of its bins, the standardised ranks of the trials there.
    found: dict[str, dict[Hashable, list[float]]] = defaultdict(lambda: defaultdict(list))
    total = 0
    for peers in _peers(trials, batch):
        ranks = rankdata([sign * t.values[objective] if t.is_scored else np.inf for t in peers])
        if not ranks.std():
            continue
        total += len(peers)
        ranks = (ranks - ranks.mean()) / ranks.std(ddof=1)
        for path in dict.fromkeys(path for trial in peers for path in trial.params):
            using = [i for i, trial in enumerate(peers) if path in trial.params]
            values: list[Any] = [peers[i].params[path] for i in using]
            bins = values if path in choices else (rankdata(values) - 0.5) * _BINS // len(values)
            if len(set(bins)) > 1:
                for place, rank in zip(bins, ranks[using] - ranks[using].mean(), strict=True):
                    found[path][place].append(rank)
    fractions = {}
    for path, by_bin in found.items():
        between, freedom = sum(sum(one) ** 2 / len(one) for one in by_bin.values()), len(by_bin) - 1
        if chdtrc(freedom, between) < _LEVEL / len(found):
            fractions[path] = float(between - freedom) / total
    return dict(sorted(fractions.items(), key=lambda item: -item[1]))


def _peers(trials: Sequence[Trial], batch: int) -> Iterable[list[Trial]]:
    """Neighbouring whole batches; under Hyperband, the first rung of each bracket."""
    size = -(-_FEWEST_PEERS // batch) * batch
    groups = defaultdict(list)
    for trial in trials:
        if trial.candidate in (None, trial.number):
            lineage = trial.lineage
            key = (lineage.round, lineage.bracket) if lineage else trial.number // size
            groups[key].append(trial)
    return groups.values()
