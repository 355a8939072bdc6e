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
    """A repeated public-goods game, in which each agent defects (0) or cooperates (1).

    In each round, agent i gets 3 vᵢ × the fraction of agents that cooperate − its action aᵢ.

    Args:
        agents: The number of agents.
        heterogeneous: Whether every second agent values the public good twice as much (v = 2).
        sparse: Whether to give the public reward only when all agents cooperate.
        rounds: The round at which an episode is truncated.
        observe_share: Whether an agent observes the last number of cooperators as well as its own
            last action.

    Raises:
        InputError: If an argument is invalid, or the agents would not fit in memory.

    Examples:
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
    """Builds the social dilemma, with simultaneous actions.

    Args:
        **options: The arguments of `Dilemma`: `agents`, `heterogeneous`, `sparse`, `rounds` and
            `observe_share`.

    Returns:
        A PettingZoo Parallel env.

    Raises:
        InputError: If an option is invalid.

    Examples:
        >>> parallel_env(agents=2).possible_agents
        ['agent_0', 'agent_1']
    """
    return PopulationEnv(Dilemma(**options))


def env(**options: Any) -> AECEnv:
    """Builds the social dilemma for PettingZoo's turn-based interface.

    Args:
        **options: The arguments of `Dilemma`: `agents`, `heterogeneous`, `sparse`, `rounds` and
            `observe_share`.

    Returns:
        A PettingZoo AEC env.

    Raises:
        InputError: If an option is invalid.

    Examples:
        >>> game = env(agents=2)
        >>> game.reset(seed=0)
        >>> game.agent_selection
        'agent_0'
    """
    return parallel_to_aec(parallel_env(**options))
