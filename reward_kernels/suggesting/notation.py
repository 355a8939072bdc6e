"""Values written as a study file has them, with whatever is at its default left out."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from reward_kernels.core import serialization
from reward_kernels.core.values import Value

_WIDTH = 100
_ARRAY_WIDTH = 70


def table(header: str, entries: Mapping[str, Any], comment: str = "") -> str:
    """A TOML table with its long entries last. With no header, it is the top of a file.

    >>> from reward_kernels import Constant, Feature, Range
    >>> print(table("reward.terms.hurry", fields(Feature(Constant(), Range(-1, 0)))))
    [reward.terms.hurry]
    type = "Feature"
    fn = { type = "Constant" }
    weight = { low = -1, high = 0 }
    """
    lines = [f"# {line}" for line in comment.splitlines()] + [f"[{header}]"] * bool(header)
    for name, item in sorted(entries.items(), key=lambda entry: len(_inline(entry[1])) > _WIDTH):
        lines += _lines(key(name), item)
    return "\n".join(lines)


def fields(value: Value) -> dict[str, Any]:
    """The entries of a value's table."""
    return {"type": value.stored_as or serialization.import_path(type(value)), **value.given()}


def key(name: str) -> str:
    """`name` as a TOML key."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _inline(name)


def _lines(path: str, item: Any) -> Iterator[str]:
    """An entry on one line or, if that is too long, under dotted keys."""
    line = f"{path} = {_inline(item)}"
    item = fields(item) if isinstance(item, Value) else item
    if len(line) > _WIDTH and isinstance(item, Mapping) and item:
        for name, part in item.items():
            yield from _lines(f"{path}.{key(name)}", part)
    else:
        yield line


def _array(parts: list[str]) -> str:
    """An array, over several lines if it is long. TOML allows that inside inline tables too."""
    if len(line := f"[{', '.join(parts)}]") <= _ARRAY_WIDTH:
        return line
    rows = [""]
    for part in parts:
        if rows[-1] and len(rows[-1]) + len(part) + 4 > _WIDTH:
            rows.append("")
        rows[-1] += f" {part},"
    return "\n ".join(["[", *rows]) + "\n]"


def _inline(item: Any) -> str:
    if isinstance(item, Value):
        item = fields(item)
    elif not isinstance(item, Mapping | tuple | list):
        item = serialization.encode(item)
    if isinstance(item, Mapping):
        pairs = ", ".join(f"{key(name)} = {_inline(part)}" for name, part in item.items())
        return f"{{ {pairs} }}"
    if isinstance(item, tuple | list):
        return _array(list(map(_inline, item)))
    return json.dumps(item, ensure_ascii=False).replace("\x7f", "\\u007f")
