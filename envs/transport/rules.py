"""One step of object transport, as a pure function."""

from collections.abc import Sequence
from typing import NamedTuple

from reward_kernels.envs.transport import events
from reward_kernels.envs.transport.grid import BLOCKED, STAY, Grid


class TransportState(NamedTuple):
    """Where each agent and the object are, and who holds it."""

    cells: tuple[int, ...]
    holding: tuple[bool, ...]
    object: int


def advance(
    grid: Grid, scene: TransportState, actions: Sequence[int]
) -> tuple[TransportState, list[str]]:
    """The next scene, and each agent's event."""
    return (_carry if all(scene.holding) else _approach)(grid, scene, actions)


def _approach(
    grid: Grid, scene: TransportState, actions: Sequence[int]
) -> tuple[TransportState, list[str]]:
    cells, happened = list(scene.cells), []
    for agent, action in enumerate(actions):
        if action == STAY:
            event = events.STAYED
        elif scene.holding[agent]:
            event = events.PULLED_ALONE
        elif (target := grid.neighbours[cells[agent]][action]) == BLOCKED:
            event = events.HIT_WALL
        elif target == scene.object:
            event = events.HIT_OBJECT
        elif target in scene.cells:
            event = events.HIT_AGENT
        else:
            event, cells[agent] = events.MOVED, target
        happened.append(event)
    if len(set(cells)) < len(cells):
        cells, happened = list(scene.cells), [events.SAME_CELL] * len(cells)
    holding, handles = list(scene.holding), grid.neighbours[scene.object][:2]
    for agent, cell in enumerate(cells):
        if cell in handles and not holding[agent]:
            holding[agent], happened[agent] = True, events.GRASPED
    return TransportState(tuple(cells), tuple(holding), scene.object), happened


def _carry(
    grid: Grid, scene: TransportState, actions: Sequence[int]
) -> tuple[TransportState, list[str]]:
    if STAY in actions or len(set(actions)) > 1:
        return scene, [events.STAYED if one == STAY else events.UNCOORDINATED for one in actions]
    moved = [grid.neighbours[cell][actions[0]] for cell in (*scene.cells, scene.object)]
    if BLOCKED in moved:
        return scene, [events.HIT_WALL] * len(actions)
    event = events.HOME if moved[-1] in grid.home else events.MOVED
    return TransportState(tuple(moved[:-1]), scene.holding, moved[-1]), [event] * len(actions)
