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
    Info,
    RewardComputer,
    with_time_limit,
)
from reward_kernels.wrappers.info_keys import InfoForm
from reward_kernels.wrappers.layering import forwarded, layers
from reward_kernels.wrappers.stack import Shaped


@dataclass(slots=True)
class _Seat:
    """Where an agent stands in its turn.

    Attributes:
        playing: Its episode has begun and not ended.
        moved: It has acted, and that transition is not yet paid.
        counted: The env's reward since it acted, as last passed on.
        informed: The env's info for it was not empty, when last passed on.
        settled: The terms of its transition, from their payment until it acts again.
        round: Every agent's action in the round of its latest move.
    """

    account: RewardComputer
    playing: bool = False
    moved: bool = False
    counted: Any = None
    informed: bool = False
    settled: dict[str, float] = field(default_factory=dict)
    round: ByAgent = field(default_factory=dict)


class ShapedAECEnv(Shaped, BaseWrapper):
    """Pays `reward` in a PettingZoo AEC env. See `shape`.

    A transition runs from an agent's turn to its next, and is paid once: when the agent is next
    selected, or terminates. The env's own share is passed on as it accrues.

    `aec_to_parallel` shows all agents their observations when a cycle starts, and they act on
    those. So if an env ``is_parallelizable``, and its agents are observed out of turn straight
    after a reset, that episode's transitions run from one cycle's start to the next.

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
        # fresh observation, so no other can be paid yet.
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
        """What the latest step paid each agent."""
        self._catch_up()
        return self._rewards

    @property
    def _cumulative_rewards(self) -> ByAgent:
        self._catch_up()
        return self._owed

    @property
    def infos(self) -> ByAgent:
        """Each agent's info, whose two keys explain its reward since it last acted."""
        self._catch_up()
        return self._infos

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        self._look_outside()
        self.env.reset(seed=seed, options=options)
        self._seats: dict[Hashable, _Seat] = {}
        self._latest: ByAgent = {}
        self._round: ByAgent = {}
        self._owed: ByAgent = {}
        self._infos: ByAgent = {}
        self._rewards: ByAgent = {}
        self._paid_any, self._shown = False, {}
        self._as_parallel, self._undecided = False, self._in_cycles
        self._selected = self.env.agent_selection
        self._update_all()

    def observe(self, agent: Hashable) -> Any:
        """First the observation that the terms saw, since a noisy env would draw another."""
        if self._undecided and agent != self._selected:
            self._as_parallel, self._undecided = True, False
            self._update_all()
        return self._shown.pop(agent) if agent in self._shown else self.env.observe(agent)

    def step(self, action: Any) -> None:
        self._catch_up()
        if not self._direct and (seat := self._seats.get(self._selected)):
            self._begin_step(seat.account)
        self.env.step(action)
        self._stepped(action)

    def _catch_up(self) -> None:
        """Account for a move that passed this wrapper by, as `TerminateIllegalWrapper`'s do."""
        flags = self._flags
        if flags is not None and (self._core.terminations is not flags or len(flags) != self._size):
            self._stepped(None)

    def _stepped(self, action: Any) -> None:
        actor, self._shown, self._undecided = self._selected, {}, False
        if seat := self._seats.get(actor):
            seat.moved, seat.counted, seat.settled = seat.playing, None, {}
            self._owed[actor] = 0.0
            if seat.playing:
                current = self._round
                if seat.round is current:  # An agent that moves again begins the next round.
                    self._round = current = current.copy()
                seat.round = current
                self._latest[actor] = current[actor] = snapshot(action)
        self._selected = selected = self.env.agent_selection
        waiting = self._yet_to_move
        waiting.discard(actor)
        if not (selected in waiting and seat and seat.moved) or self._has_ended(selected):
            self._update_all()
            return
        # In the middle of a cycle only the next agent is looked at, so a cycle costs O(agents).
        if self._paid_any:
            self._rewards, self._paid_any = dict.fromkeys(self._rewards, 0.0), False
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
        self._paid_any = False
        if self._seats.keys() != rewards.keys():
            self._seats = {
                agent: self._seats.get(agent) or _Seat(self._computer(agent, agent, self.env))
                for agent in agents
            }
            self._owed = {agent: self._owed.get(agent, 0.0) for agent in agents}
            self._infos = {agent: self._infos.get(agent) for agent in agents}
        self._yet_to_move = set(agents if self._in_cycles else ())
        self._update(agents, due=self._as_parallel)

    def _update(self, agents: Iterable[Hashable], due: bool) -> None:
        """Bring these agents' rewards and infos up to date; if `due`, as if each were selected."""
        env, selected, owed, seats = self.env, self._selected, self._owed, self._seats
        self._flags = flags = self._core.terminations
        self._size = len(flags)
        received, infos = env._cumulative_rewards, env.infos
        terminations, truncations = env.terminations, env.truncations
        for agent in agents:
            seat, reward, info = seats[agent], received.get(agent, 0), infos.get(agent)
            terminated, truncated = terminations[agent], truncations[agent]
            ended, its_turn = terminated or truncated, due or agent == selected
            if not (its_turn or ended or info or seat.informed or reward != seat.counted):
                continue
            seat.informed, info = bool(info), info or {}
            earlier = seat.settled
            # At a time limit Φ is kept, and must be that of what the agent is shown at its turn.
            closes = (its_turn and (seat.moved or ended)) or (terminated and self._sees_all)
            if seat.playing and closes:
                actions = seat.round
                if seat.account.reads_transitions and not self._simultaneous:
                    actions = TurnActions(self._latest)
                    actions.round = seat.round
                paid, told = seat.account.settle(
                    actions.get(agent), reward, self._look(agent),
                    terminated, truncated, info, actions,
                )  # fmt: skip
                seat.playing, seat.moved = not ended, False
                seat.settled = told["reward_terms"]
                changed = True
            else:
                paid, told = seat.account.carry(reward, info)
                changed = reward != seat.counted
                if its_turn and not (ended or seat.playing):
                    seat.account.open(self._look(agent), info)
                    seat.playing = True
            for name, _ in seat.account.payers if earlier else ():
                told["reward_terms"][name] += earlier[name]
                paid += earlier[name]
            if ended:
                told[TIME_LIMIT] = not terminated
            if not self._direct:
                told = self._report(seat.account, told)
                told = with_time_limit(told) if self._flat_names else told
            self._infos[agent], seat.counted = told, reward
            if changed and paid != owed[agent]:
                self._rewards[agent] = amount = paid - owed[agent]
                owed[agent] += amount
                self._paid_any = True
