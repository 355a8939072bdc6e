"""Gymnasium vector envs: seeding them, reading their masks, and playing one of their copies."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import MaskMethod
from reward_kernels.wrappers.batches import rows_of, split_infos
from reward_kernels.wrappers.computer import InfoDict
from reward_kernels.wrappers.layering import layers


class VectorCopies:
    """A vector env with what its kinds do differently: seeds, batches and masks.

    Attributes:
        env: The vector env. `seeded` may replace it.
        count, stepped: How many copies it was built with, and how many it steps now.
        mode: How its copies reset.
    """

    def __init__(self, env: Any) -> None:
        if "autoreset_mode" not in env.metadata:
            raise InputError(
                f"{env} does not say how its copies reset, so its episodes cannot be told apart. "
                "Set its metadata['autoreset_mode']."
            )
        self.env, self.count, self.stepped = env, env.num_envs, env.num_envs
        self.mode = AutoresetMode(env.metadata["autoreset_mode"])
        # EnvPool's spaces describe one copy, so the batched one is built here.
        self._batch = batch_space(env.single_observation_space, self.count)
        self.method = _mask_method(env)

    def seeded(self, seed: int | None, copies: int | None = None) -> int | None:
        """The seed to pass to `reset`. An EnvPool takes none there, so it is built anew.

        Args:
            copies: How many copies are wanted, if not `count`. Only a bare EnvPool obliges.
        """
        *wrappers, pool = layers(self.env)
        if seed is None or not _is_pool(pool):
            return seed
        self.stepped = self.count if wrappers else copies or self.count
        self._batch = batch_space(self.env.single_observation_space, self.stepped)
        fresh = _rebuilt(pool, self.stepped, seed % (2**31 - max(self.count, self.stepped)))
        pool.close()
        if wrappers:
            wrappers[-1].env = fresh
        else:
            self.env = fresh
        return None

    def each(self, observations: Any) -> Sequence[Any]:
        """Each copy's entry in a batch of observations."""
        return rows_of(self._batch, observations)

    def batched(self, actions: Sequence[Any]) -> Any:
        """One action for each copy, as the env takes them."""
        space = self.env.single_action_space
        out: Any = create_empty_array(space, self.stepped)
        return concatenate(space, actions, out)

    def masks(self, observations: Any, infos: InfoDict) -> list[list[Any]]:
        """The masks of each copy, as `masks_in` lists them, or an empty list if none has any."""
        columns: list[Any] = []
        if isinstance(observations, dict) and "action_mask" in observations:
            columns.append([obs["action_mask"] for obs in self.each(observations)])
        if "action_mask" in infos:
            told = {key: infos[key] for key in infos.keys() & {"action_mask", "_action_mask"}}
            columns.append([info.get("action_mask") for info in split_infos(told, self.stepped)])
        if self.method:
            columns.append(self.method())
        return [[mask for mask in own if mask is not None] for own in zip(*columns, strict=True)]


def _is_pool(env: Any) -> bool:
    return hasattr(env, "all_env_ids")


def _rebuilt(pool: Any, copies: int, seed: int) -> Any:
    """A new EnvPool like `pool`."""
    config = pool.spec.config._replace(seed=seed, num_envs=copies, batch_size=copies)
    if hasattr(config, "env_seed"):
        config = config._replace(env_seed=[])
    fresh = type(pool)(type(pool.spec)(config))
    # `envpool.make` sets how a pool renders after it has built it.
    vars(fresh).update({name: item for name, item in vars(pool).items() if "_render_" in name})
    return fresh


def _mask_method(env: Any) -> Callable[[], Any] | None:
    """A function that gives every copy's mask, if the env or its copies have `action_masks`."""
    for layer in layers(env):
        if MaskMethod.of([layer]):
            return layer.action_masks
    base = env.unwrapped
    has_copies = isinstance(base, SyncVectorEnv | AsyncVectorEnv)
    if has_copies and all(base.call("has_wrapper_attr", "action_masks")):
        return lambda: base.call("action_masks")
    return None


class FirstCopy(gym.Env):
    """The first copy of a vector env as an ordinary env, for all that plays one episode at a time.

    The other copies take the same action where it is legal, and their results are dropped.

    >>> env = FirstCopy(gym.make_vec("CartPole-v1", 4))
    >>> env.reset(seed=0)[0].shape, env.step(0)[1]
    ((4,), 1.0)
    """

    def __init__(self, env: Any) -> None:
        self.copies, self.env = VectorCopies(env), env
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.metadata = {key: item for key, item in env.metadata.items() if key != "autoreset_mode"}
        spec = getattr(env.unwrapped, "spec", None)
        self.spec = spec if isinstance(spec, gym.envs.registration.EnvSpec) else None
        holders = env.unwrapped, getattr(spec, "config", spec)
        limits = (getattr(holder, "max_episode_steps", None) for holder in holders)
        self.time_limit = next(filter(None, limits), None)
        if method := self.copies.method:
            self.action_masks = lambda: method()[0]

    def reset(
        self, *, seed: int | None = None, options: InfoDict | None = None
    ) -> tuple[Any, InfoDict]:
        copies = self.copies
        seed, self.env = copies.seeded(seed, 1), copies.env
        observations, infos = self.env.reset(seed=seed, options=options)
        self._masks = copies.masks(observations, infos)
        return copies.each(observations)[0], split_infos(infos, copies.stepped)[0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, InfoDict]:
        copies, actions = self.copies, [action] * self.copies.stepped
        for i, masks in enumerate(self._masks):
            if i and masks:
                actions[i] = _first_legal(self.action_space, masks, action)
        observations, rewards, terminated, truncated, infos = self.env.step(copies.batched(actions))
        obs, info = copies.each(observations)[0], split_infos(infos, copies.stepped)[0]
        self._masks, ended = copies.masks(observations, infos), terminated | truncated
        if copies.mode is AutoresetMode.SAME_STEP and ended[0]:
            obs, info = info["final_obs"], info.get("final_info", {})
        elif copies.mode is AutoresetMode.DISABLED and ended.any() and not ended[0]:
            fresh = copies.masks(*self.env.reset(options={"reset_mask": ended}))
            for i in ended.nonzero()[0] if fresh and self._masks else ():
                self._masks[i] = fresh[i]
        return obs, float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def twin(self) -> "FirstCopy | None":
        """Another env like this one, if it is a bare EnvPool, whose copies are slow to build.

        It has one copy until `VectorCopies.seeded` asks for more.
        """
        *wrappers, pool = layers(self.env)
        if wrappers or not _is_pool(pool) or getattr(pool, "is_async", False):
            return None
        twin = FirstCopy(_rebuilt(pool, 1, pool.spec.config.seed))
        twin.copies.count = self.copies.count
        return twin

    def render(self) -> Any:
        frames = self.env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.env.close()


def _first_legal(space: Any, masks: Sequence[Any], otherwise: Any) -> Any:
    if not isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        return otherwise
    allowed = np.all([np.hstack(mask) for mask in masks], axis=0)
    parts = np.split(allowed, np.cumsum(getattr(space, "nvec", 0))[:-1])
    return np.reshape([part.argmax() for part in parts], space.shape or ()) + space.start
