"""The callback for a user's own SB3 script."""

import math
import warnings
from collections import Counter, deque
from collections.abc import Callable, Mapping
from statistics import fmean

from stable_baselines3.common.callbacks import BaseCallback

from reward_kernels.errors import InputError
from reward_kernels.params import check_function
from reward_kernels.wrappers.stack import set_weights, summarise, visit


class ShapingCallback(BaseCallback):
    """Logs what a shaped env pays, checks its gamma against the model's, and schedules weights.

    It records ``shaping/env_return``, ``shaping/shaped_return`` and ``shaping/terms/NAME``, as
    means over the model's `stats_window_size` latest episodes. They come from the infos, so they
    do not depend on where `Monitor` or `VecNormalize` sits.

    Args:
        weights: For some terms, the weight as a function of the progress remaining, which falls
            from 1 to 0 as in SB3's own schedules. It is set in every copy before each rollout.

    >>> import gymnasium as gym
    >>> from stable_baselines3 import A2C
    >>> from reward_kernels import Constant, Feature, Reward, shape
    >>> env = shape(gym.make("CartPole-v1"), Reward({"alive": Feature(Constant())}))
    >>> _ = A2C("MlpPolicy", env, seed=0).learn(10, ShapingCallback({"alive": lambda left: left}))
    >>> env.shaping.terms["alive"].weight
    0.5
    """

    def __init__(self, weights: Mapping[str, Callable[[float], float]] | None = None) -> None:
        super().__init__()
        self._schedules = dict(weights or {})
        for name, schedule in self._schedules.items():
            check_function(f"The schedule of {name!r}", schedule)
        self._running: list[Counter[str]] = []

    def _on_training_start(self) -> None:
        model = self.model
        found = visit(self.training_env, summarise)
        gamma = getattr(model, "gamma", None)
        for theirs in {summary.gamma for summary in found}:
            if theirs is not None and gamma is not None and not math.isclose(theirs, gamma):
                raise InputError(
                    f"The model's gamma is {gamma} and the wrapper's is {theirs}. A potential "
                    "keeps the optimal policy only under the learner's own discount: give both "
                    "the same gamma."
                )
        self._unchecked = not found
        self._weights: dict[str, float] = {}
        if not model.num_timesteps or len(self._running) != model.n_envs:
            self._running = [Counter() for _ in range(model.n_envs)]
            self._episodes: deque[Counter[str]] = deque(maxlen=model._stats_window_size)
            self._means: dict[str, float] = {}

    def _on_rollout_start(self) -> None:
        left = max(1 - self.model.num_timesteps / self.model._total_timesteps, 0.0)
        weights = {name: schedule(left) for name, schedule in self._schedules.items()}
        if weights != self._weights:
            set_weights(self.training_env, weights)
            self._weights = weights

    def _on_step(self) -> bool:
        infos, dones = self.locals["infos"], self.locals["dones"]
        if self._unchecked:
            self._check_unseen("reward_terms" in infos[0])
        for sums, info in zip(self._running, infos, strict=True):
            sums["env_return"] += info.get("env_reward", 0.0)
            for name, amount in info.get("reward_terms", {}).items():
                sums["shaped_return"] += amount
                sums[f"terms/{name}"] += amount
        if dones.any():
            for slot in dones.nonzero()[0]:
                self._episodes.append(self._running[slot])
                self._running[slot] = Counter()
            keys = set[str]().union(*self._episodes)
            self._means = {key: fmean([sums[key] for sums in self._episodes]) for key in keys}
            self._record()
        return True

    def _on_rollout_end(self) -> None:
        self._record()

    def _record(self) -> None:
        for key, mean in self._means.items():
            self.logger.record(f"shaping/{key}", mean)
        for name, weight in self._weights.items():
            self.logger.record(f"shaping/weights/{name}", weight)

    def _check_unseen(self, shaped: bool) -> None:
        if not shaped:
            raise InputError("ShapingCallback needs a shaped env: wrap it with shape first.")
        warnings.warn(
            "The shaped env is out of reach in this vector env, so its gamma was not checked.",
            stacklevel=2,
        )
        self._unchecked = False
