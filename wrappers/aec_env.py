"""Shaping for PettingZoo AEC envs."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils import BaseWrapper

from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.steps import TurnActions, snapshot
from reward_kernels.wrappers.computer import (
    TIME_LIMIT,
    ByAgent,
    InfoDict,
    RewardComputer,
    with_time_limit,
)
from reward_kernels.wrappers.info_keys import InfoForm
from reward_kernels.wrappers.layering import forwarded, layers
from reward_kernels.wrappers.stack import Shaped
from reward_kernels.wrappers.turn_rewards import RewardLog


@dataclass(slots=True)
class _AgentStatus:
    """The state of one agent's current turn.

    Attributes:
        terms: The terms of its transition, from when they are computed until it acts again.
        round: Every agent's action in the round of its latest move.
        playing: Whether its episode has begun and not ended.
        moved: Whether it has acted, and that transition has no reward yet.
        counted: The env's reward since it acted, as last reported.
        informed: Whether the env's info for it was non-empty when last reported.
    """

    computer: RewardComputer
    playing: bool = False
    moved: bool = False
    counted: Any = None
    informed: bool = False
    terms: dict[str, float] = field(default_factory=dict)
    round: ByAgent = field(default_factory=dict)


class ShapedAECEnv(Shaped, BaseWrapper):
    """Applies a reward to a PettingZoo AEC env.

    A transition runs from an agent's turn to its next, and is shaped once: when the agent is next
    selected, or terminates. The env's own reward is passed on as it accrues.

    `aec_to_parallel` shows all agents their observations when a cycle starts, and they act on
    those. So if an env ``is_parallelizable``, and its agents are observed out of turn straight
    after a reset, that episode's transitions run from one cycle's start to the next.

    Args:
        env: The env to wrap.
        reward: The terms to add.
        gamma: The learner's discount factor. It is required if the reward has a potential.
        info: ``"nested"`` or ``"flat"``: the form of the info keys, as in `shape`.

    Raises:
        InputError: If an argument does not fit the env or the wrappers already around it.

    Examples:
        >>> import pettingzoo
        >>> from reward_kernels import Constant, Feature
        >>> game = pettingzoo.make("aec", "classic/tictactoe_v3")
        >>> env = ShapedAECEnv(game, Reward({"move": Feature(Constant(), weight=-0.1)}))
        >>> env.reset(seed=0)
        >>> env.step(4), env.step(0)
        (None, None)
        >>> env.agent_selection, env.last()[1]
        ('player_1', -0.1)
    """

    _interface = AECEnv

    agents = forwarded("agents")
    agent_selection = forwarded("agent_selection")
    terminations = forwarded("terminations")
    truncations = forwarded("truncations")

    def __init__(
        self, env: AECEnv, reward: Reward, *, gamma: float | None = None, info: InfoForm = "nested"
    ) -> None:
        BaseWrapper.__init__(self, env)
        self._adopt(env, reward, gamma, getattr(env, "possible_agents", None), info)
        below = list(takewhile(lambda layer: isinstance(layer, AECEnv), layers(env)))
        # SuperSuit's stateful wrappers, such as its frame stack, show only the selected agent a
        # fresh observation, so no other can get its reward yet.
        self._sees_all = not any("modifiers" in vars(layer) for layer in below)
        metadata = getattr(env, "metadata", {})
        self._simultaneous = metadata.get("is_parallelizable", False)
        self._in_cycles = self._sees_all and self._simultaneous
        self._core = below[-1]
        self._flags: Any = None
        self._shown: ByAgent = {}
        self._undecided = False

    @property
    def rewards(self) -> ByAgent:
        """Each agent's reward in the latest step."""
        self._catch_up()
        return self._rewards

    @property
    def _cumulative_rewards(self) -> ByAgent:
        self._catch_up()
        return self._cumulative

    @property
    def infos(self) -> ByAgent:
        """Each agent's info, with the env's reward and the terms since it last acted."""
        self._catch_up()
        return self._infos

    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> None:
        self._look_outside()
        self.env.reset(seed=seed, options=options)
        self._statuses: dict[Hashable, _AgentStatus] = {}
        self._latest: ByAgent = {}
        self._round: ByAgent = {}
        self._cumulative: ByAgent = {}
        self._infos: ByAgent = {}
        self._rewards: ByAgent = {}
        self._any_reward, self._shown = False, {}
        self._as_parallel, self._undecided = False, self._in_cycles
        self._selected = self.env.agent_selection
        self._log = RewardLog(self.env, self._stacked) if self._shows_rewards else None
        self._update_all()

    def observe(self, agent: Hashable) -> Any:
        """Returns an agent's observation.

        The first call after a step returns the observation that the terms saw, because an env with
        noisy observations would draw a different one.

        Args:
            agent: The agent's name.

        Returns:
            The observation.
        """
        if self._undecided and agent != self._selected:
            self._as_parallel, self._undecided = True, False
            self._update_all()
        return self._shown.pop(agent) if agent in self._shown else self.env.observe(agent)

    def step(self, action: Any) -> None:
        self._catch_up()
        if not self._direct and (status := self._statuses.get(self._selected)):
            self._begin_step(status.computer)
        self.env.step(action)
        self._stepped(action)

    def _catch_up(self) -> None:
        """Handles a move that bypassed this wrapper, as `TerminateIllegalWrapper`'s moves do."""
        flags = self._flags
        if flags is not None and (self._core.terminations is not flags or len(flags) != self._size):
            self._stepped(None)

    def _stepped(self, action: Any) -> None:
        actor, self._shown, self._undecided = self._selected, {}, False
        if status := self._statuses.get(actor):
            status.moved, status.counted, status.terms = status.playing, None, {}
            self._cumulative[actor] = 0.0
            if self._log:
                self._log.record(actor, status.playing)
            if status.playing:
                current = self._round
                if status.round is current:  # An agent that moves again begins the next round.
                    self._round = current = current.copy()
                status.round = current
                self._latest[actor] = current[actor] = snapshot(action)
        self._selected = selected = self.env.agent_selection
        waiting = self._yet_to_move
        waiting.discard(actor)
        if not (selected in waiting and status and status.moved) or self._has_ended(selected):
            self._update_all()
            return
        # In the middle of a cycle only the next agent is looked at, so a cycle costs O(agents).
        if self._any_reward:
            self._rewards, self._any_reward = dict.fromkeys(self._rewards, 0.0), False
        self._update([selected], due=False)

    def _look(self, agent: Hashable) -> Any:
        obs = self.env.observe(agent)
        self._shown[agent] = snapshot(obs)
        return obs

    def _has_ended(self, agent: Hashable) -> bool:
        return self.env.terminations.get(agent, True) or self.env.truncations[agent]

    def _update_all(self) -> None:
        agents = self.env.agents
        self._rewards = rewards = dict.fromkeys(agents, 0.0)
        self._any_reward = False
        if self._statuses.keys() != rewards.keys():
            self._statuses = {
                agent: self._statuses.get(agent)
                or _AgentStatus(self._computer(agent, agent, self.env))
                for agent in agents
            }
            self._cumulative = {agent: self._cumulative.get(agent, 0.0) for agent in agents}
            self._infos = {agent: self._infos.get(agent) for agent in agents}
        self._yet_to_move = set(agents if self._in_cycles else ())
        self._update(agents, due=self._as_parallel)

    def _update(self, agents: Iterable[Hashable], due: bool) -> None:
        """Updates these agents' rewards and infos. If `due`, each is treated as selected."""
        env, selected, cumulative, statuses = (
            self.env,
            self._selected,
            self._cumulative,
            self._statuses,
        )
        self._flags = flags = self._core.terminations
        self._size = len(flags)
        received, infos = env._cumulative_rewards, env.infos
        terminations, truncations = env.terminations, env.truncations
        for agent in agents:
            status, reward, info = statuses[agent], received.get(agent, 0), infos.get(agent)
            terminated, truncated = terminations[agent], truncations[agent]
            ended, its_turn = terminated or truncated, due or agent == selected
            if not (its_turn or ended or info or status.informed or reward != status.counted):
                continue
            status.informed, info = bool(info), info or {}
            earlier = status.terms
            # At a time limit Φ is kept, and must be that of what the agent is shown at its turn.
            closes = (its_turn and (status.moved or ended)) or (terminated and self._sees_all)
            if status.playing and closes:
                actions = status.round
                if status.computer.reads_transitions and not self._simultaneous:
                    actions = TurnActions(self._latest)
                    actions.round = status.round
                own = info.get("env_reward", reward) if self._stacked else reward
                shaped, reported = status.computer.step(
                    actions.get(agent), reward, self._look(agent),
                    terminated, truncated, info, actions,
                    self._log and self._log.since_move(agent, own),
                )  # fmt: skip
                status.playing, status.moved = not ended, False
                status.terms = reported["reward_terms"]
                changed = True
            else:
                shaped, reported = status.computer.carry(reward, info)
                changed = reward != status.counted
                if its_turn and not (ended or status.playing):
                    status.computer.begin(self._look(agent), info)
                    status.playing = True
            for name, _ in status.computer.payers if earlier else ():
                reported["reward_terms"][name] += earlier[name]
                shaped += earlier[name]
            if ended:
                reported[TIME_LIMIT] = not terminated
            if not self._direct:
                reported = self._report(status.computer, reported)
                reported = with_time_limit(reported) if self._flat_names else reported
            self._infos[agent], status.counted = reported, reward
            if changed and shaped != cumulative[agent]:
                self._rewards[agent] = amount = shaped - cumulative[agent]
                cumulative[agent] += amount
                self._any_reward = True
