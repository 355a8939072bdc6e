"""Copies of an env that step as one, in this process or in another."""

import contextlib
import traceback
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError
from reward_kernels.envs.making import EnvFactory, make
from reward_kernels.learners.sb3.slots import Against, InTurn, Others, Together, takes_turns
from reward_kernels.wrappers.computer import Info
from reward_kernels.wrappers.layering import layers


class Copies:
    """`count` copies in this process. With `others`, a copy is one game for each agent."""

    def __init__(self, env_factory: EnvFactory, count: int, others: Others | None) -> None:
        self.games: list[Any] = []
        for _ in range(count):
            env = make(env_factory)
            if others is not None:
                kind: Any = InTurn if takes_turns(env) else Against
                self.games.append(game := kind(env, 0, others))
                if len(game.seating.agents) == 1 and kind is Against:
                    raise InputError(f"{env} has one agent, so others= has none to play: omit it.")
                seats = range(1, len(game.seating.agents))
                self.games += [kind(make(env_factory), seat, others) for seat in seats]
            elif takes_turns(env):
                raise InputError(
                    f"The agents of {env} take turns, so they cannot all step at once. Pass "
                    "others=, a function from an observation to an action that plays the "
                    "opponents, or train by self-play with the SB3 learner."
                )
            else:
                self.games.append(Together(env))
        if len({id(list(layers(game.env))[-1]) for game in self.games}) < len(self.games):
            raise InputError("env_factory returned the same env twice: it must build a new one.")
        self.seating = self.games[0].seating
        self._width = len(self.games[0].agents)
        self._discrete = isinstance(self.seating.actions.space, spaces.Discrete)

    def layout(self) -> tuple[Any, Any, list[list[Any]]]:
        """The shared observation and action spaces, and the agents in each game's slots."""
        agents = [game.agents for game in self.games]
        return self.seating.observations.space, self.seating.actions.space, agents

    def reset(self, starts: Sequence[tuple[int | None, Info | None]]) -> tuple[Any, list[Info]]:
        """Start each game from its seed and options."""
        games = zip(self.games, starts, strict=True)
        seen = [obs for game, start in games for obs in game.reset(*start)]
        return self.seating.observations.stack(seen), self._reset_infos()

    def step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, list[Info], Any]:
        """SB3's four results, and the infos of the latest resets if any has changed."""
        each, width = actions.tolist() if self._discrete else actions, self._width
        first = self.games[0]
        seen, paid, dones, infos = first.step(each[:width])
        reseated = first.reseated
        for i in range(1, len(self.games)):
            more = self.games[i].step(each[i * width : (i + 1) * width])
            reseated |= self.games[i].reseated
            seen += more[0]
            paid += more[1]
            dones += more[2]
            infos += more[3]
        batch, rewards = self.seating.observations.stack(seen), np.array(paid, np.float32)
        if reseated:
            return batch, rewards, np.array(dones, bool), infos, self._reset_infos()
        return batch, rewards, np.zeros(len(dones), bool), infos, None

    def apply(self, function: Callable[[Any], Any], games: Sequence[int]) -> list[Any]:
        """`function` of the env of each of `games`."""
        return [function(self.games[game].env) for game in games]

    def close(self) -> None:
        """Close the envs."""
        for game in self.games:
            game.env.close()

    def _reset_infos(self) -> list[Info]:
        for game in self.games:
            game.reseated = False
        return [info for game in self.games for info in game.reset_infos]


class Local:
    """`Copies` in this process, behind the methods of `Remote`."""

    def __init__(self, *arguments: Any) -> None:
        self.copies = Copies(*arguments)

    def send(self, method: str, *arguments: Any) -> None:
        self._call = getattr(self.copies, method), arguments

    def receive(self) -> Any:
        method, arguments = self._call
        return method(*arguments)

    def close(self) -> None:
        self.copies.close()


class Remote:
    """`Copies` in a process of their own: `send` a call, then `receive` what it returns."""

    def __init__(self, *arguments: Any) -> None:
        # Unlike multiprocessing's, loky's processes do not run the user's script again.
        from loky.backend import get_context

        self._pipe, theirs = Pipe()
        work = (theirs, cloudpickle.dumps(arguments))
        self._process = get_context("loky").Process(target=_serve, args=work, daemon=True)
        self._process.start()
        theirs.close()

    def send(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports it.
            self._pipe.send_bytes(cloudpickle.dumps((method, arguments)))

    def receive(self) -> Any:
        try:
            answer, error = cloudpickle.loads(self._pipe.recv_bytes())
        except (EOFError, ConnectionError):
            raise RuntimeError("A process that ran copies of the env has died.") from None
        if error is not None:
            raise error
        return answer

    def close(self) -> None:
        self._pipe.close()
        self._process.join(timeout=10)
        self._process.terminate()


def _serve(pipe: Any, recipe: bytes) -> None:
    copies = None
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            call = pipe.recv_bytes()
            try:
                copies = copies or Copies(*cloudpickle.loads(recipe))
                method, arguments = cloudpickle.loads(call)
                reply = cloudpickle.dumps((getattr(copies, method)(*arguments), None))
            except Exception as error:
                error.add_note(f"In the process that runs the env:\n{traceback.format_exc()}")
                reply = cloudpickle.dumps((None, error))
            pipe.send_bytes(reply)
    if copies:
        copies.close()
