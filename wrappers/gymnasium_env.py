"""Shaping for Gymnasium envs, with one reward or a list of them."""

from itertools import takewhile
from typing import Any

import gymnasium as gym
import numpy as np

from reward_kernels.core.errors import InputError, TermError
from reward_kernels.rewards.peers import JointRewards
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.computer import InfoDict, RewardComputer
from reward_kernels.wrappers.foreign import is_frame_skip
from reward_kernels.wrappers.hindsight import check_adds_terms, has_goals
from reward_kernels.wrappers.info_keys import InfoForm, is_ours
from reward_kernels.wrappers.layering import get_attribute, layers
from reward_kernels.wrappers.stack import Shaped
from reward_kernels.wrappers.views import agent_count, declares_list, each, own_info


class ShapedEnv(Shaped, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Applies a reward to a Gymnasium env.

    An env with a list of rewards, such as lbforaging, is shaped for each of its agents 0 to n − 1,
    and the two info keys are then lists.

    Args:
        env: The env to wrap.
        reward: The terms to add.
        gamma: The learner's discount factor. It is required if the reward has a potential.
        info: ``"nested"`` or ``"flat"``: the form of the info keys, as in `shape`.

    Raises:
        InputError: If an argument does not fit the env or the wrappers already around it.

    Examples:
        >>> from reward_kernels import Constant, Feature
        >>> env = ShapedEnv(gym.make("CartPole-v1"), Reward({"alive": Feature(Constant())}))
        >>> _ = env.reset(seed=0)
        >>> env.step(0)[1]
        2.0
    """

    _interface = gym.Env

    def __init__(
        self, env: gym.Env, reward: Reward, *, gamma: float | None = None, info: InfoForm = "nested"
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, reward=reward, gamma=gamma, info=info)
        gym.Wrapper.__init__(self, env)
        agents = list(range(agent_count(env)))
        self._adopt(env, reward, gamma, agents, info)
        # Tuple spaces may mean several agents or one. Unless the env or the reward says which,
        # both cases are tracked until the first step's reward settles it.
        several = declares_list(env) or bool(self.shaping.per_agent)
        self._alone = None if several else self._computer(None, None, env)
        self._team = [self._computer(agent, agent, env) for agent in agents]
        self._failures: dict[bool, TermError] = {}
        self._ended: set[int] = set()
        self._autoresets = [x for x in layers(env) if isinstance(x, gym.wrappers.Autoreset)]
        self._outer_limits: list[Any] = []
        self._usual = False
        if get_attribute(env, "compute_reward", None) and has_goals(env.observation_space):
            self.compute_reward = self._compute_reward

    def reset(
        self, *, seed: int | None = None, options: InfoDict | None = None
    ) -> tuple[Any, InfoDict]:
        self._look_outside()
        obs, info = self.env.reset(seed=seed, options=options)
        self._begin_episode(obs, info)
        if self._flat_names and not self._alone:
            return obs, _gathered([self._report_reset(info) for _ in self._team])
        return obs, self._report_reset(info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, InfoDict]:
        if not self._usual:
            return self._step_in_full(action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        shaped, info = self._alone.step(action, reward, obs, terminated, truncated, info)  # type: ignore[union-attr]
        return obs, shaped, terminated, truncated, info

    def _step_in_full(self, action: Any) -> tuple[Any, Any, bool, bool, InfoDict]:
        """A step with several agents, a flat info, or wrappers that change steps or their ends."""
        if any(layer.autoreset for layer in self._autoresets):
            return self._autoreset(action)
        for computer in self._computers.values():
            self._begin_step(computer)
        obs, reward, terminated, truncated, info = self.env.step(action)
        cut_off = truncated
        if any(x._elapsed_steps + 1 >= x._max_episode_steps for x in self._outer_limits):
            cut_off = True
        if self._team and self._is_list(reward):
            shaped, info = self._step_team(action, reward, obs, terminated, cut_off, info)
        else:
            alone: Any = self._alone
            shaped, info = alone.step(action, reward, obs, terminated, cut_off, info)
            info = self._report(alone, info)
            self._choose_step()
        return obs, shaped, terminated, truncated, info

    def _choose_step(self) -> None:
        self._usual = self._direct and not (self._team or self._autoresets or self._outer_limits)

    def _autoreset(self, action: Any) -> tuple[Any, Any, bool, bool, InfoDict]:
        """The step in which an `Autoreset` below only resets the env, with no transition."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._alone:
            shaped, reported = self._alone.carry(reward, info)
            reported = self._report(self._alone, reported)
        else:
            self._ended = set(range(len(self._team)))
            shaped, reported = self._step_team(
                action, each(reward, len(self._team)), obs, False, False, info
            )
        self._begin_episode(obs, info)
        return obs, shaped, terminated, truncated, reported

    def _fit(self, outside: list[Any]) -> None:
        super()._fit(outside)
        # A limit beyond a frame skip counts other steps than this wrapper's.
        nearest = takewhile(lambda layer: not is_frame_skip(layer), outside)
        self._outer_limits = [x for x in nearest if isinstance(x, gym.wrappers.TimeLimit)]

    def _compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        check_adds_terms(self, info)
        return get_attribute(self.env, "compute_reward")(achieved_goal, desired_goal, info)

    def _begin_episode(self, obs: Any, info: InfoDict) -> None:
        self._failures, self._ended = {}, set()
        if self._alone:
            self._open(False, [(self._alone, obs)], info)
        if self._team:
            self._open(True, list(zip(self._team, obs, strict=True)), info)
        self._choose_step()

    def _open(self, listed: bool, starts: list[tuple[RewardComputer, Any]], info: InfoDict) -> None:
        try:
            for computer, obs in starts:
                computer.begin(obs, info)
        except TermError as error:
            if not (self._alone and self._team) or self._failures:
                raise
            self._failures[listed] = error

    def _is_list(self, reward: Any) -> bool:
        """Whether `reward` is a list. The first reward decides if there are several agents."""
        listed = isinstance(reward, list | tuple) or np.ndim(reward) > 0
        if listed in self._failures:
            raise self._failures[listed]
        if not listed and self._alone:
            self._team = []
        elif listed and len(reward) == len(self._team):
            self._alone = None
        else:
            count = len(self._team)
            raise InputError(f"The env returned {reward!r}, but its {count} agents need a list.")
        return listed

    def _step_team(
        self, action: Any, rewards: Any, obs: Any, terminated: Any, truncated: Any, info: InfoDict
    ) -> tuple[Any, InfoDict]:
        actions = dict(enumerate(action))
        terminated, truncated = each(terminated, len(rewards)), each(truncated, len(rewards))
        shaped, reported, joint = [], [], None
        if self._shows_rewards:
            own_rewards = info.get("env_reward", rewards) if self._stacked else rewards
            playing = [i for i in range(len(rewards)) if i not in self._ended]
            joint = JointRewards(playing, [own_rewards[i] for i in playing])
        for i, computer in enumerate(self._team):
            own = own_info(info, i) if self._stacked else info
            if i in self._ended:
                amount, own = computer.carry(rewards[i], own)
            else:
                amount, own = computer.step(
                    actions[i], rewards[i], obs[i], terminated[i], truncated[i], own, actions,
                    joint,
                )  # fmt: skip
            if terminated[i] or truncated[i]:
                self._ended.add(i)
            shaped.append(amount)
            reported.append(self._report(computer, own))
        like: Any = np.array if isinstance(rewards, np.ndarray) else type(rewards)
        return like(shaped), _gathered(reported)


def _gathered(infos: list[InfoDict]) -> InfoDict:
    """One info from each agent's, with a list under each shaping key."""
    shared = infos[0].items()
    return {key: [own[key] for own in infos] if is_ours(key) else value for key, value in shared}
