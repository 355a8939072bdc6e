"""Values written as a study file has them, with whatever is at its default left out."""

from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import Table

from reward_kernels.core import serialization
from reward_kernels.core.values import Value, join
from reward_kernels.rewards.reward import Reward

_WIDTH = 100


def reward_text(reward: Reward, reasons: Mapping[str, str]) -> str:
    """The ``[reward]`` part of a study file, with each term's reason as a comment."""

    def written(own: Reward, group: str = "") -> Table:
        terms = {
            name: table(fields(term), reasons.get(join(group, name), ""))
            for name, term in own.terms.items()
        }
        groups = {who: written(part, who) for who, part in own.per_agent.items()}
        nested = {"terms": terms, "per_agent": groups}
        top = table({name: item for name, item in fields(own).items() if name not in nested})
        top.update({name: tables for name, tables in nested.items() if tables})
        return top

    return tomlkit.dumps({"reward": written(reward)}).strip()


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
