"""The `Reward`: named terms added to the env's own reward."""

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import field
from fnmatch import fnmatchcase
from typing import Any

from reward_kernels.core import files, serialization
from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import Tunable, check_number, extremes
from reward_kernels.core.values import NAMED, Value
from reward_kernels.rewards.arguments import check_reads
from reward_kernels.rewards.term import Function, Term

FORMAT = 1

# Entries of info["reward_terms"] that no term may take: the env's weighted reward, and what
# someone else's wrapper changed between two of ours.
ENV, FOREIGN = "env", "other_wrappers"


class Reward(Value):
    """Named terms, added to `env_weight` times the env's own reward.

    A reward that holds a `Range`, a `Choice` or an optional term is a search space, for `tune`
    or `sample`.

    Args:
        per_agent: Rewards that some agents get in place of this one. A key is an agent's name, a
            pattern such as ``"adversary_*"``, or several of those joined by ``|``.

    >>> from reward_kernels import Constant, Feature, Range
    >>> space = Reward({"hurry": Feature(Constant(), weight=Range(-1, 0), optional=True)})
    >>> list(space.parameters())
    ['hurry.used', 'hurry.weight']
    >>> from optuna.trial import FixedTrial
    >>> space.sample(FixedTrial({"hurry.used": True, "hurry.weight": -0.5}))
    Reward(terms={'hurry': Feature(Constant(), weight=-0.5)})
    """

    terms: Mapping[str, Term] = field(default_factory=dict, metadata=NAMED)
    env_weight: Tunable = 1.0
    per_agent: Mapping[str, "Reward"] = field(default_factory=dict, kw_only=True, metadata=NAMED)

    def check(self) -> None:
        _check_named("terms", self.terms, Term, "a Feature, a Potential or another term")
        _check_named("per_agent", self.per_agent, Reward, "a Reward")
        check_number("env_weight", self.env_weight)
        for name in (ENV, FOREIGN):
            if name in self.terms:
                raise InputError(f"The term name {name!r} is reserved: choose another.")
        if any(one.per_agent for group in self.per_agent.values() for one in extremes(group)):
            raise InputError("A reward in per_agent cannot have a per_agent of its own.")

    def for_agent(self, agent: Hashable) -> "Reward":
        """The reward that `agent` gets."""
        groups = [group for group in self.per_agent if matches(group, agent)]
        if len(groups) > 1:
            raise InputError(f"Agent {agent!r} is in more than one group of per_agent: {groups}.")
        return self.per_agent[groups[0]] if groups else self

    def check_agents(self, agents: Iterable[Hashable]) -> None:
        """Refuse a reward or a team for an agent that the env lacks, or two rewards for one."""
        teams = [team for _, term in self.all_terms() for team in term.teams()]
        if not (self.per_agent or teams):
            return
        named = [agent for agent in agents if agent is not None]
        for team in teams:
            matching(team, named, "agent in team")
        for group in self.per_agent:
            matching(group, named, "agent in per_agent")
        for agent in named:
            self.for_agent(agent)

    def all_terms(self) -> Iterator[tuple[str, Term]]:
        """Every term that some agent may get, with its name."""
        groups = [one for group in self.per_agent.values() for one in extremes(group)]
        for reward in (self, *groups):
            for name, term in reward.terms.items():
                yield from ((name, option) for option in extremes(term))

    def names(self) -> list[str]:
        """The name of every term that some agent may get, once."""
        return list(dict(self.all_terms()))

    def in_summing_order(self) -> list[tuple[str, Term]]:
        """The terms in the order that every backend sums them, so that all round alike."""
        return sorted(self.terms.items(), key=lambda named: named[1].memory is not None)

    def weights(self) -> list[str]:
        """The names that `reweighed` takes."""
        return [weight for name, term in self.all_terms() for weight in term.weights(name)]

    def reweighed(self, weights: Mapping[str, float]) -> "Reward":
        """This reward with those of `weights` that it has, for every agent."""
        return self.mapped(lambda name, term: term.reweighed(name, weights))

    def over_training(self, *, steps: float | None = None, episodes: int | None = None) -> "Reward":
        """This reward with each schedule's `fraction` turned into steps or episodes.

        Args:
            steps: The steps that each copy of the env will take in the whole training.
            episodes: Its episodes, in place of `steps`.
        """
        if (steps is None) == (episodes is None):
            raise InputError("Give the length of training in either steps or episodes.")
        unit, length = ("episodes", episodes or 0) if steps is None else ("steps", steps)
        return self.mapped(lambda _, term: term.over_training(unit, length))

    def mapped(self, change: Callable[[str, Term], Term | None], **fields: Any) -> "Reward":
        """This reward with its terms changed, for every agent. It is itself if nothing changes.

        Args:
            change: Given a term's name and the term, returns a new one, or None to drop it.
            fields: Other arguments to replace, such as `env_weight`.
        """
        terms = {name: change(name, term) for name, term in self.terms.items()}
        groups = {group: own.mapped(change, **fields) for group, own in self.per_agent.items()}
        before = *self.terms.values(), *self.per_agent.values()
        if not fields and all(map(operator.is_, before, (*terms.values(), *groups.values()))):
            return self
        kept = {name: term for name, term in terms.items() if term is not None}
        return self.replace(terms=kept, per_agent=groups, **fields)

    def save(self, path: files.StrPath) -> None:
        """Write this reward as JSON. Users' functions are saved by import path."""
        files.write_json(path, {"format": FORMAT, "reward": serialization.encode(self)})

    @staticmethod
    def load(path: files.StrPath, *, functions: Mapping[str, Function] | None = None) -> "Reward":
        """Read a saved reward or a study's ``best.json``. This imports the functions it names.

        Args:
            functions: Functions to use in place of the saved ones, by term (``"closer"``) or by
                path (``"closer.fn"``). One that had no import path must be given here.
        """
        data = files.read_json(path, FORMAT)
        try:
            reward = serialization.decode(data.get("reward"), functions)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error.__cause__
        if not isinstance(reward, Reward):
            raise InputError(f"{path} holds no reward. A study saves its reward as best.json.")
        return reward


