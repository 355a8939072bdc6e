"""The text of a network's file, and the numbers and node names in its cells."""

import functools
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from reward_kernels.core.errors import InputError
from reward_kernels.core.files import StrPath, read_text

MOST_BYTES = 64_000_000

_OTHER = {".": ",", ",": "."}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in _OTHER.items()
}
_WHOLE = re.compile(r"0*(\d+)(?:[.,]0+)?")
_SCIENTIFIC = re.compile(r"\d(\.\d+)?[eE]\+[01]\d")
_SPACED = re.compile(r"[+-]?\d{1,3}([\s']\d{3})+([.,]\d*)?")


def text_of(path: StrPath) -> str:
    """The text of a file that is within the limit of size."""
    if Path(path).is_file() and (size := Path(path).stat().st_size) > MOST_BYTES:
        raise InputError(f"{path} has {size:,} bytes; a network's file may have {MOST_BYTES:,}.")
    return read_text(path)


@functools.lru_cache(maxsize=2**14)
def node_name(cell: str) -> str:
    """A node's name, which is the same for 7, 07, 7.0 and 7.000e+00."""
    if _SCIENTIFIC.fullmatch(cell):
        cell = f"{Decimal(cell):f}"
    return whole[1] if (whole := _WHOLE.fullmatch(cell)) else cell


class Numbers:
    """Reads the numbers of one file, whose decimal mark is whichever its `cells` prove.

    1,234 proves nothing, and is refused unless another cell decides it. So is 1.234 in a file
    separated by semicolons, the custom where a point groups thousands.
    """

    def __init__(self, cells: Iterable[str], *, semicolons: bool = False) -> None:
        self._proofs = {mark: cell for cell in dict.fromkeys(cells) if (mark := _proven_mark(cell))}
        self._mark = next(iter(self._proofs), None)
        self._doubtful = ".," if semicolons else ","

    def __call__(self, cell: str, name: str, where: str) -> float:
        plain = re.sub(r"[\s']", "", cell) if _SPACED.fullmatch(cell) else cell
        if self._mark is None and any(mark in cell for mark in self._doubtful):
            raise InputError(
                f"{where}: {name} {cell!r} is ambiguous: its mark may be decimal or may group "
                "thousands. Write it without grouping, or with one more decimal place."
            )
        if len(self._proofs) > 1 and "," in cell:
            raise InputError(
                f"{where}: {name} is {cell!r}, in a file that has both {self._proofs['.']!r} and "
                f"{self._proofs[',']!r}. Use one decimal mark throughout."
            )
        if self._mark and len(self._proofs) == 1:
            grouping = _OTHER[self._mark]
            if grouping in cell and _GROUPED[grouping].fullmatch(cell):
                plain = cell.replace(grouping, "")
        try:
            return float(plain.replace(",", "."))
        except ValueError:
            found = repr(cell) if cell else "an empty field"
            raise InputError(f"{where}: {name} must be a number, got {found}.") from None


def _proven_mark(cell: str) -> str | None:
    place = max(cell.rfind("."), cell.rfind(","))
    if place < 0:
        return None
    mark = cell[place]
    if cell.count(mark) > 1:
        return _OTHER[mark]
    return None if _GROUPED[mark].fullmatch(cell) else mark
