"""The sides of a multi-agent task: groups of agents whose rewards oppose each other."""

import copy
import glob
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from reward_kernels.errors import InputError
from reward_kernels.learners.task import Task
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.playing import Turn, rounds
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent

# Steps of random play, summed over agents. Play goes on while only some agents have been rewarded.
_STEPS, _MOST_STEPS = 1200, 6000
_MAX_LENGTH = 500
_FEWEST_EPISODES, _FEWEST_STEPS = 10, 30
# A sum counts as constant if its variance is under this fraction of that of its parts.
_CONSTANT = 0.02
_OPPOSED, _ALLIED = -0.5, 0.9
_SHOWN = 6


def sides_of(task: Task) -> list[list[Any]]:
    """The task's agents, by side. There is one side unless their rewards oppose each other.

    Rewards are opposed if, in a short and seeded random play, the agents' returns have a constant
    sum, or if the rewards of agents in different roles move in opposite directions. Like agents
    who can all gain together, as in a social dilemma or a congestion game, are one side.

    >>> sides_of(Task("classic/tictactoe_v3"))
    [['player_1'], ['player_2']]
    """
    if not 1 < len(task.agents) <= _STEPS // _FEWEST_EPISODES:
        return [list(task.agents)]
    found = task.kept(sides_of, lambda: _find_sides(task))
    return [[task.agents[index] for index in side] for side in found]


def check_one_side(task: Task) -> None:
    """Check that the mean over all agents is meaningful, unless the task names those to score.

    Raises:
        InputError: If no agents are named and their rewards oppose each other.
    """
    if task.scored is not None or len(sides := sides_of(task)) == 1:
        return
    lines = [
        f"  {_listed(side)}: agents={_patterns(side, task.agents)!r}" for side in sides[:_SHOWN]
    ]
    raise InputError(
        "The agents' rewards oppose each other, so their mean does not say who does well. "
        f"Name the side to score with agents=, or give an objective. The {len(sides)} sides are:\n"
        + "\n".join(lines + ["  ..."] * (len(sides) > _SHOWN))
    )


def _find_sides(task: Task) -> list[list[int]]:
    episodes: list[np.ndarray] = []
    with closing(task.make()) as made:
        env = by_agent(shape(made, Reward()))
        for episode in _random_episodes(env, task.agents):
            episodes.append(episode)
            if (steps := sum(one.size for one in episodes)) >= _STEPS:
                varied = np.ptp(np.vstack(episodes), axis=0) > 0
                if varied.all() or not varied.any() or steps >= _MOST_STEPS:
                    break
        spaces = [_spaces(env, agent) for agent in task.agents]
    returns = np.array([episode.sum(axis=0) for episode in episodes])
    if _has_constant_sum(returns):
        return _allies(returns)
    return _opposed_roles(_roles(spaces, returns), episodes)


def _random_episodes(env: Any, agents: list[Any]) -> Iterator[np.ndarray]:
    """Each episode's env rewards, with a row for each step and a column for each agent."""
    spaces = {agent: copy.deepcopy(env.action_space(agent)) for agent in agents}
    for seed, space in enumerate(spaces.values()):
        space.seed(seed)
    for seed in itertools.count():
        actions: dict[Any, Any] = {}
        rewards: dict[Any, list[float]] = {agent: [] for agent in agents}
        for turn in itertools.chain.from_iterable(rounds(env, seed, actions)):
            own = rewards.setdefault(turn.agent, [])
            if len(own) >= _MAX_LENGTH and not turn.over:
                break
            if turn.agent in actions:
                own.append(turn.info["env_reward"])
            elif isinstance(env, AECEnv) and (reward := env.last(observe=False)[1]):
                own.append(reward)  # It came before the agent acted, as when the others fold.
            if not turn.over:
                space = spaces.get(turn.agent) or env.action_space(turn.agent)
                actions[turn.agent] = _random_action(space, turn)
        rows = list(itertools.zip_longest(*map(rewards.__getitem__, agents), fillvalue=0.0))
        yield np.nan_to_num(np.array(rows or [(0.0,) * len(agents)], float), posinf=0, neginf=0)


