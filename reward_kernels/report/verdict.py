"""A study's verdict in words, from the content of its ``result.json``."""

from collections.abc import Iterator, Mapping
from typing import Any

from reward_kernels.search.ranking import Score

_STAGES = {"race": "validate", "report": "test"}


def verdict(result: Mapping[str, Any]) -> str:
    """Returns the verdict, in one sentence."""
    if result["improved"]:
        return "A searched reward beat the baseline, the env's own reward."
    if not result.get("decision", {}).get("feasible", True):
        return "No candidate was shown to meet the limits, not even the env's own reward."
    if result.get("decision", {}).get("is_open"):
        return "Time ended before a searched reward was shown to beat the baseline, or not to."
    return "No searched reward beat the baseline, so the best is the env's own reward."


def explanation(result: Mapping[str, Any]) -> Iterator[str]:
    """Yields the evidence for the verdict. A version 1 result records none."""
    if not (decision := result.get("decision")):
        return
    trial, seeds = decision["challenger"], decision["seeds"]
    if decision["won_on"]:
        yield f"Trial {trial} won on {decision['won_on']}, decided on {seeds} fresh seeds."
    elif trial is not None:
        yield f"The challenger, trial {trial}, did not win on {seeds} fresh seeds."
    if opponents := result.get("opponents"):
        yield f"Every candidate was evaluated against {opponents}."
    if own := result["best"].get("policy_return"):
        yield f"The best policy, chosen from many runs, returns {Score(**own)} in new episodes."
    if result["limits"]:
        shown = "was shown to meet" if decision["feasible"] else "was not shown to meet"
        yield f"The best candidate {shown} the limits: {'; '.join(result['limits'])}."
    tolerances = (f"{name} {size:.3g}" for name, size in decision["tolerances"].items())
    yield f"Tolerances: {', '.join(tolerances)}."
    roles = ("best", "baseline") if result["improved"] else ("baseline",)
    # A count of 0 is left out, since a run can improve on untrained play and still fail the task.
    counts = [
        f"{one['never_learned']} of {len(next(iter(one['samples'].values())))} for the {role}"
        for role in roles
        if (one := result[role])["never_learned"]
    ]
    if counts:
        yield f"Test runs that hardly improved on untrained play: {', '.join(counts)}."
    if result["improved"] and (result["best"]["audit"] or {}).get("verdict") != "passed":
        yield "The audit of the best reward was inconclusive, so it may be exploitable."


def steps_by_stage(steps: Mapping[str, int]) -> dict[str, int]:
    """Returns a result's env steps, each under the verb for what they were spent on."""
    return {_STAGES.get(key, key): count for key, count in steps.items()}
