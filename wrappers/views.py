"""Gymnasium envs seen agent by agent: those with one agent, and those with a list of rewards."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from reward_kernels.core.errors import InputError
from reward_kernels.wrappers.computer import ByAgent, InfoDict
from reward_kernels.wrappers.info_keys import is_ours
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.stack import shaped_layers


def as_parallel(env: Any) -> ParallelEnv:
    """`env` as a PettingZoo Parallel env, which it may be already.

    A Gymnasium env has the one agent None or, if its reward is a list, the agents 0 to n − 1.

    Examples:
        >>> env = as_parallel(gym.make("CliffWalking-v1"))
        >>> env.reset(seed=0)[0], env.step({None: 0})[1]
        ({None: 36}, {None: -1})
    """
    if isinstance(env, ParallelEnv):
        return env
    if isinstance(env, gym.Env):
        return _ListView(env) if returns_list(env) else _SingleView(env)
    raise InputError(f"Expected a Gymnasium env or a PettingZoo Parallel env, got {env!r}.")


def by_agent(env: Any) -> Any:
    """`env` with one of PettingZoo's interfaces: AEC if it has that, and else `as_parallel`."""
    return env if isinstance(env, AECEnv) else as_parallel(env)


def agent_count(env: gym.Env) -> int:
    """How many agents the spaces allow for: the length of both, if both are tuples, or else 0."""
    observations, actions = (getattr(env, f"{of}_space", None) for of in ("observation", "action"))
    if isinstance(observations, gym.spaces.Tuple) and isinstance(actions, gym.spaces.Tuple):
        return len(actions) if len(actions) == len(observations) else 0
    return 0


def declares_list(env: gym.Env) -> bool:
    """Whether `env` declares an agent for each part of its spaces, with an `n_agents`."""
    count = agent_count(env)
    return count > 0 and any(getattr(layer, "n_agents", None) == count for layer in layers(env))


def returns_list(env: gym.Env) -> bool:
    """Whether `env` returns a list of rewards. Where only a step can tell, this takes one."""
    if not agent_count(env):
        return False
    if declares_list(env):
        return True
    bare: Any = ours[-1].env if (ours := shaped_layers(env)) else env  # type: ignore[attr-defined]
    actions = copy.deepcopy(bare.action_space)
    actions.seed(0)
    bare.reset()
    return np.ndim(bare.step(actions.sample())[1]) > 0


def playing_on(env: Any, observations: ByAgent, *ends: ByAgent) -> list[Any]:
    """The agents of a Parallel env that act next. Some envs go on listing those that ended."""
    ended = {agent for flags in ends for agent, flag in flags.items() if flag}
    return [agent for agent in env.agents if agent in observations and agent not in ended]


def each(flag: Any, count: int) -> Any:
    """One flag for each agent, where an env may give one for all."""
    return flag if type(flag) is not bool and np.ndim(flag) else [flag] * count


def own_info(info: InfoDict, agent: int) -> InfoDict:
    """The info that a shaped env's agents share, with the shaping keys narrowed to one of them."""
    return {key: value[agent] if is_ours(key) else value for key, value in info.items()}


class _View(ParallelEnv):
    def __init__(self, env: Any, agents: list[Any]) -> None:
        self.env = env
        self.possible_agents = agents
        self.agents: list[Any] = []
        self.metadata = env.metadata
        self.render_mode = env.render_mode

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class _SingleView(_View):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env, [None])

    def observation_space(self, agent: None) -> gym.Space:
        return self.env.observation_space

    def action_space(self, agent: None) -> gym.Space:
        return self.env.action_space

    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> tuple[Any, Any]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.agents = [None]
        return {None: obs}, {None: info}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        obs, reward, terminated, truncated, info = self.env.step(actions[None])
        if terminated or truncated:
            self.agents = []
        return {None: obs}, {None: reward}, {None: terminated}, {None: truncated}, {None: info}


class _ListView(_View):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env, list(range(agent_count(env))))
        # The env takes an action for every agent, so one that has ended repeats its last.
        self._latest: ByAgent = {}
        self._shaped = bool(shaped_layers(env))

    def observation_space(self, agent: int) -> gym.Space:
        return self.env.observation_space[agent]

    def action_space(self, agent: int) -> gym.Space:
        return self.env.action_space[agent]

    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> tuple[Any, Any]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.agents = self.possible_agents[:]
        return dict(enumerate(obs)), dict.fromkeys(self.agents, info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        self._latest.update(actions)
        joint = tuple([self._latest[agent] for agent in self.possible_agents])
        obs, rewards, terminated, truncated, info = self.env.step(joint)
        terminated, truncated = each(terminated, len(joint)), each(truncated, len(joint))
        acted = self.agents
        self.agents = [agent for agent in acted if not (terminated[agent] or truncated[agent])]
        return (
            {agent: obs[agent] for agent in acted},
            {agent: rewards[agent] for agent in acted},
            {agent: terminated[agent] for agent in acted},
            {agent: truncated[agent] for agent in acted},
            {agent: own_info(info, agent) if self._shaped else info for agent in acted},
        )
