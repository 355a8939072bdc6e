"""A side's return against each of its opponents, and each agent's return, over the test runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from reward_kernels.learners.evaluation_result import EvaluationResult
from reward_kernels.search.ranking import Score

# The opponents that a policy was trained with.
PARTNERS = "training partners"
_MOST_AGENTS = 32


def by_opponent(result: EvaluationResult) -> dict[str, float]:
    """The mean return against each team of opponents that played."""
    teams = () if result.opponents is None else np.unique(result.opponents)
    return {f"rival {n}": float(result.returns[result.opponents == n].mean()) for n in teams}


def by_agent(result: EvaluationResult) -> dict[str, float]:
    """Each agent's mean return. It is empty for one agent alone, and for a crowd."""
    if not 1 < len(result.agent_returns) <= _MOST_AGENTS:
        return {}
    played = {agent: own[~np.isnan(own)] for agent, own in result.agent_returns.items()}
    return {str(agent): float(own.mean()) for agent, own in played.items() if len(own)}


def scores(runs: Iterable[Mapping[str, float]]) -> dict[str, Score]:
    """Each entry's mean over the runs, with its confidence interval, if two or more have it."""
    values = defaultdict(list)
    for run in runs:
        for name, value in run.items():
            values[name].append(value)
    return {name: Score.of(np.array(own)) for name, own in values.items() if len(own) > 1}
