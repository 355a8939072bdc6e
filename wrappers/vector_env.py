"""Shaping for Gymnasium vector envs, in each autoreset mode."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate
from gymnasium.wrappers.vector import DictInfoToList

from reward_kernels.errors import InputError
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.account import Info
from reward_kernels.wrappers.layering import is_wrapped
from reward_kernels.wrappers.stack import Shaped


class ShapedVectorEnv(Shaped, VectorWrapper):
    """Pays `reward` in a Gymnasium vector env, as if each copy were shaped. See `shape`.

    ``info["env_reward"]`` and each entry of ``info["reward_terms"]`` are arrays of floats.

    >>> import gymnasium as gym
    >>> from reward_kernels import Constant, Feature
    >>> alive = Reward({"alive": Feature(Constant(), weight=0.5)})
    >>> envs = ShapedVectorEnv(gym.make_vec("CartPole-v1", 2), alive)
    >>> _ = envs.reset(seed=0)
    >>> envs.step(np.array([0, 1]))[4]["reward_terms"]
    {'env': array([1., 1.]), 'alive': array([0.5, 0.5])}
    """

    def __init__(self, env: VectorEnv, reward: Reward, *, gamma: float | None = None) -> None:
        VectorWrapper.__init__(self, env)
        if "autoreset_mode" not in env.metadata:
            raise InputError(
                f"{env} does not say how its copies reset, so its episodes cannot be told apart. "
                "Set its metadata['autoreset_mode'], or shape each copy before it is vectorised."
            )
        if is_wrapped(env, DictInfoToList):
            raise InputError("Shape the vector env first, and put DictInfoToList around that.")
        self._adopt(env, reward, gamma, agents=[])
        self._mode = AutoresetMode(env.metadata["autoreset_mode"])
        self._copies = [self._account(i, None, None) for i in range(env.num_envs)]
        self._ended = [False] * env.num_envs

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        # The env takes the mask out of the options.
        mask = (options or {}).get("reset_mask")
        observations, infos = self.env.reset(seed=seed, options=options)
        seen, own = rows_of(self.observation_space, observations), _split(infos, self.num_envs)
        for i in range(self.num_envs) if mask is None else np.flatnonzero(mask).tolist():
            self._copies[i].open(seen[i], own[i])
            self._ended[i] = False
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, np.ndarray, Any, Any, Info]:
        env, ended = self.env, self._ended
        observations, rewards, terminations, truncations, infos = env.step(actions)
        same_step = self._mode is AutoresetMode.SAME_STEP
        rows = zip(
            self._copies,
            rows_of(env.action_space, actions),
            np.asarray(rewards).tolist(),
            rows_of(env.observation_space, observations),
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
        columns = _columns(explained)
        infos = _with(infos, columns, np.ones(len(ended), bool))
        if same_step and "final_info" in infos:
            infos["final_info"] = _with(infos["final_info"], columns, infos["_final_obs"])
        return observations, np.array(paid), terminations, truncations, infos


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


def _columns(infos: Sequence[Info]) -> Info:
    """Our two keys as arrays, from each copy's info."""
    paid = [info["reward_terms"] for info in infos]
    names: dict[str, float] = {}
    for terms in paid:
        names |= terms
    return {
        "env_reward": np.array([info["env_reward"] for info in infos]),
        "reward_terms": {name: np.array([t.get(name, 0.0) for t in paid]) for name in names},
    }


def _with(infos: Info, columns: Info, mask: np.ndarray) -> Info:
    return {**infos, **columns, "_env_reward": mask, "_reward_terms": mask}
