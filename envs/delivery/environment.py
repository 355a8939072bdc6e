"""Package delivery as a Gymnasium env, a PettingZoo Parallel env and an AEC env."""

from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from reward_kernels.envs.delivery.drawing import checked_mode, draw
from reward_kernels.envs.delivery.game import METADATA, DeliveryGame, StateKey
from reward_kernels.envs.delivery.setting import Setting

AGENTS = {"agent_1": 1, "agent_2": 2}

ByAgent = dict[str, Any]


class _Delivery:
    """The base of the three interfaces."""

    metadata = METADATA

    def __init__(self, *, render_mode: str | None = None, **options: Any) -> None:
        self.game = DeliveryGame(options)
        self.render_mode = checked_mode(render_mode)
        self.time_limit = self.game.time_limit
        self.fixed_start = self.game.fixed_start
        self.state_space = self.game.state_space()

    def state(self) -> np.ndarray:
        """Returns the full state, including what the grid observation does not show."""
        return self.game.full_state(self.game.rules.turn(self.game.state))

    def render(self) -> str | np.ndarray | None:
        return draw(self.game, self.render_mode)

    def close(self) -> None:
        """Does nothing, since the env holds no resources."""


class CentralisedDelivery(_Delivery, gym.Env):
    """Package delivery as a Gymnasium env, in which one policy moves both agents in turn.

    Args:
        render_mode: ``"ansi"``, ``"rgb_array"`` or None.
        **options: The arguments of `Setting`.

    Raises:
        InputError: If an option is unknown or invalid, or the layout cannot be solved.

    Examples:
        >>> env = CentralisedDelivery(order="relay", render_mode="ansi")
        >>> _ = env.reset(seed=0)
        >>> for action in (2, 2, 1):
        ...     obs, reward, terminated, truncated, info = env.step(action)
        >>> env.render().split()
        ['.....', '.....', '.A..2', '.....', '....G']
    """

    def __init__(self, *, render_mode: str | None = None, **options: Any) -> None:
        super().__init__(render_mode=render_mode, **options)
        self.observation_space = self.game.observation_space()
        self.action_space = self.game.action_space()

    def rules_key(self) -> Setting:
        """Returns a value that is equal only for envs with the same rules."""
        return self.game.setting

    def state_key(self) -> StateKey:
        """Returns the full state as a hashable key, from which a transition table is built."""
        return self.game.key()

    def restore_state(self, key: StateKey) -> None:
        """Restores a state, with a step count of 0.

        Args:
            key: A key that `state_key` returned.
        """
        self.game.restore(key)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self.game.reset(self.np_random)
        return self._shown()

    def step(self, action: Any) -> Any:
        reward, terminated, truncated, happened = self.game.step(action)
        obs, info = self._shown()
        info.update(happened)
        return obs, reward, terminated, truncated, info

    def _shown(self) -> tuple[np.ndarray, dict[str, Any]]:
        game = self.game
        info = game.info(game.rules.last_turn(game.state))
        return game.observe(info["turn"]), info


class _Decentralised(_Delivery):
    """The base of the two PettingZoo interfaces."""

    def __init__(self, *, render_mode: str | None = None, **options: Any) -> None:
        super().__init__(render_mode=render_mode, **options)
        self.possible_agents = list(AGENTS)
        self.observation_spaces = {agent: self.game.observation_space() for agent in AGENTS}
        self.action_spaces = {agent: self.game.action_space() for agent in AGENTS}
        self.np_random = np.random.default_rng()

    def observation_space(self, agent: str) -> gym.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gym.Space[Any]:
        return self.action_spaces[agent]

    def observe(self, agent: str) -> np.ndarray:
        """Computes an agent's observation.

        Args:
            agent: ``"agent_1"`` or ``"agent_2"``.

        Returns:
            The grid or the full state, as the option `observation` selects.
        """
        return self.game.observe(AGENTS[agent])

    def _start(self, seed: int | None) -> None:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self.game.reset(self.np_random)
        self.agents = list(AGENTS)

    def _mover(self) -> str:
        return self.possible_agents[self.game.rules.turn(self.game.state) - 1]

    def _infos(self, happened: dict[str, Any]) -> ByAgent:
        return {agent: self.game.info(number) | happened for agent, number in AGENTS.items()}


