"""One agent's running account with a reward: the episode state that every wrapper keeps."""

import math
from collections.abc import Hashable
from typing import Any, NoReturn

from numpy import ndarray

from reward_kernels.errors import InputError, term_failed
from reward_kernels.rewards.reward import ENV, FOREIGN, Reward
from reward_kernels.rewards.steps import State, Transition, snapshot

Info = dict[str, Any]
ByAgent = dict[Any, Any]

# The info key that marks a step of a vector env's slot whose agent was absent.
IDLE = "idle"
# The info key by which SB3 tells a time limit from a termination.
TIME_LIMIT = "TimeLimit.truncated"

_blank: Any = object.__new__


def _no_env(shown: Any) -> NoReturn:
    raise InputError(
        "it reads the env, which a vector env cannot show: by now that copy has reset, or it lives "
        "in another process. Shape each copy, inside the function that builds it."
    )


class _Detached:
    __slots__ = ()
    env: Any = property(_no_env, lambda shown, env: None)
    __repr__ = object.__repr__


class _CopyState(_Detached, State):
    __slots__ = ()


class _CopyTransition(_Detached, Transition):
    __slots__ = ()


class Account:
    """Pays one agent its reward: `open` when its episode starts, then `settle` each step.

    Args:
        env: What terms see as the env. None, for a copy in a vector env, makes that an error.
    """

    __slots__ = (
        "agent", "env", "env_weight", "obs", "payers",
        "reads_states", "reads_transitions", "state", "transition",
    )  # fmt: skip

    def __init__(self, reward: Reward, gamma: float | None, agent: Hashable, env: Any) -> None:
        own = reward.for_agent(agent)
        self.agent = agent
        self.env = env
        self.env_weight = float(own.env_weight)
        self.payers = [(name, term.payer(term, gamma)) for name, term in own.in_paying_order()]
        self.reads_transitions = any(term.reads is Transition for term in own.terms.values())
        self.reads_states = any(term.reads is State for term in own.terms.values())
        self.state = _CopyState if env is None else State
        self.transition = _CopyTransition if env is None else Transition
        self.obs: Any = None

    def open(self, obs: Any, info: Info) -> None:
        """Start the agent's episode."""
        if self.reads_transitions:
            self.obs = snapshot(obs)
        state = self.state(obs, info, self.agent, self.env)
        for name, payer in self.payers:
            try:
                payer.begin(state)
            except Exception as error:
                raise term_failed(name, self.agent, error) from error

    def settle(
        self,
        action: Any,
        reward: Any,
        obs: Any,
        terminated: bool,
        truncated: bool,
        info: Info,
        actions: Any = None,
    ) -> tuple[float, Info]:
        """The reward to pay for a step, and a copy of `info` with the two keys that explain it."""
        if type(reward) is not float or (info and "reward_terms" in info):
            reward, paid, terms = self._received(reward, info)
        else:
            paid = self.env_weight * reward
            terms = {ENV: paid}
        # This runs for every agent on every step, so the two records are filled in place: their
        # constructors cost more.
        t: Any = None
        s: Any = None
        if self.reads_transitions:
            t = _blank(self.transition)
            t.obs, t.action, t.reward = self.obs, action, reward
            t.next_obs, t.terminated, t.truncated = obs, terminated, truncated
            t.info, t.actions = info, actions
            t.agent, t.env = self.agent, self.env
            self.obs = obs.copy() if type(obs) is ndarray else snapshot(obs)
        if self.reads_states:
            s = _blank(self.state)
            s.obs, s.info = obs, info
            s.agent, s.env = self.agent, self.env
        for name, payer in self.payers:
            try:
                terms[name] = amount = payer.pay(t, s, terminated)
            except Exception as error:
                raise term_failed(name, self.agent, error) from error
            paid += amount
        if info:
            return paid, {**info, "env_reward": reward, "reward_terms": terms}
        return paid, {"env_reward": reward, "reward_terms": terms}

    def carry(self, reward: Any, info: Info) -> tuple[float, Info]:
        """Like `settle`, where the agent made no transition: only the env's share is paid."""
        reward, paid, terms = self._received(reward, info)
        for name, _ in self.payers:
            terms[name] = 0.0
        return paid, {**info, "env_reward": reward, "reward_terms": terms}

    def reweigh(self, reward: Reward) -> None:
        """Pay `reward` from now on, which has the same terms under other weights."""
        terms = reward.for_agent(self.agent).terms
        for name, payer in self.payers:
            payer.term = terms[name]

    def _received(self, reward: Any, info: Info) -> tuple[float, float, dict[str, float]]:
        """The env's own reward, and the sum and the terms paid before ours are added."""
        try:
            received = float(reward)
        except (TypeError, ValueError):
            received = _only_number(reward)
        if "reward_terms" not in info or "env_reward" not in info:
            paid = self.env_weight * received
            return received, paid, {ENV: paid}
        terms = {**info["reward_terms"]}
        for name, _ in self.payers:
            if name in terms:
                raise repeated_name(name)
        explained = sum(terms.values())
        # Vector envs round rewards to float32, which is no change of theirs.
        if not math.isclose(received, explained, rel_tol=2e-7):
            terms[FOREIGN] = terms.get(FOREIGN, 0.0) + received - explained
        terms[ENV] = self.env_weight * terms.get(ENV, 0.0)
        return float(info["env_reward"]), sum(terms.values()), terms


def repeated_name(name: str) -> InputError:
    """The error for a term whose name a wrapper below already uses."""
    return InputError(f"A wrapper below already pays a term named {name!r}: rename one of them.")


def _only_number(reward: Any) -> float:
    if getattr(reward, "size", None) == 1:
        return float(reward.item())
    raise InputError(
        f"The env paid {reward!r}, where one number was due. A Gymnasium env may pay a list if its "
        "observation and action spaces are Tuples with one entry for each agent."
    ) from None
