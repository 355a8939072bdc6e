"""A learning task: an env, the agents that are scored, and data that learners cache."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import gymnasium as gym
from pettingzoo import AECEnv, ParallelEnv

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.envs.making import EnvFactory, make
from reward_kernels.interaction.time_limits import time_limit_of
from reward_kernels.interaction.vector import FirstCopy
from reward_kernels.rewards.reward import matching
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.views import as_parallel

T = TypeVar("T")


class Task:
    """An env factory, shared by all the training runs of one `evaluate` call or one study's worker.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env.
        agents: The agents to score: names, or patterns as in `Reward.per_agent`.

    Attributes:
        sample: One env, to read spaces and declarations from. Training runs `make` their own.
        agents: Every agent that may appear: ``[None]`` in a single-agent env.
        scored: The agents whose mean a run records; None for all.
        metrics: The info keys that the env lists in ``metadata["metrics"]``.
        built: Each layer, by id, of the envs from `make` that are still in use.
        searching: Whether new training runs only choose among candidates, and are not reported.
            Their resets may then come from one large pool of seeds, whose starts a table keeps.
        run_name: What a study calls the next training runs, such as "trial_7", for their logs.
    """

    def __init__(self, env_factory: EnvFactory, agents: Iterable[Hashable] | None = None) -> None:
        self.env_factory = env_factory
        self.built: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self.sample = self.make()
        self.agents = agents_of(self.sample)
        self.scored = None if agents is None else _checked(agents, self.agents)
        self.metadata = getattr(self.sample, "metadata", {})
        self.metrics: list[str] = list(self.metadata.get("metrics", ()))
        self.searching = False
        self.run_name: str | None = None
        self._kept: dict[Hashable, Any] = {}

    @cached_property
    def time_limit(self) -> int | None:
        """The env's own limit on an episode's length, if it declares one that play confirms."""
        return time_limit_of(self.sample, self.make)

    def make(self) -> Any:
        """Builds a new, unshaped env.

        Returns:
            The env. A vector env is returned as its `FirstCopy`, which holds the other copies.
        """
        sample = vars(self).get("sample")
        env = (isinstance(sample, FirstCopy) and sample.twin()) or make(self.env_factory)
        if isinstance(env, gym.vector.VectorEnv):
            env = FirstCopy(env)
        if isinstance(env, gym.Env | ParallelEnv):
            self.built.update({id(x): x for x in layers(env) if hasattr(x, "__weakref__")})
        return env

    def kept(self, key: Hashable, build: Callable[[], T]) -> T:
        """What `build` gives, built once for all training runs, such as a table of the env."""
        if key not in self._kept:
            self._kept[key] = build()
        return self._kept[key]


def agents_of(env: Any) -> list[Any]:
    """Every agent that may appear in `env`."""
    if isinstance(env, ParallelEnv | AECEnv):
        return list(getattr(env, "possible_agents", ()))
    if isinstance(env, gym.Env):
        return as_parallel(env).possible_agents
    raise InputError(
        f"Cannot train on {env!r}: the factory must return a Gymnasium env or vector env, "
        "or a PettingZoo Parallel or AEC env."
    )


def _checked(agents: Iterable[Hashable], known: list[Any]) -> frozenset[Hashable]:
    chosen = frozenset([agents] if isinstance(agents, str) else agents)
    if not chosen:
        raise InputError("agents is empty: name at least one, or leave it out to score all.")
    found = set(chosen.intersection(known))
    for pattern in sorted(chosen - found, key=str):
        if not isinstance(pattern, str):
            raise unknown("agent", pattern, known)
        found |= matching(pattern, [agent for agent in known if agent is not None])
    return frozenset(found)
