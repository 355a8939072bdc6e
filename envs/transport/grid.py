"""The map of a transport task, and how it is read."""

import os
import re
from dataclasses import dataclass

from reward_kernels.core.errors import InputError
from reward_kernels.core.files import StrPath, read_text

# A reconstruction: the thesis's figure is not in its text, and this meets all that it states.
DEFAULT_MAP = """\
..1.2..
###.###
.......
...O...
...#...
..HHH..
"""

MAX_CELLS = 10_000
MOVES = ((0, -1), (0, 1), (-1, 0), (1, 0))  # left, right, up, down
STAY = 4
BLOCKED = -1

_SYMBOLS = ".#12OH"
_SEPARATORS = re.compile(r"[\s,;|\"]")


@dataclass(frozen=True)
class Grid:
    """A map whose cells are numbered row by row.

    Attributes:
        neighbours: For each cell and move, the cell reached, or `BLOCKED` by a wall or the edge.
    """

    rows: tuple[str, ...]
    starts: tuple[int, ...]
    object: int
    home: frozenset[int]
    neighbours: tuple[tuple[int, ...], ...]

    @property
    def width(self) -> int:
        return len(self.rows[0])


def read_grid(source: StrPath, agents: int) -> Grid:
    """The map in `source`: its text, or the path of a file that holds it."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"map must be the map's text or a file's path, got {source!r}.")
    if isinstance(source, str) and ("\n" in source or not _clean(source).strip(_SYMBOLS)):
        text, name = source, "The map"
    else:
        text, name = read_text(source), f"The map {source}"
    try:
        return _parse(text, agents)
    except InputError as error:
        raise InputError(f"{name} cannot be used: {error}") from None


def _clean(line: str) -> str:
    return _SEPARATORS.sub("", line).upper()


def _rows(text: str) -> tuple[str, ...]:
    lines = [(n, row) for n, line in enumerate(text.splitlines(), 1) if (row := _clean(line))]
    # Lines above the map that are mostly other characters are a title.
    while lines and 2 * sum(symbol in _SYMBOLS for symbol in lines[0][1]) < len(lines[0][1]):
        del lines[0]
    if not lines:
        raise InputError(f"it has no rows of the symbols {' '.join(_SYMBOLS)}.")
    width = len(lines[0][1])
    if len(lines) * width > MAX_CELLS:
        raise InputError(f"it has {len(lines) * width} cells, and the limit is {MAX_CELLS}.")
    for number, row in lines:
        if strange := row.strip(_SYMBOLS):
            raise InputError(f"line {number} holds {strange[0]!r}; use {' '.join(_SYMBOLS)}.")
        if len(row) != width:
            raise InputError(f"line {number} has {len(row)} cells, and the first row {width}.")
    return tuple(row for _, row in lines)


def _parse(text: str, agents: int) -> Grid:
    rows = _rows(text)
    cells, width = "".join(rows), len(rows[0])
    for symbol, what in (("O", "object"), ("1", "agent"), ("2", "agent"))[: agents + 1]:
        if (count := cells.count(symbol)) != 1:
            raise InputError(f"it needs one {what} {symbol!r}, and has {count}.")
    if "H" not in cells:
        raise InputError("it has no home cell 'H'.")

    def neighbour(cell: int, move: tuple[int, int]) -> int:
        row, column = cell // width + move[0], cell % width + move[1]
        inside = 0 <= row < len(rows) and 0 <= column < width
        return row * width + column if inside and rows[row][column] != "#" else BLOCKED

    grid = Grid(
        rows=rows,
        starts=tuple(cells.index(symbol) for symbol in "12"[:agents]),
        object=cells.index("O"),
        home=frozenset(cell for cell, symbol in enumerate(cells) if symbol == "H"),
        neighbours=tuple(tuple(neighbour(c, move) for move in MOVES) for c in range(len(cells))),
    )
    _check_solvable(grid)
    return grid


def _check_solvable(grid: Grid) -> None:
    """Refuse a map on which the agents cannot reach the object, or carry it home."""
    left, right = grid.neighbours[grid.object][:2]
    holds: list[tuple[int, ...]]
    holds = [(left,), (right,)] if len(grid.starts) == 1 else [(left, right), (right, left)]
    walks = [_reach(grid, (start,), avoid=grid.object) for start in grid.starts]
    holds = [hold for hold in holds if all(map(set.__contains__, walks, hold))]
    if not holds:
        raise InputError("the agents cannot reach the cells left and right of the object.")
    if not any(grid.home & _reach(grid, (grid.object, *hold)) for hold in holds):
        raise InputError("no way home is wide enough for the object and those who carry it.")


def _reach(grid: Grid, group: tuple[int, ...], avoid: int = BLOCKED) -> set[int]:
    """The cells that the first of `group` can reach when all move as one."""
    seen, frontier = {group[0]}, [group]
    while frontier:
        for moved in zip(*(grid.neighbours[cell] for cell in frontier.pop()), strict=True):
            if BLOCKED not in moved and avoid not in moved and moved[0] not in seen:
                seen.add(moved[0])
                frontier.append(moved)
    return seen
