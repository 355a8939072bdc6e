"""Every agent's env reward in one transition, and how an agent compares with the others."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError, NotFiniteError
from reward_kernels.rewards.readers import Reader
from reward_kernels.rewards.reward import matches
from reward_kernels.rewards.steps import Transition
from reward_kernels.rewards.term import NeedsLiveEnv


def below_mean(rewards: np.ndarray) -> np.ndarray:
    """For each i, mean(r) − rᵢ. It is exactly 0 where all are equal."""
    shifted = rewards - rewards[0]
    return shifted.sum() / len(rewards) - shifted


def ahead(rewards: np.ndarray) -> np.ndarray:
    """For each i, Σⱼ max(rᵢ − rⱼ, 0) / (n − 1), from one sort.

    Examples:
        >>> ahead(np.array([4.0, 0.0, 1.0])).tolist()
        [3.5, 0.0, 0.5]
    """
    order, count = rewards.argsort(), len(rewards)
    ranked, leads = rewards[order], np.zeros(count)
    # The gap above the k-th lowest reward counts k times for everyone above it.
    leads[order[1:]] = ((ranked[1:] - ranked[:-1]) * np.arange(1, count)).cumsum()
    return leads / max(count - 1, 1)


def behind(rewards: np.ndarray) -> np.ndarray:
    """For each i, Σⱼ max(rⱼ − rᵢ, 0) / (n − 1)."""
    return ahead(-rewards)


_RULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    rule.__name__: rule for rule in (below_mean, ahead, behind)
}


class PeerComparison(Reader):
    """A rule that compares an agent's reward with its team's, for `Inputs.compare`.

    Args:
        rule: "below_mean", "ahead" or "behind".
        team: The agents that are compared, as a key of `per_agent`; None for all. Others get 0.
        smoothing: If not 0, the traces e = smoothing * e + r are compared in place of the rewards.
    """

    reads = Transition

    rule: str
    team: str | None = None
    smoothing: float = 0.0

    def __call__(self, transition: Any) -> Any:
        if transition.is_batch:
            return transition.compared(self)
        if self.smoothing:
            raise NeedsLiveEnv("remembers earlier rewards")
        return joint_rewards(transition).compared(self, transition.agent)

    def members(self, agents: Collection[Hashable]) -> np.ndarray | None:
        """Returns whether each agent is in the team, or None if there is no team."""
        if self.team is None:
            return None
        return np.array([matches(self.team, agent) for agent in agents], bool)

    def of_all(self, rewards: np.ndarray, members: np.ndarray | None) -> np.ndarray:
        """Returns the rule's value for each agent."""
        if members is None:
            return _RULES[self.rule](rewards)
        answers = np.zeros(len(rewards))
        if members.any():
            answers[members] = _RULES[self.rule](rewards[members])
        return answers


class JointRewards(Mapping[Hashable, float]):
    """The env's own reward for each agent that took part in a step, computed on first use.

    The agents' transitions share one, so that n agents cost one comparison and not n.

    Args:
        agents: The agents that took part.
        received: The rewards by agent, or in the order of `agents`.
        infos: The infos in the same form, if an inner shaping wrapper reports the env's own
            rewards.
    """

    def __init__(self, agents: Collection[Hashable], received: Any, infos: Any = None) -> None:
        self._given = agents, received, infos

    def __getitem__(self, agent: Hashable) -> float:
        return self._rewards[agent]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._rewards)

    def __len__(self) -> int:
        return len(self._rewards)

    def __repr__(self) -> str:
        return repr(self._rewards)

    def compared(self, comparison: PeerComparison, agent: Hashable) -> float:
        """Applies the comparison's rule to these rewards, and returns one agent's value."""
        key = comparison.rule, comparison.team
        if (answers := self._derived.get(key)) is None:
            rewards = self._rewards
            column = np.fromiter(rewards.values(), float, len(rewards))
            column = comparison.of_all(column, comparison.members(rewards))
            answers = self._derived[key] = dict(zip(rewards, column.tolist(), strict=True))
        return answers[agent]

    def smoothed(self, traces: Mapping[Hashable, float], smoothing: float) -> "JointRewards":
        """Returns the previous step's `traces` times `smoothing`, plus these rewards."""
        if (key := (id(traces), smoothing)) not in self._derived:
            now = [smoothing * traces.get(agent, 0.0) + r for agent, r in self._rewards.items()]
            # Holding the traces keeps their id from being used again.
            self._derived[key] = JointRewards(list(self), now), traces
        return self._derived[key][0]

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return {}

    @cached_property
    def _rewards(self) -> dict[Hashable, float]:
        agents, received, infos = self._given
        if not isinstance(received, Mapping):
            received = dict(zip(agents, received, strict=True))
            infos = infos and dict(zip(agents, infos, strict=True))
        rewards = {agent: received.get(agent, 0.0) for agent in agents}
        if infos:
            rewards = {a: infos.get(a, {}).get("env_reward", r) for a, r in rewards.items()}
        return {agent: env_reward(reward, agent) for agent, reward in rewards.items()}


def joint_rewards(transition: Transition) -> JointRewards:
    """Returns the transition's `rewards`, or raises `InputError` if the env has none."""
    if transition.rewards is None:
        raise InputError(
            "it compares the rewards of several agents, and this env shows only one agent's. If "
            "it was made from a multi-agent env, shape that env before it is vectorised."
        )
    return transition.rewards


def env_reward(reward: Any, agent: Hashable) -> float:
    """Converts the env's reward for `agent` to a float, if it is one finite number."""
    try:
        number = float(reward)
    except (TypeError, ValueError):
        if getattr(reward, "size", None) != 1:
            raise InputError(
                f"The env returned the reward {reward!r}, which is not one number. A Gymnasium env "
                "may return a list if its observation and action spaces are Tuples with one entry "
                "for each agent."
            ) from None
        number = float(reward.item())
    if not math.isfinite(number):
        who = "" if agent is None else f" to agent {agent!r}"
        raise NotFiniteError(
            f"The env returned a reward of {number}{who}. Its rewards must be finite numbers."
        )
    return number
