"""One env's agents as slots of a vector env, which are always present and reset automatically."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from pettingzoo import AECEnv
from pettingzoo.utils import aec_to_parallel

from reward_kernels.core.errors import InputError
from reward_kernels.interaction.padding import SharedSpaces, spaces_by_agent
from reward_kernels.interaction.playing import Game, Turn
from reward_kernels.interaction.slot_masks import SlotMasks, takes_masks
from reward_kernels.rewards.steps import snapshot
from reward_kernels.wrappers.computer import IDLE, TIME_LIMIT, ByAgent, InfoDict
from reward_kernels.wrappers.views import as_parallel, playing_on

# Observations, rewards, dones and infos, with one entry per slot.
Rows = tuple[list[Any], list[Any], list[bool], list[InfoDict]]
Others = Callable[..., Any]

# An env is reset after so many steps without the slot's agent.
_LONGEST_ABSENCE = 10_000
_MOST_STEPS_ABSENT, _MOST_GAMES_ABSENT = 100_000, 1000


def takes_turns(env: Any) -> bool:
    """Whether an agent of `env` must see the others' moves before it makes its own."""
    return isinstance(env, AECEnv) and not env.metadata.get("is_parallelizable", False)


def at_once(env: Any) -> Any:
    """`env` as a Parallel env, unless it is an AEC env whose agents must take turns."""
    if isinstance(env, AECEnv):
        return env if takes_turns(env) else aec_to_parallel(env)
    return as_parallel(env)


class AllAgents:
    """An env whose agents move at once, with a slot for each.

    An agent's episode ends in its slot on the step that it ends in the env. The slot then idles
    until the agent is back, so no real step ever bootstraps from an idle one.

    Attributes:
        present: The slots of the agents that act next.
        reset_infos: The info with which each slot's episode began.
    """

    def __init__(self, env: Any) -> None:
        if takes_turns(env):
            raise InputError(
                f"The agents of {env} take turns, so they cannot all step at once. Pass "
                "others=, a function from an observation to an action that plays the "
                "opponents, or train by self-play with the SB3 learner."
            )
        self.env = at_once(env)
        self.spaces = SharedSpaces(spaces_by_agent(self.env))
        self.agents = self.spaces.agents
        self.reset_infos: list[InfoDict] = [{} for _ in self.agents]
        self._blank = self.spaces.observations.blank()
        self.present: list[int] = []
        self._seen: list[Any] = []
        self._masks = SlotMasks(self.spaces.own, self.env)

    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> list[Any]:
        """Start an episode, and return each slot's observation."""
        observations, infos = self.env.reset(seed=seed, options=options)
        self.present, self._shown = [], (observations, infos)
        return self._admit(self.env.agents, observations, infos)

    def step(self, actions: Sequence[Any]) -> Rows:
        """Step the env with the actions of the agents that are present."""
        agents, present, spaces = self.agents, self.present, self.spaces
        everyone = len(present) == len(agents)
        if everyone and spaces.actions.as_given:
            joint = dict(zip(agents, actions, strict=True))
        else:
            listed = map(spaces.index.__getitem__, self.env.agents)
            joint = {agents[i]: spaces.actions.decode(i, actions[i]) for i in listed}
        observations, rewards, terminations, truncations, infos = self.env.step(joint)
        self._shown = observations, infos
        steady = everyone and len(observations) == len(rewards) == len(agents)
        if steady and not (any(terminations.values()) or any(truncations.values())):
            seen = [observations[agent] for agent in agents]
            if not spaces.observations.as_given:
                seen = [spaces.observations.encode(i, obs) for i, obs in enumerate(seen)]
            self._seen, slot_infos = seen, [{**infos.get(agent, {})} for agent in agents]
            return seen, [rewards[agent] for agent in agents], [False] * len(agents), slot_infos

        dones, slot_infos = [False] * len(agents), [{**infos.get(agent, {})} for agent in agents]
        for slot in set(range(len(agents))).difference(present):
            slot_infos[slot][IDLE] = True
        left = playing_on(self.env, observations, terminations, truncations)
        for slot in set(present).difference(map(spaces.index.__getitem__, left)):
            agent, dones[slot] = agents[slot], True
            obs = observations.get(agent)
            last = self._seen[slot] if obs is None else spaces.observations.encode(slot, obs)
            _mark_end(slot_infos[slot], last, terminations.get(agent), truncations.get(agent))
        received = [rewards.get(agent, 0.0) for agent in agents]
        self.present = [slot for slot in present if not dones[slot]]
        seen = self._admit(left, observations, infos) if left else self.reset()
        return seen, received, dones, slot_infos

    def masks(self) -> list[np.ndarray]:
        """Each slot's legal actions."""
        (observations, infos), rows = self._shown, [self._masks.everything()] * len(self.agents)
        for slot in self.present:
            agent = self.agents[slot]
            rows[slot] = self._masks.legal(slot, observations[agent], infos.get(agent))
        return rows

    def _admit(self, playing: list[Any], observations: Any, infos: Any) -> list[Any]:
        """Note who is present, with the first info of each that joins, and give all they see."""
        spaces = self.spaces
        stayed = {slot: self.reset_infos[slot] for slot in self.present}
        self.present = [spaces.index[agent] for agent in playing]
        seen = [self._blank] * len(self.agents)
        self.reset_infos = [{IDLE: True} for _ in self.agents]
        for slot in self.present:
            agent = self.agents[slot]
            seen[slot] = spaces.observations.encode(slot, observations[agent])
            self.reset_infos[slot] = stayed.get(slot, {**infos.get(agent, {})})
        self._seen = seen
        return seen


