"""The callbacks that log a shaped env's rewards, and the copying of a user's own."""

import copy
import inspect
import math
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from statistics import fmean

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_function
from reward_kernels.rewards.reward import ENV
from reward_kernels.wrappers.info_keys import terms_of
from reward_kernels.wrappers.progress import read_progress, resume_progress
from reward_kernels.wrappers.sb3_her import ShapedHerReplayBuffer
from reward_kernels.wrappers.stack import set_training_length, set_weights, summarise, visit

# The model's attribute, which SB3 saves with it, that says how far the schedules had come.
_PROGRESS = "shaping_progress"


class RewardLogger(BaseCallback):
    """Logs the mean return and each term's part of it, over the model's latest episodes."""

    def __init__(self) -> None:
        super().__init__()
        self._running: list[defaultdict[str, float]] = []
        self._env: object = None

    def _on_training_start(self) -> None:
        model = self.model
        if not model.num_timesteps or self._env is not model.env:
            self._env = model.env
            self._running = [defaultdict(float) for _ in range(model.n_envs)]
            self._episodes: deque[defaultdict[str, float]] = deque(maxlen=model._stats_window_size)
            self._means: dict[str, float] = {}

    def _on_step(self) -> bool:
        infos, dones = self.locals["infos"], self.locals["dones"]
        for sums, info in zip(self._running, infos, strict=True):
            sums["env_return"] += info.get("env_reward", 0.0)
            for name, amount in terms_of(info).items():
                sums["shaped_return"] += amount
                sums[f"terms/{name}"] += amount
        if dones.any():
            for slot in dones.nonzero()[0]:
                self._episodes.append(self._running[slot])
                self._running[slot] = defaultdict(float)
            keys = set[str]().union(*self._episodes)
            self._means = {
                key: fmean([sums.get(key, 0.0) for sums in self._episodes]) for key in keys
            }
            self._record()
        return True

    def _on_rollout_end(self) -> None:
        self._record()

    def _record(self) -> None:
        for key, mean in self._means.items():
            self.logger.record(f"shaping/{key}", mean)


class ShapingCallback(RewardLogger):
    """An SB3 callback that logs reward terms, checks gamma against the model's, and sets weights.

    It records ``shaping/env_return``, ``shaping/shaped_return`` and ``shaping/terms/NAME``, as
    means over the model's `stats_window_size` latest episodes. They come from the infos, so they
    do not depend on where `Monitor` or `VecNormalize` sits.

    It keeps the progress of `Scheduled` terms with the model, so that they go on after a checkpoint
    is loaded, and makes a `HerReplayBuffer` recompute the terms for its relabelled samples.

    Args:
        weights: For some terms, the weight as a function of the progress remaining, which falls
            from 1 to 0 as in SB3's own schedules. It is set in every copy before each rollout.

    Raises:
        InputError: When training starts, if the env is not shaped or its gamma differs from the
            model's.

    Examples:
        >>> import gymnasium as gym
        >>> from stable_baselines3 import A2C
        >>> from reward_kernels import Constant, Feature, Reward, shape
        >>> env = shape(gym.make("CartPole-v1"), Reward({"alive": Feature(Constant())}))
        >>> callback = ShapingCallback({"alive": lambda remaining: remaining})
        >>> _ = A2C("MlpPolicy", env, seed=0).learn(10, callback)
        >>> env.shaping.terms["alive"].weight
        0.5
    """

    def __init__(self, weights: Mapping[str, Callable[[float], float]] | None = None) -> None:
        super().__init__()
        self._schedules = dict(weights or {})
        for name, schedule in self._schedules.items():
            check_function(f"The schedule of {name!r}", schedule)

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
        buffer = getattr(model, "replay_buffer", None)
        if found and type(buffer) is HerReplayBuffer:
            buffer.__class__ = ShapedHerReplayBuffer  # It keeps what it has stored.
        set_training_length(self.training_env, model._total_timesteps / model.n_envs)
        self._resume_schedules()
        super()._on_training_start()

    def _resume_schedules(self) -> None:
        """Move the env's schedules to where the model left them."""
        model = self.model
        self._has_schedules = bool(read_progress(self.training_env))
        if self._has_schedules and model.num_timesteps:
            saved = getattr(model, _PROGRESS, {"terms": None, "at": 0, "slots": model.n_envs})
            since = max(model.num_timesteps - saved["at"], 0) // saved["slots"]
            resume_progress(self.training_env, saved["terms"], since)
        self._save_progress()

    def _save_progress(self) -> None:
        model = self.model
        terms = read_progress(self.training_env) if self._has_schedules else {}
        saved = {"terms": terms, "at": model.num_timesteps, "slots": model.n_envs}
        setattr(model, _PROGRESS, saved)

    def _on_rollout_start(self) -> None:
        left = max(1 - self.model.num_timesteps / self.model._total_timesteps, 0.0)
        weights = {name: schedule(left) for name, schedule in self._schedules.items()}
        if weights != self._weights:
            set_weights(self.training_env, weights)
            self._weights = weights

    def _on_step(self) -> bool:
        if self._unchecked:
            self._check_unseen(ENV in terms_of(self.locals["infos"][0]))
        if self.locals["dones"].any():
            self._save_progress()
        return super()._on_step()

    def _on_training_end(self) -> None:
        self._save_progress()

    def _record(self) -> None:
        super()._record()
        for name, weight in self._weights.items():
            self.logger.record(f"shaping/weights/{name}", weight)

    def _check_unseen(self, shaped: bool) -> None:
        if not shaped:
            raise InputError("ShapingCallback needs a shaped env: wrap it with shape first.")
        warnings.warn(
            "The shaped env cannot be reached in this vector env, so its gamma was not checked.",
            stacklevel=2,
        )
        self._unchecked = False


def own_callbacks(given: object) -> list[BaseCallback]:
    """Returns fresh copies of the learner's callbacks, so that runs share no state."""
    listed = given if isinstance(given, tuple) else [given]
    return [_own_callback(one) for one in listed if one is not None]


def _own_callback(given: object) -> BaseCallback:
    made = given
    if isinstance(given, BaseCallback):
        made = copy.deepcopy(given)
    elif callable(given):
        try:
            inspect.signature(given).bind()
        except TypeError:
            return ConvertCallback(given)
        made = given()
    if not isinstance(made, BaseCallback):
        raise InputError(
            "callback must be an SB3 callback, a function of no arguments that builds one, or a "
            f"list of those, got {given!r}."
        )
    return made
