"""The social dilemma of GOV-REK (Rana, Oesterle and Brinkmann 2024), as a public-goods game."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils.conversions import parallel_to_aec

from reward_kernels.core.parameters import check_count, check_flag
from reward_kernels.envs.memory import check_fits
from reward_kernels.envs.population import Columns, Population, PopulationEnv, Step

MULTIPLIER = 3.0


class Dilemma(Population):
    """Each round, agent i defects (0) or cooperates (1), for 3 vᵢ × cooperating fraction − aᵢ.

    Args:
        agents: How many play.
        heterogeneous: Every second agent values the pot twice as much: its v is 2, not 1.
        sparse: Give the public reward only when all agents cooperate.
        rounds: The round at which an episode is truncated.
        observe_share: Show ``[own last action, last number of cooperators]``, not the first alone.

    >>> env = parallel_env(agents=4)
    >>> _ = env.reset()
    >>> env.step({"agent_0": 1, "agent_1": 1, "agent_2": 0, "agent_3": 0})[1]
    {'agent_0': 0.5, 'agent_1': 2.0, 'agent_2': 1.5, 'agent_3': 3.0}
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": "dilemma_v0",
        "metrics": ["welfare", "cooperation"],
    }

    def __init__(
        self,
        *,
        agents: int = 16,
        heterogeneous: bool = True,
        sparse: bool = False,
        rounds: int = 16,
        observe_share: bool = False,
    ) -> None:
        check_count("agents", agents, low=2)
        check_count("rounds", rounds)
        check_flag("heterogeneous", heterogeneous)
        check_flag("sparse", sparse)
        check_flag("observe_share", observe_share)
        self.size = agents
        self.choices = np.broadcast_to(2, 2 * (agents + 1) if observe_share else 2)
        check_fits(agents, self.choices[:2])
        self.time_limit = self.rounds = rounds
        self.sparse, self.observe_share = sparse, observe_share
        self.values = 1.0 + heterogeneous * (np.arange(agents) % 2)
        self._round = 0

    def names(self) -> Sequence[str]:
        return [f"agent_{number}" for number in range(self.size)]

    def observe(self, states: np.ndarray) -> np.ndarray:
        return np.stack([states % 2, states // 2], axis=1) if self.observe_share else states

    def observation_space(self) -> spaces.Space[Any]:
        if self.observe_share:
            return spaces.MultiDiscrete([2, self.size + 1])
        return spaces.Discrete(2)

    def reset(self, seed: int | None = None) -> tuple[np.ndarray, Columns]:
        self._round = 0
        return np.zeros(self.size, np.int32), {}

    def step(self, agents: np.ndarray, actions: np.ndarray) -> Step:
        self._round += 1
        cooperators = np.count_nonzero(actions)
        fraction = float(cooperators == self.size) if self.sparse else cooperators / self.size
        payoffs = MULTIPLIER * fraction * self.values - actions
        return Step(
            actions + 2 * cooperators * self.observe_share,
            payoffs,
            truncated=self._round >= self.rounds,
            info={"welfare": payoffs, "cooperation": actions.astype(float)},
        )


def parallel_env(**options: Any) -> PopulationEnv:
    """The game as a PettingZoo Parallel env. See `Dilemma` for the options."""
    return PopulationEnv(Dilemma(**options))


def env(**options: Any) -> AECEnv:
    """The game as a PettingZoo AEC env."""
    return parallel_to_aec(parallel_env(**options))