def _random_action(space: Any, turn: Turn) -> Any:
    for source in (turn.obs, turn.info):
        if isinstance(source, dict) and (mask := source.get("action_mask")) is not None:
            if isinstance(mask, tuple) and np.ndim(mask[0]):
                return space.sample(tuple(np.asarray(part, bool).astype(np.int8) for part in mask))
            if np.shape(mask) == (getattr(space, "n", None),) and not space.shape:
                return space.sample(np.asarray(mask, bool).astype(np.int8))
    return space.sample()


def _spaces(env: Any, agent: Any) -> str:
    """What tells agents of different kinds apart. Not every env declares its observations."""
    declared = getattr(env.unwrapped, "observation_spaces", None) or {}
    return f"{env.action_space(agent)} {getattr(declared.get(agent), 'shape', None)}"


def _has_constant_sum(returns: np.ndarray) -> bool:
    """Whether one agent's gain is the others' loss. An exact sum of 0 shows in a single episode."""
    sums = returns.sum(axis=1)
    if np.abs(sums).max() < 1e-6 * np.abs(returns).max():
        return True
    enough = len(returns) >= _FEWEST_EPISODES
    varied = returns.std(axis=0).max() > 1e-6 * np.abs(returns).max()
    return bool(enough and varied and sums.var() < _CONSTANT * returns.var(axis=0).sum())


def _allies(returns: np.ndarray) -> list[list[int]]:
    """The agents of a constant-sum game, grouped with those who win when they do."""
    gains = returns - returns.mean()
    sides: list[list[int]] = []
    for agent, own in enumerate(gains.T):
        allied = (side for side in sides if _cosine(own, gains[:, side[0]]) > _ALLIED)
        if (side := next(allied, None)) is None:
            sides.append(side := [])
        side.append(agent)
    return sides


def _roles(spaces: list[str], returns: np.ndarray) -> list[list[int]]:
    """The agents by their spaces and, where some clearly gain and some clearly lose, by that."""
    means = returns.mean(axis=0)
    clear = np.abs(means) > 3 * returns.std(axis=0) / np.sqrt(len(returns))
    split = len(returns) >= _FEWEST_EPISODES and len(set(np.sign(means[clear]))) > 1
    roles = defaultdict(list)
    for agent, kind in enumerate(spaces):
        roles[kind, split and means[agent] > 0].append(agent)
    return list(roles.values())


def _opposed_roles(roles: list[list[int]], episodes: list[np.ndarray]) -> list[list[int]]:
    """The roles, merged where they have the same opponents.

    Changes from step to step are compared, since a slow drift in the rewards would mislead.
    """
    changes = np.vstack([np.diff(one, axis=0) if len(one) > 1 else one for one in episodes])
    series = [(changes - changes.mean(axis=0))[:, role].mean(axis=1) for role in roles]
    sides: dict[tuple[bool, ...], list[int]] = defaultdict(list)
    for role, own in zip(roles, series, strict=True):
        opponents = (len(own) >= _FEWEST_STEPS and _cosine(own, one) < _OPPOSED for one in series)
        sides[tuple(opponents)] += role
    return sorted(map(sorted, sides.values()))


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1.0))


def _listed(side: list[Any]) -> str:
    return ", ".join(map(str, side[:_SHOWN])) + ", ..." * (len(side) > _SHOWN)


def _patterns(side: list[Any], agents: list[Any]) -> list[Any]:
    """One pattern that matches just this side if there is one, or else the agents themselves."""
    prefix = os.path.commonprefix(list(map(str, side)))  # noqa: RUF071 (names, not paths)
    matched = [agent for agent in agents if str(agent).startswith(prefix)]
    return [f"{glob.escape(prefix)}*"] if len(side) > 1 and matched == side else side
