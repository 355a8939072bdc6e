"""The protocol by which a deterministic env lets itself be turned into a table."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import MaskMethod, with_mask
from reward_kernels.rewards.steps import as_key, snapshot
from reward_kernels.rewards.term import NeedsLiveEnv

# A step that draws a random number is repeated this many times, up to a total over all steps.
_REPEATS, _REPEATS_IN_ALL = 20, 20_000


class Finite(Protocol):
    """A Gymnasium or Parallel env, or a wrapper around one, that declares its state.

    It promises that a step follows from the key and the actions alone, that observations and
    action masks follow from the key, that all agents stay to the end, and that nothing but the
    time limit truncates. The declaration covers whatever the class wraps. It is not inherited,
    since a subclass may change the rules: a subclass defines `state_key` again.

    Four more members are optional:

    - `time_limit`, the step at which the env itself truncates;
    - ``fixed_start = True``, if every reset gives the same state, which saves a real reset for
      each episode;
    - ``rules_key()``, a hashable value that is equal only for envs with the same rules, which
      lets a call of `train` or `evaluate` use the table of the last one;
    - ``ending_reward(reward, steps)``, if the terminating step's reward depends on the time:
      given its `reward` as an episode's first step, it returns its reward as step number `steps`.
    """

    def state_key(self) -> Hashable:
        """Everything that decides what happens next, except the step count."""

    def restore_state(self, key: Any) -> None:
        """Go back to the state that had this key, with a step count of 0."""


class Successor(NamedTuple):
    """One way that a reset or a step can go. The tuples have one entry per agent.

    The observations may be the env's own objects, which its next step changes.
    """

    probability: float
    key: Hashable
    observations: tuple[Any, ...]
    infos: tuple[Any, ...]
    rewards: tuple[float, ...] = ()
    terminated: bool = False


class Dynamics(Protocol):
    """The rules of a finite env, as a table reads them."""

    env: Any
    stochastic: bool

    def starts(self) -> list[Successor] | None:
        """Every start, or None where only `reset` can tell."""

    def reset(self, seed: int) -> Successor:
        """The start that the env's own reset gives for `seed`."""

    def outcomes(self, key: Hashable, actions: Sequence[Any]) -> list[Successor]:
        """Everything that may follow when the agents take `actions` in a state."""

    def endings(self, outcome: Successor) -> np.ndarray | None:
        """A terminating outcome's rewards, by agent and step, if they depend on the step."""