def as_reward(reward: Any) -> Reward:
    """`reward` itself, or the env's own reward for None."""
    if reward is None:
        return Reward()
    if not isinstance(reward, Reward):
        raise InputError(
            f"reward must be a Reward, as in Reward({{'name': term}}), got {reward!r}."
        )
    for name, term in reward.all_terms():
        for one in extremes(term.unscheduled()):
            check_reads(name, one)
    return reward


def matching(group: str, agents: list[Any], kind: str = "agent") -> set[Hashable]:
    """The agents that a name, a pattern or several joined by ``|`` stand for. Each must match."""
    found: set[Hashable] = set()
    for pattern in group.split("|"):
        if not (matched := [agent for agent in agents if matches(pattern, agent)]):
            raise unknown(kind, pattern, agents)
        found.update(matched)
    return found


def matches(group: str, agent: Hashable) -> bool:
    """Whether `agent` is among those that a name, a pattern or several stand for."""
    name = str(agent)
    return any(name == part or fnmatchcase(name, part) for part in group.split("|"))


def _check_named(argument: str, entries: Any, kind: type, wanted: str) -> None:
    if not isinstance(entries, Mapping):
        raise InputError(f"{argument} must be a dict by name, got {entries!r}.")
    for name, entry in entries.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"The keys of {argument} must be strings, got {name!r}.")
        if not all(isinstance(option, kind) for option in extremes(entry)):
            hint = " In a file, give its table a type." * isinstance(entry, Mapping)
            raise InputError(f"{argument}[{name!r}] must be {wanted}, got {entry!r}.{hint}")
