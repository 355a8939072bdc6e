"""A trained SB3 model that acts in each agent's own spaces."""

from typing import Any

from reward_kernels.errors import unknown
from reward_kernels.learners.sb3.slots import Seating


class SB3Policy:
    """A trained model as a `Policy`, in each agent's own spaces.

    Attributes:
        model: The SB3 model, which takes and gives the spaces that the agents share.
    """

    def __init__(self, model: Any, seating: Seating) -> None:
        self.model, self._seating = model, seating

    def __call__(self, obs: Any, info: Any = None, agent: Any = None) -> Any:
        """The action that `agent` thinks best."""
        seating = self._seating
        alike = seating.observations.as_given and seating.actions.as_given
        if agent not in seating.seat and not (agent is None and alike):
            raise unknown("agent", agent, seating.agents)
        seat = seating.seat.get(agent, 0)
        action, _ = self.model.predict(seating.observations.encode(seat, obs), deterministic=True)
        return seating.actions.decode(seat, action if action.ndim else action.item())
