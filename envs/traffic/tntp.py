"""Networks in the TNTP format of Transportation Networks for Research."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from reward_kernels.core.errors import InputError
from reward_kernels.core.files import StrPath
from reward_kernels.envs.traffic.cells import Numbers, node_name, text_of
from reward_kernels.envs.traffic.network import Demand, Link, Network

_COLUMNS = ("tail", "head", "capacity", "length", "free_flow_time", "b", "power")
_TAG = re.compile(r"<([^>]*)>(.*)")
_ORIGIN = re.compile(r"origin[\s,;]*(\d+)", re.IGNORECASE)
_ENTRY = re.compile(r"[\s,;]*(\d+)\s*:\s*([^\s;:]*[^\s;:,])[\s,]*;?")
_FILLER = " \t,;"


class _Line(NamedTuple):
    where: str
    text: str


def read_tntp(net_path: StrPath, trips_path: StrPath) -> Network:
    """Reads a network from a pair of TNTP files. Tolls are ignored.

    Nodes numbered below ``<FIRST THRU NODE>`` are zones, which no route passes through.

    Args:
        net_path: The ``_net.tntp`` file, which lists the links.
        trips_path: The ``_trips.tntp`` file, which lists the demand.

    Returns:
        The network.

    Raises:
        InputError: If a file is missing, malformed or truncated. The message names the line.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     net, trips = pathlib.Path(folder, "net.tntp"), pathlib.Path(folder, "trips.tntp")
        ...     _ = net.write_text("1 2 100 2 1.5 0.15 4 0 0 1 ;")
        ...     with trips.open("w") as file:
        ...         print("Origin 1", file=file)
        ...         print("2 : 60;", file=file)
        ...     read_tntp(net, trips)
        Network(2 nodes, 1 links, 60 trips)
    """
    net = _File(net_path, "link", lambda text: text[0].isdigit() and not _has_words(text))
    links = _links(net)
    first_through = net.number("FIRST THRU NODE") or 0
    zones = {node for link in links for node in link[:2] if float(str(node)) < first_through}
    return Network(links, _demand(_File(trips_path, "'Origin' line", _starts_demand)), zones)


class _File:
    """A file's tags, and its lines from the first that `starts` the data, without comments."""

    def __init__(self, path: StrPath, expected: str, starts: Callable[[str], object]) -> None:
        self.path = path
        self.tags: dict[str, _Line] = {}
        self.lines: list[_Line] = []
        whole = text_of(path)
        for number, raw in enumerate(whole.split("\n"), 1):
            text, where = raw.partition("~")[0].strip(), f"{path}, line {number}"
            if tag := _TAG.match(text):
                self.tags[" ".join(tag[1].upper().split())] = _Line(where, tag[2].strip(_FILLER))
            elif text.strip(_FILLER) and (self.lines or starts(text.lstrip(_FILLER))):
                self.lines.append(_Line(where, text))
        if not self.lines:
            raise InputError(f"{path} has no {expected}: it is cut off, or not this kind of file.")
        *others, last = self.lines
        closed = [line.text.endswith(";") for line in others if not _ORIGIN.match(line.text)]
        unclosed = not last.text.endswith(";") and not _ORIGIN.match(last.text)
        self.ends_abruptly = bool(closed) and all(closed) and unclosed and whole[-1] != "\n"

    def number(self, tag: str) -> float | None:
        """The number that a tag states, if it does."""
        where, text = self.tags.get(tag, ("", ""))
        return Numbers([text])(text, f"<{tag}>", where) if text else None

    def cut_off(self, sign: str) -> InputError:
        return InputError(f"{self.lines[-1].where}: the file ends here, and is cut off: {sign}.")


