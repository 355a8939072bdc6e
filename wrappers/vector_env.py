"""Shaping for Gymnasium vector envs, in each autoreset mode."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate
from gymnasium.wrappers.vector import DictInfoToList

from reward_kernels.core.errors import InputError
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.computer import Info
from reward_kernels.wrappers.info_keys import FLAT, InfoForm, set_aside, without_ours
from reward_kernels.wrappers.layering import is_wrapped
from reward_kernels.wrappers.stack import Shaped


class ShapedVectorEnv(Shaped, VectorWrapper):
    """Pays `reward` in a Gymnasium vector env, as if each copy were shaped. See `shape`.

    ``info["env_reward"]`` and each entry of ``info["reward_terms"]`` are arrays of floats, each
    with Gymnasium's mask beside it.

    >>> import gymnasium as gym
    >>> from reward_kernels import Constant, Feature
    >>> alive = Reward({"alive": Feature(Constant(), weight=0.5)})
    >>> envs = ShapedVectorEnv(gym.make_vec("CartPole-v1", 2), alive)
    >>> _ = envs.reset(seed=0)
    >>> envs.step(np.array([0, 1]))[4]["reward_terms"]["alive"]
    array([0.5, 0.5])
    """

    def __init__(
        self,
        env: VectorEnv,
        reward: Reward,
        *,
        gamma: float | None = None,
        info: InfoForm = "nested",
    ) -> None:
        VectorWrapper.__init__(self, env)
        if "autoreset_mode" not in env.metadata:
            raise InputError(
                f"{env} does not say how its copies reset, so its episodes cannot be told apart. "
                "Set its metadata['autoreset_mode'], or shape each copy before it is vectorised."
            )
        if is_wrapped(env, DictInfoToList):
            raise InputError("Shape the vector env first, and put DictInfoToList around that.")
        if getattr(env.unwrapped, "is_async", False):
            raise InputError(
                "An asynchronous EnvPool steps only some of its copies at a time. Build it with "
                "batch_size equal to num_envs."
            )
        self._adopt(env, reward, gamma, [], info)
        # EnvPool's spaces describe one copy, so the batched ones are built here.
        self._observation_batch = batch_space(env.single_observation_space, env.num_envs)
        self._action_batch = batch_space(env.single_action_space, env.num_envs)
        self._mode = AutoresetMode(env.metadata["autoreset_mode"])
        self._copies = [self._computer(i, None, None) for i in range(env.num_envs)]
        self._ended = [False] * env.num_envs

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        # The env takes the mask out of the options.
        mask = (options or {}).get("reset_mask")
        self._look_outside()
        observations, infos = self.env.reset(seed=seed, options=options)
        seen = rows_of(self._observation_batch, observations)
        own = _split(infos, len(seen))
        chosen = range(self.num_envs) if mask is None else np.flatnonzero(mask).tolist()
        # EnvPool returns rows only for the copies that it has reset.
        rows = chosen if len(seen) == self.num_envs else range(len(seen))
        for i, row in zip(chosen, rows, strict=True):
            self._copies[i].open(seen[row], own[row])
            self._ended[i] = False
        if not self._flat_names:
            return observations, self._without_keys(infos)
        blank = [{"env_reward": 0.0, "reward_terms": {}}] * len(seen)
        return observations, self._with(infos, blank, np.ones(len(seen), bool))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, Any, Any, Info]:
        env, ended = self.env, self._ended
        observations, rewards, terminations, truncations, infos = env.step(actions)
        same_step = self._mode is AutoresetMode.SAME_STEP
        rows = zip(
            self._copies,
            rows_of(self._action_batch, actions),
            np.asarray(rewards).tolist(),
            rows_of(self._observation_batch, observations),
            np.asarray(terminations).tolist(),
            np.asarray(truncations).tolist(),
            _split(infos, len(ended)),
            strict=True,
        )
        results = []
        for i, (account, action, reward, obs, terminated, truncated, info) in enumerate(rows):
            if ended[i]:
                results.append(account.carry(reward, info))
                if self._mode is AutoresetMode.NEXT_STEP:
                    account.open(obs, info)
                    ended[i] = False
            elif same_step and (terminated or truncated):
                last, told = info.pop("final_obs"), info.pop("final_info", {})
                results.append(account.settle(action, reward, last, terminated, truncated, told))
                account.open(obs, info)
            else:
                results.append(account.settle(action, reward, obs, terminated, truncated, info))
                ended[i] = terminated or truncated
        paid, explained = zip(*results, strict=True)
        infos = self._with(infos, explained, np.ones(len(ended), bool))
        if same_step and "final_info" in infos:
            infos["final_info"] = self._with(infos["final_info"], explained, infos["_final_obs"])
        return observations, np.array(paid), terminations, truncations, infos

    def _without_keys(self, infos: Info) -> Info:
        return without_ours(infos) if self._stacked else set_aside(infos)

    def _with(self, infos: Info, explained: Sequence[Info], mask: np.ndarray) -> Info:
        """`infos` with our keys as arrays, from each copy's info, and a mask for every one."""
        paid = [info["reward_terms"] for info in explained]
        names: dict[str, float] = {}
        for terms in paid:
            names |= terms
        prefix = FLAT if self._flat_names else ""
        columns: Info = {}
        for name in self._flat_names or names:
            columns[prefix + name] = np.array([terms.get(name, 0.0) for terms in paid])
            columns[f"_{prefix}{name}"] = mask
        infos = self._without_keys(infos) if infos else infos
        if self._flat_names:
            infos = set_aside(infos, columns)
        else:
            columns = {"reward_terms": columns, "_reward_terms": mask}
        own = np.array([info["env_reward"] for info in explained])
        return {**infos, "env_reward": own, "_env_reward": mask, **columns}


def rows_of(space: Any, batch: Any) -> Sequence[Any]:
    """Each copy's entry in a `batch` of the batched `space`."""
    if type(batch) is np.ndarray:
        return batch.tolist() if batch.ndim == 1 and batch.dtype.kind == "i" else list(batch)
    return list(iterate(space, batch))


def _split(infos: Mapping[str, Any], count: int) -> list[Info]:
    """Each copy's own info. What is no column, with an entry for each copy, holds for all."""
    own: list[Info] = [{} for _ in range(count)]
    for key, column in infos.items():
        if isinstance(key, str) and key.startswith("_") and key[1:] in infos:
            continue
        if isinstance(column, dict):
            column = _split(column, count)
        elif not isinstance(column, np.ndarray) or column.shape[:1] != (count,):
            column = [column] * count
        elif column.ndim == 1:
            column = column.tolist()
        mask = infos.get(f"_{key}")
        for i in range(count) if mask is None else mask.nonzero()[0].tolist():
            own[i][key] = column[i]
    return own