class ParallelDelivery(_Decentralised, ParallelEnv):
    """Package delivery as a PettingZoo Parallel env.

    Each agent acts on its own observation. Only the action of the agent whose turn it is takes
    effect.

    Args:
        render_mode: ``"ansi"``, ``"rgb_array"`` or None.
        **options: The arguments of `Setting`.

    Raises:
        InputError: If an option is unknown or invalid, or the layout cannot be solved.

    Examples:
        >>> env = ParallelDelivery()
        >>> observations, infos = env.reset(seed=0)
        >>> observations["agent_2"][-1].tolist(), infos["agent_2"]["position"]
        ([2, 0, 0, 0, 0], (2, 4))
    """

    def rules_key(self) -> Setting:
        """Returns a value that is equal only for envs with the same rules."""
        return self.game.setting

    def state_key(self) -> StateKey:
        """Returns the full state as a hashable key, from which a transition table is built."""
        return self.game.key()

    def restore_state(self, key: StateKey) -> None:
        """Restores a state, with a step count of 0.

        Args:
            key: A key that `state_key` returned.
        """
        self.game.restore(key)
        self.agents = list(AGENTS)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self._start(seed)
        return {agent: self.observe(agent) for agent in AGENTS}, self._infos({})

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        *shared, happened = self.game.step(actions.get(self._mover()))
        if self.game.over:
            self.agents = []
        rewards, terminations, truncations = (dict.fromkeys(AGENTS, part) for part in shared)
        observations = {agent: self.observe(agent) for agent in AGENTS}
        return observations, rewards, terminations, truncations, self._infos(happened)


class TurnBasedDelivery(_Decentralised, AECEnv):
    """Package delivery as a PettingZoo AEC env, in which each agent has its own observation.

    Args:
        render_mode: ``"ansi"``, ``"rgb_array"`` or None.
        **options: The arguments of `Setting`.

    Raises:
        InputError: If an option is unknown or invalid, or the layout cannot be solved.

    Examples:
        >>> env = TurnBasedDelivery()
        >>> env.reset(seed=0)
        >>> env.step(2)
        >>> env.agent_selection
        'agent_2'
    """

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._start(seed)
        self._cumulative_rewards = dict.fromkeys(AGENTS, 0.0)
        self.infos = self._infos({})
        self._show(0.0, False, False)

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.game.over:
            self._was_dead_step(action)
            return
        *shared, happened = self.game.step(action)
        # What an agent did is kept until its next turn, when it reads its info.
        self._did[agent] = happened
        self.infos = {a: self.game.info(n) | self._did[a] for a, n in AGENTS.items()}
        self._cumulative_rewards[agent] = 0.0
        self._show(*shared)
        self._accumulate_rewards()

    def _start(self, seed: int | None) -> None:
        super()._start(seed)
        self._did: ByAgent = {agent: {} for agent in AGENTS}

    def _show(self, *shared: Any) -> None:
        self.rewards, self.terminations, self.truncations = (
            dict.fromkeys(AGENTS, part) for part in shared
        )
        self.agent_selection = self._mover()


def gym_env(**options: Any) -> CentralisedDelivery:
    """Builds the centralised delivery task.

    Args:
        **options: The arguments of `Setting`, and `render_mode`.

    Returns:
        A Gymnasium env.

    Raises:
        InputError: If an option is unknown or invalid, or the layout cannot be solved.

    Examples:
        >>> gym_env(size=5).action_space
        Discrete(4)
    """
    return CentralisedDelivery(**options)


def parallel_env(**options: Any) -> ParallelDelivery:
    """Builds the decentralised delivery task, with simultaneous actions.

    Args:
        **options: The arguments of `Setting`, and `render_mode`.

    Returns:
        A PettingZoo Parallel env.

    Raises:
        InputError: If an option is unknown or invalid, or the layout cannot be solved.

    Examples:
        >>> parallel_env(size=5).possible_agents
        ['agent_1', 'agent_2']
    """
    return ParallelDelivery(**options)


def env(**options: Any) -> TurnBasedDelivery:
    """Builds the decentralised delivery task, with agents that take turns.

    Args:
        **options: The arguments of `Setting`, and `render_mode`.

    Returns:
        A PettingZoo AEC env.

    Raises:
        InputError: If an option is unknown or invalid, or the layout cannot be solved.

    Examples:
        >>> env(world="drone").action_space("agent_1")
        Discrete(6)
    """
    return TurnBasedDelivery(**options)
