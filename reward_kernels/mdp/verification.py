"""Checking a table against the env that it stands for."""

import random
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from reward_kernels.core.code import is_ours
from reward_kernels.envs.finite import Declared, difference, false_declaration
from reward_kernels.interaction.time_limits import DEFAULT_MAX_LENGTH
from reward_kernels.mdp.table import UNFILLED, Table
from reward_kernels.rewards.term import NeedsLiveEnv

_STEPS = 1000
_EPISODES = 64


def check_table(table: Table, env: Declared, steps: int = _STEPS) -> None:
    """Play episodes on `env`, with no restoring, and refuse a table that differs.

    They tour the table, since random play would stay near the start. Unless the env is one of this
    package's, the first episode avoids ending until it has shown the time limit.
    """
    rng, size = random.Random(len(table.transitions)), len(table.states)
    graph = csr_array((np.ones(len(table.sources)), (table.sources, table.targets)), (size, size))
    left = steps
    for seed in range(_EPISODES):
        start = env.reset(seed)
        state = table.find(start)
        if table.known_starts and state not in table.starts:
            evidence = f"its start is not fixed, since a reset led to {start.key!r}"
            raise false_declaration(env.env, evidence)
        if seed == 0 and not is_ours(env.env):
            _replay(table, env, _linger(table, state, rng), env.time_limit or DEFAULT_MAX_LENGTH)
        elif state != UNFILLED and left:
            left -= _replay(table, env, _tour(table, graph, state, rng), left)
        elif not (left or table.known_starts):
            break


def _linger(table: Table, state: int, rng: random.Random) -> Iterator[int]:
    """Random transitions that do not end the episode."""
    while rows := [r for r in table.leaving.get(state, ()) if not table.transitions[r].terminated]:
        yield (row := rng.choice(rows))
        state = table.targets[row]


def _tour(table: Table, graph: csr_array, state: int, rng: random.Random) -> Iterator[int]:
    """Repeatedly yields a route to a state, often the farthest, and a few random transitions."""
    while state in table.leaving:
        order, before = breadth_first_order(graph, state)
        route = [order[-1 if rng.random() < 0.5 else rng.randrange(len(order))]]
        while route[-1] != state:
            route.append(before[route[-1]])
        for target in [*route[-2::-1], *[None] * rng.randrange(1, 8)]:
            if rows := [
                r for r in table.leaving.get(state, ()) if target in (None, table.targets[r])
            ]:
                yield (row := rng.choice(rows))
                state = table.targets[row]


def _replay(table: Table, env: Declared, rows: Iterator[int], steps: int) -> int:
    """Make up to `steps` of these transitions on `env`, and count them."""
    step = 0
    for step, row in zip(range(1, steps + 1), rows, strict=False):
        actions, kept = table.joint_actions[table.joints[row]], table.transitions[row]
        real, truncated = env.step(actions)
        if row in table.endings:
            kept = kept._replace(rewards=tuple(table.endings[row][:, step - 1].tolist()))
        if found := difference(real, kept):
            name, played, restored = found
            evidence = (
                f"the actions {actions} in the state {table.states[table.sources[row]].key!r} "
                f"gave the {name} {played!r} in play, and {restored!r} after restoring"
            )
            raise false_declaration(env.env, evidence)
        if not real.terminated and truncated != (step == env.time_limit):
            if not truncated:
                raise NeedsLiveEnv(f"the env goes on past step {step}, its declared time limit")
            evidence = f"it truncated at step {step}, and its time_limit is {env.time_limit}"
            raise false_declaration(env.env, evidence)
        if truncated:
            break
    return step
