"""Checking a table against the env that it stands for."""

import random
from typing import Any

from reward_kernels.envs.dynamics import dynamics_of
from reward_kernels.envs.finite import Declared, Outcome
from reward_kernels.envs.toy_text import ToyText
from reward_kernels.errors import InputError
from reward_kernels.learners.tabular.table import Table
from reward_kernels.learners.task import Task
from reward_kernels.rewards.steps import as_key
from reward_kernels.rewards.term import NeedsLiveEnv
from reward_kernels.wrappers.stack import layers

_EPISODES = 4
_STEPS = 200
_VARIES = "the factory builds a different env each time"


def check_table(table: Table, task: Task) -> None:
    """Play real episodes, with no restoring, and compare them with the table.

    Raises:
        InputError: Where the env's declaration of its state is false.
        NeedsLiveEnv: Where it is true, but another env from the factory has other rules.
    """
    if isinstance(table.dynamics, ToyText):
        if not table.dynamics.same_as(task.sample.unwrapped):
            raise NeedsLiveEnv(_VARIES)
        return
    if mismatch := _mismatch(table, table.dynamics, task.time_limit):
        raise InputError(
            f"{type(task.sample).__name__}'s declaration of its state is false: {mismatch}. The "
            "key must hold all that decides a step, and restore_state must restore all of it. "
            "Mend them, or remove state_key to learn on the live env."
        )
    other = dynamics_of(list(layers(task.sample)), task.agents, task.time_limit)
    if _mismatch(table, other, task.time_limit):
        raise NeedsLiveEnv(_VARIES)


def _mismatch(table: Table, env: Any, time_limit: int | None) -> str | None:
    """The first difference between `env` and the table on a few random walks, in words."""
    assert isinstance(env, Declared)
    rng = random.Random(0)
    rows = {pair: row for row, pair in enumerate(zip(table.sources, table.joints, strict=True))}
    starts = {outcome.key: state for state, outcome in table.starts.items()}
    for episode in range(_EPISODES):
        # An env with random resets is only known from the start that seed 0 gives.
        start = env.reset(episode if table.known_starts else 0)
        if (state := starts.get(start.key)) is None:
            return f"a reset led to the unexpected state {start.key!r}"
        for step in range(1, _STEPS + 1):
            joint = rng.choice(table.allowed(state))
            if (row := rows.get((state, joint))) is None:
                break
            actions, source, state = table.joint_actions[joint], state, table.targets[row]
            real, truncated = env.step(actions)
            kept = table.transitions[row]._replace(observations=table.states[state].observations)
            if differs := _difference(real, kept):
                return f"from {table.states[source].key!r}, the actions {actions} gave {differs}"
            if real.terminated or step == time_limit:
                break
            if truncated:
                return f"it truncated at step {step}, and its time_limit is {time_limit}"
    return None


def _difference(real: Outcome, kept: Outcome) -> str | None:
    for name, one, other in zip(Outcome._fields, real, kept, strict=True):
        if as_key(one) != as_key(other) and repr(one) != repr(other):
            return f"the {name} {one!r} in play, and {other!r} after restoring"
    return None
