"""One concrete reward that holds every term which a search space can give."""

from collections import Counter
from collections.abc import Iterator
from numbers import Real
from typing import Any

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Label, Parameter, Range
from reward_kernels.core.values import join, walk
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.term import Term

# Away from the middle of a range, where a weight is often 0.
_FRACTION = 0.618
_MOST_DRAWS = 64


def probe_reward(space: Reward) -> Reward:
    """The terms of `space`, each named by its path, for the agents that may get them.

    Optional terms are switched on, and each option of a `Choice` is in some term. A term inside
    another is also there by itself, since the outer one may hide it.

    >>> from reward_kernels import Choice, Feature
    >>> either = Feature(Choice([min, max]), optional=True)
    >>> probe_reward(Reward({"size": either})).names()
    ['reward.size', 'reward.size (variant 2)']
    """
    groups: dict[str, dict[str, Term]] = {"": {}}
    variants: dict[str, list[Term]] = {}
    for reward in _covering(space):
        for group, own in {"": reward, **reward.per_agent}.items():
            terms = groups.setdefault(group, {})
            for path, term in walk(own.terms, join("reward", group) if group else "reward"):
                if isinstance(term, Term) and term not in (known := variants.setdefault(path, [])):
                    known.append(term)
                    terms[f"{path} (variant {len(known)})" if known[1:] else path] = term
    shared = groups.pop("")
    return Reward(shared, per_agent={group: Reward(terms) for group, terms in groups.items()})


def _covering(space: Reward) -> Iterator[Reward]:
    """Concrete rewards, until each option has been picked."""
    picked: Counter[tuple[str, Label]] = Counter()

    def options(path: str, parameter: Parameter) -> list[Any]:
        if isinstance(parameter, Range):
            return [parameter.at(_FRACTION)]
        if path.endswith(".used"):
            return [True]
        if all(isinstance(option, Real) for option in parameter.options):
            return [max(parameter.labels, key=lambda label: abs(parameter[label]))]
        return list(parameter.labels)

    def pick(path: str, parameter: Parameter) -> Label:
        label = min(options(path, parameter), key=lambda label: picked[path, label])
        picked[path, label] += 1
        return label

    wanted = [(path, one) for path, p in space.parameters().items() for one in options(path, p)]
    for _ in range(_MOST_DRAWS):
        try:
            yield space.resolve(pick)
        except InputError:
            continue  # The trials that draw these options will say what is wrong with them.
        if all(map(picked.get, wanted)):
            return
