"""Computing one agent's shaped reward: the episode state that every wrapper keeps."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

from numpy import ndarray

from reward_kernels.core.errors import InputError, term_failed
from reward_kernels.rewards.peers import env_reward
from reward_kernels.rewards.reward import ENV, FOREIGN, Reward
from reward_kernels.rewards.single import payer_for
from reward_kernels.rewards.steps import State, Transition, snapshot, withheld
from reward_kernels.rewards.term import Payer
from reward_kernels.wrappers.info_keys import InfoDict as InfoDict
from reward_kernels.wrappers.info_keys import set_aside, terms_of, without_ours

ByAgent = dict[Any, Any]

# The info key that marks a step of a vector env's slot whose agent was absent.
IDLE = "idle"
# The info key by which SB3 tells a time limit from a termination.
TIME_LIMIT = "TimeLimit.truncated"

_blank: Any = object.__new__


class Detached:
    """A state or a transition of a vector env's copy, whose `env` field is unavailable."""

    __slots__ = ()
    __repr__ = object.__repr__
    env = withheld(
        InputError,
        "it reads the env, which is not available in a vector env: that copy may have reset, or "
        "may be in another process. Shape each copy, inside the function that builds it.",
    )


class CopyState(Detached, State):
    __slots__ = ()


class CopyTransition(Detached, Transition):
    __slots__ = ()


