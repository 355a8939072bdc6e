"""One env's agents as slots of a vector env: always there, and reset without being asked."""

from collections.abc import Callable, Sequence
from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils import aec_to_parallel

from reward_kernels.core.errors import InputError
from reward_kernels.learners.sb3.padding import Actions, Observations
from reward_kernels.rewards.steps import snapshot
from reward_kernels.wrappers.computer import IDLE, TIME_LIMIT, Info
from reward_kernels.wrappers.views import as_parallel, playing_on

# Observations, rewards, dones and infos, with one entry per slot.
Rows = tuple[list[Any], list[Any], list[bool], list[Info]]
Others = Callable[[Any], Any]

_MOST_GAMES_UNPLAYED = 1000
# A Parallel env is reset after so many steps without the slot's agent, at most so many times.
_MOST_STEPS_ABSENT, _MOST_RESETS_ABSENT = 10_000, 10


def takes_turns(env: Any) -> bool:
    """Whether an agent of `env` must see the others' moves before it makes its own."""
    return isinstance(env, AECEnv) and not env.metadata.get("is_parallelizable", False)


class Seating:
    """The agents of an env in order, and the spaces that they share."""

    def __init__(self, env: Any) -> None:
        self.agents = list(getattr(env, "possible_agents", ()))
        if not self.agents:
            raise InputError(
                f"{env} has no possible_agents. SB3 needs a slot for every agent that may appear, "
                "so list them all there."
            )
        self.seat = {agent: seat for seat, agent in enumerate(self.agents)}
        self.observations = Observations([env.observation_space(a) for a in self.agents])
        self.actions = Actions([env.action_space(agent) for agent in self.agents])


class Together:
    """An env whose agents move at once, with a slot for each.

    An agent's episode ends in its slot on the step that it ends in the env. The slot then idles
    until the agent is back, so no real step ever bootstraps from an idle one.

    Attributes:
        present: The seats of the agents that act next.
        reset_infos: The info with which each slot's episode began.
        reseated: Whether those have changed since a reader last cleared this.
    """

    def __init__(self, env: Any) -> None:
        self.env = aec_to_parallel(env) if isinstance(env, AECEnv) else as_parallel(env)
        self.seating = Seating(self.env)
        self.agents = self.seating.agents
        self.reset_infos: list[Info] = []
        self.reseated = False
        self._blank = self.seating.observations.blank()
        self.present: list[int] = []
        self._seen: list[Any] = []

    def reset(self, seed: int | None = None, options: Info | None = None) -> list[Any]:
        """Start an episode, and return each slot's observation."""
        observations, infos = self.env.reset(seed=seed, options=options)
        self.present = []
        return self._reseat(self.env.agents, observations, infos)

    def step(self, actions: Sequence[Any]) -> Rows:
        """Step the env with the actions of the agents that are present."""
        agents, present, seating = self.agents, self.present, self.seating
        everyone = len(present) == len(agents)
        if everyone and seating.actions.as_given:
            joint = dict(zip(agents, actions, strict=True))
        else:
            listed = map(seating.seat.__getitem__, self.env.agents)
            joint = {agents[i]: seating.actions.decode(i, actions[i]) for i in listed}
        observations, rewards, terminations, truncations, infos = self.env.step(joint)
        steady = everyone and len(observations) == len(rewards) == len(agents)
        if steady and not (any(terminations.values()) or any(truncations.values())):
            seen = [observations[agent] for agent in agents]
            if not seating.observations.as_given:
                seen = [seating.observations.encode(i, obs) for i, obs in enumerate(seen)]
            self._seen, told = seen, [{**infos.get(agent, {})} for agent in agents]
            return seen, [rewards[agent] for agent in agents], [False] * len(agents), told

        dones, told = [False] * len(agents), [{**infos.get(agent, {})} for agent in agents]
        for seat in set(range(len(agents))).difference(present):
            told[seat][IDLE] = True
        left = playing_on(self.env, observations, terminations, truncations)
        for seat in set(present).difference(map(seating.seat.__getitem__, left)):
            agent, dones[seat] = agents[seat], True
            # Without a last observation, a time limit bootstraps from the one before.
            obs = observations.get(agent)
            last = self._seen[seat] if obs is None else seating.observations.encode(seat, obs)
            _mark_end(told[seat], last, terminations.get(agent) or not truncations.get(agent))
        paid = [rewards.get(agent, 0.0) for agent in agents]
        self.present = [seat for seat in present if not dones[seat]]
        seen = self._reseat(left, observations, infos) if left else self.reset()
        return seen, paid, dones, told

    def _reseat(self, playing: list[Any], observations: Any, infos: Any) -> list[Any]:
        """Note who is present, with the first info of each that joins, and give all they see."""
        seating = self.seating
        stayed = {seat: self.reset_infos[seat] for seat in self.present}
        self.present = [seating.seat[agent] for agent in playing]
        seen = [self._blank] * len(self.agents)
        self.reset_infos = [{IDLE: True} for _ in self.agents]
        for seat in self.present:
            agent = self.agents[seat]
            seen[seat] = seating.observations.encode(seat, observations[agent])
            self.reset_infos[seat] = stayed.get(seat, {**infos.get(agent, {})})
        self._seen, self.reseated = seen, True
        return seen


