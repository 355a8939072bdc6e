"""Recording the episodes of one env that a training function steps."""

import time
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from reward_kernels.interaction.metrics import EpisodeStatistics
from reward_kernels.learners.trainer.adapters import adapting
from reward_kernels.learners.trainer.env_logs import EnvLogWriter, Episode


class Maker(Protocol):
    """What an env needs of the `EnvMaker` that built it."""

    folder: str
    agents: list[Any]
    scored: frozenset[Hashable] | None
    metrics: list[str]
    envs: dict[int, Any]
    wrappers: dict[int, list[Any]]

    def draw_seed(self) -> int | None: ...

    def before_step(self) -> None: ...


@dataclass
class _OpenEpisode:
    statistics: EpisodeStatistics
    turns: Counter[Hashable] = field(default_factory=Counter)
    start_time: int = 0
    latest_time: int = 0


class Recorder:
    """Writes one env's episodes to its log. A copy of the env gets a log of its own.

    Attributes:
        outside: The wrappers around a Gymnasium env, innermost first.
    """

    def __init__(self, maker: Maker, declared: bool) -> None:
        self.maker, self._declared = maker, declared
        self._writer: EnvLogWriter | None = None
        self._episode: _OpenEpisode | None = None
        self._is_seeded = False
        self.outside: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Recorder, (self.maker, self._declared)

    def reset_seed(self, given: int | None) -> int | None:
        """The seed of a reset. The first is seeded even if the script does not ask for it."""
        is_first, self._is_seeded = not self._is_seeded, True
        return self.maker.draw_seed() if is_first and given is None else given

    def begin(self) -> None:
        """Begin an episode. One that the script cut short counts as truncated."""
        self.finish(terminated=False)
        self._episode = _OpenEpisode(EpisodeStatistics(self.maker.scored, self.maker.metrics))

    def count_step(self, agent: Hashable = None) -> None:
        """Count a step that is about to be taken, in an AEC env by `agent`."""
        if not (episode := self._episode):
            return
        self.maker.before_step()
        if self._writer is None:
            if not Path(self.maker.folder).exists():  # The training run is over.
                return
            wrappers = adapting(self.outside)
            names = [type(layer).__name__ for layer in wrappers]
            self._writer = EnvLogWriter(self.maker.folder, self._declared, names)
            self.maker.wrappers[self._writer.first_time] = wrappers
        self._writer.count_step()
        episode.turns[agent] += 1
        episode.latest_time = time.perf_counter_ns()
        episode.start_time = episode.start_time or episode.latest_time

    def add(self, agent: Hashable, info: Mapping[str, Any]) -> None:
        """Count what one agent received."""
        if self._episode:
            self._episode.statistics.add(agent, info)

    def finish(self, *, terminated: bool) -> None:
        """End the episode, if one is under way."""
        episode, self._episode = self._episode, None
        if episode and episode.turns and self._writer:
            length, times = max(episode.turns.values()), (episode.start_time, episode.latest_time)
            self._writer.write(
                Episode(episode.statistics, length, terminated, self._writer.steps, *times)
            )
