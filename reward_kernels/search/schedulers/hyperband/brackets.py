"""How a budget of whole training runs is divided into Hyperband's brackets (Li et al. 2018)."""

import math
from typing import NamedTuple

# Paused runs are held in memory, so a larger budget repeats brackets instead of widening them.
_WIDEST = 81


class Rung(NamedTuple):
    """`count` candidates, each trained up to the fraction `until` of its training run."""

    count: int  # type: ignore[assignment]
    until: float


Bracket = list[Rung]


def bracket(candidates: int, halvings: int, top: float, eta: int) -> Bracket:
    """Successive halving: each rung keeps one in `eta`, and trains it `eta` times as far."""
    return [Rung(candidates // eta**i, top / eta ** (halvings - i)) for i in range(halvings + 1)]


def cost(rungs: Bracket) -> float:
    """The training runs that a bracket trains, where promoted runs go on from their pause."""
    starts = [0.0, *(rung.until for rung in rungs)]
    return sum(
        rung.count * (rung.until - start) for rung, start in zip(rungs, starts, strict=False)
    )


def smallest(rungs: int, top: float, eta: int) -> float:
    """The cost of the smallest bracket that has all the rungs."""
    return cost(bracket(eta ** (rungs - 1), rungs - 1, top, eta))


def one_round(budget: float, rungs: int, brackets: int, top: float, eta: int) -> list[Bracket]:
    """Brackets with equal parts of `budget`, from the one that starts most candidates.

    Where the budget does not reach, the last are left out.
    """
    affordable = min(brackets, max(int(budget / smallest(rungs, top, eta)), 1))
    widest = budget / affordable / smallest(rungs, top, eta) * eta ** (rungs - 1)
    depths = [rungs - 1 - i for i in range(affordable)] * math.ceil(widest / _WIDEST)
    planned = []
    for place, halvings in enumerate(depths):
        allowance = budget / (len(depths) - place) + 1e-9
        candidates = eta**halvings
        while cost(bracket(candidates + 1, halvings, top, eta)) <= allowance:
            candidates += 1
        planned.append(bracket(candidates, halvings, top, eta))
        budget -= cost(planned[-1])
    return planned
