"""`suggest`: from an env to a reward space."""

import glob
import itertools
from typing import Any

from reward_kernels.envs.making import EnvFactory
from reward_kernels.learners.task import Task
from reward_kernels.params import check_count
from reward_kernels.rewards.reward import Reward
from reward_kernels.suggesting import payments, potentials
from reward_kernels.suggesting.evidence import Evidence
from reward_kernels.suggesting.exploring import Exploration, explore
from reward_kernels.suggesting.suggestion import Suggestion

STEPS = 100_000

# In order of promise, which decides what stays when only a few terms can be searched.
_SOURCES = (
    potentials.near_pay,
    potentials.off_centre,
    payments.step_cost,
    payments.mishaps,
    payments.team,
    payments.joint_actions,
    potentials.milestones,
    payments.novelty,
    potentials.near_failure,
    payments.events,
    potentials.slopes,
)


def suggest(
    env_factory: EnvFactory, *, steps: int = STEPS, seed: int = 0, max_terms: int | None = None
) -> Suggestion:
    """Propose a reward space from an env's spaces and a bounded exploration.

    The env is only ever reset and stepped. Print the result to see why each term is there, in the
    notation of a study file. `tune` counts the exploration's steps in its search's cost.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env.
        steps: The exploration starts no new episode after this many steps, summed over the agents.
            It ends sooner once it finds no new moves.
        seed: The result follows from it.
        max_terms: Keep only this many of the most promising terms, for a study of few trials.

    >>> list(suggest("CliffWalking-v1", max_terms=3).terms)
    ['near_pay', 'step', 'unmoved']
    """
    check_count("steps", steps)
    check_count("seed", seed, low=0)
    if max_terms is not None:
        check_count("max_terms", max_terms)
    return suggestion_from(explore(Task(env_factory), steps, int(seed)), max_terms)


def suggestion_from(seen: Exploration, max_terms: int | None) -> Suggestion:
    """The space for what was seen. Agents whose observations differ in size get their own terms."""
    rewards, reasons = {}, {}
    for agents in groups(seen):
        evidence = Evidence(seen, agents)
        found = itertools.chain.from_iterable(source(evidence) for source in _SOURCES)
        ideas = list(itertools.islice(found, max_terms))
        pattern = "|".join(glob.escape(str(agent)) for agent in agents)
        rewards[pattern] = Reward({idea.name: idea.term for idea in ideas})
        reasons |= {idea.name: idea.why for idea in ideas}
    if len(rewards) > 1:
        return Suggestion(per_agent=rewards, explored=seen.steps, reasons=reasons)
    return Suggestion(rewards[pattern].terms, explored=seen.steps, reasons=reasons)


def groups(seen: Exploration) -> list[list[Any]]:
    """The agents that acted, by the size of their observations."""
    acted = {step.agent for step in seen.log}
    by_size: dict[int, list[Any]] = {}
    for agent, columns in seen.columns.items():
        if agent in acted:
            by_size.setdefault(columns[-1], []).append(agent)
    return list(by_size.values())
