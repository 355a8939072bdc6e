"""Networks as two CSV tables, one of links and one of demand."""

import csv
import difflib
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from reward_kernels.core.errors import InputError
from reward_kernels.core.files import StrPath
from reward_kernels.envs.traffic.cells import Numbers, node_name, text_of
from reward_kernels.envs.traffic.network import Demand, Link, Network

# Each column's headings, the usual one first. The first three columns are required.
_LINK_COLUMNS = (
    ("from", "tail", "init_node", "from_node", "source"),
    ("to", "head", "term_node", "to_node", "target"),
    ("free_flow_time",),
    ("slope",),
    ("capacity",),
    ("b", "alpha"),
    ("power", "beta"),
    ("length", "distance"),
)
_DEMAND_COLUMNS = (("origin", "from"), ("destination", "to"), ("trips", "demand", "flow"))
_SEPARATORS = ",;\t| "
_MOST_TITLE_LINES = 50


def read_csv(links_path: StrPath, demand_path: StrPath) -> Network:
    """Reads a network from two CSV tables, whose columns may come in any order.

    Args:
        links_path: A table with ``from``, ``to``, ``free_flow_time``, and either ``slope`` or
            ``capacity``. The columns ``b`` (by default 0.15), ``power`` (4) and ``length`` are
            optional.
        demand_path: A table with ``origin``, ``destination`` and ``trips``.

    Returns:
        The network.

    Raises:
        InputError: If a file is missing or malformed. The message names the line.

    Examples:
        >>> from importlib.resources import files
        >>> data = files("reward_kernels.envs.traffic") / "data"
        >>> read_csv(data / "ow_links.csv", data / "ow_demand.csv")
        Network(13 nodes, 48 links, 1,700 trips)
    """
    spellings: dict[str, str] = {}
    links = list(_links(_Table(links_path, _LINK_COLUMNS), spellings))
    return Network(links, _demand(_Table(demand_path, _DEMAND_COLUMNS), spellings))


class _Table:
    """The rows below a file's header: where each is, its two nodes, and its other cells by name."""

    def __init__(self, path: StrPath, columns: Sequence[Sequence[str]]) -> None:
        self.path, self._text = path, text_of(path)
        self._names = [headings[0] for headings in columns]
        self._start, self._separator, self._header = self._find_header(columns)
        self._check_header()
        cells = (cell for _, _, row in self.rows() for cell in row.values())
        self.numbers = Numbers(cells, semicolons=self._separator == ";")

    def rows(self) -> Iterator[tuple[str, list[str], dict[str, str]]]:
        lines = itertools.islice(io.StringIO(self._text), self._start, None)
        width = max(place for place, name in enumerate(self._header, 1) if name)
        empty = True
        for number, cells in self._split(lines, self._separator, self._start):
            where = f"{self.path}, line {number}"
            if not any(cells):
                continue
            if len(cells) < width or any(cells[len(self._header) :]):
                raise InputError(
                    f"{where}: {len(cells)} fields, where the header has {width}. "
                    + ("Is the line cut off?" if len(cells) < width else "Is a comma unquoted?")
                )
            named = zip(self._header, cells, strict=False)
            row = {name: cell for name, cell in named if name in self._names}
            for name in self._names[:2]:
                if not row[name]:
                    raise InputError(f"{where}: the node under {name!r} is missing.")
            empty = False
            yield where, [node_name(row.pop(name)) for name in self._names[:2]], row
        if empty:
            raise InputError(f"{self.path} has no rows below its header. Is it cut off?")

    def _split(
        self, lines: Iterator[str], separator: str, skipped: int
    ) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                yield skipped + reader.line_num, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise InputError(f"{self.path}, line {skipped + reader.line_num}: {error}.") from None

    def _find_header(self, columns: Sequence[Sequence[str]]) -> tuple[int, str, list[str]]:
        usual = {_bare(heading): headings[0] for headings in columns for heading in headings}
        required, nearest = self._names[:3], self._names[:3]
        top = itertools.islice(io.StringIO(self._text), _MOST_TITLE_LINES)
        for (number, line), separator in itertools.product(enumerate(top, 1), _SEPARATORS):
            for _, cells in self._split(iter([line]), separator, number - 1):
                header = [usual.get(_bare(cell), cell) for cell in cells]
                if not (missing := [name for name in required if name not in header]):
                    return number, separator, header
                nearest = min(nearest, missing, key=len)
        raise InputError(
            f"{self.path} needs a header with the columns {', '.join(required)} in its first "
            f"{_MOST_TITLE_LINES} lines. Not found: {', '.join(nearest)}."
        )

    def _check_header(self) -> None:
        where = f"{self.path}, line {self._start}"
        absent = [name for name in self._names if name not in self._header]
        for name in self._header:
            if name in self._names and self._header.count(name) > 1:
                raise InputError(f"{where}: two columns give {name!r}. Keep one.")
            if name not in self._names and (
                close := difflib.get_close_matches(name.lower(), absent, 1, 0.8)
            ):
                raise InputError(f"{where}: unknown column {name!r}. Did you mean {close[0]!r}?")


def _bare(heading: str) -> str:
    """A heading without its case, its spacing, or a unit in brackets."""
    return re.sub(r"[(\[][^()\[\]]*[)\]]$|[\s_#-]", "", heading.casefold())


def _links(table: _Table, spellings: dict[str, str]) -> Iterator[Link]:
    for where, nodes, row in table.rows():
        for node in nodes:
            if (earlier := spellings.setdefault(node.casefold(), node)) != node:
                raise InputError(
                    f"{where}: are {node!r} and {earlier!r} one node or two? Spell them alike, "
                    "or let them differ in more than letter case."
                )
        if not (row.get("slope") or row.get("capacity")):
            raise InputError(f"{where}: a link needs a slope (which may be 0) or a capacity.")
        needed = ("free_flow_time", "b", "power") if row.get("capacity") else ("free_flow_time",)
        amounts = {
            name: table.numbers(cell, name, where)
            for name, cell in row.items()
            if cell or name in needed
        }
        yield Link(nodes[0], nodes[1], **amounts, where=where)


def _demand(table: _Table, spellings: Mapping[str, str]) -> Iterator[Demand]:
    for where, nodes, row in table.rows():
        origin, destination = (spellings.get(node.casefold(), node) for node in nodes)
        yield Demand(origin, destination, table.numbers(row["trips"], "trips", where), where)
