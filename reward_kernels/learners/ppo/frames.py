"""Stacking each agent's latest observations, as `VecFrameStack` does."""

from typing import TYPE_CHECKING, Any

import numpy as np

from reward_kernels.learners.ppo.loss import TrainingBatch
from reward_kernels.learners.ppo.model import ActorCritic
from reward_kernels.learners.ppo.rollout import Rollout

if TYPE_CHECKING:
    from reward_kernels.learners.ppo.learner import PPO


class Frames:
    """The latest rows of some slots, oldest first. Those from before the episode are zeros."""

    def __init__(self, slots: int, width: int, count: int) -> None:
        self._width, self._earlier = width, np.zeros((slots, (count - 1) * width), np.float32)

    def stacked(self, rows: np.ndarray, slots: Any = None) -> np.ndarray:
        """`rows` after each slot's earlier ones."""
        return np.concatenate([self._earlier[_chosen(slots)], rows], axis=1)

    def push(self, rows: np.ndarray, slots: Any = None) -> np.ndarray:
        """Like `stacked`, and `rows` then count among the earlier ones."""
        stacked = self.stacked(rows, slots)
        self._earlier[_chosen(slots)] = stacked[:, self._width :]
        return stacked

    def clear(self, slots: Any = None) -> None:
        """Begin these slots' next episodes."""
        self._earlier[_chosen(slots)] = 0


class StackedRollout(Rollout):
    """A `Rollout` that is given single observations, and whose model reads stacks of them."""

    def __init__(
        self, learner: "PPO", model: ActorCritic, slots: int, rng: np.random.Generator
    ) -> None:
        super().__init__(learner, model, slots, rng)
        self.frames = Frames(slots, model.width // learner.frames, learner.frames)

    def act(
        self, observations: Any, slots: Any = None, masks: Any = None, states: Any = None
    ) -> np.ndarray:
        return super().act(self.frames.push(observations, slots), slots, masks, states)

    def reward_and_act(self, rewards: np.ndarray, observations: np.ndarray) -> np.ndarray:
        self.reward(rewards)
        return self.act(observations)

    def terminate(self, slots: Any = None) -> None:
        super().terminate(slots)
        self.frames.clear(slots)

    def truncate(self, observations: Any, slots: Any = None, states: Any = None) -> None:
        super().truncate(self.frames.stacked(observations, slots), slots, states)
        self.frames.clear(slots)

    def finish(self, observations: Any, slots: Any = None, states: Any = None) -> TrainingBatch:
        return super().finish(self.frames.stacked(observations, slots), slots, states)


def _chosen(slots: Any) -> Any:
    return slice(None) if slots is None else slots
