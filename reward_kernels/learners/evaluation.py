"""Scoring a trained policy on the unshaped env."""

import contextlib
import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from gymnasium.vector import AutoresetMode

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import check_count
from reward_kernels.core.values import Value
from reward_kernels.envs.making import EnvFactory
from reward_kernels.interaction.sides import opposed_to
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.time_limits import DEFAULT_MAX_LENGTH
from reward_kernels.interaction.vector import FirstCopy
from reward_kernels.learners.live_evaluation import play_copies, play_live
from reward_kernels.learners.opponents import Lineup, as_opponents
from reward_kernels.learners.run import Run, acting
from reward_kernels.learners.tabular.policy import QPolicy
from reward_kernels.learners.tabular.settings import RESET_POOL
from reward_kernels.rewards.term import NeedsLiveEnv

# Reset seeds lie far above those that people choose, and fit a signed 32-bit integer.
_FIRST_SEED, _SEED_COUNT = 2**30, 2**30
_STREAM = int.from_bytes(b"eval")


class Evaluation(Value):
    """Evaluates the trained policy on the unshaped env, with new seeds.

    The result is `Run.evaluation`. In an env with no time limit, an episode is truncated at the
    learner's `max_length` or, if it has none, after 10,000 steps.

    Args:
        episodes: The number of episodes to play.
        deterministic: Whether the policy takes its best action, or samples one. None lets the
            learner choose: greedy for Q-learning and for continuous actions, and sampled for a
            policy gradient over discrete actions.
        env: Another env to play, with the same agents and spaces: an id, an `Env` or a function
            that builds it. The default is the training env.
        opponents: The policies that play against the scored agents: ``"random"``, a ``policy(obs,
            info, agent)``, the path of a saved policy, or a list of those, which take turns by
            episode. They play the opposing sides or, if there are none, every agent that is not
            scored. A dict assigns them by agent name or pattern. By default the trained policy
            plays every agent, except in a study with opposing sides, which trains a pool of rivals.

    Raises:
        InputError: If an argument is invalid, or holds a `Range` or a `Choice`.

    Examples:
        >>> from reward_kernels import QLearning, train
        >>> run = train("CliffWalking-v1", None, QLearning(alpha=0.5), evaluation=Evaluation(3))
        >>> run.evaluation.returns.tolist()
        [-13.0, -13.0, -13.0]
    """

    plays_copies: ClassVar[bool] = True

    episodes: int = 20
    deterministic: bool | None = None
    env: EnvFactory | None = None
    opponents: Any = None

    def __post_init__(self) -> None:
        if self.opponents is not None:
            object.__setattr__(self, "opponents", as_opponents(self.opponents))
        super().__post_init__()

    def check(self) -> None:
        if self.parameters():
            raise InputError(f"An evaluation is never searched, got {self!r}.")
        check_count("episodes", self.episodes)
        if not isinstance(self.deterministic, bool | None):
            raise InputError(
                f"deterministic must be True, False or None, got {self.deterministic!r}."
            )
        if not (isinstance(self.env, str | None) or callable(self.env)):
            raise InputError(
                "An evaluation's env must be an env id, an Env or a function that builds the env, "
                f"got {self.env!r}."
            )

    def shortened(self) -> "Evaluation":
        """Returns this evaluation with a quarter of its episodes, for frequent scores."""
        return self.replace(episodes=-(-self.episodes // 4))


class FirstCopyEvaluation(Evaluation):
    """That of the studies which release 0.2 stored: in a vector env, only one copy plays."""

    plays_copies = False


def as_evaluation(given: object) -> Evaluation | None:
    """Converts a dict of arguments to an `Evaluation`. An `Evaluation` or None is unchanged."""
    if isinstance(given, Mapping):
        for key in given.keys() - Evaluation().arguments():
            raise unknown("evaluation key", key, Evaluation().arguments())
        return Evaluation(**given)
    if not isinstance(given, Evaluation | None):
        raise InputError(f"evaluation must be an Evaluation(...) or None, got {given!r}.")
    return given


def evaluated(
    run: Run, task: Task, evaluation: Evaluation, seed: int, learner: object = None
) -> Run:
    """Returns `run` with its `evaluation` set. This does not affect a paused training run.

    Args:
        evaluation: The evaluation to run.
        run: A finished or paused training run on `task`.
        task: The env of the training run, and the agents that are scored.
        seed: The training run's seed, from which all the evaluation's randomness follows.
        learner: The learner, whose `max_length` cuts episodes in an env with no time limit.
    """
    if not callable(run.policy):
        raise InputError(
            "An evaluation needs the trained policy, as a function policy(obs, info, agent), and "
            f"this learner's run has {run.policy!r}."
        )
    rng = np.random.default_rng([seed, _STREAM])
    noise_seed = int(rng.integers(2**32))
    # While a study only chooses among candidates, a pool lets a table keep each seed's start.
    pool = RESET_POOL if task.searching else _SEED_COUNT
    seeds = _FIRST_SEED + rng.integers(pool, size=evaluation.episodes)
    played = evaluation_task(task, evaluation)
    episodes = played, seeds, _max_length(run, played, learner), noise_seed
    lineup = lineup_of(played, evaluation)
    if type(run.policy) is QPolicy and run.path == "compiled" and played is task and not lineup:
        from reward_kernels.learners.tabular.compiled.evaluation import play_on_table

        with contextlib.suppress(NeedsLiveEnv):
            result = play_on_table(run.policy, *episodes)
            return dataclasses.replace(run, evaluation=result)
    if evaluation.plays_copies and _can_play_copies(run.policy, played):
        policy = partial(cast(Any, run.policy).for_copies, deterministic=evaluation.deterministic)
        return dataclasses.replace(run, evaluation=play_copies(policy, *episodes))
    reset = getattr(run.policy, "reset", lambda: None)
    result = play_live(acting(run.policy, evaluation.deterministic), reset, *episodes, lineup)
    return dataclasses.replace(run, evaluation=result)


def _can_play_copies(policy: Any, task: Task) -> bool:
    """Whether the policy acts on batches, and the env is a vector that resets its own copies."""
    is_vector = isinstance(task.sample, FirstCopy) and task.agents == [None]
    resets = is_vector and task.sample.copies.mode is not AutoresetMode.DISABLED
    return resets and hasattr(policy, "for_copies")


def evaluation_task(task: Task, evaluation: Evaluation) -> Task:
    """The task that the evaluation plays. Call it before training to refuse a bad env early."""
    if (env := evaluation.env) is None:
        return task
    # A policy that was trained against fixed opponents is scored on the agents that it has.
    scored = task.scored or (None if evaluation.opponents is None else task.agents)
    # The entry holds `env`, so no other object can take its id.
    other = task.kept((Evaluation, id(env), scored is None), lambda: Task(env, scored))
    lineup = lineup_of(other, evaluation)
    for agent in set(other.agents).difference(task.agents, lineup.pools if lineup else ()):
        raise InputError(
            f"The evaluation's env has the agent {agent!r}, which the training env does not. "
            "Both need the same agents and spaces."
        )
    return other


def lineup_of(task: Task, evaluation: Evaluation) -> Lineup | None:
    """Returns the evaluation's opponents in the task that it plays, if it has any."""
    if evaluation.opponents is None:
        return None
    if not (others := [one for one in task.agents if one not in (task.scored or task.agents)]):
        raise InputError(
            "The evaluation has opponents, but every agent is scored. Name the side to score with "
            f"agents=, from {task.agents[:12]}."
        )
    lineup = Lineup(evaluation.opponents, task.agents, opposed_to(task) or others)
    for agent in lineup.pools.keys() - others:
        raise InputError(f"Agent {agent!r} is scored, so an opponent cannot play it.")
    return lineup


def _max_length(run: Run, task: Task, learner: object) -> int:
    """Returns the step at which episodes are truncated, unless the env's limit comes first."""
    if task.time_limit is None and (chosen := getattr(learner, "max_length", None)):
        return int(chosen)
    return max(DEFAULT_MAX_LENGTH, task.time_limit or 0, int(np.max(run.lengths, initial=0)))
