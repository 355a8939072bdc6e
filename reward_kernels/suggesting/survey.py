"""A bounded exploration of an env, and its record: the steps, and each distinct observation."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError, describe
from reward_kernels.core.rows import flatten
from reward_kernels.core.spaces import is_numeric, is_text, leaves
from reward_kernels.interaction.exploring import ExploredStep, Explorer
from reward_kernels.interaction.sides import sides_of
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation_result import numbers_in
from reward_kernels.mdp.actions import finite_actions
from reward_kernels.rewards.clock import SUCCESS_KEYS
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.steps import State
from reward_kernels.suggesting.readers import GOAL_KEYS, GoalDistance, name_of
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent

# No episode is explored further than this.
MAX_LENGTH = 1000
# Of a wider observation, only this many evenly spread entries are kept.
MAX_ENTRIES = 256
# The most observations for which tabular Q is chosen where it must step the env itself.
FEW_OBSERVATIONS = 2000

_RANDOM_FRACTION = 0.2
_DRAWN_ACTIONS = 64
# Exploring ends when a third of it, and this many more steps, have shown no new transition.
_PATIENCE = 5000
_CHECKED_STEPS = 200
_RARELY = 0.1
# Observations are kept as float32, which must hold the difference of any two.
_LARGEST = 1e38


def explore(task: Task, steps: float, seed: int, large_fraction: float = 1.0) -> "Survey":
    """Explore for `steps` steps, summed over agents, or until no new transition turns up.

    Args:
        large_fraction: The fraction of `steps` for an env whose observations are too many to list.
    """
    check_spaces(task)
    try:
        with closing(task.make()) as env:
            checked = _check_seeding(env, task)
            seen = Survey(env, seed, steps * _RANDOM_FRACTION)
            is_small = seen.whole and len(seen.names) <= FEW_OBSERVATIONS
            seen.go_on(steps if is_small else steps * large_fraction)
        seen.sides = sides_of(task)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            "The env failed under random play. It must take every action of its action space, or "
            f"show an action_mask, and keep to its observation space. {describe(error)}"
        ) from error
    seen.steps += checked
    return seen


class Survey:
    """What was seen of `env`. It begins with `random_steps` of uniformly random play.

    Attributes:
        log: Every step. Its observations are indices into `names` and `rows`, and its info is
            dropped. The first `at_random` steps are of random play.
        lengths: The length of each episode of random play that the env ended.
        endless: Whether an episode of random play was still going after `MAX_LENGTH` steps.
        names, rows: The name and the kept entries of each distinct observation.
        columns: For each agent, which of its observation's entries are kept.
        goal_distances: For each agent, the distances to its goal, if its observations name one.
        steps: The env steps taken.
        whole: Whether all observations were whole numbers.
        masked: Whether the env showed an action mask.
        reports_no_success: Whether a step that did not terminate had a success flag that was false.
        sides: The agents by side, as `sides_of` gives them.
    """

    def __init__(self, env: Any, seed: int, random_steps: float) -> None:
        self.log: list[ExploredStep] = []
        self.lengths: list[int] = []
        self.names: list[str] = []
        self.rows: list[np.ndarray] = []
        self.columns: dict[Any, np.ndarray] = {}
        self.goal_distances: dict[Any, set[float]] = defaultdict(set)
        self.sides: list[list[Any]] = []
        self.whole, self.masked, self.endless = True, False, False
        self.reports_no_success = False
        self._indices: dict[tuple[int, str], int] = {}
        self._transitions: set[tuple[int, int]] = set()
        env = by_agent(shape(env, Reward()))
        actions = partial(finite_actions, env, draws=_DRAWN_ACTIONS)
        self._explorer = Explorer(env, actions, random.Random(seed), MAX_LENGTH)
        for episode in self._explorer.play_at_random(random_steps, cut=True):
            if not episode:
                raise InputError("An episode ended before any agent had acted: check reset.")
            self._add(episode)
            length = max(step.length for step in episode)
            if not self._explorer.was_cut:
                self.lengths.append(length)
            self.endless |= self._explorer.was_cut and length >= MAX_LENGTH
            if self._is_stale():
                break
        self.at_random = self._last_news = len(self.log)

    def go_on(self, steps: float) -> None:
        """Seek what has been tried least, until there are `steps` in all or nothing is new."""
        for episode in self._explorer.explore(steps - len(self.log), cut=True):
            self._add(episode)
            if self._is_stale():
                break

    @cached_property
    def recurring(self) -> bool:
        """Whether observations recur, so that what was seen of one is worth keeping.

        The probability that random play on a new seed is somewhere new is estimated as the
        fraction of its steps whose observation no other seed showed (after Good 1953).
        """
        seeds = Counter(obs for obs, _ in {(step.obs, step.seed) for step in self.log})
        unseen = sum(seeds[step.obs] == 1 for step in self.log[: self.at_random])
        return self.whole and unseen < _RARELY * self.at_random

    @cached_property
    def groups(self) -> list[list[Any]]:
        """The agents that acted, by the size of their observations."""
        by_size: dict[int, list[Any]] = {}
        for agent, columns in self.columns.items():
            by_size.setdefault(columns[-1], []).append(agent)
        return list(by_size.values())

    @property
    def first_side(self) -> list[Any]:
        """The agent that acted first and its allies, or all agents if none oppose each other."""
        allies = (side for side in self.sides if len(self.sides) > 1 and self.log[0].agent in side)
        return next(allies, list(self.columns))

    def _is_stale(self) -> bool:
        return len(self.log) >= 1.5 * self._last_news + _PATIENCE

    def _add(self, episode: Iterable[ExploredStep]) -> None:
        self.steps = self._explorer.env_steps
        for step in episode:
            if not math.isfinite(step.reward):
                raise InputError(f"The env gave the reward {step.reward}. It must be finite.")
            self.masked |= step.state[2] is not None
            before = self._index(step.agent, step.obs)
            after = before if step.next_obs is None else self._index(step.agent, step.next_obs)
            flags = numbers_in({key: step.info.get(key) for key in SUCCESS_KEYS})
            self.reports_no_success |= not step.terminated and not all(flags.values())
            self.log.append(step._replace(obs=before, next_obs=after, info={}))
            if (before, after) not in self._transitions:
                self._transitions.add((before, after))
                self._last_news = len(self.log)

    def _index(self, agent: Any, obs: Any) -> int:
        row = flatten(obs, float)
        if agent not in self.columns:
            kept = np.linspace(0, len(row) - 1, min(len(row), MAX_ENTRIES))
            self.columns[agent] = kept.round().astype(int)
        if _has_goal(obs):
            self.goal_distances[agent].add(GoalDistance()(State(obs, {})))
        name = name_of(row)
        index = self._indices.setdefault((len(row), name), len(self.names))
        if index == len(self.names):
            if not (np.abs(row) < _LARGEST).all():
                raise InputError(
                    f"The env showed {obs}. Its observations must be finite, and within "
                    f"±{_LARGEST:g}."
                )
            self.whole = self.whole and bool((row == row.round()).all())
            self.names.append(name)
            self.rows.append(row[self.columns[agent]].astype(np.float32))
        return index


def spaces_of(task: Task, kind: str) -> list[Any]:
    """Each agent's space of this kind: "observation" or "action"."""
    env = by_agent(task.sample)
    try:
        return [getattr(env, f"{kind}_space")(agent) for agent in task.agents]
    except (AttributeError, KeyError) as error:
        raise InputError(f"The env must declare its {kind}_space, and has none: {error}.") from None


