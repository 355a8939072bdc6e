"""Shaping for Stable-Baselines3's `VecEnv`."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from reward_kernels.core.errors import InputError
from reward_kernels.rewards.peers import JointRewards
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.batched_terms import BatchedTerms
from reward_kernels.wrappers.batches import placed, rows_of
from reward_kernels.wrappers.computer import IDLE, TIME_LIMIT, ByAgent, InfoDict
from reward_kernels.wrappers.hindsight import check_adds_terms, has_goals
from reward_kernels.wrappers.info_keys import InfoForm, reported_rewards
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.stack import Shaped, summarise, visit


class ShapedVecEnv(Shaped, VecEnvWrapper):
    """Applies a reward to an SB3 `VecEnv`, as if each copy were shaped.

    Around an env from `to_sb3`, terms see each slot's agent, in the spaces that the agents share.

    Around `VecNormalize`, it acts beneath that wrapper, where off-policy algorithms read the
    rewards that they store. Terms therefore see raw observations, and the shaped reward is
    normalized.

    Args:
        venv: The vector env to wrap.
        reward: The terms to add.
        gamma: The learner's discount factor. It is required if the reward has a potential.
        info: ``"nested"`` or ``"flat"``: the form of the info keys, as in `shape`.

    Raises:
        InputError: If an argument does not fit the env, or it is an unshaped SuperSuit vector env.

    Examples:
        >>> from stable_baselines3.common.env_util import make_vec_env
        >>> from reward_kernels import Constant, Feature
        >>> alive = Reward({"alive": Feature(Constant(), weight=0.5)})
        >>> envs = ShapedVecEnv(make_vec_env("CartPole-v1", 2), alive)
        >>> _ = envs.reset()
        >>> envs.step(np.array([0, 1]))[1].tolist()
        [1.5, 1.5]
    """

    _interface = VecEnv

    def __init__(
        self, venv: VecEnv, reward: Reward, *, gamma: float | None = None, info: InfoForm = "nested"
    ) -> None:
        # The innermost VecEnv alone keeps `reset_infos` up to date.
        self._core: Any = [layer for layer in layers(venv) if isinstance(layer, VecEnv)][-1]
        # Only SuperSuit's wrapper has no VecEnv inside. Shaped copies in it do report time limits.
        if isinstance(self._core, VecEnvWrapper) and not visit(venv, summarise):
            raise InputError(
                "SuperSuit's vector env does not tell a time limit from a termination. Shape the "
                "PettingZoo env before it is vectorised, or use to_sb3."
            )
        VecEnvWrapper.__init__(self, venv)
        normalizers = [layer for layer in layers(venv) if isinstance(layer, VecNormalize)]
        self._normalizer: Any = normalizers[-1] if normalizers else None
        source = normalizers[-1].venv if normalizers else venv
        self._observation_batch = batch_space(source.observation_space, venv.num_envs)
        self._action_batch = batch_space(venv.action_space, venv.num_envs)
        agents = vars(self._core).get("slot_agents", [None] * venv.num_envs)
        self._adopt(venv, reward, gamma, dict.fromkeys(agents), info)
        spaces = self._observation_batch, self._action_batch
        self._batched = BatchedTerms(self.shaping, self.shaping_gamma, agents, *spaces)
        self._slots = [
            self._computer(i, agent, None, self._batched.payers(i))
            for i, agent in enumerate(agents)
        ]
        self._games = None if agents[0] is None else vars(self._core)["slot_envs"]
        # Where others play all agents but the slot's, their rewards never reach this wrapper.
        self._shows_rewards &= (self._games or []).count(0) == len(set(agents))
        self._absent: set[int] = set()
        self._latest: dict[int, ByAgent] = {}

    def __getstate__(self) -> dict[str, Any]:
        # SB3 keeps its wrappers' class members here, and those do not pickle.
        return {**vars(self), "class_attributes": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, class_attributes=dict(inspect.getmembers(type(self))))

    def reset(self) -> Any:
        if self._normalizer is None:
            return self._after_reset(self.venv.reset())
        with self._beneath_normalizer():
            return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        if self._normalizer is None:
            return self._after_step(*self.venv.step_wait())
        with self._beneath_normalizer():
            return self.venv.step_wait()

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        if method_name == "compute_reward" and has_goals(self.observation_space):
            check_adds_terms(self, args[-1] if args else None)
        return self.venv.env_method(method_name, *args, **kwargs)

    @contextmanager
    def _beneath_normalizer(self) -> Iterator[None]:
        """Shape what `VecNormalize` receives during one call, so that it stays unshaped itself."""
        source = self._normalizer.venv
        if isinstance(source, _Beneath):  # An outer shaping wrapper is there already.
            self._normalizer.venv = _Beneath(source.venv, [self, *source.shapers])
        else:
            self._normalizer.venv = _Beneath(source, [self])
        try:
            yield
        finally:
            self._normalizer.venv = source

    def _after_reset(self, observations: Any) -> Any:
        self._absent, self._latest = set(), {}
        self.reset_infos = [*self._core.reset_infos]
        for i, obs in enumerate(rows_of(self._observation_batch, observations)):
            self._open(i, obs)
        self._begin_batched(observations, np.ones(self.num_envs, bool))
        return observations

    def _after_step(self, observations: Any, rewards: Any, dones: Any, infos: Any) -> Any:
        actions = rows_of(self._action_batch, self._actions)
        seen = rows_of(self._observation_batch, observations)
        joint = self._joint(actions, infos) if self._games else None
        team = self._joint_rewards(rewards, infos) if self._shows_rewards else None
        absent = np.zeros(len(dones), bool)
        if self._batched.columns:
            absent[list(self._absent)] = True
            results = observations, rewards, dones & ~absent, infos
            self._step_batched(results, absent, joint, team)
        rows = zip(self._slots, actions, rewards.tolist(), seen, dones.tolist(), infos, strict=True)
        shaped, reported = [], []
        for i, (computer, action, reward, obs, done, info) in enumerate(rows):
            if i in self._absent:
                amount, info = computer.carry(reward, info)
            elif done:
                cut_off, last = bool(info.get(TIME_LIMIT)), info["terminal_observation"]
                amount, info = computer.step(
                    action, reward, last, not cut_off, cut_off, info,
                    joint and joint[i], team and team[i],
                )  # fmt: skip
            else:
                amount, info = computer.step(
                    action, reward, obs, False, False, info,
                    joint and joint[i], team and team[i],
                )  # fmt: skip
            if done or i in self._absent:
                self._open(i, obs)
            shaped.append(amount)
            reported.append(info if self._direct else self._report(computer, info))
        self._begin_batched(observations, dones | absent)
        return observations, np.array(shaped, np.result_type(rewards, np.float32)), dones, reported

    def _step_batched(self, results: Any, absent: np.ndarray, joint: Any, team: Any) -> None:
        reached, rewards, dones, infos = results
        cut_off = np.zeros(len(dones), bool)
        if ended := dones.nonzero()[0].tolist():
            last = [infos[i]["terminal_observation"] for i in ended]
            reached = placed(self._observation_batch, reached, ended, last)
            cut_off[ended] = [bool(infos[i].get(TIME_LIMIT)) for i in ended]
        own = reported_rewards(infos, rewards) if self._stacked else rewards.astype(float)
        results = reached, own, dones & ~cut_off, cut_off, infos
        idle = absent if self._absent else None
        self._batched.step(results, self._actions, idle, joint=joint, joint_rewards=team)

    def _begin_batched(self, observations: Any, reset: np.ndarray) -> None:
        if self._batched.columns and reset.any():
            reset[list(self._absent)] = False
            self._batched.begin(observations, self._core.reset_infos, reset)

    def _open(self, slot: int, obs: Any) -> None:
        info = self._core.reset_infos[slot]
        self.reset_infos[slot] = self._report_reset(info)
        if self._games and IDLE in info:
            self._absent.add(slot)
            return
        self._absent.discard(slot)
        self._slots[slot].begin(obs, info)

    def _joint(self, actions: Sequence[Any], infos: Sequence[InfoDict]) -> list[ByAgent]:
        """For each slot, the latest actions of the agents in its env."""
        games: Any = self._games
        self._latest = {game: {**self._latest.get(game, {})} for game in dict.fromkeys(games)}
        for game, computer, action, info in zip(games, self._slots, actions, infos, strict=True):
            if IDLE not in info:
                self._latest[game][computer.agent] = action
        return [self._latest[game] for game in games]

    def _joint_rewards(self, rewards: np.ndarray, infos: Sequence[InfoDict]) -> list[JointRewards]:
        """For each slot, the env's own rewards for the agents that are present in its env."""
        games: Any = self._games
        own = reported_rewards(infos, rewards) if self._stacked else rewards
        by_game: dict[int, ByAgent] = {game: {} for game in games}
        for slot, reward in enumerate(own.tolist()):
            if slot not in self._absent:
                by_game[games[slot]][self._slots[slot].agent] = reward
        joint = {game: JointRewards(present, present) for game, present in by_game.items()}
        return [joint[game] for game in games]


class _Beneath:
    """What `VecNormalize` calls in place of its env, while `shapers` act beneath it."""

    def __init__(self, venv: VecEnv, shapers: list[ShapedVecEnv]) -> None:
        self.venv, self.shapers = venv, shapers

    def reset(self) -> Any:
        observations = self.venv.reset()
        for shaper in self.shapers:
            shaper._after_reset(observations)
        return observations

    def step_wait(self) -> Any:
        results = self.venv.step_wait()
        for shaper in self.shapers:
            results = shaper._after_step(*results)
        return results
