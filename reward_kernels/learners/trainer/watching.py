"""Wrappers that show a shaped env's steps to a `Recorder`, and keep the env's own interface."""

from typing import Any

import gymnasium as gym
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from reward_kernels.learners.trainer.recorder import Recorder
from reward_kernels.wrappers.layering import is_wrapped
from reward_kernels.wrappers.outside import resetting
from reward_kernels.wrappers.views import each, own_info, playing_on


def watched(env: Any, recorder: Recorder) -> Any:
    """`env`, with its episodes recorded and its action spaces seeded."""
    if isinstance(env, gym.Env):
        return _WatchedEnv(env, recorder, [env.action_space])
    kind = _WatchedTurns if isinstance(env, AECEnv) else _WatchedParallel
    return kind(env, recorder, [env.action_space(agent) for agent in recorder.maker.agents])


class _Watched:
    env: Any

    def __init__(self, env: Any, recorder: Recorder, action_spaces: list[gym.Space]) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._recorder, self._cut_off = recorder, False
        recorder.maker.envs[id(self)] = self
        for space in action_spaces:
            space.seed(recorder.maker.draw_seed())

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._begin()
        return self.env.reset(seed=self._recorder.reset_seed(seed), options=options)

    def close(self) -> None:
        self._recorder.maker.envs.pop(id(self), None)
        self.env.close()

    def _begin(self) -> None:
        self._recorder.begin()
        self._cut_off = False


class _WatchedEnv(_Watched, gym.Wrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env: Any, recorder: Recorder, action_spaces: Any = ()) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, recorder=recorder, _disable_deepcopy=True)
        super().__init__(env, recorder, action_spaces)
        self._playing: list[Any] = []
        self._autoresets = is_wrapped(env, gym.wrappers.Autoreset)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._recorder.outside = resetting(depth=0)
        return super().reset(seed, options)

    def _begin(self) -> None:
        super()._begin()
        self._playing = self._recorder.maker.agents

    def step(self, action: Any) -> Any:
        recorder = self._recorder
        recorder.count_step()
        _, _, terminated, truncated, info = results = self.env.step(action)
        if not self._playing:
            if self._autoresets:
                self._begin()
            return results
        if self._playing[0] is None:
            recorder.add(None, info)
            if terminated or truncated:
                self._playing, self._cut_off = [], not terminated
        else:
            self._add_each(terminated, truncated, info)
        if not self._playing:
            recorder.finish(terminated=not self._cut_off)
        return results

    def _add_each(self, terminated: Any, truncated: Any, info: Any) -> None:
        """Count a step of an env that returns a list of rewards."""
        count = len(self._recorder.maker.agents)
        terminated, truncated = each(terminated, count), each(truncated, count)
        for agent in self._playing:
            self._recorder.add(agent, own_info(info, agent))
            self._cut_off |= bool(truncated[agent] and not terminated[agent])
        self._playing = [a for a in self._playing if not (terminated[a] or truncated[a])]


class _WatchedParallel(_Watched, BaseParallelWrapper):
    def step(self, actions: Any) -> Any:
        self._recorder.count_step()
        observations, rewards, terminations, truncations, infos = results = self.env.step(actions)
        for agent in rewards:
            self._recorder.add(agent, infos[agent])
            self._cut_off |= bool(truncations[agent] and not terminations[agent])
        if not playing_on(self.env, observations, terminations, truncations):
            self._recorder.finish(terminated=not self._cut_off)
        return results


class _WatchedTurns(_Watched, BaseWrapper):
    def step(self, action: Any) -> None:
        env, recorder = self.env, self._recorder
        agent = env.agent_selection
        _, _, terminated, truncated, info = env.last(observe=False)
        if not (terminated or truncated):
            recorder.count_step(agent)
        recorder.add(agent, info)
        self._cut_off |= bool(truncated and not terminated)
        env.step(action)
        # A script may reset as soon as the game is over, without stepping each agent out.
        if all(env.terminations[one] or env.truncations[one] for one in env.agents):
            for one in env.agents:
                recorder.add(one, env.infos[one])
                self._cut_off |= not env.terminations[one]
            recorder.finish(terminated=not self._cut_off)
