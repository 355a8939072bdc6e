"""One agent's running account with a reward: the episode state that every wrapper keeps."""

import math
from collections.abc import Hashable
from typing import Any

from reward_kernels.errors import InputError, term_failed
from reward_kernels.rewards.reward import ENV, FOREIGN, Reward
from reward_kernels.rewards.steps import State, Transition, snapshot

Info = dict[str, Any]
ByAgent = dict[Any, Any]

# The info key that marks a step of a vector env's slot whose agent was absent.
IDLE = "idle"


class Account:
    """Pays one agent its reward: `open` when its episode starts, then `settle` each step."""

    def __init__(self, reward: Reward, gamma: float | None, agent: Hashable, env: Any) -> None:
        own = reward.for_agent(agent)
        self.agent = agent
        self.env = env
        self.env_weight = own.env_weight
        self.payers = [(name, term.payer(term, gamma)) for name, term in own.in_paying_order()]
        self.reads_transitions = any(term.reads is Transition for term in own.terms.values())
        self.reads_states = any(term.reads is State for term in own.terms.values())
        self.obs: Any = None

    def open(self, obs: Any, info: Info) -> None:
        """Start the agent's episode."""
        if self.reads_transitions:
            self.obs = snapshot(obs)
        state = State(obs, info, self.agent, self.env)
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
        if "reward_terms" in info and "env_reward" in info:
            reward, terms = self._inherit(float(reward), info)
            paid = sum(terms.values())
        else:
            reward = float(reward)
            paid = self.env_weight * reward
            terms = {ENV: paid}
        transition: Any = None
        if self.reads_transitions:
            transition = Transition(
                self.obs, action, reward, obs, terminated, truncated, info,
                self.agent, self.env, actions,
            )  # fmt: skip
            self.obs = snapshot(obs)
        reached: Any = State(obs, info, self.agent, self.env) if self.reads_states else None
        for name, payer in self.payers:
            try:
                terms[name] = amount = payer.pay(transition, reached, terminated)
            except Exception as error:
                raise term_failed(name, self.agent, error) from error
            paid += amount
        return paid, {**info, "env_reward": reward, "reward_terms": terms}

    def _inherit(self, received: float, info: Info) -> tuple[float, dict[str, float]]:
        """The env's reward, and the terms so far, where another of our wrappers lies below."""
        terms = dict(info["reward_terms"])
        for name, _ in self.payers:
            if name in terms:
                raise repeated_name(name)
        explained = sum(terms.values())
        # Vector envs round rewards to float32, which is no change of theirs.
        if not math.isclose(received, explained, rel_tol=2e-7):
            terms[FOREIGN] = terms.get(FOREIGN, 0.0) + received - explained
        terms[ENV] *= self.env_weight
        return float(info["env_reward"]), terms


def repeated_name(name: str) -> InputError:
    """The error for a term whose name a wrapper below already uses."""
    return InputError(f"A wrapper below already pays a term named {name!r}: rename one of them.")
