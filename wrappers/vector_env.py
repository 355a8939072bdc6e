"""Shaping for Gymnasium vector envs, in each autoreset mode."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.vector import DictInfoToList

from reward_kernels.core.errors import InputError
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.wrappers.batched_terms import BatchedTerms
from reward_kernels.wrappers.batches import placed, rows_of, split_infos, take
from reward_kernels.wrappers.computer import InfoDict
from reward_kernels.wrappers.info_keys import (
    FLAT,
    InfoForm,
    reported_rewards,
    set_aside,
    without_ours,
)
from reward_kernels.wrappers.layering import is_wrapped
from reward_kernels.wrappers.stack import Shaped


class ShapedVectorEnv(Shaped, VectorWrapper):
    """Applies a reward to a Gymnasium vector env, as if each copy were shaped.

    ``info["env_reward"]`` and each entry of ``info["reward_terms"]`` are arrays of floats, each
    with Gymnasium's mask beside it.

    Args:
        env: The vector env to wrap, in any autoreset mode.
        reward: The terms to add.
        gamma: The learner's discount factor. It is required if the reward has a potential.
        info: ``"nested"`` or ``"flat"``: the form of the info keys, as in `shape`.

    Raises:
        InputError: If an argument does not fit the env, the env does not declare its autoreset
            mode, or it is an asynchronous EnvPool.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Constant, Feature
        >>> alive = Reward({"alive": Feature(Constant(), weight=0.5)})
        >>> envs = ShapedVectorEnv(gym.make_vec("CartPole-v1", 2), alive)
        >>> _ = envs.reset(seed=0)
        >>> envs.step(np.array([0, 1]))[4]["reward_terms"]["alive"]
        array([0.5, 0.5])
    """

    _interface = VectorEnv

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
        spaces, count = (self._observation_batch, self._action_batch), env.num_envs
        self._batched = BatchedTerms(self.shaping, self.shaping_gamma, [None] * count, *spaces)
        self._copies = [
            self._computer(i, None, None, self._batched.payers(i)) for i in range(count)
        ]
        self._ended, self._everyone = np.zeros(count, bool), np.ones(count, bool)

    def reset(self, *, seed: Any = None, options: InfoDict | None = None) -> tuple[Any, InfoDict]:
        # The env takes the mask out of the options.
        mask = (options or {}).get("reset_mask")
        self._look_outside()
        observations, infos = self.env.reset(seed=seed, options=options)
        chosen = self._everyone if mask is None else np.asarray(mask, bool)
        seen, own = self._of_all_copies(observations, infos, chosen)
        self._batched.begin(seen, own, chosen)
        self._ended = self._ended & ~chosen
        if self._by_copy:
            rows, own = rows_of(self._observation_batch, seen), _each(own, self.num_envs)
            for i in chosen.nonzero()[0].tolist():
                self._copies[i].begin(rows[i], own[i])
        if not self._flat_names:
            return observations, self._without_keys(infos)
        blank = np.zeros(self.num_envs if seen is observations else np.count_nonzero(chosen))
        return observations, self._with(infos, blank, {}, blank == 0)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, Any, Any, InfoDict]:
        observations, received, terminations, truncations, infos = self.env.step(actions)
        terminated, truncated = np.asarray(terminations, bool), np.asarray(truncations, bool)
        idle, ended = self._ended, terminated | truncated
        reached, step_infos, restarts = observations, infos, self._mode is AutoresetMode.NEXT_STEP
        if has_finals := self._mode is AutoresetMode.SAME_STEP and ended.any():
            reached, step_infos, starts = self._finals(observations, infos, ended)
        own = np.array(received, float).ravel()
        if self._batched.columns:
            reported = _env_rewards(step_infos, own) if self._stacked else own
            results = reached, reported, terminated, truncated, step_infos
            self._batched.step(results, actions, idle if idle.any() else None, restarts)
        if self._by_copy or (total := np.add.reduce(own)) - total:
            rewards, own, terms = self._each_copy(
                actions, own, reached, terminated, truncated, step_infos
            )
        else:
            terms = {ENV: self.shaping.env_weight * own}
            rewards = terms[ENV].copy()
            for column in self._batched.columns:
                terms[column.name] = column.latest
                rewards += column.latest
        infos = self._with(infos, own, terms, self._everyone.copy())
        if has_finals:
            self._batched.begin(observations, starts, ended)
            rows = rows_of(self._observation_batch, observations) if self._by_copy else ()
            for i in ended.nonzero()[0].tolist() if rows else ():
                self._copies[i].begin(rows[i], starts[i])
            if "final_info" in infos:
                infos["final_info"] = self._with(infos["final_info"], own, terms, ended)
        elif self._mode is not AutoresetMode.SAME_STEP:
            self._ended = ended > idle if restarts else ended | idle
        return observations, rewards, terminations, truncations, infos

    @property
    def _by_copy(self) -> bool:
        """Whether something is left to compute for each copy."""
        return self._stacked or not self._batched.is_whole

    def _each_copy(
        self, actions: Any, own: Any, reached: Any, terminated: Any, truncated: Any, infos: Any
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """The rewards, the env's own and the terms, from each copy's computer."""
        rows = zip(
            self._copies,
            self._ended.tolist(),
            rows_of(self._action_batch, actions),
            own.tolist(),
            rows_of(self._observation_batch, reached),
            terminated.tolist(),
            truncated.tolist(),
            _each(infos, len(own)),
            strict=True,
        )
        results = []
        for computer, is_idle, action, reward, obs, has_ended, is_cut, info in rows:
            if not is_idle:
                results.append(computer.step(action, reward, obs, has_ended, is_cut, info))
                continue
            results.append(computer.carry(reward, info))
            if self._mode is AutoresetMode.NEXT_STEP:
                computer.begin(obs, info)
        rewards, explained = zip(*results, strict=True)
        terms = [info["reward_terms"] for info in explained]
        names: dict[str, float] = {}
        for one in terms:
            names |= one
        columns = {name: np.array([one.get(name, 0.0) for one in terms]) for name in names}
        return np.array(rewards), np.array([info["env_reward"] for info in explained]), columns

    def _finals(
        self, observations: Any, infos: InfoDict, ended: np.ndarray
    ) -> tuple[Any, Any, Any]:
        """Returns the final observations, final infos and new infos of copies that have reset."""
        starts, who = split_infos(infos, len(ended)), ended.nonzero()[0].tolist()
        step_infos, last = [*starts], [starts[i].pop("final_obs") for i in who]
        for i in who:
            step_infos[i] = starts[i].pop("final_info", {})
        return placed(self._observation_batch, observations, who, last), step_infos, starts

    def _of_all_copies(
        self, observations: Any, infos: InfoDict, chosen: np.ndarray
    ) -> tuple[Any, Any]:
        """A reset's results with a row for each copy. EnvPool gives only those that it reset."""
        if chosen.all() or len(rows_of(self._observation_batch, observations)) == len(chosen):
            return observations, infos
        rows = np.maximum(chosen.cumsum() - 1, 0)
        own = split_infos(infos, int(np.count_nonzero(chosen)))
        return take(self._observation_batch, observations, rows), [own[row] for row in rows]

    def _without_keys(self, infos: InfoDict) -> InfoDict:
        return without_ours(infos) if self._stacked else set_aside(infos)

    def _with(
        self, infos: InfoDict, own: np.ndarray, terms: Mapping[str, np.ndarray], mask: np.ndarray
    ) -> InfoDict:
        """`infos` with the shaping keys, and a mask for every one."""
        prefix = FLAT if self._flat_names else ""
        columns: InfoDict = {}
        for name in self._flat_names or terms:
            columns[prefix + name] = terms[name] if name in terms else np.zeros(len(own))
            columns[f"_{prefix}{name}"] = mask
        infos = self._without_keys(infos) if infos else infos
        if self._flat_names:
            infos = set_aside(infos, columns)
        else:
            columns = {"reward_terms": columns, "_reward_terms": mask}
        return {**infos, "env_reward": own, "_env_reward": mask, **columns}


def _each(infos: InfoDict | list[InfoDict], count: int) -> list[InfoDict]:
    return infos if isinstance(infos, list) else split_infos(infos, count)


def _env_rewards(infos: InfoDict | list[InfoDict], received: np.ndarray) -> np.ndarray:
    """The env's own rewards, as an inner shaping wrapper reports them."""
    if isinstance(infos, list):
        return reported_rewards(infos, received)
    return np.asarray(infos.get("env_reward", received), float)
