"""The compiled passes of a population's Q learners, with the draws and updates of the live backend.

An agent's values in a state are row ``bases[state] + agent`` of `q`, so that neighbours who go the
same way read neighbouring memory. Each row is summarised by its `greedy` action or `TIED`, its
`best` value, and a `rival` that no other action's value exceeds when rounded to float32. A learner
who keeps to its greedy action touches nothing else, so that action's entry in `q` may be stale.

When a block of agents is in one state, the first choices and last updates of those who keep to
their greedy action are made by vector instructions, and the rest are then taken one by one.
"""

from typing import Any

import numpy as np

from reward_kernels.core.jit import jit
from reward_kernels.learners.tabular import rule
from reward_kernels.learners.tabular.arrays.intrinsics import lowest_bit, prefetch

# In place of a number of agents: what the env or a term gave cannot be used.
BAD_STATE, BAD_ROW, NOT_FINITE = -1, -2, -3

BLOCK = 64  # One bit of a mask for each agent.

Array = np.ndarray
# q, best, rival and greedy; and for each state, a row of q as it was at the start.
Tables = tuple[Array, Array, Array, Array, Array]

_index: Any = np.uint64  # Numba tests every signed index for being negative.
_AHEAD = 16  # How many agents ahead memory is asked for.
_ONE = np.uint64(1)
# These loops allocate nothing, and counting references to their arrays would take most of the time.
_loop = jit(_nrt=False)
_inline = jit(inline="always")


def new_tables(choices: Array, agents: int, initial: float) -> Tables:
    """The tables of `agents` who have not yet learned, given each state's number of actions.

    With one state, each summary is an array of its own, for vector instructions to read. With more,
    the agents scatter, so a row and its summary form one record, to read fewer cache lines.
    """
    fresh = np.where(np.arange(choices.max()) < choices[:, None], initial, -np.inf)
    acting = fresh[choices > 0]
    summary = {"best": np.float64, "rival": np.float32, "greedy": np.int32}
    if len(acting) == 1:
        q = acting.repeat(agents, axis=0)
        best, rival, greedy = (np.empty(agents, kind) for kind in summary.values())
    else:
        first = np.zeros(len(acting), [("q", np.float64, fresh.shape[1:]), *summary.items()])
        first["q"] = acting
        records = first.repeat(agents)
        q, best, rival, greedy = (records[name] for name in ("q", *summary))
    tables = q, best, rival, greedy, fresh
    _summarise(tables)
    return tables


@_loop
def begin(
    tables: Tables, bases: Array, rng: Array, epsilon: float, states: Array, actions: Array
) -> int:
    """Choose every agent's first action. Returns the number of agents, or `BAD_STATE`."""
    stream, explore, greedy = rng[0], rule.odds(epsilon), tables[3]
    for low in range(0, len(states), BLOCK):
        size, done = min(BLOCK, len(states) - low), 0
        if _alike(states, low, size) and _acts_in(bases, states[low]):
            first, start, ahead, others = bases[states[low]] + low, stream, stream, _index(0)
            for i in range(size):
                ahead, bits = rule.draw(ahead)
                actions[_index(low + i)] = action = greedy[_index(first + i)]
                others |= _index(rule.explores(bits, explore) | (action == rule.TIED)) << _index(i)
            stream, done = rule.skip(start, size), size
            while others:
                i, others = lowest_bit(others), others & (others - _ONE)
                after, actions[_index(low + i)] = _choice(
                    tables, states[low], first + i, explore, rule.skip(start, i)
                )
                if after != rule.skip(start, i + 1):  # It drew again, which moves all later draws.
                    stream, done = after, i + 1
                    break
        for agent in range(low + done, low + size):
            state = states[_index(agent)]
            if not _acts_in(bases, state):
                return BAD_STATE
            row = bases[_index(state)] + agent
            stream, actions[_index(agent)] = _choice(tables, state, row, explore, stream)
    rng[0] = stream
    return len(states)


@_loop
def learn(
    tables: Tables,
    bases: Array,
    rng: Array,
    epsilon: float,
    rates: tuple[float, float, float],
    last: bool,
    agents: Array,
    states: Array,
    actions: Array,
    rows: Array,
    shaped: Array,
    reached: Array,
    terminated: Array,
    truncated: Array,
    onward: Array,
    final_actions: Array,
) -> tuple[Any, bool]:
    """Update each agent that acted and, unless this step is the `last`, let it choose again.

    Args:
        rates: α, γ and the initial value.
        onward: Receives the agents that go on, their states and their actions, as three lines.
        final_actions: Receives, by agent, the last action of each that leaves before the others.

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
    if over and len(agents) == len(final_actions) >= 2 * BLOCK:
        scratch = onward[0, : 2 * BLOCK].view(np.float64)
        _finish(tables, bases, alpha, states, actions, rows, shaped, scratch)
        return 0, True

    stream, explore, count = rng[0], rule.odds(epsilon), _index(0)
    for place in range(len(agents)):
        if place + _AHEAD < len(agents):
            soon = _index(place + _AHEAD)
            here, there = _index(states[soon]), _index(reached[_index(rows[soon])])
            _summon(tables, bases[here] + agents[soon], bases[there] + agents[soon])
        agent, row = agents[place], _index(rows[place])
        state = reached[row]
        own, base = bases[_index(states[place])] + agent, bases[_index(state)]
        best = initial if terminated[row] or base < 0 else tables[1][_index(base + agent)]
        discount = 0.0 if terminated[row] else gamma
        _update(tables, own, actions[place], shaped[row], discount, best, alpha)
        if not (last or terminated[row] or truncated[row]):
            stream, action = _choice(tables, state, base + agent, explore, stream)
            onward[0, count], onward[1, count], onward[2, count] = agent, state, action
            count += _ONE
        else:
            final_actions[_index(agent)] = actions[place]
    rng[0] = stream
    return np.int64(count), over


@_loop
def _summarise(tables: Tables) -> None:
    """Bring the summary of each row of `q` up to date."""
    for row in range(len(tables[0])):
        _resurvey(tables, row)


@_loop
def greedy_actions(tables: Tables, out: Array) -> None:
    """Each row's best action; the first, where several tie."""
    q, best, _, greedy, _ = tables
    for row in range(len(q)):
        action = greedy[row]
        if action == rule.TIED:
            action = 0
            while q[row, action] < best[row]:
                action += 1
        out[row] = action