class RewardComputer:
    """Computes one agent's reward: call `begin` when its episode starts, then `step`.

    Args:
        reward: The reward, from which the agent's own is selected.
        gamma: The learner's discount factor.
        agent: The agent's name.
        env: The env that terms can read. With None, as for a vector env's copy, reading it is an
            error.
        given: A `Payer` for each term that is computed elsewhere, by name.

    Attributes:
        stacked: Whether there is an inner shaping wrapper, whose info keys this computer extends.
    """

    def __init__(
        self,
        reward: Reward,
        gamma: float | None,
        agent: Hashable,
        env: Any,
        given: Mapping[str, Payer] | None = None,
    ) -> None:
        own = reward.for_agent(agent)
        self.agent = agent
        self.env = env
        self.env_weight = float(own.env_weight)
        given = given or {}
        self.payers = [
            (name, given.get(name) or payer_for(term, gamma))
            for name, term in own.in_summing_order()
        ]
        terms = [term for name, term in own.terms.items() if name not in given]
        self.reads_transitions = any(term.reads is Transition or term.gate for term in terms)
        self.reads_states = any(term.reads is State or term.memory for term in terms)
        self.state = CopyState if env is None else State
        self.transition = CopyTransition if env is None else Transition
        self.obs: Any = None
        self.action: Any = None
        self.steps = 0
        self.stacked = False

    def begin(self, obs: Any, info: InfoDict) -> None:
        """Start the agent's episode."""
        if self.reads_transitions:
            self.obs = snapshot(obs)
        self.action, self.steps = None, 0
        state = self.state(obs, info, self.agent, self.env)
        for name, payer in self.payers:
            try:
                payer.begin(state)
            except Exception as error:
                raise term_failed(name, self.agent, error) from error

    def step(
        self,
        action: Any,
        reward: Any,
        obs: Any,
        terminated: bool,
        truncated: bool,
        info: InfoDict,
        actions: Any = None,
        rewards: Any = None,
    ) -> tuple[float, InfoDict]:
        """Returns a step's shaped reward, and a copy of `info` with its breakdown."""
        # A float minus itself is 0 unless it is NaN or infinite.
        if (
            type(reward) is not float
            or reward - reward
            or (info and ("env_reward" in info or "reward_terms" in info))
        ):
            reward, shaped, terms, kept = self._received(reward, info)
        else:
            shaped, kept = self.env_weight * reward, info
            terms = {ENV: shaped}
        # This runs for every agent on every step, so the two records are filled in place: their
        # constructors cost more.
        t: Any = None
        s: Any = None
        self.steps = steps = self.steps + 1
        if self.reads_transitions:
            t = _blank(self.transition)
            t.obs, t.action, t.reward = self.obs, action, reward
            t.next_obs, t.terminated, t.truncated = obs, terminated, truncated
            t.info, t.actions, t.rewards = info, actions, rewards
            t.agent, t.env, t.step = self.agent, self.env, steps
            t.previous_action = self.action
            self.action = action if type(action) is int else snapshot(action)
            kind = type(obs)
            self.obs = obs.copy() if kind is ndarray else obs if kind is int else snapshot(obs)
        if self.reads_states:
            s = _blank(self.state)
            s.obs, s.info, s.step = obs, info, steps
            s.agent, s.env = self.agent, self.env
        for name, payer in self.payers:
            try:
                terms[name] = amount = payer.pay(t, s, terminated)
            except Exception as error:
                raise term_failed(name, self.agent, error) from error
            shaped += amount
        if kept:
            return shaped, {**kept, "env_reward": reward, "reward_terms": terms}
        return shaped, {"env_reward": reward, "reward_terms": terms}

    def carry(self, reward: Any, info: InfoDict) -> tuple[float, InfoDict]:
        """Like `step`, where the agent made no transition: it gets only the env's reward."""
        if type(reward) is not float or reward - reward or info:
            reward, shaped, terms, info = self._received(reward, info)
        else:
            shaped = self.env_weight * reward
            terms = {ENV: shaped}
        for name, _ in self.payers:
            terms[name] = 0.0
        return shaped, {**info, "env_reward": reward, "reward_terms": terms}

    def reweigh(self, reward: Reward) -> None:
        """Use `reward` from now on, which has the same terms under other weights."""
        terms = reward.for_agent(self.agent).terms
        for name, payer in self.payers:
            payer.term = terms[name]

    def continue_step(self) -> None:
        """Count the next transition as part of the last, so that potentials discount only once.

        Their rewards over the frames from s to s' then sum to γΦ(s') − Φ(s).
        """
        for _, payer in self.payers:
            if payer.term.is_potential:
                payer.before *= payer.gamma  # type: ignore[attr-defined]

    def schedules(self) -> list[tuple[str, Any]]:
        """Returns the name and the `Payer` of each term that follows a schedule."""
        return [(name, payer) for name, payer in self.payers if payer.term.reads_clock]

    def _received(
        self, reward: Any, info: InfoDict
    ) -> tuple[float, float, dict[str, float], InfoDict]:
        """Returns the env's own reward, the sum and terms so far, and the info to keep."""
        received = env_reward(reward, self.agent)
        if not (self.stacked and "env_reward" in info):
            shaped = self.env_weight * received
            if "env_reward" in info or "reward_terms" in info:
                info = set_aside(info)
            return received, shaped, {ENV: shaped}, info
        own, terms = float(info["env_reward"]), terms_of(info)
        if "reward_terms" not in info:
            info = without_ours(info)
        if len(terms) == 1:  # With no terms below, all that is received is the env's.
            terms[ENV] = received
        for name, _ in self.payers:
            if name in terms:
                raise repeated_name(name)
        explained = sum(terms.values())
        # Vector envs round rewards to float32, which does not count as a change.
        if not math.isclose(received, explained, rel_tol=2e-7):
            terms[FOREIGN] = terms.get(FOREIGN, 0.0) + received - explained
        terms[ENV] = self.env_weight * terms.get(ENV, 0.0)
        return own, sum(terms.values()), terms, info


def with_time_limit(info: InfoDict) -> InfoDict:
    """A flat `info` with the time limit's key as a float, since its keys must never change."""
    return {**info, TIME_LIMIT: float(info.get(TIME_LIMIT, False))}


def repeated_name(name: str) -> InputError:
    """The error for a term whose name a wrapper below already uses."""
    return InputError(f"A wrapper below already has a term named {name!r}: rename one of them.")
