"""What the report says in words, code and tables."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from reward_kernels.core.values import Value, field_path, join
from reward_kernels.report.stored import StoredStudy
from reward_kernels.search.ranking import Score


class Comparison(NamedTuple):
    """The best beside the baseline on one objective."""

    name: str
    direction: str
    baseline: Score
    best: Score
    by_env: list[tuple[Score, Score]]

    @property
    def judgement(self) -> str:
        """Better or worse only where the two confidence intervals do not meet."""
        higher, lower = self.best.low > self.baseline.high, self.best.high < self.baseline.low
        if not (higher or lower):
            return "no clear difference"
        return "better" if higher == (self.direction == "maximize") else "worse"


class TermRow(NamedTuple):
    """One term of the best reward, and its fraction of all absolute rewards."""

    name: str
    kind: str
    weights: list[tuple[str, Any]]
    fraction: float


def score(data: Mapping[str, float]) -> Score:
    """A score as ``result.json`` holds it."""
    return Score(**data)


def comparisons(stored: StoredStudy) -> list[Comparison]:
    """One for each objective."""
    baseline, best = stored.result["baseline"], stored.result["best"]
    by_env = list(zip(baseline["by_env"], best["by_env"], strict=True))
    return [
        Comparison(
            name,
            direction,
            score(baseline["scores"][name]),
            score(best["scores"][name]),
            [(score(one[name]), score(other[name])) for one, other in by_env],
        )
        for name, direction in stored.directions.items()
    ]


def usage(stored: StoredStudy) -> str:
    """Code that shapes the study's env with the best reward."""
    best = stored.result["best"]
    unbound = [f"    {path!r}: ...,  # {name!r}\n" for path, name in _unbound(best["reward"], "")]
    lines = ["import reward_kernels as rk", ""]
    if unbound:
        lines += ["functions = {  # these have no import path: give them again"]
        lines += [f"{''.join(unbound)}}}"]
    lines += [f"reward = rk.Reward.load('best.json'{', functions=functions' * bool(unbound)})"]
    lines += [_making(stored.setup["env"], env_options(stored))]
    lines += [f"env = rk.shape(env, reward, gamma={best['gamma']!r})"]
    if stored.has_policy:
        lines += ["policy = rk.load_policy('.')  # already trained"]
    return "\n".join(lines)


def env_options(stored: StoredStudy) -> dict[str, Any]:
    """The best candidate's searched options of the study's first env."""
    paths = [f"{path}." for path in stored.setup["fingerprint"]["settings"]]
    return {
        name: value
        for name, value in stored.result["best"].get("env_options", {}).items()
        if any(p.startswith((f"env.options.{name}.", f"env.0.options.{name}.")) for p in paths)
    }


def terms(best: Mapping[str, Any]) -> list[TermRow]:
    """The env's own reward and each term, for all agents and then for each group of them."""
    totals, groups = best["paid"], best["reward"]["per_agent"]
    rows: dict[str, TermRow] = {}
    for group, reward in (("", best["reward"]), *groups.items()):
        own = {"env": {"type": "the env's own", "weight": reward["env_weight"]}}
        for name, term in (own | reward["terms"]).items():
            fraction = totals.get(name, 0) / (sum(totals.values()) or 1)
            kind = term.get("type") or term.get("unbound", "")
            row = rows.setdefault(name, TermRow(name, kind, [], fraction))
            row.weights.extend(_weights(term, join(group, name)))
    return list(rows.values())


def _weights(term: Mapping[str, Any], path: str) -> Iterator[tuple[str, Any]]:
    """A term's weight or, if it holds other terms, theirs."""
    if "weight" in term:
        yield path, term["weight"]
    for name, feature in term.get("features", {}).items():
        yield from _weights(feature, join(path, name))
    if "otherwise" in term:
        yield join(path, "otherwise"), term["otherwise"]
    if isinstance(term.get("term"), dict):
        yield from _weights(term["term"], path)


def _unbound(data: Any, path: str) -> Iterator[tuple[str, str]]:
    """The path and name of each function in a saved reward that `Reward.load` cannot import."""
    if isinstance(data, dict) and isinstance(data.get("unbound"), str):
        yield path, data["unbound"]
    elif isinstance(data, dict | list):
        cls = Value.stored.get(str(data.get("type"))) if isinstance(data, dict) else None
        for key, child in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _unbound(child, field_path(cls, path, str(key)) if cls else join(path, key))


def _making(env: Any, searched: Mapping[str, Any]) -> str:
    """The line that builds an encoded env, with the values of its searched options."""
    match env:
        case str():
            return f"env = rk.Env({env!r})()"
        case {"type": "Env", "id": name, "options": options}:
            if not (options := {**options, **searched}):
                return _making(name, {})
            return re.sub("'-?Infinity'", r"float(\g<0>)", f"env = rk.Env({name!r}, {options!r})()")
        case {"import": name} if len(env) == 1:
            return _making(name, {})
    return "env = make_env()  # your own function"
