"""``report.html``: one page, made from a study's folder alone, that opens offline."""

import math
import re
from collections import Counter
from datetime import timedelta
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import jinja2

from reward_kernels.core import files
from reward_kernels.report import charts, findings, kernel_plots
from reward_kernels.report.importance import importances
from reward_kernels.report.stored import StoredStudy, decoded
from reward_kernels.report.verdict import explanation, steps_by_stage, verdict
from reward_kernels.search.storage.folder import REPORT
from reward_kernels.search.storage.journal import optuna_quiet
from reward_kernels.search.trials import Trial

_MOST_CHARTS = 4
_CURVES = {"returns": "the env's own return", "lengths": "episode length"}


def write_report(folder: files.StrPath) -> Path:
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
    templates.filters |= {"brief": _brief, "count": "{:,}".format, "score": findings.score}
    page = templates.get_template("report.html.jinja").render(
        shown, title=path.resolve().name, **vars(stored)
    )
    files.write_text(path / REPORT, page)
    return path / REPORT


def _of_search(stored: StoredStudy) -> dict[str, Any]:
    """Returns the template's values that need only the journals."""
    everyone = [*stored.trials, *stored.baseline_trials]
    errors = [trial.error for trial in everyone if trial.error]
    partial = [trial for trial in stored.trials if trial.partial]
    directions = list(stored.directions.items())[:_MOST_CHARTS] if stored.scored or partial else []
    return {
        "histories": {
            name: charts.history(_column(stored.scored, i), _column(partial, i), name, direction)
            for i, (name, direction) in enumerate(directions)
        },
        "importances": {
            name: importances(
                stored.trials, i, direction, stored.setup["plan"]["batch"], stored.choices
            )
            for i, (name, direction) in enumerate(stored.directions.items())
        },
        "failures": Counter(errors).most_common(5),
        "failed": len(errors),
        "candidates": sum(trial.is_first for trial in stored.trials),
        "steps": {"search": sum(trial.steps for trial in everyone)},
        "search_time": timedelta(seconds=round(sum(trial.seconds for trial in everyone))),
    }


def _of_result(stored: StoredStudy) -> dict[str, Any]:
    result = stored.result
    best, improved = result["best"], result["improved"]
    compared = {"Baseline": result["baseline"]} | ({"Best": best} if improved else {})
    others = [one for one in result["front"] if one["trial"] not in (None, best["trial"])]
    groups = ({"Front": others} if others else {}) | {role: [one] for role, one in compared.items()}
    reward = decoded(best["reward"])
    by_length = next(iter(stored.directions)).endswith("_length")
    return {
        "verdict": verdict(result),
        "explanation": explanation(result),
        **({"steps": steps_by_stage(result["steps"])} if stored.finished else {}),
        "comparisons": findings.comparisons(stored),
        "usage": findings.usage(stored),
        "learner": decoded(best["learner"]),
        # Learning curves cannot be compared if the best candidate's env had other options.
        "curves": {} if best.get("env_options") else _curves(compared, by_length=by_length),
        "objective_curves": _objective_curves(compared),
        "crossplay": _by_role(compared, "crossplay"),
        "agent_returns": _by_role(compared, "agent_returns"),
        "video": stored.gif and charts.data_url(stored.gif, "image/gif"),
        "fronts": {
            " and ".join(pair): charts.front(groups, pair)
            for pair in islice(combinations(stored.directions, 2), _MOST_CHARTS)
            if len(groups) > 1
        },
        "terms": findings.terms(best),
        "kernels": kernel_plots.kernels(reward),
        "ancestors": kernel_plots.ancestors_of_best(stored),
    }


def _curves(compared: dict[str, Any], *, by_length: bool) -> dict[str, str]:
    """Plots returns and lengths. If only one varies, its second half is plotted as well."""
    moving = {}
    for name, label in list(_CURVES.items())[:: -1 if by_length else 1]:
        curves = {role: one["curves"][name] for role, one in compared.items() if one["curves"]}
        means = [mean for points in curves.values() for mean, _, _ in points]
        if means and not math.isclose(min(means), max(means), rel_tol=1e-3):
            moving[label] = curves
    images = {label: charts.learning_curves(curves, label) for label, curves in moving.items()}
    if len(moving) == 1:
        ((label, curves),) = moving.items()
        label += ", second half"
        images[label] = charts.learning_curves(curves, label, start=0.5)
    return images


def _objective_curves(compared: dict[str, Any]) -> dict[str, str]:
    by_label: dict[str, dict[str, Any]] = {}
    for role, one in compared.items():
        for label, points in one.get("objective_curves", {}).items():
            by_label.setdefault(label, {})[role] = points
    shown = islice(by_label.items(), 2 * _MOST_CHARTS)
    return {label: charts.objective_curves(curves, label) for label, curves in shown}


def _by_role(candidates: dict[str, Any], key: str) -> dict[str, dict[str, Any]]:
    """A table of scores, with a row for each name under `key` and a column for each candidate."""
    rows: dict[str, dict[str, Any]] = {}
    for role, one in candidates.items():
        for name, score in one.get(key, {}).items():
            rows.setdefault(name, {})[role] = score
    return rows


def _column(trials: list[Trial], objective: int) -> dict[int, float]:
    return {trial.number: trial.values[objective] for trial in trials}


def _brief(value: object) -> str:
    """As text, with each long decimal cut to four digits."""
    return re.sub(r"\b\d+\.\d{5,}(e[-+]\d+)?", lambda long: f"{float(long[0]):.4g}", str(value))
