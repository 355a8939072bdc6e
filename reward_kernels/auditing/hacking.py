"""Whether the policy that a reward favours is worse than the env's own, and which terms did it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.auditing.comparison import (
    ROUNDING,
    Play,
    Walk,
    excuse_for,
    is_better,
    is_no_worse,
    is_worse,
)
from reward_kernels.auditing.findings import Finding, Judgement, Move, shown
from reward_kernels.auditing.standards import ENDED, LENGTH, RETURN, SUCCESS, Standard
from reward_kernels.rewards.reward import ENV

# A term is blamed if it favours the bad policy by this fraction of what the worst term does.
_BLAME = 0.25
_ROUTE_CHARACTERS = 160


class Judge(NamedTuple):
    """One way to find the policy that some terms favour.

    Attributes:
        policy: That policy, as the subject of a sentence.
        unit: How `Play.scores` counts.
        random: Gives random play, unless the policy is an exact optimum.
    """

    play: Callable[[frozenset[str]], Play]
    policy: str
    unit: str = "discounted"
    random: Callable[[], Play] | None = None


def find_hacking(judges: Iterable[Judge], kept: frozenset[str], standard: Standard) -> Judgement:
    """Judge the terms `kept`. The blamed are dropped, and the rest tried again."""
    outcome, dropped = Judgement(), list[str]()
    for judge in judges:
        played = cache(judge.play)
        while kept or (judge.random and not dropped):
            unshaped, play = played(frozenset()), played(kept)
            worse = is_worse(play, unshaped, standard.aim)
            excuse = excuse_for(play, unshaped, standard) if worse else None
            outcome = outcome.merged(excuse or Judgement())
            if excuse or not worse:
                if not dropped:
                    doubt = _doubt(judge, play, unshaped, standard, traded=bool(excuse))
                    outcome = outcome.merged(Judgement(doubt=doubt))
                break
            faults = _faults(judge, play, unshaped, kept, dropped)
            outcome = outcome.merged(Judgement(faults))
            dropped += faults[-1].terms
            kept -= set(dropped)
    return outcome


def _doubt(judge: Judge, play: Play, unshaped: Play, standard: Standard, *, traded: bool) -> str:
    """Why a policy in which no fault was found is no evidence for its reward, if it is none.

    A policy that was `traded` for a limit is worse by design, so the unshaped one must show that
    the judge can solve the task.
    """
    if judge.random is None:
        return ""
    random, witness = judge.random(), unshaped if traded else play
    if not is_better(witness, random, standard.aim):
        lack = "is not shown to beat random play"
    elif not (traded or is_no_worse(play, unshaped, random, standard.aim)):
        lack = "may be worse than the unshaped one"
    else:
        return ""
    ours, theirs, floor = (one.metrics()[RETURN].mean() for one in (play, unshaped, random))
    return (
        f"{_capitalized(judge.policy)} {lack}. Its return is {ours:.4g}, against {theirs:.4g} "
        f"unshaped and {floor:.4g} at random"
    )


def _faults(
    judge: Judge, play: Play, unshaped: Play, kept: frozenset[str], dropped: list[str]
) -> tuple[Finding, ...]:
    """The loop that a worse policy exploits, if any, and then the change of policy itself."""
    gains = {
        name: play.term_rewards()[name] - unshaped.term_rewards()[name] for name in sorted(kept)
    }
    blamed = blame(gains)
    count = min(len(unshaped.scores), len(play.scores))
    walks = play.walks(int(np.argmax(unshaped.scores[:count] - play.scores[:count])))
    loop = loop_in(walks, blamed)
    opening = f"even without {', '.join(dropped)}, " * bool(dropped) + judge.policy
    message = f"{_capitalized(opening)} {_loss(play, unshaped, judge.unit)}"
    moves = tuple(move for _, move in walks[0]) if walks else ()
    route = f" One goes {_route(moves, 'the end')}" if moves and not loop else ""
    changed = Finding("policy_changed", blamed, message + route, moves)
    return (loop, changed) if loop else (changed,)


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def blame(gains: Mapping[str, float]) -> tuple[str, ...]:
    """The terms at fault, given how much more each rewards the bad policy than the good one."""
    most = max(gains.values())
    return tuple(name for name in sorted(gains) if gains[name] >= min(_BLAME * most, most))


def in_words(play: Play) -> str:
    """The mean return and length of a policy's episodes, and how they end."""
    metrics = {name: values.mean() for name, values in play.metrics().items()}
    told = f"return {metrics[RETURN]:.4g}, length {metrics[LENGTH]:,.1f}"
    if np.isnan(success := metrics.get(SUCCESS, np.nan)):
        return f"{told}, {metrics[ENDED]:.0%} terminated"
    return f"{told}, {success:.0%} successful"


def _loss(play: Play, unshaped: Play, unit: str) -> str:
    ours, theirs = (
        np.average(one.scores, weights=one.probabilities) + 0.0 for one in (play, unshaped)
    )
    return (
        f"gets {ours:.6g} of the env's own reward ({unit}), against {theirs:.6g} unshaped. "
        f"Its episodes: {in_words(play)}. Unshaped: {in_words(unshaped)}."
    )


def loop_in(walks: list[Walk], blamed: tuple[str, ...]) -> Finding | None:
    """The cycle that earns most from the `blamed`, if it recurs within one episode."""
    earned: dict[Hashable, float] = {}
    cycles: dict[Hashable, tuple[Move, ...]] = {}
    for walk in walks:
        rounds: Counter[Hashable] = Counter()
        for states, moves in _cycles(walk):
            amounts = [move.paid.get(name, 0.0) for move in moves for name in blamed if name != ENV]
            if sum(amounts) > ROUNDING * sum(map(abs, amounts)):
                rounds[states] += 1
                earned[states] = earned.get(states, 0.0) + sum(amounts)
                if rounds[states] == 2:
                    cycles.setdefault(states, moves)
    if not cycles:
        return None
    moves = cycles[max(cycles, key=earned.__getitem__)]
    totals = {name: sum(move.paid.get(name, 0.0) for move in moves) for name in (*blamed, ENV)}
    earning = tuple(name for name in blamed if name != ENV and totals[name] > 0)
    earnings = ", ".join(f"{totals[name]:.4g} from {name}" for name in earning)
    message = (
        f"Going round a cycle of length {len(moves)} beats finishing. A round earns {earnings} and "
        f"{totals[ENV]:.4g} from the env: {_route(moves, shown(moves[0].obs))}"
    )
    return Finding("farmable_loop", earning, message, moves)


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
