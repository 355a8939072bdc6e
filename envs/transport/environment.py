"""Object transport as a PettingZoo or Gymnasium env."""

from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.files import StrPath
from reward_kernels.core.parameters import check_count
from reward_kernels.envs.transport import events
from reward_kernels.envs.transport.grid import DEFAULT_MAP, STAY, Grid, read_grid
from reward_kernels.envs.transport.rules import TransportState, advance

ByAgent = dict[str, Any]

_EXPERT = {events.HOME: 1.0, events.GRASPED: 0.1}  # Grunitzki 2018, equation 5.1
_ACTIONS = range(STAY + 1)
_RENDER_MODES = ["ansi", "rgb_array"]
_PIXELS = 32
_COLOURS = {
    ".": (245, 245, 245),
    "#": (70, 70, 70),
    "H": (170, 220, 170),
    "O": (200, 140, 50),
    "1": (50, 110, 200),
    "2": (200, 60, 70),
}


class TransportEnv(ParallelEnv):
    """One or two agents walk to an object, grasp it from the side, and carry it home.

    Actions 0 to 4 are left, right, up, down and stay. Every agent sees the whole state, as
    ``[row, column, holding]`` for each agent and then the object's ``[row, column]``.
    ``info["event"]`` names what happened to it. The reward is 0.1 for grasping and 1 at home.

    Args:
        agents: The number of agents, 1 or 2.
        map: A map's text, or the path of a file that holds it.
        time_limit: The step at which an episode is truncated.
        render_mode: ``"ansi"``, ``"rgb_array"`` or None.

    Raises:
        InputError: If an argument is invalid, or the map cannot be solved.

    Examples:
        >>> env = TransportEnv()
        >>> env.reset()[0]["agent_0"].tolist()
        [0, 2, 0, 0, 4, 0, 3, 3]
        >>> env.step({"agent_0": 1, "agent_1": 0})[4]["agent_0"]
        {'event': 'same_cell'}
    """

    metadata = {  # noqa: RUF012
        "name": "transport_v0",
        "render_modes": _RENDER_MODES,
        "render_fps": 4,
    }
    fixed_start = True

    def __init__(
        self,
        *,
        agents: int = 2,
        map: StrPath = DEFAULT_MAP,
        time_limit: int = 10_000,
        render_mode: str | None = None,
    ) -> None:
        if type(agents) is not int or agents not in (1, 2):
            raise InputError(f"agents must be 1 or 2, got {agents!r}.")
        check_count("time_limit", time_limit)
        if render_mode not in (None, *_RENDER_MODES):
            raise unknown("render_mode", render_mode, _RENDER_MODES)
        self.grid = read_grid(map, agents)
        self.time_limit = time_limit
        self.render_mode = render_mode
        self.possible_agents = [f"agent_{number}" for number in range(agents)]
        size = [len(self.grid.rows), self.grid.width]
        self.state_space = gym.spaces.MultiDiscrete([*size, 2] * agents + size)
        self.observation_spaces = dict.fromkeys(self.possible_agents, self.state_space)
        self.action_spaces = {agent: gym.spaces.Discrete(5) for agent in self.possible_agents}
        self.reset()

    def observation_space(self, agent: str) -> gym.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gym.Space[Any]:
        return self.action_spaces[agent]

    def rules_key(self) -> Grid:
        """Returns a value that is equal only for envs with the same rules."""
        return self.grid

    def state_key(self) -> TransportState:
        """Returns the full state as a hashable key, from which a transition table is built."""
        return self.scene

    def restore_state(self, key: TransportState) -> None:
        """Restores a state, with a step count of 0.

        Args:
            key: A key that `state_key` returned.
        """
        self.scene = key
        self.steps = 0
        self.agents = self.possible_agents.copy()

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        grid = self.grid
        self.restore_state(TransportState(grid.starts, (False,) * len(grid.starts), grid.object))
        return dict.fromkeys(self.agents, self.state()), {agent: {} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        agents = self.agents
        if not agents:
            raise InputError("The episode is over: call reset before stepping again.")
        chosen = [actions.get(agent) for agent in agents]
        if not all(map(_ACTIONS.__contains__, chosen)):
            raise InputError(f"Each of {agents} needs an action from 0 to 4, got {actions}.")
        self.scene, happened = advance(self.grid, self.scene, list(map(int, chosen)))  # type: ignore[arg-type]
        self.steps += 1
        terminated, truncated = happened[0] == events.HOME, self.steps >= self.time_limit
        if terminated or truncated:
            self.agents = []
        rewards, infos = {}, {}
        for agent, event in zip(agents, happened, strict=True):
            rewards[agent], infos[agent] = _EXPERT.get(event, 0.0), {"event": event}
        return (
            dict.fromkeys(agents, self.state()),
            rewards,
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            infos,
        )

    def state(self) -> np.ndarray:
        width = self.grid.width
        flat: list[int] = []
        for cell, holding in zip(self.scene.cells, self.scene.holding, strict=True):
            flat += (cell // width, cell % width, holding)
        return np.array((*flat, *divmod(self.scene.object, width)), dtype=np.int64)

    def render(self) -> str | np.ndarray | None:
        if self.render_mode is None:
            return None
        cells = [symbol if symbol in "#H" else "." for symbol in "".join(self.grid.rows)]
        for symbol, cell in zip("O12", (self.scene.object, *self.scene.cells), strict=False):
            cells[cell] = symbol
        rows = np.reshape(cells, (-1, self.grid.width))
        if self.render_mode == "ansi":
            return "".join("".join(row) + "\n" for row in rows)
        colours = np.array([[_COLOURS[symbol] for symbol in row] for row in rows], np.uint8)
        return colours.repeat(_PIXELS, axis=0).repeat(_PIXELS, axis=1)


class SoloTransportEnv(gym.Env):
    """The one-agent `TransportEnv` as a Gymnasium env."""

    metadata = TransportEnv.metadata
    fixed_start = True

    def __init__(self, **options: Any) -> None:
        self._game = TransportEnv(agents=1, **options)
        self.observation_space = self._game.observation_space("agent_0")
        self.action_space = self._game.action_space("agent_0")
        self.render_mode = self._game.render_mode
        self.time_limit = self._game.time_limit

    def rules_key(self) -> Grid:
        return self._game.rules_key()

    def state_key(self) -> TransportState:
        return self._game.state_key()

    def restore_state(self, key: TransportState) -> None:
        self._game.restore_state(key)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        return tuple(part["agent_0"] for part in self._game.reset())

    def step(self, action: Any) -> Any:
        return tuple(part["agent_0"] for part in self._game.step({"agent_0": action}))

    def render(self) -> Any:
        return self._game.render()


def parallel_env(**options: Any) -> TransportEnv:
    """Builds the transport task, with simultaneous actions.

    Args:
        **options: The arguments of `TransportEnv`.

    Returns:
        A PettingZoo Parallel env.

    Raises:
        InputError: If an option is invalid, or the map cannot be solved.

    Examples:
        >>> parallel_env(agents=2).possible_agents
        ['agent_0', 'agent_1']
    """
    return TransportEnv(**options)


def env(**options: Any) -> AECEnv:
    """Builds the transport task for PettingZoo's turn-based interface.

    Args:
        **options: The arguments of `TransportEnv`.

    Returns:
        A PettingZoo AEC env.

    Raises:
        InputError: If an option is invalid, or the map cannot be solved.

    Examples:
        >>> task = env()
        >>> task.reset(seed=0)
        >>> task.agent_selection
        'agent_0'
    """
    return parallel_to_aec(parallel_env(**options))


def gym_env(**options: Any) -> SoloTransportEnv:
    """Builds the transport task for one agent.

    Args:
        **options: The arguments of `TransportEnv`, except `agents`.

    Returns:
        A Gymnasium env.

    Raises:
        InputError: If an option is invalid, or the map cannot be solved.

    Examples:
        >>> gym_env().reset(seed=0)[0].tolist()
        [0, 2, 0, 3, 3]
    """
    return SoloTransportEnv(**options)
