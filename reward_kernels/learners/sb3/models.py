"""Building an SB3 model from a learner's hyperparameters."""

import copy
import inspect
import math
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common import utils
from stable_baselines3.common.logger import HumanOutputFormat, Logger
from stable_baselines3.common.vec_env import VecNormalize

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import Tunable
from reward_kernels.core.values import thawed
from reward_kernels.learners.sb3.algorithms import class_of
from reward_kernels.learners.sb3.extractor import DictExtractor, is_large_image, needs_own_extractor
from reward_kernels.wrappers.sb3_her import ShapedHerReplayBuffer

# The arguments that the learner handles itself, and does not pass to the algorithm.
_LEARNER_ARGUMENTS = ("normalize", "callback")


@dataclass(frozen=True, match_args=False)  # The members are read-only, as those of a `Value` are.
class ModelSpec(Protocol):
    """What a model and its training run read of the `SB3` learner."""

    algorithm: str | type
    steps: int
    copies: int
    gamma: Tunable
    max_length: int | None
    settings: Mapping[str, Any]


def build_model(learner: ModelSpec, env: Any, seed: int) -> Any:
    """The stock model that `learner` describes, with Adam in its quickest form."""
    algorithm = class_of(learner.algorithm)
    parameters = inspect.signature(algorithm).parameters
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    known = [name for name in parameters if not name.startswith("_")]
    given = {name: one for name, one in learner.settings.items() if name not in _LEARNER_ARGUMENTS}
    for name in () if takes_any else given.keys() - known:
        raise unknown(f"{algorithm.__name__} hyperparameter", name, known)
    if learner.settings.get("normalize"):
        env = _normalized(env, learner.gamma)
    settings: dict[str, Any] = {
        "policy": _policy_for(algorithm, env.observation_space),
        "device": "cpu",
    }
    settings |= thawed(given)
    if takes_any or "gamma" in known:
        settings["gamma"] = learner.gamma
    if "train_freq" in given:
        settings["train_freq"] = given["train_freq"]  # SB3 takes a tuple here, and no list.
    if given.get("replay_buffer_class") in (HerReplayBuffer, "HerReplayBuffer"):
        settings["replay_buffer_class"] = ShapedHerReplayBuffer
    if given.get("tensorboard_log") and utils.SummaryWriter is None:
        raise InputError("tensorboard_log needs TensorBoard: pip install tensorboard")
    if needs_own_extractor(env.observation_space):
        chosen = settings.get("policy_kwargs") or {}
        settings["policy_kwargs"] = {"features_extractor_class": DictExtractor, **chosen}
    try:
        with warnings.catch_warnings():
            # A short last mini-batch is harmless, and a study cannot avoid it.
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
            model = algorithm(env=env, seed=seed, **settings)
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{learner!r} cannot train on this env: {error}") from error
    _fuse_adam(model)
    if not model.tensorboard_log:  # SB3's own logger would leave an empty temporary folder.
        model.set_logger(Logger(None, [HumanOutputFormat(sys.stdout)] if model.verbose else []))
    return model


def _normalized(env: Any, gamma: float) -> VecNormalize:
    """`env` with its rewards scaled, and each Box of its observations that no CNN reads."""

    def is_scaled(part: spaces.Space[Any]) -> bool:
        return isinstance(part, spaces.Box) and not is_large_image(part)

    def as_stored(part: Any) -> Any:
        """SB3's buffers have the space's type, and would round normalised whole numbers."""
        is_whole = is_scaled(part) and part.dtype.kind != "f"
        return spaces.Box(-math.inf, math.inf, part.shape) if is_whole else part

    # VecNormalize changes the images of a Dict space in place.
    env.observation_space = space = copy.deepcopy(env.observation_space)
    if not isinstance(space, spaces.Dict):
        normalized = VecNormalize(env, norm_obs=is_scaled(space), gamma=gamma)
        normalized.observation_space = as_stored(normalized.observation_space)
        return normalized
    keys = [key for key, part in space.items() if is_scaled(part)]
    normalized = VecNormalize(env, norm_obs=bool(keys), norm_obs_keys=keys, gamma=gamma)
    space.spaces.update({key: as_stored(space[key]) for key in keys})
    return normalized


def _fuse_adam(model: Any) -> None:
    """Update all of a network's tensors in one call, where the user has not chosen how."""
    for part in getattr(model.policy, "modules", tuple)():
        if type(getattr(part, "optimizer", None)) is torch.optim.Adam:
            for group in part.optimizer.param_groups:
                if group["fused"] is None and group["foreach"] is None:
                    group["fused"] = True


def _policy_for(algorithm: type, space: spaces.Space[Any]) -> str:
    """The algorithm's name for the policy that reads `space`, such as "MlpLstmPolicy"."""
    kind = "Cnn" if is_large_image(space) else "Mlp"
    kind = "MultiInput" if isinstance(space, spaces.Dict) else kind
    names = [name for name in getattr(algorithm, "policy_aliases", ()) if name.startswith(kind)]
    return names[0] if names else f"{kind}Policy"
