"""Wrappers that write a shaped env's episodes to an `EpisodeLog` as another loop steps it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from reward_kernels.learners.run import EpisodeLog
from reward_kernels.wrappers.computer import InfoDict
from reward_kernels.wrappers.views import by_agent, playing_on


def recorded(env: Any, log: EpisodeLog, clock: Callable[[], int], check: Callable[..., Any]) -> Any:
    """A shaped env as a Parallel or an AEC env that records its episodes.

    Args:
        env: The shaped env.
        log: The log that receives finished episodes.
        clock: Returns the number of env steps of the training run so far.
        check: A function that is called as ``check(obs, info, agent)`` after each reset.
    """
    kind = _RecordedTurns if isinstance(env, AECEnv) else _RecordedParallel
    return kind(by_agent(env), log, clock, check)


class _Recorder:
    def __init__(self, env: Any, log: EpisodeLog, clock: Callable[[], int], check: Any) -> None:
        self.env, self._log, self._clock, self._check = env, log, clock, check

    def _begin(self) -> None:
        self._episode = self._log.begin()
        self._turns: Counter[Any] = Counter()
        self._cut_off = False

    def _finish(self) -> None:
        length, end = max(self._turns.values(), default=0), self._clock()
        self._log.finish(self._episode, length=length, terminated=not self._cut_off, end=end)


class _RecordedParallel(_Recorder, BaseParallelWrapper):
    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        for agent, obs in observations.items():
            self._check(obs, infos.get(agent), agent)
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


class _RecordedTurns(_Recorder, BaseWrapper):
    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> None:
        self.env.reset(seed=seed, options=options)
        obs, *_, info = self.env.last()
        self._check(obs, info, self.env.agent_selection)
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
