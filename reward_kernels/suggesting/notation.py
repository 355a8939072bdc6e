"""Values written as a study file has them, with whatever is at its default left out."""

from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import Table

from reward_kernels.core import serialization
from reward_kernels.core.values import Value

_WIDTH = 100


def table(entries: Mapping[str, Any], comment: str = "") -> Table:
    """A TOML table under a comment. An entry that is too long for a line becomes a subtable."""
    written = tomlkit.table(is_super_table=False)
    for line in comment.splitlines():
        written.add(tomlkit.comment(line))
    for name, item in entries.items():
        inline = _inline(item)
        parts = fields(item) if isinstance(item, Value) else item
        if len(inline.as_string()) <= _WIDTH:
            written[name] = inline
        elif isinstance(parts, Mapping):
            written[name] = table(parts)
        else:
            written[name] = inline.multiline(True) if isinstance(parts, tuple | list) else inline
    return written


def fields(value: Value) -> dict[str, Any]:
    """The entries of a value's table."""
    return {"type": value.stored_as or serialization.import_path(type(value)), **value.given()}


def _inline(item: Any) -> Any:
    if not isinstance(item, Mapping | tuple | list):
        item = fields(item) if isinstance(item, Value) else serialization.encode(item)
    if isinstance(item, Mapping):
        written = tomlkit.inline_table()
        written.update({name: _inline(part) for name, part in item.items()})
        return written
    if isinstance(item, tuple | list):
        array = tomlkit.array()
        array.extend(map(_inline, item))
        return array
    return tomlkit.item(item)
