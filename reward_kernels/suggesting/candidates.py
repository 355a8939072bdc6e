"""`suggest`: from an env to a reward space."""

import glob
import itertools
from collections.abc import Callable, Iterator

from reward_kernels.core.parameters import check_count
from reward_kernels.core.values import join
from reward_kernels.envs.making import EnvFactory
from reward_kernels.interaction.task import Task
from reward_kernels.rewards.reward import Reward
from reward_kernels.suggesting import features, potentials
from reward_kernels.suggesting.candidate_term import CandidateTerm
from reward_kernels.suggesting.exploration import Exploration, explore
from reward_kernels.suggesting.profile import RewardProfile
from reward_kernels.suggesting.suggestion import Suggestion

STEPS = 100_000


def suggest(
    env_factory: EnvFactory, *, steps: int = STEPS, seed: int = 0, max_terms: int | None = None
) -> Suggestion:
    """Propose a reward space from an env's spaces and a bounded exploration.

    The env is only ever reset and stepped. Print the result to see why each term is there, in the
    notation of a study file. `tune` counts the exploration's steps in its search's cost.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env.
        steps: How far to explore, summed over the agents. It ends sooner once nothing is new.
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
    """The space for what was seen. Agents whose observations differ in size get their own terms.

    Where sides oppose each other only the first gets any, since its gain is another's loss.
    """
    side = set(seen.first_side)
    groups = [own for group in seen.groups if (own := [one for one in group if one in side])]
    spaces = {}
    for agents in groups:
        profile = RewardProfile(seen, agents)
        found = itertools.chain.from_iterable(source(profile) for source in _sources(profile))
        pattern = "|".join(glob.escape(str(agent)) for agent in agents)
        spaces[pattern] = _one_guide(list(itertools.islice(found, max_terms)))
    if len(groups[0]) == len(seen.columns):
        spaces = {"": spaces[pattern]}
    rewards = {at: Reward({one.name: one.term for one in found}) for at, found in spaces.items()}
    reasons = {join(at, one.name): one.why for at, found in spaces.items() for one in found}
    shared = rewards.pop("", Reward())
    return Suggestion(shared.terms, per_agent=rewards, explored=seen.steps, reasons=reasons)


def _one_guide(found: list[CandidateTerm]) -> list[CandidateTerm]:
    """Potentials may pull different ways, so all but the most promising may be switched off."""
    guides = [one for one in found if one.term.is_potential and not one.term.optional]
    return [
        one._replace(term=one.term.replace(optional=True)) if one in guides[1:] else one
        for one in found
    ]


def _sources(seen: RewardProfile) -> list[Callable[[RewardProfile], Iterator[CandidateTerm]]]:
    """In order of promise, which decides what stays when only a few terms can be searched."""
    # Where both are found, the goal is far off, and the straight way there may be barred.
    guides = [potentials.outwards, potentials.near_reward]
    basics = [potentials.forecast, features.step_cost]
    return [
        *(basics + guides if seen.graded else guides + basics),
        features.risks,
        features.mishaps,
        features.team,
        features.joint_actions,
        potentials.milestones,
        features.novelty,
        potentials.clear,
        features.events,
        potentials.hill,
    ]
