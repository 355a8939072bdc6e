"""A finite set of actions that stands for any action space."""

import copy
from collections.abc import Hashable
from typing import Any

from gymnasium.spaces import Box

from reward_kernels.core.errors import InputError, describe
from reward_kernels.mdp.views import View


def finite_actions(env: Any, agent: Hashable, draws: int) -> list[Any]:
    """Returns all of an agent's actions if a table can hold them, or else `draws` samples.

    Those drawn from a bounded box include its lowest and its highest corner.
    """
    try:
        return View(env, agent).actions
    except InputError:
        space = copy.deepcopy(env.action_space(agent))
    corners = [space.low, space.high] if isinstance(space, Box) and space.is_bounded() else []
    try:
        space.seed(0)
        return corners + [space.sample() for _ in range(draws - len(corners))]
    except Exception as error:
        raise InputError(
            f"Exploring draws actions from the env's space, and {space} gave {describe(error)}\n"
            "Give the env one of Gymnasium's spaces, or give this one a sample method."
        ) from error
