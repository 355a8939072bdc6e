"""The learner and the budget that suit an explored env. Timing decides neither."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import require_sb3
from reward_kernels.core.parameters import Choice, Range
from reward_kernels.core.spaces import is_numeric, leaves, width
from reward_kernels.envs.population import PopulationEnv
from reward_kernels.interaction.encoding import SMALLEST_CNN_INPUT, is_image
from reward_kernels.interaction.padding import option_counts
from reward_kernels.interaction.slots import takes_turns
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.vector import FirstCopy
from reward_kernels.learners.ppo.learner import PPO
from reward_kernels.learners.ppo.policy_options import MAX_WIDTH
from reward_kernels.learners.sb3.learner import SB3
from reward_kernels.learners.tabular.q_learning import QLearning
from reward_kernels.mdp.model import Model
from reward_kernels.mdp.views import MAX_ACTIONS
from reward_kernels.rewards.term import NeedsLiveEnv
from reward_kernels.suggesting.candidate_term import span
from reward_kernels.suggesting.profile import RewardProfile
from reward_kernels.suggesting.survey import FEW_OBSERVATIONS, MAX_LENGTH, spaces_of
from reward_kernels.wrappers.layering import is_wrapped

# The most steps of a training run, summed over the agents, on each backend.
_COMPILED_RUN_STEPS = 1_000_000
_LIVE_RUN_STEPS = 120_000
# The least steps of PPO's first training runs, and those where a pool of rivals trains as long.
_FIRST_STEPS, _RIVAL_STEPS = 16_000, 48_000
# What a search on the live env may spend, and its baseline's again.
_LIVE_SEARCH = 1_200_000
_SHORTEST_BOUND = 200
_SLOTS = 16
# The least and the most steps between two updates.
_ROLLOUTS = 512, 4096
# From this many steps on, a sparse reward needs a higher discount and λ to reach back.
_LONG_EPISODE = 400
# A network with more inputs than this needs smaller steps and larger minibatches to stay stable.
_NARROW = 32
# One-hot inputs are tried up to this many columns, beyond which they slow every step.
_MOST_ONE_HOT = 512
# A step costs about double where an observation has this many entries.
_WIDE = 1000
# A population's agents step as arrays, for this fraction of the cost.
_POPULATION_COST = 0.02


class LearnerChoice(NamedTuple):
    """A learner, and what a study may spend on it.

    Attributes:
        name, run_length: The learner and the length of its training run, in words.
        objective: The objective that judges what it has learned in the end.
        why: The reason for this learner.
        trials: How many trials; None where the training runs grow for as long as time allows.
        terms: How many terms that many trials can search; None for all.
    """

    learner: QLearning | PPO | SB3
    name: str
    run_length: str
    objective: str
    why: str
    trials: int | None
    terms: int | None
    finalists: int | None
    seeds: dict[str, int]


def training_for(task: Task, seen: RewardProfile) -> LearnerChoice:
    """Tabular Q where the states are few, and else PPO."""
    actions = [leaves(space) for space in spaces_of(task, "action")]
    count = f"{len(seen.survey.names):,} distinct observations"
    if any(isinstance(leaf, spaces.Box) for own in actions for leaf in own):
        return _deep(task, seen, "the actions are continuous")
    if not seen.survey.whole:
        return _deep(task, seen, "the observations are continuous")
    if isinstance(task.sample, FirstCopy):
        return _deep(task, seen, "the env is a vector env")
    if any(_action_count(own) > MAX_ACTIONS for own in actions):
        return _deep(task, seen, "the actions are too many for a table")
    if is_wrapped(task.sample, PopulationEnv):
        return _live(task, seen, "the env is a population", _POPULATION_COST)
    # Views of ever new layouts would fill a table for minutes, and tabular Q could not learn them.
    is_view = any(
        isinstance(leaf, spaces.Box) for leaf in leaves(spaces_of(task, "observation")[0])
    )
    if (seen.survey.recurring or not is_view) and (rows := _table_rows(task)):
        learner, _ = _tabular(task, seen, rows, _COMPILED_RUN_STEPS)
        seeds = {"search": 4, "race": 24, "report": 20}
        return _with_tabular(learner, "the env has an exact table", 400, None, 8, seeds)
    if seen.survey.recurring and len(seen.survey.names) <= FEW_OBSERVATIONS:
        return _live(task, seen, f"the env showed only {count}")
    return _deep(task, seen, f"the env showed {count}, which is too many for a table")


def step_cost(task: Task) -> float:
    """What an agent's step costs to train on, where one with a small observation costs 1."""
    return 1 + width(spaces_of(task, "observation")[0]) / _WIDE


