"""The options of a delivery task, and the layouts that they draw."""

import itertools
from dataclasses import replace
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import check_count, check_flag
from reward_kernels.core.values import Value
from reward_kernels.envs.delivery.rules import Cell, Layout, Rules
from reward_kernels.envs.delivery.solving import moves_alone, shortest_delivery, simple_route

MOST_CELLS = 40_000
_OPEN_DRAWS = 20
_WORDS = {
    "world": ("road", "drone"),
    "order": ("alternating", "relay"),
    "observation": ("grid", "state"),
}


class Setting(Value, stored_as="delivery.Setting", kw_only=True):
    """The options that every form of the delivery env takes.

    Args:
        size: The length n of the grid's side.
        world: ``"road"`` for an n × n grid, or ``"drone"`` for n × n × n with a blocked floor.
        order: ``"alternating"`` turns, or ``"relay"``, in which agent 1 has the first `fuel` + 1
            steps.
        fuel: Agent 1's fuel g. The default is 2n − 3 on the road and 2n − 1 for a drone. Agent 2
            has ⌊3.75 g⌋, and an episode is truncated at ⌊4.75 g⌋ steps.
        handover_only: Whether to leave agent 2 one unit of fuel short of delivering alone.
        blockers: The number of blocked cells to draw at each reset, or a list of fixed cells.
        rotate: Whether to rotate the layout by a random number of quarter turns at each reset.
        observation: "grid", or "state" for the full state as a flat array.

    Raises:
        InputError: If an option is invalid, or the grid has more than 40,000 cells.

    Examples:
        >>> rules = Setting(size=10, order="relay").rules
        >>> rules.fuel, rules.time_limit, len(shortest_delivery(rules))
        ((17, 63), 80, 22)
    """

    size: int = 5
    world: str = "road"
    order: str = "alternating"
    fuel: int | None = None
    handover_only: bool = False
    blockers: Any = 0
    rotate: bool = False
    observation: str = "grid"

    def check(self) -> None:
        for name, words in _WORDS.items():
            if getattr(self, name) not in words:
                raise unknown(name, getattr(self, name), words)
        check_count("size", self.size, low=3)
        if self.size**self.dims > MOST_CELLS:
            raise InputError(f"size={self.size} gives over {MOST_CELLS:,} cells, the limit.")
        if self.fuel is not None:
            check_count("fuel", self.fuel)
        check_flag("handover_only", self.handover_only)
        check_flag("rotate", self.rotate)
        if not isinstance(self.blockers, tuple):
            check_count("blockers", self.blockers, low=0)

    @property
    def dims(self) -> int:
        """The grid's number of dimensions."""
        return 2 if self.world == "road" else 3

    @property
    def drawn(self) -> int:
        """How many blockers each reset draws."""
        return 0 if isinstance(self.blockers, tuple) else self.blockers

    @cached_property
    def rules(self) -> Rules:
        """The task before any random changes. It raises `InputError` if it is unsolvable."""
        return _prepared(self)[0]

    def draw(self, rng: np.random.Generator) -> Rules:
        """Draws the blockers and the rotation of one episode.

        Args:
            rng: The random number generator.

        Returns:
            The rules of that episode, which can always be solved.
        """
        rules = self.rules
        if self.drawn:
            rules = self._blocked(rng)
        for _ in range(rng.integers(4) if self.rotate else 0):
            rules = rules.turned()
        return rules

    def _blocked(self, rng: np.random.Generator) -> Rules:
        """Draws blockers that leave a route open. If that fails, draws beside a known route."""
        _, free, off_route = _prepared(self)

        def among(cells: list[Cell]) -> Rules:
            chosen = rng.choice(len(cells), self.drawn, replace=False)
            return self.rules.with_blockers(frozenset(cells[i] for i in chosen))

        draws = (among(free) for _ in range(_OPEN_DRAWS))
        return next(filter(_has_route, draws), None) or among(off_route)


@lru_cache(maxsize=4096)
def _has_route(rules: Rules) -> bool:
    return simple_route(rules) is not None


@lru_cache(maxsize=16)
def _prepared(setting: Setting) -> tuple[Rules, list[Cell], list[Cell]]:
    """The rules, their empty cells, and those of them that one delivery does not need."""
    rules = _published(setting)
    if setting.handover_only:
        if rules.fuel[0] >= (alone := moves_alone(rules, 1)):
            raise InputError(
                f"With fuel={rules.fuel[0]} agent 1 can deliver alone. For handover_only, give it "
                f"less than {alone}."
            )
        rules = replace(rules, fuel=(rules.fuel[0], min(rules.fuel[1], moves_alone(rules, 2) - 1)))
    starts, package, goal, floor = rules.layout
    taken = {*starts, package, goal, *floor}
    free = [cell for cell in rules.cells() if cell not in taken]
    if isinstance(setting.blockers, tuple):
        rules = rules.with_blockers(_checked_cells(setting.blockers, set(free), setting))
    route = _route(rules)
    off_route = [cell for cell in free if cell not in route]
    if setting.drawn > len(off_route):
        raise InputError(
            f"This layout cannot be solved with blockers={setting.drawn}: at most "
            f"{len(off_route)} fit beside the way that is kept open to the goal."
        )
    return rules, free, off_route


def _published(setting: Setting) -> Rules:
    """The layout and fuel of the code of Rana, Oesterle and Brinkmann (2024)."""
    n, dims = setting.size, setting.dims
    floor = (0,) * (dims - 2)
    starts = (*floor, 0, 0), (*floor, n // 2, n - 1)
    package = (*floor, n // 2, 0)
    ground = itertools.product([0], range(n), range(n)) if floor else ()
    layout = Layout(starts, package, (n - 1,) * dims, frozenset(ground) - {*starts, package})
    g = setting.fuel or (2 * n - 1 if floor else 2 * n - 3)
    return Rules(n, dims, (g, 15 * g // 4), setting.order == "relay", 19 * g // 4, layout)


def _checked_cells(cells: tuple[Any, ...], free: set[Cell], setting: Setting) -> frozenset[Cell]:
    for cell in cells:
        if not (isinstance(cell, tuple) and all(isinstance(x, Integral) for x in cell)):
            raise InputError(f"blockers must be a number or a list of cells, got {cells!r}.")
        if cell not in free:
            raise InputError(
                f"The blocker {cell} must be an empty cell: {setting.dims} coordinates from 0 to "
                f"{setting.size - 1}, and not a start, the package, the goal or a drone's floor."
            )
    return frozenset(cells)


def _route(rules: Rules) -> set[Cell]:
    if route := simple_route(rules):
        return route
    cause = (
        f"with fuel {rules.fuel[0]} and {rules.fuel[1]}, {rules.time_limit} steps and "
        f"{len(rules.layout.blockers)} blocked cells, the package does not reach the goal. "
        "Give more fuel, or fewer blockers."
    )
    try:
        actions = shortest_delivery(rules, most_states=100_000)
    except InputError as error:
        raise InputError(
            f"This layout cannot be solved in any short way: {cause} {error}"
        ) from None
    if actions is None:
        raise InputError(f"This layout cannot be solved: {cause}")
    states = itertools.accumulate(actions, rules.step, initial=rules.start())
    return {cell for state in states for cell in state.cells}
