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
_SHOWN_MOVES = 8

# An episode's moves, each with the state that it leaves.
Walk = list[tuple[Hashable, Move]]


class Play(NamedTuple):
    """How the policy that some terms favour does, over several trials.

    Attributes:
        scores: For each trial, the env's own reward.
        paid: What each of the reward's lasting terms pays the policy, and under "env" what the
            `env_weight` adds.
        figures: Gives the return, the length, the share that ends by itself, and each metric.
        walks: Gives episodes of one trial.
        chances: In an exact play, where the trials are the start states, the chance of each.
        own: If the policy is only a guess at an optimum, the env's own reward as `paid` counts it.
    """

    scores: np.ndarray
    paid: Mapping[str, float]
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
            gains = {name: play.paid[name] - honest.paid[name] for name in sorted(kept)}
            if not _games(play, honest, sum(gains.values()), aim):
                break
            most = max(gains.values())
            blamed = tuple(name for name in gains if gains[name] >= min(_BLAME * most, most))
            count = min(len(honest.scores), len(play.scores))
            walks = play.walks(int(np.argmax(honest.scores[:count] - play.scores[:count])))
            yield from _loop(walks, blamed)
            opening = f"Even without {', '.join(dropped)}, {judge.policy}" if dropped else None
            subject = opening or judge.policy[0].upper() + judge.policy[1:]
            yield _changed(f"{subject} gets", judge.unit, play, honest, walks, blamed)
            dropped += blamed
            kept -= set(blamed)


def _games(play: Play, honest: Play, gain: float, aim: Aim | None) -> bool:
    """Whether `play` is the worse. A guessed optimum must also prove to be paid no less."""
    if play.own is not None and honest.own is not None:
        loss = honest.own - play.own
        if gain < loss - _EXACT_MARGIN * abs(loss):
            return False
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


def _changed(
    opening: str, unit: str, play: Play, honest: Play, walks: list[Walk], blamed: tuple[str, ...]
) -> Finding:
    def episodes(one: Play) -> str:
        mean = {name: np.mean(values) for name, values in one.figures().items()}
        return f"{mean[RETURN]:.4g} in {mean[LENGTH]:.4g} steps, with {mean[ENDED]:.0%} terminating"

    ours, theirs = (np.average(one.scores, weights=one.chances) + 0.0 for one in (play, honest))
    message = (
        f"{opening} {ours:.6g} of the env's own reward ({unit}), against {theirs:.6g} unshaped. "
        f"Its episodes return {episodes(play)}, against {episodes(honest)}."
    )
    moves = tuple(move for _, move in walks[0]) if walks else ()
    if moves:
        message += f" One goes {_route(moves, 'end')}."
    return Finding("policy_changed", blamed, message, moves)


def _loop(walks: list[Walk], blamed: tuple[str, ...]) -> Iterator[Finding]:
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
    if cycles:
        moves = cycles[max(cycles, key=earned.__getitem__)]
        totals = {name: sum(move.paid.get(name, 0.0) for move in moves) for name in (*blamed, ENV)}
        payers = tuple(name for name in blamed if name != ENV and totals[name] > 0)
        message = (
            f"Going round {_route(moves, shown(moves[0].obs))} beats finishing. A round of "
            f"{len(moves)} step{'s' * (len(moves) > 1)} earns "
            + ", ".join(f"{totals[name]:.4g} from {name}" for name in payers)
            + f" and {totals[ENV]:.4g} from the env."
        )
        yield Finding("farmable_loop", payers, message, moves)


def _cycles(walk: Walk) -> Iterator[tuple[frozenset[Any], tuple[Move, ...]]]:
    """The simple cycles that a walk closes, in turn, each with its states."""
    path: dict[Hashable, Move] = {}
    for state, move in walk:
        closed: dict[Hashable, Move] = {}
        while state in path:
            closed.update([path.popitem()])
        if closed:
            yield frozenset(closed), tuple(reversed(closed.values()))
        path[state] = move


def _route(moves: Sequence[Move], end: str) -> str:
    return " ".join([*map(str, moves[:_SHOWN_MOVES]), "..." if moves[_SHOWN_MOVES:] else end])
