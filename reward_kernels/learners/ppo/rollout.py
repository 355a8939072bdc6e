"""The rollout buffer, which acts, stores what follows, and turns it into a batch to train on."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from reward_kernels.core.errors import InputError, NotFiniteError
from reward_kernels.learners.ppo.advantages import estimate_advantages, predict_values
from reward_kernels.learners.ppo.compiling import checked, direct
from reward_kernels.learners.ppo.inputs import InputTable, not_finite, store
from reward_kernels.learners.ppo.loss import TrainingBatch
from reward_kernels.learners.ppo.model import ActorCritic
from reward_kernels.learners.ppo.normalization import Moments
from reward_kernels.learners.ppo.policy import OK, Actor, Decisions, decide
from reward_kernels.learners.ppo.trajectories import (
    IDLE,
    OPEN,
    TERMINAL,
    Trajectories,
    add_rewards,
    link,
)
from reward_kernels.learners.ppo.usual_step import BAD_REWARD, StepArguments, hold, usual_step

if TYPE_CHECKING:
    from reward_kernels.learners.ppo.learner import PPO


_decide, _add_rewards = direct(decide), direct(add_rewards)
_store, _link, _predict_values = direct(store), direct(link), direct(predict_values)


class Rollout:
    """The experience of one policy since its last update.

    For each action of a slot, call `act`, then `reward` once, then `terminate` or `truncate` if
    its episode has ended. `slots` lists distinct slot numbers, and None means all of them.
    `states` are the critic's inputs, for a model that has a `state_width`. Arguments are copied.

    Args:
        learner: The hyperparameters.
        model: The policy that acts. Its running statistics are updated.
        slots: How many agents share the policy, over all copies of the env.
        rng: The source of sampled actions.
    """

    def __init__(
        self, learner: "PPO", model: ActorCritic, slots: int, rng: np.random.Generator
    ) -> None:
        self.model, self._actor = model, Actor(model, rng)
        self._gamma, self._gae_lambda = float(learner.gamma), float(learner.gae_lambda)
        self._scales_rewards = bool(learner.normalize)
        self._all_slots = np.arange(slots, dtype=np.int64)
        self._size = 0
        self._bound: StepArguments | None = None
        # Final observations wait for the next batch's statistics, as they do in `VecNormalize`.
        self._waiting: list[tuple[int, np.ndarray, np.ndarray]] = []
        self.trajectories = Trajectories.empty(1, slots)
        self._states = InputTable.empty(1, model.normalized_states, model.state_moments)
        self._keep(self._all_slots[:0], (learner.n_steps + 1) * learner.copies)

    def act(
        self, observations: Any, slots: Any = None, masks: Any = None, states: Any = None
    ) -> np.ndarray:
        """Sample and store an action for each slot, and return them as the env takes them."""
        model, actor, start = self.model, self._actor, self._size
        slots = self._all_slots if slots is None else self._checked_slots(slots)
        size = len(slots)
        observations = checked("observations", observations, np.float32, (size, model.width))
        if start + size > self._capacity:
            self._grow(size)
        if model.state_width:
            _write("state", self._states, start, self._checked_states(states, size), True)
        status = _decide(
            model.actor,
            model.weights,
            model.distribution,
            actor.table,
            start,
            observations,
            actor.checked_masks(masks, size),
            True,
            False,
        )
        actions = actor.actions(status, observations, start)
        _link(self.trajectories, slots, start)
        self._size += size
        if self._waiting:
            self._write_waiting(actor.table.observations, self._states)
        return actions

    def reward(self, rewards: ArrayLike, slots: Any = None) -> None:
        """Give each slot the reward for its latest action. A slot that has none is skipped."""
        slots = self._all_slots if slots is None else self._checked_slots(slots)
        rewards = checked("rewards", rewards, np.float64, slots.shape)
        if not _add_rewards(self.trajectories, slots, rewards, self._gamma, self._scales_rewards):
            raise _not_finite_reward(rewards)

    def reward_and_act(self, rewards: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """`reward` and then `act`, for all slots, with no masks and no states.

        It is quickest if the caller refills and passes the same two arrays at every step.
        """
        start, size, bound = self._size, len(self._all_slots), self._bound
        if start + size > self._capacity or self._waiting:
            self.reward(rewards)
            return self.act(observations)
        if bound is None or bound.rewards is not rewards or bound.observations is not observations:
            self._bind(rewards, observations)
        if (status := usual_step(self._held, start)) == BAD_REWARD:
            raise _not_finite_reward(rewards)
        self._size += size
        if status != OK or self._chosen is None:
            return self._actor.actions(status, observations, start)
        return self._chosen.copy()

    def terminate(self, slots: Any = None) -> None:
        """End these slots' episodes, with no reward to come."""
        slots, trajectories = self._checked_slots(slots), self.trajectories
        rows = trajectories.last_rows[slots]
        trajectories.next_rows[rows[rows != IDLE]] = TERMINAL
        trajectories.last_rows[slots], trajectories.returns[slots] = IDLE, 0.0

    def truncate(self, observations: Any, slots: Any = None, states: Any = None) -> None:
        """End these slots' episodes at a time limit, and bootstrap from the final observations."""
        slots = self._checked_slots(slots)
        self._waiting.append(self._add_bootstrap(observations, slots, states))
        self.trajectories.returns[slots] = 0.0

    def finish(self, observations: Any, slots: Any = None, states: Any = None) -> TrainingBatch:
        """End the rollout, given the observations on which `slots` will act next.

        Other slots in mid-episode, such as a player who waits for a reply, keep their latest
        action for the next rollout. The batch is valid until `clear`.
        """
        model = self.model
        start, observations, states = self._add_bootstrap(
            observations, self._checked_slots(slots), states
        )
        # These observations count when they are acted on, so here they update only a copy.
        table = self._actor.table
        seen, seen_states = (
            inputs._replace(moments=Moments(*map(np.copy, inputs.moments)))
            for inputs in (table.observations, self._states)
        )
        _write("observation", seen, start, observations, True)
        _write("state", seen_states, start, states, True)
        self._write_waiting(seen, seen_states)

        rows, (rewards, next_rows, *_) = table.rows[: self._size], self.trajectories
        inputs = self._states if model.state_width else table.observations
        values, advantages = np.empty((2, self._size))
        _predict_values(model.critic, model.weights, inputs, rows, values)
        estimate_advantages(rewards, values, next_rows, self._gamma, self._gae_lambda, advantages)
        return TrainingBatch(table, inputs, values, advantages, rows[next_rows[rows] != OPEN])

    def clear(self) -> None:
        """Begin the next rollout, with only the actions that still wait for their outcome."""
        last_rows = self.trajectories.last_rows
        waiting = last_rows != IDLE
        self._keep(last_rows[waiting], self._capacity)
        last_rows[waiting] = np.arange(self._size)

    def _bind(self, rewards: np.ndarray, observations: np.ndarray) -> None:
        model, table, slots = self.model, self._actor.table, self._all_slots
        shape, space = (len(slots), table.actions.shape[1]), model.action_space
        outputs = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        self._bound = StepArguments(
            *(model.actor, model.weights, model.distribution, table, self.trajectories, slots),
            *(self._gamma, self._scales_rewards),
            checked("rewards", rewards, np.float64, slots.shape),
            checked("observations", observations, np.float32, (len(slots), model.width)),
            *outputs,
        )
        self._held = hold(self._bound)
        typed = (out.reshape(-1, *space.shape or ()) for out in outputs if out.dtype == space.dtype)
        self._chosen = next(typed, None)

    def _add_bootstrap(
        self, observations: Any, slots: np.ndarray, states: Any
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """Close the slots' trajectories with open rows, and return what to write to them."""
        start, size = self._size, len(slots)
        observations = checked("observations", observations, np.float32, (size, self.model.width))
        states = self._checked_states(states, size)
        if start + size > self._capacity:
            self._grow(size)
        _link(self.trajectories, slots, start)
        self.trajectories.last_rows[slots] = IDLE
        self._size += size
        return start, observations.copy(), states.copy()

    def _write_waiting(self, seen: InputTable, seen_states: InputTable) -> None:
        for start, observations, states in self._waiting:
            _write("observation", seen, start, observations, False)
            _write("state", seen_states, start, states, False)
        self._waiting.clear()

    def _grow(self, extra: int) -> None:
        self._keep(np.arange(self._size), (self._size + extra) * 3 // 2)

    def _keep(self, rows: np.ndarray, capacity: int) -> None:
        """Move `rows` to the top of a table with room for `capacity`, and drop the others."""
        kept = [column[rows] for column in self._columns()] if len(rows) else []
        if capacity != len(self._actor.table.rows):
            model, fresh = self.model, Trajectories.empty(capacity, 0)
            self._actor.table, self._bound = Decisions.empty(model, capacity), None
            self._states = InputTable.empty(capacity, model.normalized_states, model.state_moments)
            self.trajectories = self.trajectories._replace(
                rewards=fresh.rewards, next_rows=fresh.next_rows
            )
        for column, values in zip(self._columns(), kept, strict=False):
            column[: len(rows)] = values
        self._size, self._capacity = len(rows), capacity
        self._actor.draw_noise(self._size)

    def _columns(self) -> list[np.ndarray]:
        table, trajectories = self._actor.table, self.trajectories
        columns = [table.masks, table.actions, table.log_probs]
        for inputs in (table.observations, self._states):
            columns += [inputs.rows, inputs.counts, inputs.columns]
        return [*columns, trajectories.rewards, trajectories.next_rows]

    def _checked_slots(self, slots: Any) -> np.ndarray:
        if slots is None:
            return self._all_slots
        # Indexing checks the bounds, and also accepts a boolean mask or a slice.
        chosen = np.ascontiguousarray(self._all_slots[slots])
        if chosen.ndim != 1:
            raise InputError(f"slots must be a flat list of slot numbers, got {slots!r}.")
        return chosen

    def _checked_states(self, states: Any, size: int) -> np.ndarray:
        if not self.model.state_width:
            return np.empty((size, 0), np.float32)
        return checked("states", states, np.float32, (size, self.model.state_width))


def _not_finite_reward(rewards: np.ndarray) -> NotFiniteError:
    return NotFiniteError(f"PPO was given a NaN or infinite reward, among {rewards}.")


def _write(name: str, inputs: InputTable, start: int, batch: np.ndarray, learn: bool) -> None:
    if not _store(inputs, start, batch, learn):
        raise not_finite(name, batch)
