"""Recomputing a shaped reward for stored transitions whose goal has been replaced."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError, term_failed
from reward_kernels.rewards.single import payer_for
from reward_kernels.rewards.steps import State, Transition, variant, withheld
from reward_kernels.wrappers.stack import Shaped

_LACKING = {
    name: withheld(
        InputError,
        f"it reads the {name.replace('_', ' ')}, which a relabelled transition does not have, so "
        "hindsight replay cannot recompute it. Put what the term needs in the observation.",
    )
    for name in ("env", "info", "step", "previous_action")
}
_State = variant(State, __repr__=object.__repr__, **_LACKING)
_Transition = variant(Transition, __repr__=object.__repr__, **_LACKING)


class RelabelledInfos(np.ndarray):
    """The infos that a buffer passes to `compute_reward` if it adds the terms itself."""


def has_goals(space: spaces.Space[Any]) -> bool:
    """Returns whether this is a goal env's observation space, as hindsight replay needs."""
    return isinstance(space, spaces.Dict) and "desired_goal" in space.spaces


def check_adds_terms(layer: Shaped, infos: Any) -> None:
    """Refuse a call of `compute_reward` whose result would be taken for the shaped reward."""
    changes_reward = layer.shaping.names() or layer.shaping.env_weight != 1
    if changes_reward and not isinstance(infos, RelabelledInfos):
        raise InputError(
            "compute_reward is given only the goals, so it cannot compute the shaping terms. For "
            "hindsight replay, pass ShapingCallback() to learn, or set replay_buffer_class to "
            "reward_kernels.wrappers.ShapedHerReplayBuffer. For the env's own reward, call "
            "env.unwrapped.compute_reward."
        )


def recompute(layer: Shaped, steps: Sequence[Any], copy: int) -> tuple[float, np.ndarray]:
    """Returns the weight of the env's reward in `layer`, and the sum of its terms for each step.

    A step is a tuple of the fields of a `Transition` up to `truncated`, with the env's own reward.
    Weights and schedules are those of the latest step of that `copy` of the env.
    """
    computer = layer._computers.get(copy) or next(iter(layer._computers.values()))
    agent, sums = computer.agent, np.zeros(len(steps))
    live: Any
    for name, live in computer.payers:
        for row, step in enumerate(steps):
            payer: Any = payer_for(live.term, live.gamma)
            t = _Transition(*step, info=None, agent=agent)
            try:
                payer.begin(_State(t.obs, None, agent))
                if live.term.reads_clock:
                    payer.move_to(*live.last_clock)
                sums[row] += payer.pay(t, _State(t.next_obs, None, agent), t.terminated)
            except Exception as error:
                raise term_failed(name, agent, error) from error
    return computer.env_weight, sums
