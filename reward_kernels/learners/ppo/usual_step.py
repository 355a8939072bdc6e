"""The usual step of a rollout as one compiled call, on arguments that were converted once.

Between two steps of an env, handing Numba a network's arrays takes longer than running it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.experimental import structref

from reward_kernels.learners.ppo.compiling import counted, direct
from reward_kernels.learners.ppo.distributions import Distribution
from reward_kernels.learners.ppo.network import Perceptron
from reward_kernels.learners.ppo.policy import OK, Decisions, decide
from reward_kernels.learners.ppo.trajectories import Trajectories, add_rewards, link

BAD_REWARD = -1


class StepArguments(NamedTuple):
    """What stays the same from step to step. The arrays' contents change."""

    actor: Perceptron
    weights: np.ndarray
    distribution: Distribution
    table: Decisions
    trajectories: Trajectories
    slots: np.ndarray
    gamma: float
    scales_rewards: bool
    rewards: np.ndarray
    observations: np.ndarray
    whole_actions: np.ndarray  # The chosen actions are written to both, to spare NumPy a cast.
    real_actions: np.ndarray


@structref.register
class _HeldType(types.StructRef):
    """Numba's type for `Held`."""


class Held(structref.StructRefProxy):
    """`StepArguments` in Numba's own form. Make one with `hold`."""


structref.define_proxy(Held, _HeldType, ["arguments"])


@counted
def hold(arguments: StepArguments) -> Any:
    """Convert the arguments of `usual_step`."""
    return Held(arguments)


@direct
@counted
def usual_step(held: Any, start: int) -> int:
    """Reward every slot, and choose its next action from row `start`. Return a status."""
    a = held.arguments
    if not add_rewards(a.trajectories, a.slots, a.rewards, a.gamma, a.scales_rewards):
        return BAD_REWARD
    table, masks = a.table, a.table.masks[:0]
    # Numba would compile `decide` a second time for a literal True or False.
    learn, greedy = np.bool_(True), np.bool_(False)
    status = decide(
        a.actor, a.weights, a.distribution, table, start, a.observations, masks, learn, greedy
    )
    if status == OK:
        link(a.trajectories, a.slots, start)
        for i in range(len(a.slots)):
            for j in range(table.env_actions.shape[1]):
                action = table.env_actions[start + i, j]
                a.whole_actions[i, j], a.real_actions[i, j] = action, action
    return status
