"""Pickling what a training function returned, without the envs that it trained on."""

import io
import pickle
import sys
from typing import Any

import cloudpickle
import gymnasium as gym

from reward_kernels.core.errors import InputError, describe
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.wrappers.gymnasium_env import ShapedEnv


def dumps(item: Any) -> bytes:
    """`item`, with each SB3 model as SB3 saves it, and only the spaces of each shaped env."""
    try:
        _PolicyPickler(file := io.BytesIO()).dump(item)
    except Exception as error:
        raise InputError(
            f"The policy that the training function returned cannot be pickled: {describe(error)}"
        ) from error
    return file.getvalue()


def loads(data: bytes) -> Any:
    """The inverse of `dumps`."""
    return _PolicyUnpickler(io.BytesIO(data)).load()


class _PolicyPickler(cloudpickle.Pickler):
    def persistent_id(self, item: Any) -> Any:
        if isinstance(item, ShapedEnv):
            return "env", item.observation_space, item.action_space
        sb3 = sys.modules.get("stable_baselines3.common.base_class")
        if sb3 and sb3.BaseAlgorithm in type(item).__mro__:
            item.save(file := io.BytesIO())
            return "SB3", type(item), file.getvalue(), item.get_vec_normalize_env()
        return None


class _PolicyUnpickler(pickle.Unpickler):
    def persistent_load(self, saved: Any) -> Any:
        kind, *parts = saved
        if kind == "env":
            env: gym.Env = gym.Env()
            env.observation_space, env.action_space = parts
            return env
        algorithm, data, normalizer = parts
        with GlobalGenerators(0).swapped_in():  # Loading seeds them.
            model = algorithm.load(io.BytesIO(data), device="cpu")
        model._vec_normalize_env = normalizer
        return model
