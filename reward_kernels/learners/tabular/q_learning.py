"""The tabular Q learner, and its choice of the fastest exact backend."""

from collections.abc import Callable

from reward_kernels.core.parameters import Range, Tunable, check_count, check_number, extremes
from reward_kernels.core.values import Value
from reward_kernels.envs.population import PopulationEnv
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.time_limits import DEFAULT_MAX_LENGTH
from reward_kernels.learners.run import Run
from reward_kernels.learners.tabular.settings import Settings
from reward_kernels.learners.training import Training
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.term import NeedsLiveEnv
from reward_kernels.wrappers.layering import is_wrapped


class QLearning(Value, kw_only=True):
    """Independent tabular Q-learning with ε-greedy choice, for discrete observations and actions.

    It honours ``action_mask`` in the observation or the info, or else the env's ``action_masks()``
    method, and draws among tied actions at random. It runs compiled where a table of the env and
    the terms is known to be exact, in arrays on a population, and on the live env otherwise;
    `Run.path` and `Run.why` tell which.

    Args:
        alpha: The learning rate.
        gamma: The discount factor, which potential-based terms also use.
        epsilon: The probability of exploring in the first episode.
        epsilon_decay: The factor that multiplies `epsilon` after each episode.
        initial_q: The initial Q-value of every action.
        episodes: The number of episodes in a training run.
        max_length: The step at which episodes are truncated. The default is the env's time limit
            or, if it has none, 10,000.

    Raises:
        InputError: If a hyperparameter is out of range.

    Examples:
        >>> from reward_kernels import Range
        >>> list(QLearning(alpha=Range(0.1, 1), episodes=500).parameters())
        ['alpha']
    """

    alpha: Tunable = 0.1
    gamma: Tunable = 0.99
    epsilon: Tunable = 1.0
    epsilon_decay: Tunable = 0.99
    initial_q: Tunable = 0.0
    episodes: int = 1000
    max_length: int | None = None

    def check(self) -> None:
        check_number("alpha", self.alpha, above=0, high=1)
        for name in ("gamma", "epsilon", "epsilon_decay"):
            check_number(name, getattr(self, name), low=0, high=1)
        check_number("initial_q", self.initial_q)
        check_count("episodes", self.episodes)
        if self.max_length is not None:
            check_count("max_length", self.max_length)

    def with_wider_initial_values(self, offsets: list[list[float]]) -> "QLearning":
        """Widens the search range of `initial_q` by as much as potentials' offsets could move it.

        Args:
            offsets: For each potential, the extremes of its offset.

        Returns:
            A learner that gives the baseline the same advantage as those offsets.
        """
        starts = extremes(self.initial_q)
        low = min(starts) + sum(min(0, *ends) for ends in offsets)
        high = max(starts) + sum(max(0, *ends) for ends in offsets)
        return self.replace(initial_q=Range(low, high)) if low < high else self

    def start(self, task: Task, reward: Reward, seed: int) -> Training:
        """Starts a training run on the fastest backend that is exact for this env and reward.

        Args:
            task: The env and the scored agents.
            reward: The reward to train on.
            seed: The seed from which all randomness follows.

        Returns:
            The training run, which pauses between episodes.

        Raises:
            InputError: If the env is a vector env, or its spaces are not discrete.
        """
        from reward_kernels.learners.tabular.arrays.training import ArrayTraining
        from reward_kernels.learners.tabular.compiled.training import CompiledTraining
        from reward_kernels.learners.tabular.live import LiveTraining

        reward = reward.over_training(episodes=self.episodes).for_run()
        limits = [limit for limit in (self.max_length, task.time_limit) if limit]
        settings = Settings(
            alpha=float(self.alpha),
            gamma=float(self.gamma),
            epsilon=float(self.epsilon),
            epsilon_decay=float(self.epsilon_decay),
            initial_q=float(self.initial_q),
            episodes=self.episodes,
            max_length=min(limits, default=DEFAULT_MAX_LENGTH),
            cut=self.max_length or max([*limits, DEFAULT_MAX_LENGTH]),
            seed=seed,
            pooled_resets=task.searching,
        )
        fast = ArrayTraining if is_wrapped(task.sample, PopulationEnv) else CompiledTraining
        return _FastOrLive(
            lambda: fast(task, reward, settings),
            lambda why: LiveTraining(task, reward, settings, why),
        )


class _FastOrLive:
    """A training run on a fast backend, which restarts on the live env if that proves inexact."""

    def __init__(self, fast: Callable[[], Training], live: Callable[[str], Training]) -> None:
        self._live = live
        try:
            self._training = fast()
        except NeedsLiveEnv as reason:
            self._training = live(str(reason))

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        try:
            return self._training.advance(until, max_steps)
        except NeedsLiveEnv as reason:
            self._training.close()
            self._training = self._live(str(reason))
        return self._training.advance(until, max_steps)

    def close(self) -> None:
        self._training.close()
