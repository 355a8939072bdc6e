"""The compiled passes of a population's Q learners, with the draws and updates of the live path.

An agent's values in a state are row ``bases[state] + agent`` of `q`, so that neighbours who go the
same way read neighbouring memory. Each row has a `SUMMARY`, and a learner who keeps to its greedy
action touches nothing else: while `greedy` is not `TIED`, that action's value is `best`, and its
entry in `q` may be out of date.
"""

from typing import Any

import numpy as np
from numba import njit

from reward_kernels.learners.tabular import rule

# No other action's value, rounded to float32, is above `rival`.
SUMMARY = np.dtype([("best", np.float64), ("rival", np.float32), ("greedy", np.int32)])

# In place of a number of agents: what the env or a term gave cannot be used.
BAD_STATE, BAD_ROW, NOT_FINITE = -1, -2, -3

_index = np.uint64  # Numba tests every signed index for being negative.


@njit(cache=True)
def summarise(q: np.ndarray, summaries: np.ndarray) -> None:
    """Bring the summary of each row of `q` up to date."""
    for row in range(len(q)):
        _resurvey(q, summaries, row)


@njit(cache=True)
def greedy_actions(q: np.ndarray, summaries: np.ndarray, out: np.ndarray) -> None:
    """Each row's best action; the first, where several tie."""
    for row in range(len(q)):
        greedy = summaries[row].greedy
        out[row] = q[row].argmax() if greedy == rule.TIED else greedy


@njit(cache=True)
def begin(
    q: np.ndarray,
    summaries: np.ndarray,
    bases: np.ndarray,
    rng: np.ndarray,
    epsilon: float,
    states: np.ndarray,
    actions: np.ndarray,
) -> int:
    """Choose every agent's first action. Returns the number of agents, or `BAD_STATE`."""
    stream, explore = rng[0], rule.odds(epsilon)
    for agent in range(len(states)):
        state = _index(states[agent])
        if state >= _index(len(bases)) or bases[state] < 0:
            return BAD_STATE
        stream, actions[agent] = _choice(q, summaries, bases[state] + agent, explore, stream)
    rng[0] = stream
    return len(states)


@njit(cache=True)
def settle(
    amounts: np.ndarray,
    rewards: np.ndarray,
    rows: np.ndarray,
    agents: np.ndarray,
    scored: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Add a step to an episode's sums, and each row's payments into ``amounts[-1]``.

    Args:
        amounts: One line for each payment, and one for the total.
        scored: Whether each agent is recorded; empty if all are.
        counts: Receives the number of recorded agents in each row.
        sums: The env's reward; then each line's sum; then each line's sum of absolute amounts.

    Returns:
        The number of recorded agents, `BAD_ROW` or `NOT_FINITE`.
    """
    size, lines = len(rewards), len(amounts) - 1
    counts[:size] = 0
    for place in range(len(rows)):
        row = _index(rows[place])
        if row >= _index(size):
            return BAD_ROW
        counts[row] += scored[_index(agents[place])] if len(scored) else 1
    recorded = 0
    for row in range(size):
        count, total = counts[row], 0.0
        for line in range(lines):
            amount = amounts[line, row]
            total += amount
            sums[1 + line] += count * amount
            sums[1 + lines + line] += count * abs(amount)
        if not np.isfinite(total):
            return NOT_FINITE
        amounts[lines, row] = total
        sums[0] += count * rewards[row]
        recorded += count
    return recorded


@njit(cache=True)
def learn(
    q: np.ndarray,
    summaries: np.ndarray,
    bases: np.ndarray,
    rng: np.ndarray,
    epsilon: float,
    rates: tuple[float, float, float],
    last: bool,
    agents: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    rows: np.ndarray,
    paid: np.ndarray,
    reached: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    onward: np.ndarray,
) -> tuple[int, bool]:
    """Update each agent that acted and, unless this step is the `last`, let it choose again.

    Args:
        rates: α, γ and the initial value.
        onward: Receives the agents that go on, their states and their actions, as three lines.
            They may be the memory of `agents`, `states` and `actions`. A fourth line, by agent,
            receives the last action of each that leaves before the others.

    Returns:
        The number that go on, or `BAD_STATE`; and whether all terminated.
    """
    alpha, gamma, initial = rates
    over = True
    for row in range(len(reached)):
        over &= terminated[row]
        goes_on = not (terminated[row] or truncated[row])
        if not 0 <= reached[row] < len(bases) or (goes_on and bases[reached[row]] < 0):
            return BAD_STATE, False
    if over:
        for place in range(len(agents)):
            own = bases[_index(states[place])] + agents[place]
            _update(q, summaries, own, actions[place], paid[_index(rows[place])], 0.0, 0.0, alpha)
        return 0, True

    stream, explore, count = rng[0], rule.odds(epsilon), 0
    for place in range(len(agents)):
        agent, row = agents[place], _index(rows[place])
        state = reached[row]
        own, base = bases[_index(states[place])] + agent, bases[_index(state)]
        best = initial if terminated[row] or base < 0 else summaries[_index(base + agent)].best
        discount = 0.0 if terminated[row] else gamma
        _update(q, summaries, own, actions[place], paid[row], discount, best, alpha)
        if not (last or terminated[row] or truncated[row]):
            stream, action = _choice(q, summaries, base + agent, explore, stream)
            onward[0, count], onward[1, count], onward[2, count] = agent, state, action
            count += 1
        else:
            onward[3, _index(agent)] = actions[place]
    rng[0] = stream
    return count, False


@njit(cache=True, inline="always")
def _choice(q: np.ndarray, summaries: np.ndarray, row: int, explore: Any, stream: Any) -> Any:
    summary = summaries[_index(row)]
    return rule.choose(q, _index(row), q.shape[1], summary.best, summary.greedy, explore, stream)


@njit(cache=True, inline="always")
def _update(
    q: np.ndarray,
    summaries: np.ndarray,
    row: int,
    action: int,
    reward: float,
    discount: float,
    best_next: float,
    alpha: float,
) -> None:
    at, column = _index(row), _index(action)
    summary = summaries[at]
    if action == summary.greedy:
        summary.best = rule.updated(summary.best, reward, discount, best_next, alpha)
        stands = np.float32(summary.best) > summary.rival
    else:
        value = q[at, column] = rule.updated(q[at, column], reward, discount, best_next, alpha)
        summary.rival = max(summary.rival, np.float32(value))
        stands = value < summary.best and summary.greedy != rule.TIED
    if not stands:
        if summary.greedy != rule.TIED:
            q[at, _index(summary.greedy)] = summary.best
        _resurvey(q, summaries, at)


@njit(cache=True, inline="always")
def _resurvey(q: np.ndarray, summaries: np.ndarray, row: Any) -> None:
    best, greedy = rule.survey(q, row, q.shape[1])
    rival = -np.inf
    for action in range(q.shape[1]):
        rival = max(rival, -np.inf if action == greedy else q[row, action])
    summary = summaries[row]
    summary.best, summary.rival, summary.greedy = best, rival, greedy
