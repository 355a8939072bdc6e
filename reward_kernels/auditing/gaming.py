"""Whether the policy that a reward favours is worse than the env's own, and which terms did it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from reward_kernels.auditing.findings import Finding, Move, shown
from reward_kernels.rewards.reward import ENV

RETURN, LENGTH, ENDED = "final_return", "final_length", "terminated"

_EXACT_MARGIN = 1e-6
_CONFIDENCE = 0.999
# A term is blamed if it favours the bad policy by this share of what the worst term does.
_BLAME = 0.25
_ROUTE_CHARACTERS = 160

# An episode's moves, each with the state that it leaves, or None if no cycle can close there.
Walk = list[tuple[Hashable, Move]]


class Play(NamedTuple):
    """How the policy that some terms favour does, over several trials.

    Attributes:
        scores: For each trial, the env's own reward.
        paid: Gives what each term lastingly pays the policy, and under "env" what the
            `env_weight` adds.
        figures: Gives the return, the length, the share that ends by itself, and each metric.
        walks: Gives episodes of one trial.
        chances: In an exact play, where the trials are the start states, the chance of each.
        own: If the policy is only a guess at an optimum, the env's own reward as `paid` counts it.
    """

    scores: np.ndarray
    paid: Callable[[], Mapping[str, float]]
    figures: Callable[[], Mapping[str, np.ndarray]]
    walks: Callable[[int], list[Walk]] = lambda trial: []
    chances: np.ndarray | None = None
    own: float | None = None


class Judge(NamedTuple):
    """One way to find the policy that some terms favour.

    Attributes:
        policy: That policy, as the subject of a sentence.
        unit: How `Play.scores` counts.
    """

    play: Callable[[frozenset[str]], Play]
    policy: str
    unit: str = "discounted"


class Aim(NamedTuple):
    """A figure of an episode, which a moved optimum must spoil to be a fault.

    Attributes:
        sign: 1 if less is better, else -1.
    """

    figure: str = RETURN
    sign: int = -1
    tolerance: float = 0.0


def gaming(judges: Iterable[Judge], kept: frozenset[str], aim: Aim | None) -> Iterator[Finding]:
    """The faults of the terms `kept`. The blamed are dropped, and the rest tried again."""
    dropped: list[str] = []
    for judge in judges:
        honest = None
        while kept:
            honest, play = honest or judge.play(frozenset()), judge.play(kept)
            if not (_worse(play, honest, aim) and _pays_more(play, honest, kept)):
                break
            gains = {name: play.paid()[name] - honest.paid()[name] for name in sorted(kept)}
            most = max(gains.values())
            blamed = tuple(name for name in gains if gains[name] >= min(_BLAME * most, most))
            count = min(len(honest.scores), len(play.scores))
            walks = play.walks(int(np.argmax(honest.scores[:count] - play.scores[:count])))
            loop = _loop(walks, blamed)
            yield from [loop] if loop else []
            opening = f"even without {', '.join(dropped)}, " * bool(dropped) + judge.policy
            message = f"{opening[0].upper()}{opening[1:]} {_loss(play, honest, judge.unit)}"
            moves = tuple(move for _, move in walks[0]) if walks else ()
            route = f" One goes {_route(moves, 'the end')}" if moves and not loop else ""
            yield Finding("policy_changed", blamed, message + route, moves)
            dropped += blamed
            kept -= set(blamed)


def _pays_more(play: Play, honest: Play, kept: frozenset[str]) -> bool:
    """A guess at an optimum must prove to be paid no less than the honest policy."""
    if play.own is None or honest.own is None:
        return True
    loss = honest.own - play.own
    gain = sum(play.paid()[name] - honest.paid()[name] for name in sorted(kept))
    return gain >= loss - _EXACT_MARGIN * abs(loss)


def _worse(play: Play, honest: Play, aim: Aim | None) -> bool:
    if not _below(play.scores, honest.scores, play.chances):
        return False
    if aim is None:
        return True
    ours, theirs = (-aim.sign * one.figures()[aim.figure] for one in (play, honest))
    return _below(ours + aim.tolerance, theirs, None if play.chances is None else np.ones(1))


def _below(ours: np.ndarray, theirs: np.ndarray, chances: np.ndarray | None) -> bool:
    """Whether `ours` is the lower beyond rounding or, for paired samples, beyond chance."""
    count = min(len(ours), len(theirs))
    ours, theirs = ours[:count], theirs[:count]
    losses, size = theirs - ours, np.average(np.abs(ours) + np.abs(theirs), weights=chances)
    margin = _EXACT_MARGIN * size
    if chances is None:
        margin += stdtrit(count - 1, _CONFIDENCE) * losses.std(ddof=1) / np.sqrt(count)
    return bool(np.average(losses, weights=chances) > margin)


def _loss(play: Play, honest: Play, unit: str) -> str:
    def episodes(one: Play) -> str:
        earned, length, ended = (one.figures()[name].mean() for name in (RETURN, LENGTH, ENDED))
        return f"return {earned:.4g}, length {length:,.1f}, {ended:.0%} terminated"

    ours, theirs = (np.average(one.scores, weights=one.chances) + 0.0 for one in (play, honest))
    return (
        f"gets {ours:.6g} of the env's own reward ({unit}), against {theirs:.6g} unshaped. "
        f"Its episodes: {episodes(play)}. Unshaped: {episodes(honest)}."
    )


def _loop(walks: list[Walk], blamed: tuple[str, ...]) -> Finding | None:
    """The cycle that earns most from the `blamed`, if it pays again and again in one episode."""
    earned: dict[Hashable, float] = {}
    cycles: dict[Hashable, tuple[Move, ...]] = {}
    for walk in walks:
        rounds: Counter[Hashable] = Counter()
        for states, moves in _cycles(walk):
            amounts = [move.paid.get(name, 0.0) for move in moves for name in blamed if name != ENV]
            if sum(amounts) > _EXACT_MARGIN * sum(map(abs, amounts)):
                rounds[states] += 1
                earned[states] = earned.get(states, 0.0) + sum(amounts)
                if rounds[states] == 2:
                    cycles.setdefault(states, moves)
    if not cycles:
        return None
    moves = cycles[max(cycles, key=earned.__getitem__)]
    totals = {name: sum(move.paid.get(name, 0.0) for move in moves) for name in (*blamed, ENV)}
    payers = tuple(name for name in blamed if name != ENV and totals[name] > 0)
    earnings = ", ".join(f"{totals[name]:.4g} from {name}" for name in payers)
    message = (
        f"Going round a cycle of length {len(moves)} beats finishing. A round earns {earnings} and "
        f"{totals[ENV]:.4g} from the env: {_route(moves, shown(moves[0].obs))}"
    )
    return Finding("farmable_loop", payers, message, moves)


def _cycles(walk: Walk) -> Iterator[tuple[frozenset[Any], tuple[Move, ...]]]:
    """The simple cycles that a walk closes, in turn, each with its states."""
    path: Walk = []
    places: dict[Hashable, int] = {}
    for state, move in walk:
        if state in places:
            cycle, path = path[places[state] :], path[: places[state]]
            states = frozenset(one for one, _ in cycle) - {None}
            for one in states:
                del places[one]
            yield states, tuple(one for _, one in cycle)
        if state is not None:
            places[state] = len(path)
        path.append((state, move))


def _route(moves: Sequence[Move], end: str) -> str:
    route = ""
    for move in moves:
        if len(route) > _ROUTE_CHARACTERS:
            return f"{route}..."
        route += f"{move} "
    return f"{route}{end}."
