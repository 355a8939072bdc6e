"""The rules of package delivery, as pure functions of a layout and a state."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import NamedTuple

Cell = tuple[int, ...]

DELIVERY_REWARD = 2.5
# Up, right, down and left on the road. A drone has those within its layer, then climb and sink.
MOVES: dict[int, tuple[Cell, ...]] = {
    2: ((-1, 0), (0, 1), (1, 0), (0, -1)),
    3: ((0, -1, 0), (0, 0, 1), (0, 1, 0), (0, 0, -1), (1, 0, 0), (-1, 0, 0)),
}
# The fuel of an agent that has left the grid.
GONE = -1


class Layout(NamedTuple):
    """Where everything stands at the start of an episode."""

    starts: tuple[Cell, Cell]
    package: Cell
    goal: Cell
    blockers: frozenset[Cell]


class DeliveryState(NamedTuple):
    """All that changes in an episode. An agent that has left keeps its last cell.

    Attributes:
        holder: The agent that has the package, 1 or 2; 0 while it is on the ground.
        clock: The steps taken, as far as the order needs: their parity or, in a relay, their number
            up to agent 2's first.
    """

    cells: tuple[Cell, Cell]
    fuel: tuple[int, int]
    package: Cell
    holder: int
    clock: int


@dataclass(frozen=True)
class Rules:
    """One task: a grid of `dims` sides of `size`, each agent's fuel, and the order of turns."""

    size: int
    dims: int
    fuel: tuple[int, int]
    relay: bool
    time_limit: int
    layout: Layout

    @cached_property
    def moves(self) -> tuple[Cell, ...]:
        """The displacement of each action."""
        return MOVES[self.dims]

    @cached_property
    def scarce(self) -> bool:
        """Whether agent 2 can run out of fuel. By the published rules, time runs out first."""
        return self.turns(2) > self.fuel[1]

    def cells(self) -> list[Cell]:
        """Every cell of the grid."""
        return list(itertools.product(range(self.size), repeat=self.dims))

    def start(self) -> DeliveryState:
        """The state after a reset."""
        return DeliveryState(self.layout.starts, self.fuel, self.layout.package, 0, 0)

    def turn(self, state: DeliveryState) -> int:
        """The agent to move, 1 or 2."""
        return 1 + (state.clock > self.fuel[0] if self.relay else state.clock)

    def last_turn(self, state: DeliveryState) -> int:
        """The agent that moved last."""
        return 1 + (state.clock > self.fuel[0] + 1 if self.relay else 1 - state.clock)

    def turns(self, agent: int, after: int = 0) -> int:
        """How many turns `agent` has after step `after`."""
        if self.relay:
            first, last = (
                (0, self.fuel[0] + 1) if agent == 1 else (self.fuel[0] + 1, self.time_limit)
            )
            return max(min(last, self.time_limit) - max(first, after), 0)
        return max((self.time_limit + agent % 2) // 2 - (after + agent % 2) // 2, 0)

    def is_open(self, cell: Cell) -> bool:
        """Whether `cell` is on the grid and holds no blocker."""
        return min(cell) >= 0 and max(cell) < self.size and cell not in self.layout.blockers

    def delivered(self, state: DeliveryState) -> bool:
        """Whether the episode is won."""
        return state.package == self.layout.goal

    def step(self, state: DeliveryState, action: int) -> DeliveryState:
        """The state after the agent whose turn it is takes `action`."""
        cells, fuel, package, holder, clock = state
        agent = self.turn(state)
        me, other = agent - 1, 2 - agent
        clock = min(clock + 1, self.fuel[0] + 2) if self.relay else 1 - clock
        if fuel[me] <= 0:
            fuel = (GONE, fuel[1]) if agent == 1 else (fuel[0], GONE)
            return DeliveryState(cells, fuel, package, 0 if holder == agent else holder, clock)
        cell = tuple(map(add, cells[me], self.moves[action]))
        if (
            not self.is_open(cell)
            or (cell == cells[other] and fuel[other] != GONE)
            or (cell == self.layout.goal and holder != agent)
        ):
            return DeliveryState(cells, fuel, package, holder, clock)
        if holder == agent or cell == package:
            package, holder = cell, agent
        if agent == 1:
            return DeliveryState((cell, cells[1]), (fuel[0] - 1, fuel[1]), package, holder, clock)
        return DeliveryState((cells[0], cell), (fuel[0], fuel[1] - 1), package, holder, clock)

    def with_blockers(self, cells: frozenset[Cell]) -> "Rules":
        """These rules with more blockers."""
        return replace(self, layout=self.layout._replace(blockers=self.layout.blockers | cells))

    def turned(self) -> "Rules":
        """These rules with the layout given a quarter turn, about the vertical for a drone."""

        def turn(cell: Cell) -> Cell:
            return (*cell[:-2], cell[-1], self.size - 1 - cell[-2])

        (one, two), package, goal, blockers = self.layout
        starts = turn(one), turn(two)
        layout = Layout(starts, turn(package), turn(goal), frozenset(map(turn, blockers)))
        return replace(self, layout=layout)
