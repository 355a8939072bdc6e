"""The description of a study, which `tune` and a study file both give."""

from collections.abc import Hashable, Mapping
from dataclasses import field
from typing import Any

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import check_count, check_number
from reward_kernels.core.values import FUNCTION, Value
from reward_kernels.envs.making import Env
from reward_kernels.learners.evaluation import Evaluation, as_evaluation
from reward_kernels.learners.tabular.q_learning import QLearning
from reward_kernels.learners.training import Learner, check_learner
from reward_kernels.rewards.reward import Reward, as_reward
from reward_kernels.search.durations import as_seconds
from reward_kernels.search.env_options import check_comparable
from reward_kernels.search.limits import as_limits
from reward_kernels.search.objectives import as_objectives
from reward_kernels.search.space import Space

POOLS = ("search", "race", "report")
DEFAULT_TRIALS = 200


class Study(Value):
    """Everything that decides a study's result. See `tune` for the fields."""

    env: Any
    reward: Reward = field(default=Reward(), metadata=FUNCTION)
    learner: Learner = field(default=QLearning(), metadata=FUNCTION)
    objectives: Any = None
    trials: int | None = None
    seed: int = 0
    agents: tuple[Hashable, ...] | None = None
    sampler: Any = None
    schedule: Any = None
    batch: int | None = None
    seeds: Mapping[str, int] = field(default_factory=dict)
    finalists: int | None = None
    baseline_trials: int | None = None
    trial_timeout: float | None = None
    constraints: Any = ()
    evaluation: Any = None
    time: Any = None

    def check(self) -> None:
        if isinstance(self.env, set | frozenset):
            if not all(isinstance(env, str | Env) for env in self.env):
                raise InputError("Give env factories as a list, so that they keep one order.")
            object.__setattr__(self, "env", tuple(sorted(self.env, key=repr)))
        if not self.envs:
            raise InputError("env is empty: give one env, or a list of them.")
        object.__setattr__(self, "reward", as_reward(self.reward))
        check_learner(self.learner)
        if self.objectives is not None:
            object.__setattr__(self, "objectives", as_objectives(self.objectives))
        object.__setattr__(self, "constraints", as_limits(self.constraints or ()))
        object.__setattr__(self, "evaluation", as_evaluation(self.evaluation))
        if self.searches_env:
            object.__setattr__(self, "objectives", self.objectives or as_objectives("eval_return"))
            object.__setattr__(self, "evaluation", self.evaluation or Evaluation())
            check_comparable([*self.objectives, *(one.objective for one in self.constraints)])
        if self.time is not None:
            object.__setattr__(self, "time", as_seconds(self.time))
        check_count("seed", self.seed, low=0)
        for name in ("trials", "batch", "finalists", "baseline_trials"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.trial_timeout is not None:
            check_number("trial_timeout", self.trial_timeout, above=0)
        if not isinstance(self.seeds, Mapping):
            raise InputError(f"seeds must give a count for any of {POOLS}, got {self.seeds!r}.")
        for pool, count in self.seeds.items():
            if pool not in POOLS:
                raise unknown("pool of seeds", pool, POOLS)
            check_count(f"seeds.{pool}", count, low=1 if pool == "search" else 2)

        if hasattr(self.schedule, "check_study"):
            self.schedule.check_study(self)

    @property
    def envs(self) -> tuple[Any, ...]:
        """The factory of each env on which a candidate is scored, without searched options."""
        return tuple(env.without_searched() if _is_searched(env) else env for env in self._given)

    @property
    def searches_env(self) -> bool:
        """Whether an env's own options are searched."""
        return any(map(_is_searched, self._given))

    @property
    def grows(self) -> bool:
        """Whether the schedule chooses the length of a training run, and so keeps its own time."""
        return hasattr(self.schedule, "with_lengths")

    @property
    def _given(self) -> tuple[Any, ...]:
        return self.env if isinstance(self.env, tuple) else (self.env,)

    def space(self) -> Space:
        """What the study searches. A schedule may widen it."""
        space = getattr(self.schedule, "space", Space)(self.reward, self.learner)
        return self._with_lengths(space).on(self._given)

    def baseline_space(self) -> Space:
        """The env's own reward, with the same tuning of the learner.

        A potential's offset acts like an initial Q value (Wiewiora 2003), so where one is
        searched, the baseline's `initial_q` is searched as far.
        """
        learner = self.learner
        offsets = [ends for _, term in self.reward.all_terms() if (ends := term.offsets())]
        if offsets and hasattr(learner, "with_wider_initial_values"):
            learner = learner.with_wider_initial_values(offsets)
        return self._with_lengths(Space(Reward(), learner)).on(self.envs)

    def _with_lengths(self, space: Space) -> Space:
        return self.schedule.with_lengths(space) if self.grows else space


def _is_searched(env: Any) -> bool:
    return isinstance(env, Env) and bool(env.parameters())
