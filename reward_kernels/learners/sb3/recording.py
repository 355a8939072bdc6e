"""Wrappers that write a shaped env's episodes to an `EpisodeLog`, and refuse action masks."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import MaskMethod
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.wrappers.computer import Info
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.views import playing_on


class _Recorder:
    env: Any

    def __init__(self, env: Any, log: EpisodeLog, clock: Callable[[], int]) -> None:
        self.env, self._log, self._clock = env, log, clock
        if MaskMethod.of(layers(env)):
            raise _masks_ignored("an action_masks() method")

    def _begin(self) -> None:
        self._episode = self._log.begin()
        self._turns: Counter[Any] = Counter()
        self._cut_off = False

    def _finish(self) -> None:
        length, end = max(self._turns.values(), default=0), self._clock()
        self._log.finish(self._episode, length=length, terminated=not self._cut_off, end=end)


class RecordedParallel(_Recorder, BaseParallelWrapper):
    """Records a Parallel env. `clock` gives the env steps of the lifetime so far."""

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        for agent, obs in observations.items():
            # A single-agent env accepts every action, so a mask in its info, as Taxi's, is advice.
            _refuse_mask(obs, {} if agent is None else infos.get(agent, {}))
        self._begin()
        return observations, infos

    def step(self, actions: Any) -> Any:
        observations, rewards, terminations, truncations, infos = results = self.env.step(actions)
        self._turns[None] += 1
        for agent in rewards:
            self._episode.add(agent, infos[agent])
        if any(terminations.values()) or any(truncations.values()) or not self.env.agents:
            self._cut_off |= any(truncations[a] and not terminations[a] for a in rewards)
            if not playing_on(self.env, observations, terminations, truncations):
                self._finish()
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
        if not self.env.agents:
            self._finish()


def _refuse_mask(obs: Any, info: Info) -> None:
    for where, shown in (("observations", obs), ("infos", info)):
        if isinstance(shown, Mapping) and "action_mask" in shown:
            raise _masks_ignored(f"an action_mask in its {where}")


def _masks_ignored(mask: str) -> InputError:
    return InputError(
        f"This env has {mask}. SB3's algorithms ignore masks, so they would play illegal moves. "
        "Use QLearning, which honours them; or, if every action is harmless, remove the mask."
    )
