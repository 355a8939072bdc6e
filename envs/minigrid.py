"""Declares MiniGrid's state, so that tabular Q-learning can use a transition table."""

import copy
from functools import cache
from typing import Any

import gymnasium as gym

from reward_kernels.core.errors import InputError

# A grid object's encoding, and the description of what it contains.
Description = tuple[tuple[int, int, int], "Description"] | None

# No step changes these, so all restored grids share them.
_UNCHANGING = frozenset({"wall", "floor", "goal", "lava"})


class MiniGridState(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Declares the state of a MiniGrid env that adds no rules to MiniGrid's own `step`.

    An unwrapped MiniGrid env is recognised without it. Use it to declare that the wrappers around
    the env are stateless, as in ``MiniGridState(FullyObsWrapper(env))``.

    Args:
        env: A MiniGrid env, inside any stateless wrappers.

    Raises:
        InputError: If the env is not one of MiniGrid's, or overrides its `step`.

    Examples:
        >>> from minigrid.wrappers import FullyObsWrapper
        >>> env = MiniGridState(FullyObsWrapper(gym.make("MiniGrid-Empty-5x5-v0")))
        >>> _ = env.reset(seed=0)
        >>> env.state_key()[:3]  # The agent's column, row and direction.
        (1, 1, 0)
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._world: Any = env.unwrapped
        if not self.knows(self._world):
            raise InputError(
                f"{type(self._world).__name__} is not one of MiniGrid's envs that keep its own "
                "step. Declare its state yourself, or leave it to be learned live."
            )
        self.time_limit: int = env.get_wrapper_attr("max_steps")

    @staticmethod
    def knows(env: Any) -> bool:
        """Checks whether this wrapper can declare an env's state.

        Args:
            env: An unwrapped env.

        Returns:
            True if the env is one of MiniGrid's, and differs from the base class only in its
            layout.
        """
        kind = type(env)
        return kind.__module__.startswith("minigrid.envs.") and all(
            getattr(kind, method).__qualname__ == f"MiniGridEnv.{method}"
            for method in ("step", "gen_obs", "_reward")
        )

    def state_key(self) -> tuple[Any, ...]:
        """Returns the full state as a hashable key, from which a transition table is built."""
        world = self._world
        cells = tuple([cell and _described(cell) for cell in world.grid.grid])
        x, y = map(int, world.agent_pos)
        return x, y, int(world.agent_dir), _described(world.carrying), world.mission, cells

    def restore_state(self, key: tuple[Any, ...]) -> None:
        """Restores a state, with a step count of 0.

        Args:
            key: A key that `state_key` returned.
        """
        world = self._world
        x, y, world.agent_dir, carried, world.mission, cells = key
        world.agent_pos, world.carrying, world.step_count = (x, y), _built(carried), 0
        world.grid.grid = [cell and _built(cell) for cell in cells]

    def ending_reward(self, reward: float, steps: int) -> float:
        """Computes the reward of a terminating step, which falls with the episode's length.

        Args:
            reward: The step's reward if it were the first of the episode.
            steps: The step's number in the episode.

        Returns:
            The step's reward at that time.
        """
        self._world.step_count = steps
        return reward and self._world._reward()


def _described(item: Any) -> Description:
    return item and _shared((item.encode(), item.contains and _described(item.contains)))


@cache
def _shared(description: Description) -> Description:
    """One copy of each description, so that a table's many keys stay small."""
    return description


def _built(description: Description) -> Any:
    if description is None:
        return None
    item = _prototype(description[0])
    if item.type not in _UNCHANGING:
        item = copy.copy(item)
        item.contains = _built(description[1])
    return item


@cache
def _prototype(encoding: tuple[int, int, int]) -> Any:
    from minigrid.core.world_object import WorldObj

    return WorldObj.decode(*encoding)
