"""The contract that every learner must meet for a study's results to be right."""

import copy
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from reward_kernels.core.errors import describe
from reward_kernels.envs.making import EnvFactory, make
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation import Evaluation, evaluated
from reward_kernels.learners.run import Run
from reward_kernels.learners.training import Learner, can_pause, evaluate
from reward_kernels.rewards.feature import Feature
from reward_kernels.rewards.readers import Constant
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.rewards.steps import Transition
from reward_kernels.wrappers.views import as_parallel

# What a training run did, by name: its arrays, its steps and its policy's actions.
_Record = dict[str, Any]

_ENV_WEIGHT = 0.5
_REWARD = Reward({"step": Feature(Constant(), -0.25)}, env_weight=_ENV_WEIGHT)
_BEHAVIOR = "returns", "lengths", "the policy's actions"


def check_learner(learner: Learner, env: EnvFactory = "FrozenLake-v1", *, seed: int = 0) -> None:
    """Checks that a learner meets the contract on which training, evaluation and studies rely.

    - The arrays of a `Run` agree with each other.
    - `Run.returns` holds the env's own reward, whatever the shaping.
    - The policy's actions lie in the action space, if there is a policy.
    - The same seed repeats a training run, and other seeds give other runs.
    - A run that is paused, with another run trained in between, ends the same. With
      ``can_pause = False``, a run that `max_steps` stops is the start of the whole run instead.
    - The shaping reward changes what is learned.
    - `close` closes the envs that the run made.

    The learner trains about ten times, so give it a small budget, in which it still finishes
    several episodes and makes several updates.

    Args:
        learner: The learner, with no ranges in its hyperparameters.
        env: An env id, or a function of no arguments that builds an env that it can train on.
        seed: The first of the seeds that are used.

    Raises:
        AssertionError: If the learner breaks the contract. The message lists every failed check.
        InputError: If an argument cannot be used.

    Examples:
        >>> from reward_kernels import QLearning
        >>> check_learner(QLearning(episodes=30), env="Taxi-v4")
    """
    evaluate(env, _REWARD, learner, seeds=())  # Validates the arguments, and trains nothing.
    subject, failures, cause = _Subject(learner, env, seed), [], None
    subject.run  # noqa: B018 - A learner that cannot train at all raises its own error.
    for name, check in _CHECKS.items():
        if name == ("stopping" if can_pause(learner) else "pausing"):
            continue
        try:
            check(subject)
        except Exception as error:
            reason = error if isinstance(error, _Violation) else f"It raised {describe(error)}"
            failures.append(f"- {name}: {reason}")
            cause = cause or error
            if check is _check_policy:  # The remaining checks compare what the policy does.
                break
    if failures:
        heading = f"{learner!r} does not meet the learner contract:"
        raise AssertionError("\n".join([heading, *failures])) from cause


class _Violation(AssertionError):
    """A breach of the contract, with a message that describes it."""


def _require(holds: object, message: str) -> None:
    if not holds:
        raise _Violation(message)


class _Subject:
    """A learner on one env, and the uninterrupted run with which the checks compare others."""

    def __init__(self, learner: Learner, env: EnvFactory, seed: int) -> None:
        self.learner, self.env, self.seed, self.task = learner, env, seed, Task(env)

    def train(self, reward: Reward, seed: int) -> Run:
        with closing(self.learner.start(self.task, reward, seed)) as training:
            return training.advance()

    @cached_property
    def run(self) -> Run:
        return self.train(_REWARD, self.seed)

    @cached_property
    def reference(self) -> _Record:
        return self.record(self.run)

    def record(self, run: Run) -> _Record:
        """The run's arrays, and what its policy does in evaluation episodes on fixed seeds."""
        policy = _CheckedPolicy(run.policy, self.task.sample)
        if run.policy is not None:
            watched = replace(run, policy=policy)
            evaluated(watched, self.task, Evaluation(episodes=3), self.seed, self.learner)
        return _arrays(run) | {"steps": run.steps, "the policy's actions": policy.actions}


class _CheckedPolicy:
    """A policy that keeps its actions, and refuses any outside the action space."""

    def __init__(self, policy: Any, env: Any) -> None:
        self._policy = policy
        self._env = as_parallel(env) if isinstance(env, gym.Env) else env
        self.actions: list[float] = []

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        action, space = self._policy(obs, info, agent), self._env.action_space(agent)
        _require(space.contains(action), f"The policy chose {action!r}, which is not in {space}.")
        self.actions += _numbers(action)
        return action

    def reset(self) -> None:
        if hasattr(self._policy, "reset"):
            self._policy.reset()


def _numbers(action: Any) -> list[float]:
    """The numbers in an action of any space."""
    if isinstance(action, Mapping | tuple):
        parts = action.values() if isinstance(action, Mapping) else action
        return [number for part in parts for number in _numbers(part)]
    return np.ravel(action).astype(float).tolist()


def _action_sum(transition: Transition) -> float:
    return sum(_numbers(transition.action))


def _arrays(run: Run) -> _Record:
    """Every array of `run` that has one entry per episode."""
    names = "returns", "lengths", "terminated", "incentive", "ends"
    arrays = {name: getattr(run, name) for name in names}
    for group in ("terms", "metrics"):
        arrays |= {f"{group}[{key!r}]": array for key, array in getattr(run, group).items()}
    return arrays


def _differences(one: _Record, other: _Record) -> list[str]:
    return [name for name in one if not np.array_equal(one[name], other[name], equal_nan=True)]


def _behave_alike(one: _Record, other: _Record) -> bool:
    return not set(_BEHAVIOR).intersection(_differences(one, other))


