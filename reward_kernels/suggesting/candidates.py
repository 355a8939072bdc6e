"""`suggest`: from an env to a reward space."""

import glob
import itertools

from reward_kernels.core.parameters import check_count
from reward_kernels.core.values import join
from reward_kernels.envs.making import EnvFactory
from reward_kernels.interaction.task import Task
from reward_kernels.rewards.reward import Reward
from reward_kernels.suggesting.parts import candidate_terms
from reward_kernels.suggesting.profile import RewardProfile
from reward_kernels.suggesting.suggestion import Suggestion
from reward_kernels.suggesting.survey import Survey, explore

STEPS = 100_000


def suggest(
    env_factory: EnvFactory, *, steps: int = STEPS, seed: int = 0, max_terms: int | None = None
) -> Suggestion:
    """Proposes a reward space from an env's spaces and a bounded exploration.

    The env is only ever reset and stepped. Print the result to see why each term is there, in the
    notation of a study file. `tune` counts the exploration's steps in its search's cost.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env.
        steps: How far to explore, summed over the agents. It ends sooner once nothing is new.
        seed: The seed from which the result follows.
        max_terms: Keep only this many of the most promising terms, for a study of few trials.

    Returns:
        A `Reward` of ranges. Its terms suit tabular Q if the observations recur, and else a deep
        learner.

    Raises:
        InputError: If the env cannot be built, seeded or played at random.

    Examples:
        >>> list(suggest("CliffWalking-v1", steps=5000).terms)
        ['near_reward', 'step', 'novelty']
    """
    check_count("steps", steps)
    check_count("seed", seed, low=0)
    if max_terms is not None:
        check_count("max_terms", max_terms)
    seen = explore(Task(env_factory), steps, int(seed))
    return suggestion_from(seen, tabular=seen.recurring, max_terms=max_terms)


def suggestion_from(seen: Survey, *, tabular: bool, max_terms: int | None = None) -> Suggestion:
    """The space for what was seen. Agents whose observations differ in size get their own terms.

    Where sides oppose each other only the first gets any, since its gain is another's loss.
    """
    side = set(seen.first_side)
    groups = [own for group in seen.groups if (own := [one for one in group if one in side])]
    spaces = {}
    for agents in groups:
        found = candidate_terms(RewardProfile(seen, agents), tabular=tabular)
        pattern = "|".join(glob.escape(str(agent)) for agent in agents)
        spaces[pattern] = list(itertools.islice(found, max_terms))
    if len(groups[0]) == len(seen.columns):
        spaces = {"": spaces[pattern]}
    rewards = {at: Reward({one.name: one.term for one in found}) for at, found in spaces.items()}
    reasons = {join(at, one.name): one.why for at, found in spaces.items() for one in found}
    shared = rewards.pop("", Reward())
    return Suggestion(shared.terms, per_agent=rewards, explored=seen.steps, reasons=reasons)
