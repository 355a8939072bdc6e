"""``report.html``: one page, made from a study's folder alone, that opens offline."""

from collections import Counter
from datetime import timedelta
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import jinja2
from optuna.trial import FrozenTrial, TrialState

from reward_kernels import codec
from reward_kernels.report import charts, findings, gallery
from reward_kernels.report.console import verdict
from reward_kernels.report.stored import StoredStudy, decoded
from reward_kernels.search.folder import REPORT
from reward_kernels.search.journal import optuna_quiet

_MOST_CHARTS = 4
_CURVES = {"returns": "return, in the env's own reward", "lengths": "episode length"}


def write_report(folder: codec.StrPath) -> Path:
    """Write the report of the study in `folder`, finished or not, and return its path."""
    path = Path(folder).expanduser()
    with optuna_quiet(), charts.drawing():
        stored = StoredStudy(path)
        shown = _of_search(stored) | (_of_result(stored) if stored.result else {})
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"brief": _brief, "score": findings.score}
    page = templates.get_template("report.html.jinja").render(
        shown, title=path.resolve().name, **vars(stored)
    )
    codec.write_text(path / REPORT, page)
    return path / REPORT


def _of_search(stored: StoredStudy) -> dict[str, Any]:
    """What the journals alone can tell."""
    everyone = [*stored.trials, *stored.baseline_trials]
    seconds = sum((trial.duration or timedelta() for trial in everyone), timedelta())
    errors = [trial.user_attrs["error"] for trial in everyone if "error" in trial.user_attrs]
    partial = [trial for trial in stored.trials if trial.state == TrialState.PRUNED]
    directions = list(stored.directions.items())[:_MOST_CHARTS] if stored.scored or partial else []
    return {
        "histories": {
            name: charts.history(_column(stored.scored, i), _column(partial, i), name, way)
            for i, (name, way) in enumerate(directions)
        },
        "importances": findings.importances(stored),
        "fewest_for_importance": findings.FEWEST_FOR_IMPORTANCE,
        "failures": Counter(errors).most_common(5),
        "failed": len(errors),
        "search_steps": sum(trial.user_attrs["steps"] for trial in everyone),
        "search_time": timedelta(seconds=round(seconds.total_seconds())),
    }


def _of_result(stored: StoredStudy) -> dict[str, Any]:
    result = stored.result
    best, improved = result["best"], result["improved"]
    rivals = {"Baseline": result["baseline"]} | ({"Best": best} if improved else {})
    groups = {"Front": result["front"]} | {role: [one] for role, one in rivals.items()}
    by_length = next(iter(stored.directions)).endswith("_length")
    curves = {
        label: {role: one["curves"][name] for role, one in rivals.items() if name in one["curves"]}
        for name, label in list(_CURVES.items())[:: -1 if by_length else 1]
    }
    reward = decoded(best["reward"])
    return {
        "verdict": verdict(improved),
        "comparisons": findings.comparisons(stored),
        "usage": findings.usage(stored),
        "learner": decoded(best["learner"]),
        "curves": {
            label: charts.learning_curves(one, label) for label, one in curves.items() if one
        },
        "fronts": {
            " and ".join(pair): charts.front(groups, pair)
            for pair in islice(combinations(stored.directions, 2), _MOST_CHARTS)
        },
        "payments": findings.payments(best),
        "kernels": gallery.kernels(reward),
        "descent": gallery.descent(stored),
    }


def _column(trials: list[FrozenTrial], objective: int) -> dict[int, float]:
    return {trial.number: trial.values[objective] for trial in trials}


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