@_loop
def record(
    amounts: Array, rewards: Array, rows: Array, counts: Array, size: int, sums: Array
) -> int:
    """Add a step to an episode's sums, and each row's rewards into ``amounts[-1]``.

    Args:
        amounts: One line for each term, and one for the total.
        counts: The number of recorded agents in each row.
        sums: The env's reward; then each line's sum; then each line's sum of absolute amounts.

    Returns:
        The number of recorded agents, `BAD_ROW` or `NOT_FINITE`.
    """
    strays: Any = False
    for place in range(len(rows)):
        strays |= np.uint32(rows[place]) >= np.uint32(size)
    if strays:
        return BAD_ROW
    recorded, lines = 0, len(amounts) - 1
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


@_inline
def _finish(
    tables: Tables,
    bases: Array,
    alpha: float,
    states: Array,
    actions: Array,
    rows: Array,
    shaped: Array,
    rewards: Array,
) -> None:
    """The updates of a step that all agents took, and that ended every episode.

    Those that need a row of `q` wait for one block, while it is fetched.
    """
    q, best, rival, greedy, _ = tables
    waiting = _index(0)
    for low in range(0, len(states) + BLOCK, BLOCK):
        size, others = min(BLOCK, len(states) - low), _index(0)
        if size > 0 and _alike(states, low, size):
            first = bases[_index(states[low])] + low
            for i in range(size):
                rewards[i] = shaped[_index(rows[_index(low + i)])]
            for i in range(size):
                at = _index(first + i)
                value = rule.updated(best[at], rewards[i], 0.0, 0.0, alpha)
                stands = (actions[_index(low + i)] == greedy[at]) & (np.float32(value) > rival[at])
                best[at] = value if stands else best[at]
                others |= _index(not stands) << _index(i)
            rest = others
            while rest:
                row, rest = first + lowest_bit(rest), rest & (rest - _ONE)
                prefetch(q, row)
                prefetch(q[:, -1], row)
        elif size > 0:
            others = ~_index(0) >> _index(BLOCK - size)
        while waiting:
            agent, waiting = low - BLOCK + lowest_bit(waiting), waiting & (waiting - _ONE)
            at = _index(agent)
            own = bases[_index(states[at])] + agent
            _update(tables, own, actions[at], shaped[_index(rows[at])], 0.0, 0.0, alpha)
        waiting = others


@_inline
def _summon(tables: Tables, own: int, reached: int) -> None:
    """Ask for the first and last bytes of the two records that an update and a choice read."""
    q, _, _, greedy, _ = tables
    prefetch(q, own)
    prefetch(greedy, own)
    prefetch(q, reached)
    prefetch(greedy, reached)


@_inline
def _alike(states: Array, low: int, size: int) -> bool:
    state, differ = states[_index(low)], False
    for i in range(size):
        differ |= states[_index(low + i)] != state
    return not differ


@_inline
def _acts_in(bases: Array, state: int) -> bool:
    return 0 <= state < len(bases) and bases[_index(state)] >= 0


@_inline
def _choice(tables: Tables, state: int, row: int, explore: Any, stream: Any) -> Any:
    q, best, _, greedy, fresh = tables
    at = _index(row)
    if greedy[at] == rule.TIED:
        return rule.choose(q, at, q.shape[1], best[at], rule.TIED, explore, stream)
    # Without a tie, the choice only asks which actions are allowed, and `q` may be far away.
    return rule.choose(fresh, _index(state), q.shape[1], 0.0, greedy[at], explore, stream)


@_inline
def _update(
    tables: Tables,
    row: int,
    action: int,
    reward: float,
    discount: float,
    best_next: float,
    alpha: float,
) -> None:
    q, best, rival, greedy, _ = tables
    at, column = _index(row), _index(action)
    if action == greedy[at]:
        best[at] = value = rule.updated(best[at], reward, discount, best_next, alpha)
        stands = np.float32(value) > rival[at]
    else:
        q[at, column] = value = rule.updated(q[at, column], reward, discount, best_next, alpha)
        rival[at] = max(rival[at], np.float32(value))
        stands = (value < best[at]) & (greedy[at] != rule.TIED)
    if not stands:
        if greedy[at] != rule.TIED:
            q[at, _index(greedy[at])] = best[at]
        _resurvey(tables, at)


@_inline
def _resurvey(tables: Tables, row: Any) -> None:
    """What `rule.survey` finds, and the second best value too, in one pass without a branch."""
    q, best, rival, greedy, _ = tables
    first, second, leader = q[row, 0], -np.inf, 0
    for action in range(1, q.shape[1]):
        value = q[row, _index(action)]
        leader = action if value > first else leader
        lower = value if value < first else first
        second = lower if lower > second else second
        first = value if value > first else first
    best[row], rival[row], greedy[row] = first, second, leader if first > second else rule.TIED
