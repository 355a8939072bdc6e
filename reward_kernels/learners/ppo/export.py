"""A trained policy as a stock model of Stable-Baselines3."""

import importlib.util
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space_channels_first

from reward_kernels.core.errors import MissingExtraError
from reward_kernels.interaction.encoding import is_image
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.interaction.padding import is_readable
from reward_kernels.learners.ppo.model import ActorCritic
from reward_kernels.learners.ppo.normalization import CLIP, EPSILON
from reward_kernels.learners.ppo.policy_options import ACTIVATIONS
from reward_kernels.learners.ppo.sb3_weights import to_state_dict
from reward_kernels.learners.sb3.extractor import NormalizingExtractor, needs_own_extractor


def exported(model: ActorCritic, network: NetworkSpaces, masked: bool) -> Any:
    """SB3's `PPO`, or if `masked` sb3-contrib's `MaskablePPO`, with the model's weights."""
    (encoding, *others), order = set(network.encodings), np.arange(model.width)
    env: gym.Env = gym.Env()
    env.action_space, has_images = _bounded(network.actions.space), False
    if others or encoding.one_hot or model.width > network.width or not is_readable(encoding.space):
        env.observation_space = spaces.Box(-np.inf, np.inf, (model.width,))
    else:
        env.observation_space = encoding.space
        for _, part, columns in encoding.parts:
            has_images |= is_image(part)
            if is_image(part) and not is_image_space_channels_first(part):  # SB3 puts them first.
                order[columns] = order[columns].reshape(part.shape).transpose(2, 0, 1).ravel()

    options, is_dict = model.options, isinstance(env.observation_space, spaces.Dict)
    policy_kwargs: dict[str, Any] = {
        "net_arch": {"pi": list(options.pi), "vf": list(options.vf)},
        "activation_fn": getattr(torch.nn, ACTIVATIONS[options.activation]),
        "normalize_images": network.scale_images,
    }
    if model.normalized.any() or (is_dict and has_images) or needs_own_extractor(encoding.space):
        policy_kwargs["features_extractor_class"] = NormalizingExtractor
    policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
    stock = _algorithm(masked)(policy, env, policy_kwargs=policy_kwargs, device="cpu")
    stock.env = None  # It had only the spaces.

    weights = to_state_dict(model)
    for head, body, layers in (("action", "policy", options.pi), ("value", "value", options.vf)):
        first = f"mlp_extractor.{body}_net.0.weight" if layers else f"{head}_net.weight"
        weights[first] = weights[first][:, order]
    if model.state_width:
        weights = {name: array for name, array in weights.items() if "value_net" not in name}
    stock.policy.load_state_dict(stock.policy.state_dict() | weights)
    if isinstance(extractor := stock.policy.features_extractor, NormalizingExtractor):
        mean, var, _ = model.moments
        learned = np.stack([mean, np.sqrt(var + EPSILON), np.full_like(mean, CLIP)])
        statistics = np.where(model.normalized, learned, np.array([[0], [1], [np.inf]]))
        extractor.statistics.copy_(torch.from_numpy(statistics[:, order]))
    return stock


def _algorithm(masked: bool) -> Any:
    if not masked:
        return stable_baselines3.PPO
    if importlib.util.find_spec("sb3_contrib") is None:
        raise MissingExtraError(
            "A policy with action masks is exported as a MaskablePPO: pip install sb3-contrib"
        )
    return importlib.import_module("sb3_contrib").MaskablePPO


def _bounded(space: Any) -> Any:
    """SB3 takes no Box of actions with an infinite bound."""
    if not isinstance(space, spaces.Box) or space.is_bounded():
        return space
    most = np.finfo(np.float32).max
    low, high = np.clip([space.low, space.high], -most, most).astype(np.float32)
    return spaces.Box(low, high)
