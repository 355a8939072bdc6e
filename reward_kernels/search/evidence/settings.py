"""A study's settings as flat data, which must be equal for a folder to be resumed."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from reward_kernels.core.parameters import Choice, Label, Range
from reward_kernels.core.values import Value, field_path, join
from reward_kernels.envs.making import Env
from reward_kernels.search.evidence.digests import is_data, portable, shown
from reward_kernels.search.study import Study

# These may change between two runs on one folder.
_FREE = ("trials", "baseline_trials", "trial_timeout", "time")


def leaves(study: Study) -> Iterator[tuple[str, Any]]:
    """Each setting that decides the study's result, by path."""
    given = {name: item for name, item in study.arguments().items() if name not in _FREE}
    given["env"] = Env(study.env) if isinstance(study.env, str) else study.env
    # An empty list counts as not given, so that a later release can add such a field.
    return _leaves({name: item for name, item in given.items() if item not in (None, ())}, "")


def settings(study: Study) -> dict[str, Label]:
    """The `leaves` in short. A function or an object counts by its name."""
    return {path: shown(item) for path, item in leaves(study)}


def named_files(study: Study) -> dict[str, str]:
    """A hash of each file that a setting names by its absolute path."""
    found = {}
    for path, item in leaves(study):
        if isinstance(item, str | Path) and portable(item) != str(item):
            with contextlib.suppress(OSError), Path(item).open("rb") as file:
                found[f"the file {path}"] = hashlib.file_digest(file, "sha256").hexdigest()[:12]
    return found


def changed_settings(was: Mapping[str, Label], now: Mapping[str, Label]) -> list[str]:
    """What differs between two `settings`, in words."""
    return [
        f"{path} was {was.get(path, 'not given')}, and is now {now.get(path, 'not given')}"
        for path in {**was, **now}
        if was.get(path, ...) != now.get(path, ...)
    ]


def _leaves(item: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Every setting by path. Defaults are left out, so that a later release can add settings."""
    if isinstance(item, Value):
        yield path, type(item)
        for name, child in item.given().items():
            yield from _leaves(child, field_path(type(item), path, name))
    elif isinstance(item, Range):
        yield path, repr(replace(item, low=_plain(item.low), high=_plain(item.high)))
    elif isinstance(item, Choice):
        yield path, f"one of {list(item.labels)}"
        for label, option in zip(item.labels, item.options, strict=True):
            yield from () if isinstance(option, Label) else _leaves(option, join(path, label))
    elif isinstance(item, dict) or (isinstance(item, tuple | list) and not is_data(item)):
        entries = item if isinstance(item, dict) else dict(enumerate(item))
        if (
            isinstance(item, dict)
            and item
            and path
            and all(isinstance(v, Value | Choice) for v in item.values())
        ):
            yield f"the order in {path}", ", ".join(map(str, item))
        for key, child in entries.items():
            yield from _leaves(child, join(path, key))
    else:
        yield path, item


def _plain(number: float) -> float:
    """1 for 1.0, since a study means the same by both."""
    return int(number) if number == int(number) else float(number)
