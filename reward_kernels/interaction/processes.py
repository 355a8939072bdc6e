"""Copies of an env, divided among several processes."""

import contextlib
import itertools
import traceback
from collections.abc import Callable, Iterable, Sequence
from multiprocessing import Pipe
from typing import Any

import cloudpickle
import numpy as np
from loky.backend import get_context

from reward_kernels.envs.making import EnvFactory
from reward_kernels.interaction.copies import Copies
from reward_kernels.interaction.slots import Others


class CopiesInProcesses:
    """`Copies`, with the same attributes, methods and results, in up to `processes` processes."""

    def __init__(
        self, env_factory: EnvFactory, count: int, others: Others | None, processes: int
    ) -> None:
        self._workers: list[tuple[Any, Any]] = []
        try:
            for part in np.array_split(range(count), min(processes, count)):
                ours, theirs = Pipe()
                work = theirs, cloudpickle.dumps((env_factory, len(part), others))
                # Unlike multiprocessing's, loky's processes do not run the user's script again.
                process = get_context("loky").Process(target=_serve, args=work, daemon=True)
                process.start()
                theirs.close()
                self._workers.append((ours, process))
            spaces, agents = zip(*self._ask(lambda own: (own.spaces, own.agents)), strict=True)
        except BaseException:
            self.close()
            raise
        self.spaces, self.agents = spaces[0], _joined(agents)
        self._spans = list(itertools.pairwise([0, *itertools.accumulate(map(len, agents))]))

    def reset(self, starts: Sequence[Any]) -> Any:
        return _joined(self._ask("reset", [(starts[low:high],) for low, high in self._spans]))

    def step(self, actions: np.ndarray) -> Any:
        width = len(self.agents[0])
        parts = [(actions[low * width : high * width],) for low, high in self._spans]
        return tuple(map(_joined, zip(*self._ask("step", parts), strict=True)))

    def reset_infos(self) -> Any:
        return _joined(self._ask("reset_infos"))

    def masks(self) -> Any:
        return _joined(self._ask("masks"))

    def apply(self, function: Callable[[Any], Any], games: Sequence[int]) -> Any:
        own = ([game - low for game in games if low <= game < high] for low, high in self._spans)
        return _joined(self._ask("apply", [(function, part) for part in own]))

    def close(self) -> None:
        while self._workers:
            pipe, process = self._workers.pop()
            pipe.close()
            process.join(timeout=10)
            process.terminate()

    def _ask(self, method: Any, arguments: Iterable[Any] = itertools.repeat(())) -> list[Any]:
        """Call a method of `Copies`, by name, or a function of it, in each process.

        All answers are read before an error is raised, so that the pipes stay in step.
        """
        for (pipe, _), own in zip(self._workers, arguments, strict=False):
            with contextlib.suppress(ConnectionError):  # `_receive` reports it.
                pipe.send_bytes(cloudpickle.dumps((method, own)))
        replies = [_receive(pipe) for pipe, _ in self._workers]
        for _, error in replies:
            if error is not None:
                raise error
        return [answer for answer, _ in replies]


def _receive(pipe: Any) -> tuple[Any, Exception | None]:
    try:
        return cloudpickle.loads(pipe.recv_bytes())
    except (EOFError, ConnectionError):
        return None, RuntimeError("A process that ran copies of the env has died.")
    except Exception as error:
        return None, error


def _serve(pipe: Any, recipe: bytes) -> None:
    copies = None
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            call = pipe.recv_bytes()
            try:
                copies = copies or Copies(*cloudpickle.loads(recipe))
                method, arguments = cloudpickle.loads(call)
                function = method if callable(method) else getattr(Copies, method)
                reply = cloudpickle.dumps((function(copies, *arguments), None))
            except Exception as error:
                error.add_note(f"In the process that runs the env:\n{traceback.format_exc()}")
                reply = cloudpickle.dumps((None, error))
            pipe.send_bytes(reply)
    if copies:
        copies.close()


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    if isinstance(parts[0], list):
        return [item for part in parts for item in part]
    return np.concatenate(parts)
