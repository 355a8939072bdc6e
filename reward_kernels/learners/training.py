"""The learner protocol, and `train` and `evaluate` over it."""

from collections.abc import Hashable, Iterable
from typing import Any, Protocol, runtime_checkable

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Tunable, check_count
from reward_kernels.core.values import Value, check_concrete
from reward_kernels.envs.making import EnvFactory
from reward_kernels.interaction.sides import for_scored
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.vector import FirstCopy
from reward_kernels.learners.evaluation import (
    Evaluation,
    as_evaluation,
    evaluated,
    evaluation_task,
    lineup_of,
)
from reward_kernels.learners.run import Run
from reward_kernels.rewards.reward import Reward, as_reward


class Training(Protocol):
    """A training run in progress. However it is paused, it ends with the same `Run`."""

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        """Continues training.

        Args:
            until: The fraction of the whole training run at which to pause.
            max_steps: If given, training pauses at the first opportunity after this many env steps
                in total.

        Returns:
            The run so far.
        """

    def close(self) -> None:
        """Closes the envs."""


@runtime_checkable
class Learner(Protocol):
    """The protocol of a learning algorithm. Subclass `Value` to search its hyperparameters.

    A learner that cannot pause declares ``can_pause = False``. Its runs may then train past
    `until`. A run that `max_steps` stops need not have a policy, and may start over when it is
    advanced.

    Examples:
        >>> from reward_kernels import QLearning
        >>> isinstance(QLearning(), Learner)
        True
    """

    @property
    def gamma(self) -> Tunable:
        """The discount factor, which potential-based terms also use."""

    def start(self, task: Task, reward: Reward, seed: int) -> Training:
        """Starts a training run.

        Args:
            task: The env and the scored agents. ``task.make()`` builds an unshaped env.
            reward: The reward to train on.
            seed: The seed from which all randomness follows.

        Returns:
            An object whose ``advance(until=1.0, max_steps=None)`` trains and returns the `Run` so
            far, and whose ``close()`` closes the envs.
        """


def train(
    env_factory: EnvFactory,
    reward: Reward | None,
    learner: Learner,
    seed: int = 0,
    *,
    agents: Iterable[Hashable] | None = None,
    evaluation: Evaluation | None = None,
) -> Run:
    """Trains once on a shaped reward, and records the run in the env's own reward.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env.
        reward: The reward that the learner receives; None leaves the env unshaped.
        learner: `QLearning`, `PPO`, `SB3`, `Trainer`, or any object with `gamma` and `start`.
        seed: The seed from which all randomness follows.
        agents: The agents that are shaped, and whose mean is recorded. By default, all. The others
            get the env's own reward, unless the reward's `per_agent` names them.
        evaluation: How to evaluate the trained policy, for `Run.evaluation`. By default it is not.

    Returns:
        The record of the training run, with the trained policy.

    Raises:
        InputError: If an argument cannot be used, or the learner cannot train on this env.

    Examples:
        >>> from reward_kernels import QLearning
        >>> run = train("CliffWalking-v1", None, QLearning(alpha=0.5))
        >>> float(run.returns[-1]), run.path
        (-13.0, 'compiled')
    """
    return evaluate(env_factory, reward, learner, [seed], agents=agents, evaluation=evaluation)[0]


def evaluate(
    env_factory: EnvFactory,
    reward: Reward | None,
    learner: Learner,
    seeds: Iterable[int] = range(30),
    *,
    agents: Iterable[Hashable] | None = None,
    evaluation: Evaluation | None = None,
) -> list[Run]:
    """Trains once for each seed. The runs share the env's transition table, if it has one.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env.
        reward: The reward that the learner receives; None leaves the env unshaped.
        learner: `QLearning`, `PPO`, `SB3`, `Trainer`, or any object with `gamma` and `start`.
        seeds: One seed for each training run.
        agents: The agents that are shaped, and whose mean is recorded, as in `train`.
        evaluation: How to evaluate each trained policy. By default they are not.

    Returns:
        One `Run` for each seed.

    Raises:
        InputError: If an argument cannot be used, or the learner cannot train on this env.

    Examples:
        >>> from reward_kernels import QLearning
        >>> len(evaluate("FrozenLake-v1", None, QLearning(episodes=10), seeds=range(3)))
        3
    """
    reward, evaluation = as_reward(reward), as_evaluation(evaluation)
    check_learner(learner)
    for value in (reward, learner):
        if isinstance(value, Value):
            check_concrete(value)
    if not isinstance(seeds, Iterable):
        raise InputError(f"seeds must list the seeds, as range(30) does, got {seeds!r}.")
    task = Task(env_factory, agents)
    check_suits(learner, task)
    reward.check_agents(task.agents)
    reward = for_scored(reward, task)
    if evaluation:
        lineup_of(evaluation_task(task, evaluation), evaluation)
    runs = []
    for seed in seeds:
        check_count("seed", seed, low=0)
        training = learner.start(task, reward, int(seed))
        try:
            run = training.advance()
            runs.append(evaluated(run, task, evaluation, int(seed), learner) if evaluation else run)
        finally:
            training.close()
    return runs


def can_pause(learner: Learner) -> bool:
    """Whether a learner's runs stop at any fraction with a policy, and go on at no extra cost."""
    return getattr(learner, "can_pause", True)


def can_lengthen(learner: Learner) -> bool:
    """Whether a learner's finished runs have `lengthen`, so that more steps continue them."""
    return getattr(learner, "can_lengthen", False)


def check_suits(learner: Learner, task: Task) -> None:
    """Refuse a vector env for a learner that would train on only one of its copies."""
    if isinstance(task.sample, FirstCopy) and not getattr(learner, "takes_vector_envs", False):
        raise InputError(
            f"{type(learner).__name__} needs a factory of single envs, not a vector of them. "
            "PPO trains on vector envs, and a Trainer's function can build one from make_env."
        )


def formula_for(reward: Reward, agent: Hashable) -> tuple[Any, ...]:
    """A value that is equal for two agents if they get the same reward."""
    own = reward.for_agent(agent)
    return dict(own.terms), own.env_weight


def check_learner(learner: object) -> None:
    """Refuse an object that does not follow the learner protocol."""
    if isinstance(learner, type) or not isinstance(learner, Learner):
        raise InputError(
            "learner must be QLearning(...), PPO(...), SB3(...), Trainer(fn) or an object with "
            f"gamma and start, got {learner!r}."
        )