def _action_count(parts: list[Any]) -> int:
    """How many actions these discrete spaces make together."""
    return math.prod(int(count) for part in parts for count in option_counts(part))


def _table_rows(task: Task) -> int:
    """How many situations the env's whole table has; 0 if it has none, or outgrows its limit."""
    try:
        model, size = Model(task), None
        while size != (size := model.table.size):
            model.fill(list(range(len(model.table.states))))
    except NeedsLiveEnv:
        return 0
    return len(model.allowed)


def _bound(task: Task, seen: RewardProfile) -> int | None:
    """Where to cut episodes, if the env does not: well beyond the shortest way to a reward."""
    longest = max(step.length for step in seen.survey.log)
    if task.time_limit and longest <= task.time_limit:
        return None
    if not seen.survey.endless or not seen.rewarded.any():
        return MAX_LENGTH
    return int(np.clip(10 * seen.length[seen.rewarded].min(), _SHORTEST_BOUND, MAX_LENGTH))


def _random_length(task: Task, seen: RewardProfile) -> float:
    """About how long a naive learner's episodes are."""
    limit = _bound(task, seen) or task.time_limit or MAX_LENGTH
    lengths = seen.survey.lengths
    return limit if seen.survey.endless or not lengths else min(float(np.mean(lengths)), limit)


