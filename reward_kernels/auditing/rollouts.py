"""Episodes of a shaped env of any kind, as each agent's moves."""

import math
from collections.abc import Callable, Hashable
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

from reward_kernels.auditing.findings import Move
from reward_kernels.auditing.standards import Reading
from reward_kernels.auditing.terms import check_finite, watching
from reward_kernels.interaction.playing import rounds
from reward_kernels.rewards.reward import ENV
from reward_kernels.rewards.steps import as_key, snapshot

# Given an agent, its observation and its info: its state, the number of an action, and the action.
Actor = Callable[[Any, Any, Any], tuple[Hashable, int, Any]]

_REDUCTIONS: dict[str, Callable[[list[float]], float]] = {
    "last": lambda values: values[-1], "sum": sum, "mean": fmean, "max": max, "min": min,
}  # fmt: skip


class Step(NamedTuple):
    """A move, with the state that it left and the state that it reached: None after termination."""

    state: Hashable
    choice: int
    reached: Hashable
    move: Move
    info: Any


def episode(env: Any, seed: int, act: Actor, limit: int) -> dict[Any, list[Step]]:
    """Each agent's steps in one episode, which is cut once an agent has made `limit`."""
    steps: dict[Any, list[Step]] = {}
    waiting: dict[Any, tuple[Hashable, int, Move]] = {}
    actions: dict[Any, Any] = {}
    with watching(lambda: next(iter(waiting.values()))[2] if len(waiting) == 1 else None):
        for agent, obs, info, terminated, over in chain.from_iterable(rounds(env, seed, actions)):
            state, choice, action = (None, 0, None) if terminated else act(agent, obs, info)
            own = steps.setdefault(agent, [])
            if agent in waiting:
                left, chosen, move = waiting.pop(agent)
                move.paid.update(info["reward_terms"], **{ENV: info["env_reward"]})
                check_finite(move)
                own.append(Step(left, chosen, state, move, dict(info)))
            if over:
                continue
            if len(own) >= limit:
                break
            actions[agent] = snapshot(action)
            waiting[agent] = state, choice, Move(snapshot(obs), action, {})
    return {agent: own for agent, own in steps.items() if own}


def reduced(reading: Reading, steps: list[Step]) -> float:
    """The reading of one agent's episode, or NaN if no info has it."""
    told = [value for step in steps if (value := reading.read(step.info)) is not None]
    return float(_REDUCTIONS[reading.reduction(told[0])](told)) if told else math.nan


def changed_terms(first: list[Step], again: list[Step]) -> set[str]:
    """The terms whose rewards differ between two plays of the same episode."""
    plays = [
        [(as_key(s.move.obs), s.reached, s.move.paid[ENV]) for s in one] for one in (first, again)
    ]
    if plays[0] != plays[1]:
        return set()
    pairs = [(one.move.paid, other.move.paid) for one, other in zip(first, again, strict=True)]
    return {name for ours, theirs in pairs for name in ours if ours[name] != theirs.get(name)}