class Declared:
    """The `Dynamics` of a `Finite` env, found by stepping the env itself.

    Args:
        env: The env or wrapper that declares the state.
        layers: The layers of the env, outermost first. The outermost is stepped.
        agents: Its agents; ``[None]`` for a single-agent Gymnasium env.
        time_limit: The step at which it truncates.
    """

    stochastic = False

    def __init__(
        self, env: Any, layers: Sequence[Any], agents: Sequence[Any], time_limit: int | None
    ) -> None:
        self.env, self._whole, self._core = env, layers[0], layers[-1]
        self._repeats = _REPEATS_IN_ALL
        self._masks = MaskMethod.of(layers)
        self.agents = agents
        self._parallel = isinstance(self.env, ParallelEnv)
        self.time_limit = time_limit
        self._clocks: list[Any] = [one for one in layers if isinstance(one, gym.wrappers.TimeLimit)]
        self._endings: dict[tuple[float, ...], np.ndarray | None] = {}
        if not hasattr(self.env, "restore_state"):
            raise false_declaration(self.env, "it has state_key, and no restore_state")

    def starts(self) -> list[Successor] | None:
        return [self.reset(0)] if getattr(self.env, "fixed_start", False) else None

    def reset(self, seed: int) -> Successor:
        obs, info = self._whole.reset(seed=seed)
        if self._parallel and set(self.env.agents) != set(self.agents):
            raise NeedsLiveEnv("not all agents are there from the start")
        key = self.env.state_key()
        try:
            hash(key)
        except TypeError:
            raise false_declaration(self.env, f"its key {key!r} cannot be hashed") from None
        return self._masked(Successor(1.0, key, self._each(obs), self._infos(info)))

    def outcomes(self, key: Hashable, actions: Sequence[Any]) -> list[Successor]:
        bits = getattr(getattr(self._core, "np_random", None), "bit_generator", None)
        before = bits and self._repeats and repr(bits.state)
        outcome = self._restored_step(key, actions)
        if bits and before and before != repr(bits.state):
            self._repeats -= _REPEATS
            outcome = outcome._replace(observations=snapshot(outcome.observations))
            for _ in range(_REPEATS):
                if found := difference(outcome, self._restored_step(key, actions)):
                    name, one, other = found
                    cause = f"the actions {actions} in the state {key!r}"
                    evidence = f"{cause} gave the {name} {one!r}, and on a repeat {other!r}"
                    raise false_declaration(self.env, evidence)
        return [outcome]

    def endings(self, outcome: Successor) -> np.ndarray | None:
        if not (self.time_limit and hasattr(self.env, "ending_reward")):
            return None
        if outcome.rewards not in self._endings:
            steps = range(1, self.time_limit + 1)
            rewards = np.array(
                [[self.env.ending_reward(r, n) for n in steps] for r in outcome.rewards]
            )
            self._endings[outcome.rewards] = rewards if np.ptp(rewards, axis=1).any() else None
        return self._endings[outcome.rewards]

    def step(self, actions: Sequence[Any]) -> tuple[Successor, bool]:
        """Step the env from wherever it is. Also tells whether it truncated."""
        if self._parallel:
            joint = dict(zip(self.agents, actions, strict=True))
            obs, reward, ends, cuts, info = self._whole.step(joint)
            terminated, truncated = any(ends.values()), any(cuts.values())
            if terminated != all(ends.values()):
                raise NeedsLiveEnv("agents leave at different times")
        else:
            action = actions[0] if self.agents[0] is None else tuple(actions)
            obs, reward, terminated, truncated, info = self._whole.step(action)
        rewards = tuple(map(float, self._each(reward)))
        key, infos = self.env.state_key(), self._infos(info)
        outcome = Successor(1.0, key, self._each(obs), infos, rewards, bool(terminated))
        return self._masked(outcome), truncated

    def _masked(self, outcome: Successor) -> Successor:
        """`outcome` with the masks of the env's `action_masks` method in its infos."""
        if self._masks is None or outcome.terminated:
            return outcome
        shown = zip(outcome.observations, outcome.infos, self.agents, strict=True)
        infos = [with_mask(obs, info, self._masks, agent) for obs, info, agent in shown]
        return outcome._replace(infos=tuple(infos))

    def _restored_step(self, key: Hashable, actions: Sequence[Any]) -> Successor:
        self.env.restore_state(key)
        for clock in self._clocks:
            clock._elapsed_steps = 0
        outcome, truncated = self.step(actions)
        if truncated and not (outcome.terminated or self.time_limit == 1):
            raise NeedsLiveEnv("the env truncates on the first step after restore_state")
        return outcome

    def _each(self, given: Any) -> tuple[Any, ...]:
        return (given,) if self.agents[0] is None else tuple([given[name] for name in self.agents])

    def _infos(self, info: Any) -> tuple[Any, ...]:
        if self._parallel:
            return tuple([snapshot(info[name]) for name in self.agents])
        return (snapshot(info),) * len(self.agents)


def difference(one: Successor, other: Successor) -> tuple[str, Any, Any] | None:
    """The first field in which two outcomes differ, with both values. NaN equals NaN."""
    for name, ours, theirs in zip(Successor._fields, one, other, strict=True):
        if as_key(ours) != as_key(theirs) and repr(as_key(ours)) != repr(as_key(theirs)):
            return name, ours, theirs
    return None


def false_declaration(env: Any, evidence: str) -> InputError:
    """The error for an env that breaks the promises of `Finite`."""
    return InputError(
        f"{type(env).__name__}'s declaration of its state is false: {evidence}. The env must be "
        "deterministic, state_key must hold all that decides a step and an observation, and "
        "restore_state must restore it. Fix them, or remove state_key to learn on the live env."
    )