class OneAgent:
    """An env as one slot, which plays one agent while `others` plays the rest.

    A step runs from that agent's turn to its next, so the discount applies once. While the agent
    is absent, the others play on until it is back or the next episode begins.
    """

    def __init__(self, env: Any, index: int, others: Others) -> None:
        self.env = at_once(env)
        self.spaces = SharedSpaces(spaces_by_agent(self.env))
        self.agents = [self.spaces.agents[index]]
        self.reset_infos: list[InfoDict] = [{}]
        self._index, self._others = index, others
        self._actions: ByAgent = {}
        self._masks = SlotMasks(self.spaces.own, self.env)
        self._others_take_masks = takes_masks(others)

    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> list[Any]:
        """Start an episode, and return what the agent sees at its first turn."""
        self._turns = self._own_turns(Game(self.env, seed, self._actions, options=options))
        return self._first_turn()

    def step(self, actions: Sequence[Any]) -> Rows:
        """Take the agent's action, and the others' up to its next turn."""
        (agent,) = self.agents
        self._actions[agent] = self.spaces.actions.decode(self._index, actions[0])
        game, turn = next(self._turns)
        reward, info = game.rewards.get(agent, 0.0), dict(turn.info or {})
        if turn.obs is not None:
            self._seen = self.spaces.observations.encode(self._index, turn.obs)
        if turn.over:
            _mark_end(info, self._seen, game.terminations[agent], game.truncations.get(agent))
        return self._first_turn() if turn.over else [self._seen], [reward], [turn.over], [info]

    def masks(self) -> list[np.ndarray]:
        """The slot's legal actions."""
        return [self._masks.legal(self._index, self._turn.obs, self._turn.info)]

    def _play_other(self, index: int, obs: Any, info: Any) -> Any:
        seen = self.spaces.observations.encode(index, obs)
        if self._others_take_masks:
            return self._others(seen, action_masks=self._masks.legal(index, obs, info))
        return self._others(seen)

    def _first_turn(self) -> list[Any]:
        _, turn = next(self._turns)
        self.reset_infos = [dict(turn.info or {})]
        self._seen = self.spaces.observations.encode(self._index, turn.obs)
        return [self._seen]

    def _own_turns(self, game: Game) -> Iterator[tuple[Game, Turn]]:
        """The agent's turns in `game` and later games, skipping those in which it never acts."""
        spaces, playing, steps, games = self.spaces, False, 0, 0
        while steps < _MOST_STEPS_ABSENT and games < _MOST_GAMES_ABSENT:
            for turns in game:
                for turn in turns:
                    if turn.agent in self.agents and (playing or not turn.over):
                        playing, steps, games = not turn.over, 0, 0
                        self._turn = turn
                        yield game, turn
                for agent, obs, info, _, over in turns:
                    if not over and (index := spaces.index[agent]) != self._index:
                        action = self._play_other(index, obs, info)
                        self._actions[agent] = spaces.actions.decode(index, action)
                steps += 1
                if not playing and steps % _LONGEST_ABSENCE == 0:
                    break
            game, games = Game(self.env, None, self._actions), games + 1
        raise InputError(
            f"Agent {self.agents[0]!r} had no turn in {steps:,} steps of {games:,} games, so its "
            "slot has nothing to play. Leave it out of possible_agents."
        )


def _mark_end(info: InfoDict, obs: Any, terminated: Any, truncated: Any) -> None:
    """Note an episode's end. Where the env gave no last observation, `obs` is the one before."""
    info["terminal_observation"] = snapshot(obs)
    info[TIME_LIMIT] = bool(truncated and not terminated)
