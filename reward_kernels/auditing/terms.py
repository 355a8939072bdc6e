"""Terms one by one: which can move an optimum, and which are dead, dominant or not finite."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping

from reward_kernels.auditing.findings import Finding, Move, shown
from reward_kernels.core.errors import NotFiniteError, TermError
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.rewards.term import Term

THEOREM = "Potentials and terms that fade out keep optimal policies (Ng, Harada and Russell 1999)"

_DOMINANT = 10


class NonFinite(Exception):
    """A term, or the env, returns NaN or an infinity."""

    def __init__(self, name: str, cause: str, move: Move | None) -> None:
        where = (
            f" It came at {shown(move.obs)}, on the action {shown(move.action)}." if move else ""
        )
        message = f"{cause.partition(chr(10))[0].rstrip('.')}.{where}"
        self.finding = Finding("non_finite", (name,), message, (move,) if move else ())


@contextlib.contextmanager
def watching(latest: Callable[[], Move | None]) -> Iterator[None]:
    """Turn a term's failure to give a finite number into `NonFinite`, at the `latest` move."""
    try:
        yield
    except TermError as error:
        if not isinstance(error.__cause__, NotFiniteError | ArithmeticError):
            raise
        raise NonFinite(error.term, str(error), latest()) from None


def check_finite(move: Move) -> None:
    """Raise `NonFinite` for a reward that is not finite."""
    for name, amount in move.paid.items():
        if not math.isfinite(amount):
            raise NonFinite(name, f"It returns {amount}", move)


def changes_in_training(term: Term) -> bool:
    """Whether a term waits for the agent's success, or remembers earlier episodes."""
    remembers = (term.memory and not term.memory.per_episode) or term.counts_over_run
    return bool(term.gate or remembers)


def suspects(reward: Reward, *, recurring: bool = True) -> frozenset[str]:
    """The terms that may move the optimum, with "env" if `env_weight` is not 1."""
    names = {name for name, term in reward.all_terms() if term.lasting_weight(recurring)}
    reweighed = any(one.env_weight != 1 for one in (reward, *reward.per_agent.values()))
    return frozenset(names | {ENV} if reweighed else names)


def keeps_optima(reward: Reward) -> bool:
    """Whether `reward` ends as a positive multiple of the env's own, plus potentials."""
    positive = all(one.env_weight > 0 for one in (reward, *reward.per_agent.values()))
    return positive and suspects(reward, recurring=False) <= {ENV}


def only(reward: Reward, names: Collection[str]) -> Reward:
    """`reward` with these terms alone. Unless "env" is among them, its `env_weight` is 1."""
    fields = {} if ENV in names else {"env_weight": 1.0}
    return reward.mapped(lambda name, term: term if name in names else None, **fields)


def warnings(
    reward: Reward, peaks: Mapping[str, float], scope: str, unit: str = "a step"
) -> Iterator[Finding]:
    """The terms that are always 0, and those that dwarf the env's weighted reward.

    Args:
        peaks: The largest absolute reward of each term, and of the env.
        scope, unit: Where those were looked for, and what one reward is for.
    """
    weight = max(abs(one.env_weight) for one in (reward, *reward.per_agent.values()))
    for name in reward.names():
        peak = peaks.get(name, 0.0)
        others = [size for other, size in peaks.items() if other not in (name, ENV)]
        rest = weight * peaks[ENV] if weight else max(others, default=0.0)
        if not peak:
            yield Finding("dead_term", (name,), f"It adds nothing {scope}.")
        elif peak > _DOMINANT * rest > 0:
            rival = "the env's reward" if weight else "any other term"
            message = f"It adds up to {peak:.3g} {unit}, {peak / rest:,.0f} times as much as"
            yield Finding("dominant_term", (name,), f"{message} {rival}, which it may drown out.")
