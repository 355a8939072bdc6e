"""MiniGrid's declaration of its state, so that tabular Q learns it on a table."""

import copy
from functools import cache
from typing import Any

import gymnasium as gym

from reward_kernels.core.errors import InputError

# What an object is: its encoding, and what a box holds.
Thing = tuple[tuple[int, int, int], "Thing"] | None

# No step changes these, so all restored grids share them.
_UNCHANGING = frozenset({"wall", "floor", "goal", "lava"})


class MiniGridState(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Declares the state of a MiniGrid env that adds no rule to MiniGrid's own `step`.

    A bare env needs no such step. Wrap one yourself to vouch for stateless wrappers around it,
    as in ``MiniGridState(FullyObsWrapper(env))``.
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
        """Whether `env` is MiniGrid's own, and differs from the base class in its layout only."""
        kind = type(env)
        return kind.__module__.startswith("minigrid.envs.") and all(
            getattr(kind, method).__qualname__ == f"MiniGridEnv.{method}"
            for method in ("step", "gen_obs", "_reward")
        )

    def state_key(self) -> tuple[Any, ...]:
        world = self._world
        cells = tuple([cell and _described(cell) for cell in world.grid.grid])
        x, y = map(int, world.agent_pos)
        return x, y, int(world.agent_dir), _described(world.carrying), world.mission, cells

    def restore_state(self, key: tuple[Any, ...]) -> None:
        world = self._world
        x, y, world.agent_dir, carried, world.mission, cells = key
        world.agent_pos, world.carrying, world.step_count = (x, y), _built(carried), 0
        world.grid.grid = [cell and _built(cell) for cell in cells]

    def ending_reward(self, reward: float, steps: int) -> float:
        """The reward for success falls with the number of steps."""
        self._world.step_count = steps
        return reward and self._world._reward()


def _described(thing: Any) -> Thing:
    return thing and _shared((thing.encode(), thing.contains and _described(thing.contains)))


@cache
def _shared(description: Thing) -> Thing:
    """One copy of each description, so that a table's many keys stay small."""
    return description


def _built(description: Thing) -> Any:
    if description is None:
        return None
    thing = _specimen(description[0])
    if thing.type not in _UNCHANGING:
        thing = copy.copy(thing)
        thing.contains = _built(description[1])
    return thing


@cache
def _specimen(encoding: tuple[int, int, int]) -> Any:
    from minigrid.core.world_object import WorldObj

    return WorldObj.decode(*encoding)
