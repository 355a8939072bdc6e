"""Which agents' rewards oppose each other, judged from a short and seeded random play."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from reward_kernels.interaction.playing import rounds
from reward_kernels.interaction.random_policy import RandomPolicy
from reward_kernels.interaction.task import Task
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent

# Steps of random play, summed over agents.
_FEWEST_SHARED_STEPS, _STEPS, _MOST_STEPS = 200, 1200, 6000
_FEWEST_EPISODES, _FEWEST_STEPS = 10, 30
# A sum counts as constant if its variance is under this fraction of that of its parts.
_CONSTANT = 0.02
_OPPOSED, _ALLIED = -0.5, 0.9
_MOST_RIVALS, _STANDARD_ERRORS = 16, 4


def find_sides(task: Task) -> list[list[int]]:
    """The task's agents, as indices, by side."""
    episodes: list[np.ndarray] = []
    counts: list[list[int]] = []
    shapes: dict[Any, Any] = {}
    with closing(task.make()) as made:
        env = by_agent(shape(made, Reward()))
        for played in _random_episodes(env, task.agents, shapes):
            rows = list(itertools.zip_longest(*played, fillvalue=0.0)) or [(0.0,) * len(played)]
            episodes.append(np.nan_to_num(np.array(rows, float), posinf=0, neginf=0))
            counts.append(list(map(len, played)))
            if _is_enough(np.vstack(episodes)):
                break
        kinds = [(str(env.action_space(agent)), shapes.get(agent)) for agent in task.agents]
    returns = np.array([episode.sum(axis=0) for episode in episodes])
    moves = np.array(counts)
    for gains in returns, _outcomes(episodes, moves):
        if _has_constant_sum(gains):
            return _allies(gains - gains.mean())
        if _has_strict_rivals(gains):
            return _allies(gains - gains.mean(axis=0))
    if _has_constant_sum(gains := _before_costs(returns, moves)):
        return _allies(gains - gains.mean())
    return _opposed_roles(_roles(kinds, returns), episodes)


def _outcomes(episodes: list[np.ndarray], moves: np.ndarray) -> np.ndarray:
    """Each agent's win (1) or loss (−1) in each episode, where all earlier rewards are costs.

    In any other game, it is all zeros.
    """
    lasts, earlier = np.zeros(moves.shape), [0.0]
    for (episode, agent), count in np.ndenumerate(moves):
        *costs, lasts[episode, agent] = episodes[episode][: max(count, 1), agent]
        earlier += costs
    if max(earlier) > 0 or min(earlier) == 0:
        return np.zeros(moves.shape)
    return (lasts > 0) * 1.0 - (lasts < min(earlier) * (1 + 1e-6))


