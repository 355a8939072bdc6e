"""Moving weights between a model and a stock SB3 or MaskablePPO policy."""

from collections.abc import Mapping
from typing import Any

import torch

from reward_kernels.learners.ppo.model import ActorCritic, assign


def to_state_dict(model: ActorCritic) -> dict[str, Any]:
    """A copy of the weights, for `load_state_dict` of an SB3 policy with the same networks."""
    return {name: torch.from_numpy(view.copy()) for name, view in model.parameters().items()}


def load_state_dict(model: ActorCritic, state_dict: Mapping[str, Any]) -> None:
    """Give `model` the weights of an SB3 policy's `state_dict()`.

    Raises:
        InputError: The networks differ, or a weight is not finite.
    """
    assign(model.parameters(), {name: data.numpy(force=True) for name, data in state_dict.items()})
