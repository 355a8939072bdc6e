"""Building an SB3 model from a learner's hyperparameters."""

import copy
import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecNormalize

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.learners.sb3.extractor import DictExtractor, is_large_image, needs_own_extractor


@dataclass(frozen=True, match_args=False)  # The members are read-only, as those of a `Value` are.
class ModelSpec(Protocol):
    """What a model and its training run read of the `SB3` learner."""

    algorithm: str
    steps: int
    copies: int
    gamma: Any
    max_length: int | None
    settings: Mapping[str, Any]


def build_model(learner: ModelSpec, env: Any, seed: int) -> Any:
    """The stock model that `learner` describes, with Adam in its quickest form."""
    algorithm = getattr(stable_baselines3, learner.algorithm)
    known = [name for name in inspect.signature(algorithm).parameters if not name.startswith("_")]
    for name in learner.settings.keys() - {*known, "normalize"}:
        raise unknown(f"{learner.algorithm} setting", name, known)
    if learner.settings.get("normalize"):
        env = _normalized(env, learner.gamma)
    settings: dict[str, Any] = {"policy": _policy_for(env.observation_space), "device": "cpu"}
    settings |= _thawed(learner.settings)
    settings.pop("normalize", None)
    if needs_own_extractor(env.observation_space):
        given = settings.get("policy_kwargs") or {}
        settings["policy_kwargs"] = {"features_extractor_class": DictExtractor, **given}
    try:
        with warnings.catch_warnings():
            # A short last mini-batch is harmless, and a study cannot avoid it.
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
            model = algorithm(env=env, gamma=learner.gamma, seed=seed, **settings)
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{learner!r} cannot train on this env: {error}") from error
    _fuse_adam(model)
    if not (model.verbose or model.tensorboard_log):
        model.set_logger(Logger(None, []))
    return model


def _normalized(env: Any, gamma: float) -> VecNormalize:
    """`env` with its rewards scaled, and each Box of its observations that no CNN reads."""

    def is_scaled(part: Any) -> bool:
        return isinstance(part, spaces.Box) and not is_large_image(part)

    # VecNormalize changes the images of a Dict space in place.
    env.observation_space = space = copy.deepcopy(env.observation_space)
    if not isinstance(space, spaces.Dict):
        return VecNormalize(env, norm_obs=is_scaled(space), gamma=gamma)
    keys = [key for key, part in space.items() if is_scaled(part)]
    return VecNormalize(env, norm_obs=bool(keys), norm_obs_keys=keys, gamma=gamma)


def _fuse_adam(model: Any) -> None:
    """Update all of a network's tensors in one call, where the user has not chosen how."""
    for part in model.policy.modules():
        if type(getattr(part, "optimizer", None)) is torch.optim.Adam:
            for group in part.optimizer.param_groups:
                if group["fused"] is None and group["foreach"] is None:
                    group["fused"] = True


def _policy_for(space: Any) -> str:
    if isinstance(space, spaces.Dict):
        return "MultiInputPolicy"
    return "CnnPolicy" if is_large_image(space) else "MlpPolicy"


def _thawed(setting: Any, name: str = "") -> Any:
    """A hyperparameter as SB3 expects it: its own copy, in dicts and lists that it may change."""
    if isinstance(setting, Mapping):
        return {key: _thawed(part, key) for key, part in setting.items()}
    if isinstance(setting, tuple) and name != "train_freq":
        return [_thawed(part) for part in setting]
    return copy.deepcopy(setting)