def _before_costs(returns: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The returns without the one cost per move that best explains their sum."""
    spread = moves.sum(axis=1) - moves.sum(axis=1).mean()
    if len(returns) < _FEWEST_EPISODES or not spread.any():
        return returns
    per_move = min(spread @ returns.sum(axis=1) / (spread @ spread), 0)
    return (returns - per_move * moves).round(5)


def _is_enough(rewards: np.ndarray) -> bool:
    """Whether to stop: soon if all share one reward, and late if only some have had any."""
    varied = np.ptp(rewards, axis=0) > 0
    if varied.all() and not np.ptp(rewards, axis=1).any():
        return rewards.size >= _FEWEST_SHARED_STEPS
    return rewards.size >= (_MOST_STEPS if varied.any() and not varied.all() else _STEPS)


def _random_episodes(
    env: Any, agents: list[Any], shapes: dict[Any, Any]
) -> Iterator[list[list[float]]]:
    """For each episode and agent, the env's reward for each of its moves.

    Args:
        shapes: Is filled with the shape of each agent's observations.
    """
    policy = RandomPolicy(env)
    longest = max(_STEPS // len(agents), _FEWEST_STEPS)
    for seed in itertools.count():
        actions: dict[Any, Any] = {}
        rewards: dict[Any, list[float]] = {agent: [] for agent in agents}
        for turn in itertools.chain.from_iterable(rounds(env, seed, actions)):
            own = rewards.get(turn.agent, [])
            if len(own) >= longest and not turn.over:
                break
            if turn.agent in actions:
                own.append(turn.info["env_reward"])
            elif isinstance(env, AECEnv) and (reward := env.last(observe=False)[1]):
                own.append(reward)  # It came before the agent acted, as when the others fold.
            if not turn.over:
                shapes[turn.agent] = getattr(turn.obs, "shape", None)
                actions[turn.agent] = policy(turn.obs, turn.info, turn.agent)
        yield list(rewards.values())


def _has_constant_sum(returns: np.ndarray) -> bool:
    """Whether one agent's gain is the others' loss. An exact sum of 0 shows in a single episode."""
    sums = returns.sum(axis=1)
    if np.abs(sums).max() < 1e-6 * np.abs(returns).max():
        return True
    enough = len(returns) >= _FEWEST_EPISODES
    varied = returns.std(axis=0).max() > 1e-6 * np.abs(returns).max()
    return bool(enough and varied and sums.var() < _CONSTANT * returns.var(axis=0).sum())


def _has_strict_rivals(returns: np.ndarray) -> bool:
    """Whether two agents' returns clearly oppose each other, with no outcome better for both.

    That covers a win, a draw and a loss. In a social dilemma both can gain, and agents that only
    bear costs share a resource.
    """
    gains = returns - returns.mean(axis=0)
    for pair in itertools.combinations(range(min(returns.shape[1], _MOST_RIVALS)), 2):
        if _cosine(*gains.T[list(pair)]) * np.sqrt(len(returns)) < -_STANDARD_ERRORS:
            outcomes = np.unique(returns[:, pair].round(9), axis=0)
            if outcomes.max() > 0 and not (outcomes[:, None] > outcomes).all(axis=2).any():
                return True
    return False


def _allies(gains: np.ndarray) -> list[list[int]]:
    """The agents, grouped with those who gain when they do."""
    sides: list[list[int]] = []
    for agent, own in enumerate(gains.T):
        allied = (side for side in sides if _cosine(own, gains[:, side[0]]) > _ALLIED)
        if (side := next(allied, None)) is None:
            sides.append(side := [])
        side.append(agent)
    return sides


def _roles(kinds: list[Any], returns: np.ndarray) -> list[list[int]]:
    """The agents by their spaces and, where some clearly gain and some clearly lose, by that."""
    means = returns.mean(axis=0)
    clear = np.abs(means) > 3 * returns.std(axis=0) / np.sqrt(len(returns))
    split = len(returns) >= _FEWEST_EPISODES and len(set(np.sign(means[clear]))) > 1
    roles = defaultdict(list)
    for agent, kind in enumerate(kinds):
        roles[kind, split and means[agent] > 0].append(agent)
    return list(roles.values())


def _opposed_roles(roles: list[list[int]], episodes: list[np.ndarray]) -> list[list[int]]:
    """The roles, merged where they have the same opponents.

    Opponents' rewards change in opposite directions from step to step; the rewards themselves may
    drift apart by chance. Roles that both only bear costs, or both only gain, share a resource.
    """
    rewards = np.vstack(episodes)
    changes = np.vstack([np.diff(one, axis=0) if len(one) > 1 else one for one in episodes])
    changes -= changes.mean(axis=0)

    def opposed(first: list[int], second: list[int]) -> bool:
        both = rewards[:, first + second]
        cosine = _cosine(changes[:, first].sum(axis=1), changes[:, second].sum(axis=1))
        return len(changes) >= _FEWEST_STEPS and both.min() < 0 < both.max() and cosine < _OPPOSED

    sides: dict[tuple[bool, ...], list[int]] = defaultdict(list)
    for role in roles:
        sides[tuple(opposed(role, other) for other in roles)] += role
    return sorted(map(sorted, sides.values()))


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1.0))
