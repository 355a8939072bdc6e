"""Wrappers that write a shaped env's episodes to an `EpisodeLog`, and refuse action masks."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from reward_kernels.errors import InputError
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.wrappers.account import Info


class _Recorder:
    env: Any

    def __init__(self, env: Any, log: EpisodeLog, clock: Callable[[], int]) -> None:
        self.env, self._log, self._clock = env, log, clock

    def _begin(self) -> None:
        self._episode = self._log.begin()
        self._turns: Counter[Any] = Counter()
        self._cut_off = False

    def _finish_if_over(self) -> None:
        if not self.env.agents:
            length, end = max(self._turns.values(), default=0), self._clock()
            self._log.finish(self._episode, length=length, terminated=not self._cut_off, end=end)


class RecordedParallel(_Recorder, BaseParallelWrapper):
    """Records a Parallel env. `clock` gives the env steps of the lifetime so far."""

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        for agent, obs in observations.items():
            _refuse_mask(obs, infos.get(agent, {}))
        self._begin()
        return observations, infos

    def step(self, actions: Any) -> Any:
        _, rewards, terminations, truncations, infos = results = self.env.step(actions)
        self._turns[None] += 1
        for agent in rewards:
            self._episode.add(agent, infos[agent])
            self._cut_off |= bool(truncations[agent] and not terminations[agent])
        self._finish_if_over()
        return results


class RecordedTurns(_Recorder, BaseWrapper):
    """Records an AEC env. `clock` gives the env steps of the lifetime so far."""

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        self.env.reset(seed=seed, options=options)
        obs, *_, info = self.env.last()
        _refuse_mask(obs, info)
        self._begin()

    def step(self, action: Any) -> None:
        agent = self.env.agent_selection
        _, _, terminated, truncated, info = self.env.last(observe=False)
        self._episode.add(agent, info)
        self._turns[agent] += not (terminated or truncated)
        self._cut_off |= bool(truncated and not terminated)
        self.env.step(action)
        self._finish_if_over()


def _refuse_mask(obs: Any, info: Info) -> None:
    for where, shown in (("observations", obs), ("infos", info)):
        if isinstance(shown, Mapping) and "action_mask" in shown:
            raise InputError(
                f"This env has an action_mask in its {where}. SB3's algorithms ignore masks, so "
                "they would play illegal moves. Use QLearning, which honours them; or, if every "
                "action is harmless, remove the mask with a wrapper."
            )