def _live(task: Task, seen: RewardProfile, why: str, fraction: float = 1.0) -> LearnerChoice:
    cost = fraction * step_cost(task)
    learner, steps = _tabular(task, seen, len(seen.survey.names), _LIVE_RUN_STEPS / cost)
    trials = int(np.clip(_LIVE_SEARCH / (steps * cost), 20, 80))
    seeds = {"search": 1, "race": 6, "report": 8}
    return _with_tabular(learner, why, trials, 3 + trials // 30, 4, seeds)


def _with_tabular(learner: QLearning, why: str, *budget: Any) -> LearnerChoice:
    run_length = f"{learner.episodes:,} episodes"
    return LearnerChoice(learner, "tabular Q", run_length, "final_return", why, *budget)


def _tabular(task: Task, seen: RewardProfile, rows: int, most: float) -> tuple[QLearning, float]:
    """Tabular Q with every hyperparameter searched, and about how many steps it trains for."""
    length = _random_length(task, seen)
    if seen.usual > 0 and seen.failed.any():  # Rewarded for survival, a learner lasts far longer.
        length = math.sqrt(length * (_bound(task, seen) or task.time_limit or length))
    length *= len(task.agents)
    wanted = np.clip(75 * rows, 1500, 4000) if seen.stochastic else np.clip(2 * rows, 300, 5000)
    episodes = max(int(float(f"{min(wanted, most / length):.2g}")), 30)
    # At the slowest decay, ε is down to a thousandth when the final episodes begin.
    slowest = 0.001 ** (1 / (0.9 * episodes))
    learner = QLearning(
        alpha=Range(0.02, 1.0, log=True) if seen.stochastic else Range(0.1, 1.0),
        gamma=Range(0.9, 0.999),
        epsilon=Range(0.001, 1.0, log=True),
        epsilon_decay=Range(round(slowest**10, 5), round(slowest, 5)),
        initial_q=span(seen.reward_scale, -1 if seen.usual < 0 else -0.1, 1),
        episodes=episodes,
        max_length=_bound(task, seen),
    )
    return learner, episodes * length


def _deep(task: Task, seen: RewardProfile, why: str) -> LearnerChoice:
    """PPO with its hyperparameters and its inputs searched, and the length of its first runs."""
    agents, length = len(task.agents), _random_length(task, seen)
    copies, max_length = math.ceil(_SLOTS / agents), _bound(task, seen)
    if isinstance(task.sample, FirstCopy):  # A vector env has its own copies, and resets them.
        copies, max_length = task.sample.copies.count, None
    slots = copies * (1 if takes_turns(task.sample) else agents)
    least = _RIVAL_STEPS if len(seen.survey.sides) > 1 else _FIRST_STEPS
    fewest, most = (max(rollout // slots, 4) for rollout in _ROLLOUTS)
    if seen.graded and not seen.ended.any():  # Dense rewards are best learned from close by.
        gamma, gae_lambda = Range(0.9, 0.99), Range(0.85, 0.97)
    elif length < _LONG_EPISODE:
        gamma, gae_lambda = Range(0.975, 0.997), Range(0.87, 0.98)
    else:
        gamma, gae_lambda = Range(0.988, 0.998), Range(0.93, 0.99)
    is_wide = len(seen.columns) > _NARROW
    learner = PPO(
        steps=int(float(f"{max(least / agents, 2 * copies * length):.2g}")),
        copies=copies,
        max_length=max_length,
        normalize=True,
        learning_rate=Range(0.0006, 0.0025, log=True) if is_wide else Range(0.001, 0.004, log=True),
        n_steps=Range(fewest, max(most, 2 * fewest), log=True),
        batch_size=Range(160, 448, log=True) if is_wide else Range(64, 256, log=True),
        n_epochs=Range(3, 8, log=True),
        gamma=gamma,
        gae_lambda=gae_lambda,
        ent_coef=Range(0.001, 0.02, log=True),
    )
    run_length, seeds = f"{learner.steps:,} steps at first", {"search": 1, "race": 4, "report": 4}
    choice = LearnerChoice(learner, "PPO", run_length, "eval_return", why, None, None, None, seeds)
    if _needs_cnn(task, seen):
        require_sb3("This env, whose images need a CNN,")
        return choice._replace(learner=learner.to_sb3(), name="SB3's PPO with a CNN")
    return choice._replace(learner=learner.replace(**_inputs(task, seen)))


def _inputs(task: Task, seen: RewardProfile) -> dict[str, Choice]:
    """The network's other inputs that are worth a trial: stacked, and one-hot for small codes."""
    observed = spaces_of(task, "observation")
    widest = max(map(width, observed))
    inputs = {"frames": Choice([1, 2])} if widest <= _WIDE else {}
    classes = int(np.ptp(seen.x)) + 1
    has_box = any(isinstance(leaf, spaces.Box) for space in observed for leaf in leaves(space))
    if has_box and seen.survey.whole and classes > 2 and classes * widest <= _MOST_ONE_HOT:
        inputs["one_hot"] = Choice([0, classes])
    return inputs


def _needs_cnn(task: Task, seen: RewardProfile) -> bool:
    """Whether the env shows a large image, and no mask or text, which SB3 cannot read.

    SB3's one policy suits neither opposed sides nor unequal spaces, so those get PPO if they fit.
    """
    observed = spaces_of(task, "observation")
    if (
        seen.survey.masked
        or isinstance(task.sample, FirstCopy)
        or not all(map(is_numeric, observed))
    ):
        return False
    both = list(zip(observed, spaces_of(task, "action"), strict=True))
    differ = len(seen.survey.sides) > 1 or both.count(both[0]) < len(both)
    if differ and max(map(spaces.flatdim, observed)) <= MAX_WIDTH:
        return False
    images = [leaf for space in observed for leaf in leaves(space) if is_image(leaf)]
    return any(sorted(image.shape)[1] >= SMALLEST_CNN_INPUT for image in images)