def _check_arrays(subject: _Subject) -> None:
    run = subject.run
    count = len(run.returns)
    _require(count, "No episode finished. Record each one, or give the learner a larger budget.")
    for name, array in _arrays(run).items():
        is_right = isinstance(array, np.ndarray) and array.shape == (count,)
        _require(is_right, f"Run.{name} must be an array with one entry per episode ({count}).")
    _require(np.isfinite(run.returns).all(), "Run.returns has a NaN or an infinite entry.")
    _require((run.lengths >= 1).all(), "Run.lengths must be at least 1.")
    _require(
        (np.diff(run.ends) >= 0).all() and (run.lengths <= run.ends).all(),
        "Run.ends must count all env steps from the start of training to each episode's end.",
    )
    _require(
        run.ends[-1] <= run.steps,
        f"Run.steps is {run.steps}, but the last episode ended at step {run.ends[-1]}.",
    )
    _require(run.step_budget > 0, f"Run.step_budget must be positive, got {run.step_budget}.")
    _require(run.progress == 1, f"Run.progress must be 1 after advance(), got {run.progress}.")
    _require(run.reward == _REWARD, "Run.reward must be the reward that was passed to start.")


def _check_scores(subject: _Subject) -> None:
    run = subject.run
    _require(
        run.terms.keys() == {ENV, "step"} and (run.terms["step"] < 0).all(),
        "Run.terms must hold each term's sum. Train on shape(task.make(), reward, gamma=gamma).",
    )
    _require(
        np.allclose(run.terms[ENV], _ENV_WEIGHT * run.returns, rtol=1e-4),
        "Run.returns must sum info['env_reward'], not the shaped reward.",
    )


def _check_policy(subject: _Subject) -> None:
    actions = subject.reference["the policy's actions"]
    _require(actions or subject.run.policy is None, "The policy was never asked to act.")


def _check_same_seed(subject: _Subject) -> None:
    again = subject.record(subject.train(_REWARD, subject.seed))
    differences = _differences(subject.reference, again)
    _require(
        not differences,
        f"Two runs with one seed differ in {', '.join(differences)}. Seed every generator, the "
        "env's resets and its action space from the seed, and keep no state between runs.",
    )


def _check_other_seeds(subject: _Subject) -> None:
    others = (subject.record(subject.train(_REWARD, subject.seed + i)) for i in (1, 2))
    _require(
        not all(_behave_alike(subject.reference, other) for other in others),
        "Three seeds gave the same run. Use the seed that is passed to start.",
    )


def _check_pausing(subject: _Subject) -> None:
    learner, task, seed = subject.learner, subject.task, subject.seed
    pauses: list[dict[str, Any]] = [{"max_steps": 1}, {"until": 0.3}]
    pauses += [{"max_steps": subject.run.steps // 2 + 1}, {"until": 0.77}]
    with (
        closing(learner.start(task, _REWARD, seed)) as training,
        closing(learner.start(task, Reward(), seed + 1)) as other,
    ):
        partial_runs = []
        for pause in pauses:
            partial_runs.append(copy.deepcopy(_arrays(training.advance(**pause))))
            other.advance(**pause)
        training.advance()
        final = subject.record(training.advance())
    differences = _differences(subject.reference, final)
    _require(
        not differences,
        f"A paused run differs from an uninterrupted one in {', '.join(differences)}. Keep all "
        "state, generators included, in the object that start returns, and stop at the budget.",
    )
    for arrays in partial_runs:
        _check_start(arrays, final)


def _check_stopping(subject: _Subject) -> None:
    half = subject.run.steps // 2
    with closing(subject.learner.start(subject.task, _REWARD, subject.seed)) as training:
        stopped = training.advance(max_steps=half)
    _require(
        half <= stopped.steps < subject.run.steps and stopped.progress < 1,
        f"A run that should stop after {half} steps took {stopped.steps}, and its progress is "
        f"{stopped.progress}. Stop soon after max_steps, with a progress below 1.",
    )
    _check_start(_arrays(stopped), subject.reference)


def _check_start(arrays: _Record, final: _Record) -> None:
    start = {name: final[name][: len(array)] for name, array in arrays.items()}
    differences = _differences(arrays, start)
    _require(not differences, f"Earlier episodes changed in {', '.join(differences)}.")


def _check_shaping(subject: _Subject) -> None:
    rewards = (Reward({"action": Feature(_action_sum, weight)}) for weight in (10, -10))
    _require(
        not _behave_alike(*(subject.record(subject.train(one, subject.seed)) for one in rewards)),
        "Opposite shaping rewards gave the same behavior. Learn from the reward that the shaped "
        "env's step returns, or give the learner enough steps to update its policy.",
    )


def _check_close(subject: _Subject) -> None:
    unclosed: dict[int, Any] = {}

    def tracked() -> Any:
        env = make(subject.env)
        unclosed[id(env)], close = env, env.close

        def close_and_forget() -> None:
            unclosed.pop(id(env), None)
            close()

        env.close = close_and_forget
        return env

    task = Task(tracked)
    for _ in range(2):  # The first run also makes the envs that the task keeps for later runs.
        unclosed.clear()
        with closing(subject.learner.start(task, _REWARD, subject.seed)) as training:
            training.advance(max_steps=1)
    _require(not unclosed, f"{len(unclosed)} env(s) from task.make() were left open by close().")


_CHECKS: dict[str, Callable[[_Subject], None]] = {
    "consistent arrays": _check_arrays,
    "the env's own scores": _check_scores,
    "closing": _check_close,
    "valid actions": _check_policy,
    "same seed": _check_same_seed,
    "other seeds": _check_other_seeds,
    "pausing": _check_pausing,
    "stopping": _check_stopping,
    "shaping": _check_shaping,
}
