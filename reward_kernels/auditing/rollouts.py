"""Episodes of a shaped env of any kind, as each agent's moves."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from pettingzoo import AECEnv

from reward_kernels.auditing.findings import Move
from reward_kernels.auditing.terms import check_finite, watching
from reward_kernels.errors import InputError, TermError, describe
from reward_kernels.rewards.reward import ENV
from reward_kernels.rewards.steps import snapshot

# Given an agent, its observation and its info: its state, the number of an action, and the action.
Actor = Callable[[Any, Any, Any], tuple[Hashable, int, Any]]
# An agent, its observation and info, and whether it terminated and whether it was truncated.
_Turn = tuple[Any, Any, Any, bool, bool]


class Step(NamedTuple):
    """A move, with the state that it left and the state that it reached: None after termination."""

    state: Hashable
    choice: int
    reached: Hashable
    move: Move
    info: Any


def episode(env: Any, seed: int, act: Actor, limit: int) -> dict[Any, list[Step]]:
    """Each agent's steps in one episode, which is cut once an agent has made `limit`."""
    steps: dict[Any, list[Step]] = {}
    waiting: dict[Any, tuple[Hashable, int, Move]] = {}
    actions: dict[Any, Any] = {}
    turns = _in_turns if isinstance(env, AECEnv) else _together
    with watching(lambda: next(iter(waiting.values()))[2] if len(waiting) == 1 else None):
        for agent, obs, info, terminated, truncated in turns(env, _seeded(env, seed), actions):
            state, choice, action = (None, 0, None) if terminated else act(agent, obs, info)
            own = steps.setdefault(agent, [])
            if agent in waiting:
                left, chosen, move = waiting.pop(agent)
                move.paid.update(info["reward_terms"], **{ENV: info["env_reward"]})
                check_finite(move)
                own.append(Step(left, chosen, state, move, info))
            if len(own) >= limit and not (terminated or truncated):
                break
            actions[agent] = None if terminated or truncated else snapshot(action)
            if not (terminated or truncated):
                waiting[agent] = state, choice, Move(snapshot(obs), action, {})
    return {agent: own for agent, own in steps.items() if own}


def _seeded(env: Any, seed: int) -> Any:
    try:
        return env.reset(seed=seed)
    except TermError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot reset the env with a seed: {describe(error)}\n"
            "Its reset must take the keywords seed and options, as Gymnasium's does."
        ) from error


def _together(env: Any, start: Any, actions: dict[Any, Any]) -> Iterator[_Turn]:
    observations, infos = start
    acted: list[Any] = []
    terminated: dict[Any, bool] = {}
    while acted or env.agents:
        playing = dict.fromkeys(env.agents)
        for agent in dict.fromkeys([*acted, *playing]):
            ended = agent not in playing
            gone = ended and (terminated[agent] or agent not in observations)
            yield agent, observations.get(agent), infos.get(agent), gone, ended
        if acted := list(playing):
            observations, _, terminated, _, infos = env.step({one: actions[one] for one in acted})


def _in_turns(env: Any, start: None, actions: dict[Any, Any]) -> Iterator[_Turn]:
    for agent in env.agent_iter():
        obs, _, terminated, truncated, info = env.last()
        yield agent, obs, info, terminated, truncated
        env.step(actions[agent])
