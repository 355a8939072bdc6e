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

# Reserved entries of info["reward_terms"]: the env's weighted reward, and the change made by
# another library's wrapper that lies between two shaping wrappers.
ENV, FOREIGN = "env", "other_wrappers"


class Reward(Value):
    """A shaped reward: named terms that are added to the env's own reward.

    A reward that holds a `Range`, a `Choice` or an optional term is a search space, for `tune`
    or `sample`.

    Args:
        terms: The terms by name. Each name appears in ``info["reward_terms"]``, in reports and in
            the names of searched parameters.
        env_weight: The weight of the env's own reward. With 0, the terms replace it.
        per_agent: Rewards that some agents get in place of this one. A key is an agent's name, a
            pattern such as ``"adversary_*"``, or several of those joined by ``|``.

    Raises:
        InputError: If an entry is not a term, or has the reserved name ``"env"`` or
            ``"other_wrappers"``.

    Examples:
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
        """Selects the reward of one agent.

        Args:
            agent: The agent's name.

        Returns:
            The entry of `per_agent` that matches the agent, or else this reward.

        Raises:
            InputError: If several entries match.
        """
        groups = [group for group in self.per_agent if matches(group, agent)]
        if len(groups) > 1:
            raise InputError(f"Agent {agent!r} is in more than one group of per_agent: {groups}.")
        return self.per_agent[groups[0]] if groups else self

    def check_agents(self, agents: Iterable[Hashable]) -> None:
        """Checks the agent patterns in `per_agent` and in the terms' teams against an env.

        Args:
            agents: The names of the env's agents.

        Raises:
            InputError: If a pattern matches no agent, or an agent has more than one reward.
        """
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
        """Yields the name and the term of every term that some agent may get."""
        groups = [one for group in self.per_agent.values() for one in extremes(group)]
        for reward in (self, *groups):
            for name, term in reward.terms.items():
                yield from ((name, option) for option in extremes(term))

    def names(self) -> list[str]:
        """Returns the distinct names of the terms that some agent may get."""
        return list(dict(self.all_terms()))

    def in_summing_order(self) -> list[tuple[str, Term]]:
        """Returns the named terms in the order that every backend sums them, so all round alike."""
        return sorted(self.terms.items(), key=lambda named: named[1].memory is not None)

    def weights(self) -> list[str]:
        """Returns the names of the weights that `reweighed` and `set_weights` can change."""
        return [weight for name, term in self.all_terms() for weight in term.weights(name)]

    def reweighed(self, weights: Mapping[str, float]) -> "Reward":
        """Changes the weights of terms, for every agent.

        Args:
            weights: New weights by name. Names that this reward does not have are ignored.

        Returns:
            A reward with the new weights.
        """
        return self.mapped(lambda name, term: term.reweighed(name, weights))

    def over_training(self, *, steps: float | None = None, episodes: int | None = None) -> "Reward":
        """Converts each schedule's `fraction` of training into steps or episodes.

        Args:
            steps: The number of steps that each copy of the env will take in the training run.
            episodes: The number of episodes, in place of `steps`.

        Returns:
            A reward whose schedules have fixed lengths.

        Raises:
            InputError: Unless exactly one of `steps` and `episodes` is given.
        """
        if (steps is None) == (episodes is None):
            raise InputError("Give the length of training in either steps or episodes.")
        unit, length = ("episodes", episodes or 0) if steps is None else ("steps", steps)
        return self.mapped(lambda _, term: term.over_training(unit, length))

    def for_run(self) -> "Reward":
        """This reward for one training run: all envs that are shaped with it share their counts.

        An `Exploration` counts over one wrapper's copies and agents. Call this once for each
        training run in which you shape the copies one by one, in one process.

        Returns:
            An equal reward, with new counts.
        """
        return self.mapped(lambda _, term: term.for_run(is_shared=True))

    def mapped(self, change: Callable[[str, Term], Term | None], **fields: Any) -> "Reward":
        """Applies a function to every term, including those in `per_agent`.

        Args:
            change: A function of a term's name and the term. It returns the new term, or None to
                drop the term.
            **fields: Other arguments to replace, such as `env_weight`.

        Returns:
            The changed reward, or this reward if nothing changed.
        """
        terms = {name: change(name, term) for name, term in self.terms.items()}
        groups = {group: own.mapped(change, **fields) for group, own in self.per_agent.items()}
        before = *self.terms.values(), *self.per_agent.values()
        if not fields and all(map(operator.is_, before, (*terms.values(), *groups.values()))):
            return self
        kept = {name: term for name, term in terms.items() if term is not None}
        return self.replace(terms=kept, per_agent=groups, **fields)

    def save(self, path: files.StrPath) -> None:
        """Writes this reward as JSON. Your own functions are saved by import path.

        Args:
            path: The file to write. An existing file is replaced.
        """
        files.write_json(path, {"format": FORMAT, "reward": serialization.encode(self)})

    @staticmethod
    def load(path: files.StrPath, *, functions: Mapping[str, Function] | None = None) -> "Reward":
        """Reads a saved reward. This imports the functions that the file names.

        Args:
            path: A file that `save` wrote, or a study's ``best.json``.
            functions: Functions to use in place of the saved ones, by term (``"closer"``) or by
                path (``"closer.fn"``). One that had no import path must be given here.

        Returns:
            The reward.

        Raises:
            InputError: If the file cannot be read, holds no reward, or names a function that cannot
                be imported.
        """
        data = files.read_json(path, FORMAT)
        try:
            reward = serialization.decode(data.get("reward"), functions)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error.__cause__
        if not isinstance(reward, Reward):
            raise InputError(f"{path} holds no reward. A study saves its reward as best.json.")
        return reward


def as_reward(reward: object) -> Reward:
    """Validates a `reward` argument. None stands for the env's own reward."""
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
    """Returns the agents that match patterns joined by ``|``, each of which must match one."""
    found: set[Hashable] = set()
    for pattern in group.split("|"):
        if not (matched := [agent for agent in agents if matches(pattern, agent)]):
            raise unknown(kind, pattern, agents)
        found.update(matched)
    return found


def matches(group: str, agent: Hashable) -> bool:
    """Returns whether `agent` matches a name, a pattern, or several joined by ``|``."""
    name = str(agent)
    return any(name == part or fnmatchcase(name, part) for part in group.split("|"))


def _check_named(argument: str, entries: object, kind: type, wanted: str) -> None:
    if not isinstance(entries, Mapping):
        raise InputError(f"{argument} must be a dict by name, got {entries!r}.")
    for name, entry in entries.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"The keys of {argument} must be strings, got {name!r}.")
        if not all(isinstance(option, kind) for option in extremes(entry)):
            hint = " In a file, give its table a type." * isinstance(entry, Mapping)
            raise InputError(f"{argument}[{name!r}] must be {wanted}, got {entry!r}.{hint}")
