"""An episode of a Parallel or an AEC env, as one sequence of rounds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pettingzoo import AECEnv

from reward_kernels.core.errors import InputError, describe
from reward_kernels.wrappers.computer import ByAgent


class Turn(NamedTuple):
    """What an agent is shown. It acts unless its episode is `over`."""

    agent: Any
    obs: Any
    info: Any
    terminated: bool
    over: bool


def rounds(env: Any, seed: int, actions: ByAgent) -> Iterator[list[Turn]]:
    """The turns before each step and after the last. A step takes what `actions` holds by then."""
    try:
        start = env.reset(seed=seed)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            "The env cannot be seeded: its reset must take seed and options, and return the "
            f"observation and an info. reset(seed={seed}) raised {describe(error)}"
        ) from error
    return _in_turns(env, actions) if isinstance(env, AECEnv) else _together(env, start, actions)


def _together(env: Any, start: Any, actions: ByAgent) -> Iterator[list[Turn]]:
    seen, infos = start
    ended: list[Turn] = []
    while acting := list(env.agents):
        yield [*ended, *[Turn(one, seen.get(one), infos.get(one), False, False) for one in acting]]
        seen, _, terminated, _, infos = env.step({one: actions[one] for one in acting})
        playing = set(env.agents)
        ended = [
            Turn(one, seen.get(one), infos.get(one), terminated[one] or one not in seen, True)
            for one in acting
            if one not in playing
        ]
    yield ended


def _in_turns(env: Any, actions: ByAgent) -> Iterator[list[Turn]]:
    for agent in env.agent_iter():
        obs, _, terminated, truncated, info = env.last()
        yield [turn := Turn(agent, obs, info, terminated, terminated or truncated)]
        env.step(None if turn.over else actions[agent])
