"""Checking a table against the env that it stands for."""

import random

from reward_kernels.envs.finite import Declared, Outcome, false_declaration
from reward_kernels.learners.tabular.settings import DEFAULT_MAX_LENGTH
from reward_kernels.learners.tabular.table import Table
from reward_kernels.rewards.steps import as_key

_WALKS = 4
_STEPS = 250


def check_table(table: Table, env: Declared) -> None:
    """Play random episodes on `env`, with no restoring, and refuse a table that differs.

    If the env does not state its time limit, the first episode avoids ending until it has shown it.
    """
    rng = random.Random(len(table.transitions))
    for seed in range(_WALKS):
        lingers = seed == 0 and not hasattr(env.env, "time_limit")
        steps = (env.time_limit or DEFAULT_MAX_LENGTH) if lingers else _STEPS
        if mismatch := _walk(table, env, env.reset(seed), steps, lingers, rng):
            raise false_declaration(env.env, mismatch)


def _walk(
    table: Table, env: Declared, start: Outcome, steps: int, lingers: bool, rng: random.Random
) -> str | None:
    """The first difference between `env` and the table, in words."""
    state = table.find(start)
    if table.known_starts and state not in table.starts:
        return f"its start is not fixed, since a reset led to {start.key!r}"
    for step in range(1, steps + 1):
        rows = [
            row
            for row in table.leaving.get(state, ())
            if not (lingers and table.transitions[row].terminated)
        ]
        if not rows:
            break
        row = rng.choice(rows)
        actions, kept = table.joint_actions[table.joints[row]], table.transitions[row]
        real, truncated = env.step(actions)
        if row in table.endings:
            kept = kept._replace(rewards=tuple(table.endings[row][:, step - 1].tolist()))
        for name, one, other in zip(Outcome._fields, real, kept, strict=True):
            if as_key(one) != as_key(other) and repr(one) != repr(other):
                return (
                    f"the actions {actions} in the state {table.states[table.sources[row]].key!r} "
                    f"gave the {name} {one!r} in play, and {other!r} after restoring"
                )
        if real.terminated:
            break
        if truncated != (step == env.time_limit):
            did = "truncated" if truncated else "did not truncate"
            return f"it {did} at step {step}, and its time_limit is {env.time_limit}"
        if truncated:
            break
        state = table.targets[row]
    return None
