"""Shaping for Stable-Baselines3's `VecEnv`."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from reward_kernels.errors import InputError
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.account import IDLE, TIME_LIMIT, ByAgent, Info
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.stack import Shaped, summarise, visit
from reward_kernels.wrappers.vector_env import rows_of


class ShapedVecEnv(Shaped, VecEnvWrapper):
    """Pays `reward` in an SB3 `VecEnv`, as if each copy were shaped. See `shape`.

    Over `to_sb3`, terms see each slot's agent, in the spaces that the agents share.

    >>> from stable_baselines3.common.env_util import make_vec_env
    >>> from reward_kernels import Constant, Feature
    >>> alive = Reward({"alive": Feature(Constant(), weight=0.5)})
    >>> envs = ShapedVecEnv(make_vec_env("CartPole-v1", 2), alive)
    >>> _ = envs.reset()
    >>> envs.step(np.array([0, 1]))[1].tolist()
    [1.5, 1.5]
    """

    def __init__(self, venv: VecEnv, reward: Reward, *, gamma: float | None = None) -> None:
        # The innermost VecEnv alone keeps `reset_infos` up to date.
        self._core: Any = [layer for layer in layers(venv) if isinstance(layer, VecEnv)][-1]
        # Only SuperSuit's is a wrapper of no VecEnv. Shaped copies in it do report time limits.
        if isinstance(self._core, VecEnvWrapper) and not visit(venv, summarise):
            raise InputError(
                "SuperSuit's vector env does not tell a time limit from a termination. Shape the "
                "PettingZoo env before it is vectorised, or use to_sb3."
            )
        VecEnvWrapper.__init__(self, venv)
        self._observation_batch = batch_space(venv.observation_space, venv.num_envs)
        self._action_batch = batch_space(venv.action_space, venv.num_envs)
        agents = vars(self._core).get("slot_agents", [None] * venv.num_envs)
        self._adopt(venv, reward, gamma, dict.fromkeys(agents))
        self._slots = [self._account(i, agent, None) for i, agent in enumerate(agents)]
        self._games = None if agents[0] is None else vars(self._core)["slot_envs"]
        self._absent: set[int] = set()
        self._latest: dict[int, ByAgent] = {}

    def __getstate__(self) -> dict[str, Any]:
        # SB3 keeps its wrappers' class members here, and those do not pickle.
        return {**vars(self), "class_attributes": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, class_attributes=dict(inspect.getmembers(type(self))))

    def reset(self) -> Any:
        observations = self.venv.reset()
        self.reset_infos = self._core.reset_infos
        self._absent, self._latest = set(), {}
        for i, obs in enumerate(rows_of(self._observation_batch, observations)):
            self._open(i, obs, self.reset_infos[i])
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        actions = rows_of(self._action_batch, self._actions)
        seen = rows_of(self._observation_batch, observations)
        joint = self._joint(actions, infos) if self._games else None
        rows = zip(self._slots, actions, rewards.tolist(), seen, dones.tolist(), infos, strict=True)
        paid, told = [], []
        for i, (account, action, reward, obs, done, info) in enumerate(rows):
            if i in self._absent:
                amount, info = account.carry(reward, info)
            elif done:
                cut_off, last = bool(info.get(TIME_LIMIT)), info["terminal_observation"]
                amount, info = account.settle(
                    action, reward, last, not cut_off, cut_off, info, joint and joint[i]
                )
            else:
                amount, info = account.settle(
                    action, reward, obs, False, False, info, joint and joint[i]
                )
            if done or i in self._absent:
                self.reset_infos = self._core.reset_infos
                self._open(i, obs, self.reset_infos[i])
            paid.append(amount)
            told.append(info)
        return observations, np.array(paid, np.result_type(rewards, np.float32)), dones, told

    def _open(self, slot: int, obs: Any, info: Info) -> None:
        if self._games and IDLE in info:
            self._absent.add(slot)
            return
        self._absent.discard(slot)
        self._slots[slot].open(obs, info)

    def _joint(self, actions: Sequence[Any], infos: Sequence[Info]) -> list[ByAgent]:
        """For each slot, the latest actions of the agents in its env."""
        games: Any = self._games
        self._latest = {game: {**self._latest.get(game, {})} for game in dict.fromkeys(games)}
        for game, account, action, info in zip(games, self._slots, actions, infos, strict=True):
            if IDLE not in info:
                self._latest[game][account.agent] = action
        return [self._latest[game] for game in games]