def check_spaces(task: Task) -> None:
    """Refuse spaces that are not a fixed count of numbers. An observation may also hold texts."""
    if not task.agents:
        raise InputError("The env lists no possible_agents: list every agent that may appear.")
    for kind in ("observation", "action"):
        for space in spaces_of(task, kind):
            parts = [leaf for leaf in leaves(space) if kind == "action" or not is_text(leaf)]
            if not parts or not all(map(is_numeric, parts)):
                raise InputError(
                    f"The {kind} space {space} is not supported. Wrap the env so that it is a "
                    "Discrete, MultiDiscrete, MultiBinary or Box, or a Tuple or Dict of those, "
                    f"as gymnasium.wrappers.Transform{kind.title()} can."
                )


def _check_seeding(env: Any, task: Task) -> int:
    """Refuse an env that plays differently on the same seeds. Returns the steps that this took.

    Either a new env or the same one must repeat the play: some factories draw a layout, and some
    resets depend on the episode before.
    """

    def trace(seen: Survey) -> list[tuple[str, str, float]]:
        return [(seen.names[one.obs], seen.names[one.next_obs], one.reward) for one in seen.log]

    first = Survey(env, 0, _CHECKED_STEPS)
    with closing(task.make()) as twin:
        for tries, other in enumerate((twin, env), start=2):
            if trace(Survey(other, 0, _CHECKED_STEPS)) == trace(first):
                return tries * first.steps
    raise InputError(
        "The env cannot be seeded: after the same reset(seed=...), the same actions gave different "
        "observations or rewards. Draw all its randomness from a generator that reset seeds (in "
        "Gymnasium, call super().reset(seed=seed) and use self.np_random)."
    )


def _has_goal(obs: Any) -> bool:
    """Whether an observation has an achieved and a desired goal: points of one size, not labels."""
    if not isinstance(obs, Mapping) or not all(key in obs for key in GOAL_KEYS):
        return False
    if any(isinstance(obs[key], str | Integral) for key in GOAL_KEYS):
        return False
    return len({len(flatten(obs[key])) for key in GOAL_KEYS}) == 1
