"""The curves of a study's test runs, as CSV."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from reward_kernels.search.result import Result
from reward_kernels.search.run_curves import RunCurves

Rows = Iterable[Mapping[str, Any]]


def training_csv(result: Result) -> str:
    """A row for each bin of each test run's episodes. It is empty if there are none."""

    def rows(run: RunCurves) -> Rows:
        columns = run["training"]
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))

    return _csv(_labelled(result, rows))


def checkpoints_csv(result: Result) -> str:
    """A row for each time that a test run was scored. It is empty if none was."""
    return _csv(_labelled(result, lambda run: run["checkpoints"]))


def _labelled(result: Result, rows: Callable[[RunCurves], Rows]) -> Iterator[dict[str, Any]]:
    candidates = {"baseline": result.baseline} | ({"best": result.best} if result.improved else {})
    for one in result.front:
        if one is not result.best and one is not result.baseline:
            candidates[f"trial {one.trial}"] = one
    for name, candidate in candidates.items():
        for run in candidate.runs:
            head = {"candidate": name, "seed": run["seed"], "env": run["env"]}
            yield from ({**head, **row} for row in rows(run))


def _csv(labelled: Rows) -> str:
    if not (rows := list(labelled)):
        return ""
    names, text = list({name: None for row in rows for name in row}), io.StringIO()
    # Names are always quoted, since some spreadsheets also split at a semicolon or a tab.
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(names)
    csv.writer(text, lineterminator="\n").writerows(map(row.get, names) for row in rows)
    return text.getvalue()
