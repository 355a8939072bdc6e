"""A count-based exploration bonus for any observation space."""

import math
from dataclasses import field
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Tunable, check_function, check_number
from reward_kernels.core.rows import flatten, flatten_columns
from reward_kernels.core.values import FUNCTION
from reward_kernels.rewards.arguments import of_transitions
from reward_kernels.rewards.batch import Batch
from reward_kernels.rewards.clock import SuccessFlag
from reward_kernels.rewards.steps import State, Transition, read
from reward_kernels.rewards.term import Function, Payer, Term

# With a discount of 0.99, a bonus of this size on every step is worth 1.
_PER_STEP = 0.01


class _RunCounts(dict[int, Any]):
    """A training run's `Visits`, by the width of the observations.

    Args:
        is_shared: Whether every wrapper that is given the term is to use these counts.
    """

    def __init__(self, is_shared: bool = False) -> None:
        self.is_shared = is_shared


class _Counter:
    """Computes an `Exploration` for some agents, and keeps what their episodes have shown."""

    def __init__(self, term: "Exploration", gamma: float | None, agents: int = 1) -> None:
        self.term, self.gamma, self._everyone = term, gamma, np.arange(agents)
        self._counts = _RunCounts() if term.run_counts is None else term.run_counts
        self._episodes: Any = None

    def _begin(self, who: np.ndarray, rows: np.ndarray) -> None:
        from reward_kernels.rewards import visits  # Numba loads with the first episode.

        term, self._width = self.term, rows.shape[1]
        self._episodes = self._episodes or visits.Episodes.empty(len(self._everyone))
        if self._width not in self._counts:
            self._counts[self._width] = visits.Visits.empty(self._width)
        self._arrays = *self._counts[self._width], *self._episodes
        grid = int(min(term.window or self._width, self._width)), float(term.bins)
        self._settings = *grid, float(term.decay), float(term.half_life or math.inf)
        visits.begin(*self._arrays, who, rows, *grid)

    def _novelty(self, who: np.ndarray, rows: np.ndarray, results: np.ndarray) -> np.ndarray:
        if rows.shape[1] != self._width:
            raise InputError(
                f"its observations went from {self._width} numbers to {rows.shape[1]} within an "
                "episode. Wrap the env so that they have a fixed size."
            )
        return _compiled_step()(*self._arrays, who, rows, results, *self._settings)


@cache
def _compiled_step() -> Any:
    from reward_kernels.rewards.visits import step

    return step


class _ExplorationPayer(_Counter, Payer):
    """For one agent."""

    def begin(self, state: State) -> None:
        self._begin(self._everyone, flatten(state.obs, float)[None])
        self._results = np.zeros((3, 1))

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        # An agent that leaves may get no last observation. Its previous one shows nothing new.
        shown = transition.obs if transition.next_obs is None else transition.next_obs
        term, results, row = self.term, self._results, flatten(shown, float)[None]
        results[0, 0], results[1, 0] = transition.reward, terminated
        results[2, 0] = read(term.success, transition)
        return _PER_STEP * term.weight * self._novelty(self._everyone, row, results).item()


class _ExplorationBatch(_Counter):
    """For the copies of a vector env, in the form of a `BatchComputer`."""

    gate = clock = None

    def begin(self, who: Any, starts: Batch) -> None:
        """A vector env does not show every start here, so `step` takes it from the transition."""

    def step(self, who: Any, transitions: Any, *_: Any) -> np.ndarray:
        who, t = self._everyone[who], transitions
        if (first := t.step == 1).any():
            self._begin(who[first], flatten_columns(t.obs, float)[first])
        results = np.array([t.reward, t.terminated, t.read(self.term.success)], float)
        novelty = self._novelty(who, flatten_columns(t.next_obs, float), results)
        return _PER_STEP * self.term.weight * novelty


class Exploration(Term):
    """A bonus for seeing something for the first time in an episode, until the task is found.

    An observation shows one or more items: itself, or each `window` of its entries. A step that
    shows an item for the first time in its episode earns::

        weight / 100 * N ** -decay * 0.5 ** (successes / half_life)

    N counts the episodes that have shown the item, and is the least such count if several items
    are new. `successes` counts the episodes that found the task's own reward, each weighted by the
    success rate at that time, so that a few lucky episodes do not end exploration. The first visit
    in an episode and the count over training follow Zhang et al. (2021, NovelD).

    Both counts are shared by the copies and agents of a vector env or a multi-agent env, and by all
    copies that a learner builds. To share them among envs that you shape one by one, see
    `Reward.for_run`. They take 4 MB, and each agent in each copy takes 16 kB.

    Args:
        weight: The size of the bonus. At a discount of 0.99, it is the return of a policy whose
            every step shows something new. Keep it near or below the task's own return.
        window: How many consecutive entries of the flattened observation make an item. None makes
            the whole observation one item, which suits those that recur. Use 1 or 2 where they
            hardly ever do.
        decay: How fast the bonus for an item falls with N. With 0, it is the same in every episode.
        bins: Into how many cells the range of a real-valued entry is cut. That range is the one
            seen so far, rounded up to a power of two. Whole numbers are counted as they are.
        half_life: After how many successful episodes the bonus has halved. None never fades it.
        succeeded: A function of a `Transition` that makes its episode a success. By default it is
            the info's ``is_success`` or ``success``. In an env with neither, it is a positive
            reward, or a termination at no extra cost where every step has had a cost.
        optional: Let a study switch the term off.

    Raises:
        InputError: If an argument is out of its range.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Reward, shape
        >>> env = shape(gym.make("CliffWalking-v1"), Reward({"explore": Exploration(weight=2)}))
        >>> _ = env.reset(seed=0)
        >>> up, down = 0, 2
        >>> [env.step(action)[4]["reward_terms"]["explore"] for action in (up, down, up)]
        [0.02, 0.0, 0.0]
    """

    payer = _ExplorationPayer
    batch_computer = _ExplorationBatch
    counts_over_run = True
    run_counts = None

    weight: Tunable = 1.0
    window: Tunable = field(default=None, kw_only=True)
    decay: Tunable = field(default=0.5, kw_only=True)
    bins: Tunable = field(default=12, kw_only=True)
    half_life: Tunable = field(default=200, kw_only=True)
    succeeded: Function | None = field(default=None, kw_only=True, metadata=FUNCTION)

    def check(self) -> None:
        super().check()
        check_number("weight", self.weight)
        check_number("decay", self.decay, low=0, high=1)
        check_number("bins", self.bins, low=1)
        check_number("window", self.window, low=1, integer=True, optional=True)
        check_number("half_life", self.half_life, above=0, optional=True)
        check_function("succeeded", self.succeeded, optional=True)

    @cached_property
    def success(self) -> Function:
        """A function of a transition that gives 1 for a success, and −1 where it cannot tell."""
        return of_transitions(self.succeeded) if self.succeeded else SuccessFlag()

    def for_run(self, *, is_shared: bool) -> Self:
        if not is_shared and self.run_counts is not None and self.run_counts.is_shared:
            return self
        return self._with(self.replace(), _RunCounts(is_shared))

    def replace(self, **changes: Any) -> Self:
        return self._with(super().replace(**changes), self.run_counts)

    @staticmethod
    def _with(term: Any, counts: _RunCounts | None) -> Any:
        object.__setattr__(term, "run_counts", counts)
        return term