def _links(file: _File) -> list[Link]:
    separator = _separator(file.lines[0].text)
    rows = [_fields(line.text, separator) for line in file.lines]
    if len(rows) < (stated := file.number("NUMBER OF LINKS") or 0):
        raise file.cut_off(f"it has {len(rows):,} links, and <NUMBER OF LINKS> is {stated:,.0f}")
    width = max(Counter(map(len, rows)).most_common(1)[0][0], len(_COLUMNS))
    if len(rows[-1]) <= len(_COLUMNS) and file.ends_abruptly:
        raise file.cut_off("its last link is not complete")
    cells = (cell for row in rows for cell in row[2 : len(_COLUMNS)])
    numbers = Numbers(cells, semicolons=separator == ";")
    links = []
    for (where, text), row in zip(file.lines, rows, strict=True):
        if len(row) != width and separator is None:
            # Only tabs can show which field is empty.
            row = _fields(text, "\t")
            if len(row) != width:
                raise InputError(
                    f"{where}: a link needs {width} fields, as in {' '.join(_COLUMNS)} ..., and "
                    f"this has {len(_fields(text, None))}. Is the line cut off?"
                )
        links.append(_link(row, numbers, where))
    return links


def _link(row: list[str], numbers: Numbers, where: str) -> Link:
    given = dict(zip(_COLUMNS, row + [""] * len(_COLUMNS), strict=False))
    tail, head = node_name(given.pop("tail")), node_name(given.pop("head"))
    if not (tail.isdecimal() and head.isdecimal()):
        raise InputError(f"{where}: nodes must be whole numbers, got {tail!r} and {head!r}.")
    length = numbers(cell, "length", where) if (cell := given.pop("length")) else None
    if length == 0:
        given["free_flow_time"] = given["free_flow_time"] or "0"
    amounts = {name: numbers(cell, name, where) for name, cell in given.items()}
    return Link(tail, head, **amounts, length=length, where=where)


def _separator(text: str) -> str | None:
    """What parts a link's fields, where None is any white space."""
    if text.count(";") > 2:
        return ";"
    return "," if len(text.split()) < 3 or ", " in text else None


def _fields(text: str, separator: str | None) -> list[str]:
    return [field.strip() for field in text.strip(_FILLER).split(separator)]


def _has_words(text: str) -> bool:
    """Whether a line that starts with a digit is a title, as "2019 network" is."""
    return bool(re.match(r"\d+\W+[^\W\d]{2}", text))


def _starts_demand(text: str) -> object:
    return _ORIGIN.match(text) or _ENTRY.match(text)


def _demand(file: _File) -> Iterator[Demand]:
    numbers = Numbers(cell for _, _, cell, _ in _entries(file))
    total = 0.0
    for origin, destination, cell, where in _entries(file):
        total += (trips := numbers(cell, "trips", where))
        yield Demand(origin, destination, trips, where)
    where, text = file.tags.get("TOTAL OD FLOW", ("", ""))
    if text:
        stated = numbers(text, "<TOTAL OD FLOW>", where)
        if total < stated - _rounding(text, stated):
            raise file.cut_off(f"its trips sum to {total:,.10g}, and <TOTAL OD FLOW> is {text}")
    elif file.ends_abruptly:
        raise file.cut_off("its last entry lacks the ';' that the others have")


def _entries(file: _File) -> Iterator[tuple[str, str, str, str]]:
    origin = None
    for where, text in file.lines:
        text, place = text.strip(_FILLER), 0
        if heading := _ORIGIN.match(text):
            origin, place = node_name(heading[1]), heading.end()
        while place < len(text):
            if origin is None or not (entry := _ENTRY.match(text, place)):
                raise InputError(
                    f"{where}: expected 'Origin NODE' and then entries 'NODE : TRIPS;', got "
                    f"{text[place:].strip()[:40]!r}. Is the line cut off?"
                )
            place = entry.end()
            yield origin, node_name(entry[1]), entry[2], where


def _rounding(text: str, stated: float) -> float:
    """How far a true total may lie below one that was written as `text`."""
    if not math.isfinite(stated):
        return 0.0
    half_a_digit = 10.0 ** int(Decimal(repr(stated)).normalize().as_tuple().exponent) / 2
    if re.search(r"[.,]\d*0$", text):  # 360600.0 was not rounded to hundreds.
        half_a_digit = min(half_a_digit, 0.05)
    # Nor, most likely, was 1000 rounded to thousands. The entries may be rounded too.
    return min(half_a_digit, max(0.5, stated / 200)) + stated * 1e-6
