"""Playing an episode of a Parallel or an AEC env, as one sequence of rounds."""

import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from pettingzoo import AECEnv

from reward_kernels.core.errors import InputError, describe
from reward_kernels.wrappers.computer import ByAgent
from reward_kernels.wrappers.views import playing_on

# This builds a named tuple in half the time that its own constructor takes.
_new = tuple.__new__


class Turn(NamedTuple):
    """What an agent is shown. It acts unless its episode is `over`."""

    agent: Any
    obs: Any
    info: Any
    terminated: bool
    over: bool


class Game:
    """One episode. Iterating over it gives the turns before each step, and those after the last.

    Args:
        env: A Parallel or an AEC env, which is reset at once.
        seed: The seed of the reset.
        actions: Where the caller puts each agent's action before it asks for the next round.
        max_length: The `length` at which the episode is cut, and its last turns are `over`.
        as_listed: Whether an agent that has ended goes on acting while a Parallel env lists it.
            Otherwise it has no more turns, and the env is given its entry in `actions` again.
        options: Further arguments of the reset.

    Attributes:
        length: The steps so far; in an AEC env, the most turns that one agent has taken.
        cut: Whether the episode was cut at `max_length`.
        rewards: By agent, what the step before this round gave. So are `terminations`,
            `truncations` and `infos`. In an AEC env, they hold only the selected agent.
        played: The agents that acted in that step; in an AEC env, the selected agent.
    """

    def __init__(
        self,
        env: Any,
        seed: int | None,
        actions: ByAgent,
        max_length: float = math.inf,
        *,
        as_listed: bool = False,
        **options: Any,
    ) -> None:
        self._env, self._actions, self._max_length = env, actions, max_length
        self._as_listed, self.length, self.cut = as_listed, 0, False
        self.played: Collection[Any] = ()
        self.rewards: ByAgent = {}
        self.terminations = self.truncations = self.infos = self.rewards
        self._start = env.reset(seed=seed, **options)

    def __iter__(self) -> Iterator[list[Turn]]:
        return self._in_turns() if isinstance(self._env, AECEnv) else self._together()

    def _together(self) -> Iterator[list[Turn]]:
        env, actions, (seen, infos) = self._env, self._actions, self._start
        acting = listed = list(env.agents)
        turns: list[Turn] = []
        while acting:
            for one in acting:
                turns.append(_new(Turn, (one, seen.get(one), infos.get(one), False, False)))
            yield turns
            joint = {one: actions[one] for one in listed if one in actions}
            seen, self.rewards, terminations, truncations, infos = env.step(joint)
            self.terminations, self.truncations, self.infos = terminations, truncations, infos
            self.played, listed, turns = acting, list(env.agents), []
            self.length += 1
            steady = len(seen) == len(acting) and listed == acting
            if steady and not (any(terminations.values()) or any(truncations.values())):
                if self.length < self._max_length:
                    continue
            elif self._as_listed:
                acting = listed
            else:
                acting = playing_on(env, seen, terminations, truncations)
            if acting and self.length >= self._max_length:
                acting, self.cut = [], True
            playing = set(acting)
            turns = [
                Turn(one, seen.get(one), infos.get(one), terminations[one] or one not in seen, True)
                for one in self.played
                if one not in playing
            ]
        yield turns

    def _in_turns(self) -> Iterator[list[Turn]]:
        env, counts = self._env, dict[Any, int]()
        for agent in env.agent_iter():
            obs, reward, terminated, truncated, info = env.last()
            self.played, self.rewards, self.infos = (agent,), {agent: reward}, {agent: info}
            self.terminations, self.truncations = {agent: terminated}, {agent: truncated}
            ended, count = terminated or truncated, counts.get(agent, 0)
            self.cut = not ended and count >= self._max_length
            yield [_new(Turn, (agent, obs, info, terminated, ended or self.cut))]
            if self.cut:
                return
            env.step(None if ended else self._actions[agent])
            if not ended:
                counts[agent] = count + 1
                self.length += count == self.length


def rounds(
    env: Any, seed: int, actions: ByAgent, *, as_listed: bool = False
) -> Iterator[list[Turn]]:
    """The rounds of a `Game` on an env that may not have been reset with a seed before."""
    try:
        return iter(Game(env, seed, actions, as_listed=as_listed))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            "The env cannot be seeded: its reset must take seed and options, and return the "
            f"observation and an info. reset(seed={seed}) raised {describe(error)}"
        ) from error