class Against:
    """A Parallel env as one slot, which plays one agent while `others` plays the rest.

    While that agent is absent, the others play on until it is back or the next episode begins.
    """

    def __init__(self, env: Any, seat: int, others: Others) -> None:
        self._game = game = Together(env)
        self.env, self.seating, self.others = game.env, game.seating, others
        self.agents = [game.agents[seat]]
        self.reset_infos: list[Info] = []
        self.reseated = False
        self._seat = seat
        self._seen: list[Any] = []

    def reset(self, seed: int | None = None, options: Info | None = None) -> list[Any]:
        """Start an episode, and return the agent's first observation."""
        self._seen = self._game.reset(seed, options)
        return [self._first_observation()]

    def step(self, actions: Sequence[Any]) -> Rows:
        """Step the env with the agent's action and the others'."""
        seat = self._seat
        seen, rewards, dones, infos = self._step(actions[0])
        obs = self._first_observation() if dones[seat] else seen[seat]
        return [obs], [rewards[seat]], [dones[seat]], [infos[seat]]

    def _step(self, action: Any) -> Rows:
        joint = [action] * len(self._seen)
        for seat in self._game.present:
            if seat != self._seat:
                joint[seat] = self.others(self._seen[seat])
        rows = self._game.step(joint)
        self._seen = rows[0]
        return rows

    def _first_observation(self) -> Any:
        for _ in range(_MOST_RESETS_ABSENT):
            for _ in range(_MOST_STEPS_ABSENT):
                if self._seat in self._game.present:
                    self.reset_infos, self.reseated = [self._game.reset_infos[self._seat]], True
                    return self._seen[self._seat]
                self._step(None)
            self._seen = self._game.reset()
        raise _never_played(self.agents[0], f"{_MOST_RESETS_ABSENT * _MOST_STEPS_ABSENT:,} steps")


class InTurn:
    """A turn-based game as one slot, which plays one agent while `others` plays the rest.

    A step runs from that agent's turn to its next, so the discount applies once.
    """

    def __init__(self, env: AECEnv, seat: int, others: Others) -> None:
        self.env, self.others = env, others
        self.seating = Seating(env)
        self.agents = [self.seating.agents[seat]]
        self.reset_infos: list[Info] = []
        self.reseated = False
        self._seat = seat

    def reset(self, seed: int | None = None, options: Info | None = None) -> list[Any]:
        """Start a game, and return what the agent sees at its first turn."""
        self.env.reset(seed=seed, options=options)
        return [self._first_turn()]

    def step(self, actions: Sequence[Any]) -> Rows:
        """Make the agent's move, and the others' up to its next turn."""
        self.env.step(self.seating.actions.decode(self._seat, actions[0]))
        obs, reward, terminated, truncated, info = self._next_turn()
        if done := terminated or truncated:
            _mark_end(info, obs, terminated)
            self.env.step(None)
            obs = self._first_turn()
        return [obs], [reward], [done], [info]

    def _first_turn(self) -> Any:
        for _ in range(_MOST_GAMES_UNPLAYED):
            while turn := self._next_turn():
                obs, _, terminated, truncated, info = turn
                if not (terminated or truncated):
                    self.reset_infos, self.reseated = [info], True
                    return obs
                self.env.step(None)
            self.env.reset()
        raise _never_played(self.agents[0], f"{_MOST_GAMES_UNPLAYED} games")

    def _next_turn(self) -> Any:
        """What `last` gives when the agent is next selected; None if the game ends first."""
        env, seating = self.env, self.seating
        while env.agents:
            seat = seating.seat[env.agent_selection]
            obs, reward, terminated, truncated, info = env.last()
            obs = seating.observations.encode(seat, obs)
            if seat == self._seat:
                return obs, reward, terminated, truncated, dict(info)
            done = terminated or truncated
            env.step(None if done else seating.actions.decode(seat, self.others(obs)))
        return None


def _never_played(agent: Any, span: str) -> InputError:
    return InputError(
        f"Agent {agent!r} had no turn in {span}, so its slot has nothing to play. Leave it out of "
        "possible_agents."
    )


def _mark_end(info: Info, obs: Any, terminated: bool) -> None:
    info["terminal_observation"] = snapshot(obs)
    info[TIME_LIMIT] = not terminated
