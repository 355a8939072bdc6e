"""The learner protocol, and `train` and `evaluate` over it."""

from collections.abc import Hashable, Iterable
from typing import Any, Protocol, runtime_checkable

from reward_kernels.envs.making import EnvFactory
from reward_kernels.errors import InputError
from reward_kernels.learners.run import Run
from reward_kernels.learners.task import Task
from reward_kernels.params import check_count
from reward_kernels.rewards.reward import Reward, as_reward
from reward_kernels.values import Value, check_concrete


class Lifetime(Protocol):
    """A learner in training. However it is paused, it ends with the same `Run`."""

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        """Train on, and return the run so far.

        Args:
            until: The share of the whole lifetime at which to pause.
            max_steps: Pause sooner, at the first chance after this many env steps in all.
        """

    def close(self) -> None:
        """Release the envs."""


@runtime_checkable
class Learner(Protocol):
    """Anything that can learn inside the wrappers. Subclass `Value` to make it searchable."""

    @property
    def gamma(self) -> Any:
        """The discount, which the wrappers share."""

    def start(self, task: Task, reward: Reward, seed: int) -> Lifetime:
        """A new lifetime, in which all randomness follows from `seed`."""


def train(
    env_factory: EnvFactory,
    reward: Reward | None,
    learner: Learner,
    seed: int = 0,
    *,
    agents: Iterable[Hashable] | None = None,
) -> Run:
    """Train one lifetime under `reward`, and record it in the env's own reward.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env.
        reward: What the learner is paid; None leaves the env unshaped.
        agents: The agents whose mean is recorded. By default, all.

    >>> from reward_kernels import QLearning
    >>> run = train("CliffWalking-v1", None, QLearning(alpha=0.5))
    >>> float(run.returns[-1]), run.path
    (-13.0, 'compiled')
    """
    return evaluate(env_factory, reward, learner, [seed], agents=agents)[0]


def evaluate(
    env_factory: EnvFactory,
    reward: Reward | None,
    learner: Learner,
    seeds: Iterable[int] = range(30),
    *,
    agents: Iterable[Hashable] | None = None,
) -> list[Run]:
    """`train` once for each seed. The runs share one table of the env, where it has one."""
    reward = as_reward(reward)
    check_learner(learner)
    for value in (reward, learner):
        if isinstance(value, Value):
            check_concrete(value)
    if not isinstance(seeds, Iterable):
        raise InputError(f"seeds must list the seeds, as range(30) does, got {seeds!r}.")
    task = Task(env_factory, agents)
    reward.check_agents(task.agents)
    runs = []
    for seed in seeds:
        check_count("seed", seed, low=0)
        lifetime = learner.start(task, reward, int(seed))
        try:
            runs.append(lifetime.advance())
        finally:
            lifetime.close()
    return runs


def check_learner(learner: Any) -> None:
    """Refuse an object that does not follow the learner protocol."""
    if isinstance(learner, type) or not isinstance(learner, Learner):
        raise InputError(
            "learner must be QLearning(...), SB3(...) or an object with gamma and start, "
            f"got {learner!r}."
        )
