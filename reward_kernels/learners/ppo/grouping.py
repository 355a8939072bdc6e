"""Which agents share a policy."""

from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import spaces

from reward_kernels.core.errors import InputError
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.interaction.padding import Actions, spaces_by_agent
from reward_kernels.interaction.sides import sides_of
from reward_kernels.interaction.task import Task
from reward_kernels.learners.ppo.model import check_width
from reward_kernels.learners.training import formula_for
from reward_kernels.rewards.reward import Reward, matching
from reward_kernels.wrappers.views import by_agent


def policy_spaces(
    policies: Any, task: Task, reward: Reward, scale_images: bool, one_hot: int = 0
) -> dict[Any, NetworkSpaces]:
    """By name, the agents of each of `PPO`'s `policies`, with their spaces.

    A policy that has no given name is named after its first agent.

    Raises:
        InputError: An agent is not in exactly one policy, or its spaces do not fit its policy.
    """
    own = spaces_by_agent(by_agent(task.sample))
    if isinstance(policies, Mapping):
        groups = _named(policies, list(own))
    elif policies == "shared":
        groups = {policies: list(own)}
    elif policies == "each":
        groups = {agent: [agent] for agent in own}
    else:
        groups = _alike(own, task, reward)
    return {
        name: _network({agent: own[agent] for agent in agents}, scale_images, one_hot)
        for name, agents in groups.items()
    }


def _alike(own: Mapping[Any, Any], task: Task, reward: Reward) -> dict[Any, list[Any]]:
    """The agents, grouped with those that have the same side, reward and spaces."""
    side = {agent: number for number, agents in enumerate(sides_of(task)) for agent in agents}
    kinds: list[Any] = []
    groups: list[list[Any]] = []
    for agent, its_spaces in own.items():
        kind = side.get(agent), formula_for(reward, agent), its_spaces
        if kind not in kinds:
            kinds.append(kind)
            groups.append([])
        groups[kinds.index(kind)].append(agent)
    return {agents[0]: agents for agents in groups}


def _named(policies: Mapping[str, Any], agents: list[Any]) -> dict[str, list[Any]]:
    policy_of: dict[Any, str] = {}
    for name, patterns in policies.items():
        pattern = "|".join(map(str, patterns)) if isinstance(patterns, tuple) else str(patterns)
        matched = matching(pattern, agents, f"agent in policies[{name!r}]:")
        for agent in filter(matched.__contains__, agents):
            if policy_of.setdefault(agent, name) != name:
                raise InputError(
                    f"Agent {agent!r} is in two policies, {policy_of[agent]!r} and {name!r}. "
                    "Change their patterns so that only one matches it."
                )
    for agent in agents:
        if agent not in policy_of:
            raise InputError(
                f"Agent {agent!r} is in none of the policies {list(policies)}. Add it to a "
                "pattern, or give it a policy of its own."
            )
    return {name: [agent for agent in agents if policy_of[agent] == name] for name in policies}


def _network(own: Mapping[Any, Sequence[Any]], scale_images: bool, one_hot: int) -> NetworkSpaces:
    """The padded spaces of one policy's agents. An error names the agent that does not fit."""
    known: list[Any] = []
    first_with: dict[bool, Any] = {}  # By whether the actions are continuous.
    for agent, its_spaces in own.items():
        if its_spaces in known:
            continue
        known.append(its_spaces)
        try:
            check_width("observation", NetworkSpaces({agent: its_spaces}, True, one_hot).width)
        except InputError as error:
            if agent is None:
                raise
            raise InputError(f"PPO cannot train agent {agent!r}. {error}") from error
        first_with.setdefault(isinstance(Actions([its_spaces[1]]).space, spaces.Box), agent)
    if len(first_with) > 1:
        discrete, continuous = first_with[False], first_with[True]
        raise InputError(
            f"Agents {discrete!r} and {continuous!r} cannot share a policy, since the discrete "
            f"actions {own[discrete][1]} cannot be padded to the continuous actions "
            f"{own[continuous][1]}. Leave policies out, or give them different policies."
        )
    return NetworkSpaces(own, scale_images, one_hot)
