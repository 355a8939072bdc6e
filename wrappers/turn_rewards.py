"""Every agent's env reward from one agent's turn to its next, in an AEC env."""

import math
from collections.abc import Hashable
from functools import cached_property
from typing import Any

from pettingzoo import AECEnv

from reward_kernels.core.errors import InputError
from reward_kernels.rewards.peers import JointRewards, env_reward
from reward_kernels.wrappers.computer import ByAgent
from reward_kernels.wrappers.stack import shaped_layers


class RewardLog:
    """For each agent, the env's rewards in the steps since it last moved. It lasts one episode.

    Args:
        env: The env under the wrapper, just reset.
        stacked: Whether it has a shaping wrapper, so that its rewards are not the env's own.
    """

    def __init__(self, env: Any, stacked: bool) -> None:
        below: Any = shaped_layers(env)
        # Under an adapter from another interface, only the infos tell the env's own rewards.
        self._from_infos = stacked and not (below and isinstance(below[-1], AECEnv))
        self._env = below[-1].env if stacked and not self._from_infos else env
        self._infos = {**env.infos} if self._from_infos else {}
        self._agents = tuple(env.agents)
        self._since: dict[Hashable, tuple[tuple[Hashable, ...], list[ByAgent]]] = {
            agent: (self._agents, []) for agent in self._agents
        }

    def record(self, actor: Hashable, has_moved: bool) -> None:
        """Note a step of the env. An agent whose episode is over steps without moving."""
        rewards = self._reported() if self._from_infos else self._env.rewards
        if has_moved:
            self._since[actor] = self._agents, []
            if any(rewards.values()):
                kept = {**rewards}
                for _, steps in self._since.values():
                    steps.append(kept)
        else:
            self._since.pop(actor, None)
        self._agents = tuple(rewards)

    def since_move(self, agent: Hashable, own: Any) -> JointRewards:
        """The rewards in the transition that ends now, in which `agent` itself got `own`."""
        agents, steps = self._since.get(agent) or (self._agents, [])
        return _TurnRewards(agents, steps[:], (agent, own))

    def _reported(self) -> ByAgent:
        before, self._infos = self._infos, {**self._env.infos}
        return {
            agent: 0.0 if info is before.get(agent) else info.get("env_reward", 0.0)
            for agent, info in self._infos.items()
        }


class _TurnRewards(JointRewards):
    """The sum of some steps' rewards, which must agree with what one agent was given."""

    @cached_property
    def _rewards(self) -> dict[Hashable, float]:
        agents, steps, (mover, own) = self._given
        sums = {
            agent: sum((env_reward(step.get(agent, 0.0), agent) for step in steps), 0.0)
            for agent in dict.fromkeys([*agents, mover])
        }
        own = env_reward(own, mover)
        if not math.isclose(sums[mover], own, rel_tol=1e-4, abs_tol=1e-4):
            raise InputError(
                f"it reads every agent's reward, but the env's `rewards` gave {mover!r} "
                f"{sums[mover]} since its move, where `last()` gives {own}. The two must agree."
            )
        return sums | {mover: own}
