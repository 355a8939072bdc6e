"""The sides of a multi-agent task, and what follows from scoring only one of them."""

import glob
import os
from typing import Any

from reward_kernels.core.errors import InputError
from reward_kernels.interaction.opposition import find_sides
from reward_kernels.interaction.task import Task
from reward_kernels.rewards.reward import Reward

_MOST_AGENTS, _SHOWN = 120, 6


def sides_of(task: Task) -> list[list[Any]]:
    """The task's agents, by side. There is one side unless their rewards oppose each other.

    Rewards are opposed if, in a short and seeded random play, the agents' returns have a constant
    sum, with or without the costs of their moves, or if the rewards of agents in different roles
    move in opposite directions. Like agents who can all gain together, as in a social dilemma or a
    congestion game, are one side, and so is a crowd of more than 120.

    >>> sides_of(Task("classic/tictactoe_v3"))
    [['player_1'], ['player_2']]
    """
    if not 1 < len(task.agents) <= _MOST_AGENTS:
        return [list(task.agents)]
    found = task.kept(sides_of, lambda: find_sides(task))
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


def opposed_to(task: Task) -> list[Any]:
    """The agents of the sides on which no agent is scored.

    >>> opposed_to(Task("classic/tictactoe_v3", ["player_1"]))
    ['player_2']
    """
    if task.scored is None or len(task.scored) == len(task.agents):
        return []
    return [agent for side in sides_of(task) if task.scored.isdisjoint(side) for agent in side]


def for_scored(reward: Reward, task: Task) -> Reward:
    """`reward` for the scored agents. The others get the env's own, unless `per_agent` names them.

    >>> for_scored(Reward(env_weight=2), Task("classic/tictactoe_v3", ["player_1"]))
    Reward(env_weight=2, per_agent={'player_2': Reward()})
    """
    if task.scored is None or (not reward.terms and reward.env_weight == 1):
        return reward
    ungrouped = [agent for agent in task.agents if reward.for_agent(agent) is reward]
    if not (others := [agent for agent in ungrouped if agent not in task.scored]):
        return reward
    group = _group(others, task.agents)
    own = _group([agent for agent in ungrouped if agent in task.scored], task.agents)
    if len(others) > _MOST_AGENTS and 0 < len(own) < len(group):  # Long lists are slow to match.
        return Reward(per_agent={**reward.per_agent, own: reward.replace(per_agent={})})
    return reward.replace(per_agent={**reward.per_agent, group: Reward()})


def _group(side: list[Any], agents: list[Any]) -> str:
    """The key of `per_agent` for just these agents."""
    patterns = _patterns(side, agents)
    return "|".join(glob.escape(str(one)) for one in side) if patterns is side else patterns[0]


def _listed(side: list[Any]) -> str:
    return ", ".join(map(str, side[:_SHOWN])) + ", ..." * (len(side) > _SHOWN)


def _patterns(side: list[Any], agents: list[Any]) -> list[Any]:
    """One pattern that matches just this side if there is one, or else the agents themselves."""
    prefix = os.path.commonprefix(list(map(str, side)))  # noqa: RUF071 (names, not paths)
    matched = [agent for agent in agents if str(agent).startswith(prefix)]
    return [f"{glob.escape(prefix)}*"] if len(side) > 1 and matched == side else side
