"""The weights of a reward by name, for changing them during training."""

from collections.abc import Mapping
from typing import Any

from reward_kernels.rewards.feature import FirstActive
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.schedule import Scheduled


def weight_names(reward: Reward) -> list[str]:
    """The names that `reweighed` takes."""
    names = []
    for name, term in reward.all_terms():
        inner = term.term if isinstance(term, Scheduled) else term
        if isinstance(inner, FirstActive):
            names += [f"{name}.{feature}" for feature in inner.features]
        elif hasattr(inner, "weight"):
            names.append(name)
    return names


def reweighed(reward: Reward, weights: Mapping[str, float]) -> Reward:
    """`reward` with those of `weights` that it has, for every agent."""
    return reward.replace(
        terms={name: _term(name, term, weights) for name, term in reward.terms.items()},
        per_agent={group: reweighed(own, weights) for group, own in reward.per_agent.items()},
    )


def _term(name: str, term: Any, weights: Mapping[str, float]) -> Any:
    if isinstance(term, Scheduled):
        return term.replace(term=_term(name, term.term, weights))
    if isinstance(term, FirstActive):
        features = term.features.items()
        return term.replace(features={k: _term(f"{name}.{k}", f, weights) for k, f in features})
    return term.replace(weight=weights[name]) if name in weights else term
