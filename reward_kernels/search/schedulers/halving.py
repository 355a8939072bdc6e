"""The default for costly learners: TPE draws candidates, and only the promising ones train on."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import optuna

from reward_kernels.core.errors import InputError
from reward_kernels.core.values import suggested_by
from reward_kernels.interaction.task import Task
from reward_kernels.search.schedulers.hyperband.rounds import Hyperband, ranked
from reward_kernels.search.schedulers.samplers import as_sampled, sampler_per_batch
from reward_kernels.search.search import OutOfTimeError, Search
from reward_kernels.search.space import Params
from reward_kernels.search.trials import Trial

_ETA = 3
RUNGS = (1 / _ETA**2, 1 / _ETA, 1.0)
# The first candidates train to the end whatever their start, and so does one in this many later.
_FIRST_UNPRUNED, _UNPRUNED_EVERY = 4, 10
# A candidate that keeps up with any of this many best finished ones trains on.
_LEADERS = 2
# A candidate is compared with this many of the latest, and TPE also remembers the best of all.
_LATEST, _BEST = 200, 25


class Halving:
    """Asynchronous successive halving (Li et al. 2020) over an Optuna sampler's candidates.

    A run pauses after a ninth and after a third of its training. It goes on if it is in the best
    third there, or no worse than one of the best finished runs was at that point. Some random
    candidates are never pruned. Where the best finished run trailed most of those at a rung, that
    rung prunes nothing. So with slow starters, the search comes close to one on whole runs.
    """

    trials_per_candidate = len(RUNGS)

    def size(self, search: Search, trials: int) -> int:
        """The most trials that `run` records: one for each rung of each candidate."""
        if trials < (stored := sum(trial.is_first for trial in search.journal.trials)):
            raise InputError(
                f"The folder already holds {stored} candidates, and is left as it is. "
                "Ask for at least as many trials, or choose another folder."
            )
        return trials * self.trials_per_candidate

    def run(self, search: Search, trials: int) -> None:
        """Try `trials` candidates. See `Scheduler`."""
        ladder = _Ladder(search)
        with contextlib.suppress(OutOfTimeError):
            while step := ladder.next_batch(trials):
                ladder.train(*step)
        while step := ladder.next_batch(0):
            ladder.train(*step)


class _Ladder:
    """The candidates of one search, and the rung that each has reached."""

    def __init__(self, search: Search) -> None:
        self._search, self._plan = search, search.plan
        self._sampler_for = sampler_per_batch(None, search.space, search.plan)
        self._tie_breaks = Hyperband().tie_breaks(Task(search.study.envs[0], search.study.agents))
        # Each candidate's trials, one for each rung.
        self._climbs: dict[int | None, list[Trial]] = {}
        self._unpruned: list[Trial] = []
        # For each rung, the trials that ended there, and the paused ones that wait to train to it.
        self._ended: list[list[Trial]] = [[] for _ in RUNGS]
        self._waiting: list[list[Trial]] = [[] for _ in RUNGS]
        self._best: list[Trial] = []

    def next_batch(self, trials: int) -> tuple[int, int] | None:
        """The rung and size of the next batch: the highest that is full, or else new candidates."""
        search, size = self._search, self._plan.batch
        # Where an earlier budget ended, batches were not full. The journal tells.
        for stored in search.journal.trials[len(search.trials) : len(search.trials) + 1]:
            return RUNGS.index(stored.until), stored.sampler_state["batch"]
        counts = [len(waiting) for waiting in self._waiting]
        if full := [rung for rung, count in enumerate(counts) if count >= size]:
            return full[-1], size
        if search.candidates < trials:
            return 0, min(size, trials - search.candidates)
        return next(((rung, count) for rung, count in enumerate(counts) if count), None)

    def train(self, rung: int, size: int) -> None:
        """Train one batch up to a rung, and drop the paused runs that are no longer promising."""
        batch = self._waiting[rung][:size] if rung else self._draw(size)
        del self._waiting[rung][:size]
        proposed = [
            Trial(one.params, RUNGS[rung], one.candidate, sampler_state={"batch": size})
            for one in batch
        ]
        done = self._search.run_batch(proposed, self._tie_breaks)
        self._ended[rung] += done
        self._best = ranked([*self._best, *(t for t in done if t.is_whole)], self._plan)[:_BEST]
        for trial in done:
            if not rung and _is_unpruned(len(self._climbs)):
                self._unpruned.append(trial)
            self._climbs.setdefault(trial.candidate, []).append(trial)
            if trial.is_scored and trial.partial:
                self._waiting[rung + 1].append(trial)
            else:
                self._drop(trial, rung)
        for below, waiting in enumerate(self._waiting[1:]):
            promising = self._promising(below) | {one.candidate for one in self._unpruned}
            for trial in [one for one in waiting if one.candidate not in promising]:
                waiting.remove(trial)
                self._drop(trial, below)

    def _drop(self, trial: Trial, rung: int) -> None:
        self._search.release([trial.candidate])
        self._search.on_progress(len(RUNGS) - 1 - rung)

    def _promising(self, rung: int) -> set[int | None]:
        """The candidates that are promoted from a rung to the next."""
        if not self._waiting[rung + 1] or self._misleads(rung):
            return {trial.candidate for trial in self._waiting[rung + 1]}
        bars = {one.number: one for one in self._at(rung, self._best[:_LEADERS])}
        others = [one for one in self._ended[rung][-_LATEST:] if one.number not in bars]
        # Of trials that tie, the earlier in this list comes first. So a tie with a leader passes.
        order = ranked([*reversed(others), *bars.values()], self._plan)
        last = max((place for place, one in enumerate(order) if one.number in bars), default=0)
        return {trial.candidate for trial in order[: max(last, -(-len(order) // _ETA))]}

    def _misleads(self, rung: int) -> bool:
        """Whether the best finished run trailed most of the random candidates at a rung."""
        for leader in self._at(rung, self._best[:1]):
            drawn = self._at(
                rung, [one for one in self._unpruned if one.number != leader.candidate]
            )
            order = ranked([*drawn, leader], self._plan)
            return order.index(leader) > (len(order) - 1) / 2
        return False

    def _at(self, rung: int, trials: Iterable[Trial]) -> list[Trial]:
        """The trials of the same candidates at a rung, for those that came so far."""
        return [one for trial in trials for one in self._climbs[trial.candidate][rung : rung + 1]]

    def _draw(self, size: int) -> list[Trial]:
        """New candidates, or those that the journal has in their place."""
        search, start = self._search, len(self._search.trials)
        drawn = [trial.params for trial in search.journal.trials[start : start + size]]
        if len(drawn) < size:
            drawn += self._sample(size)[len(drawn) :]
        return [Trial(params, candidate=number) for number, params in enumerate(drawn, start)]

    def _sample(self, size: int) -> list[Params]:
        search, first = self._search, len(self._climbs)
        history = optuna.create_study()
        history.add_trials(
            as_sampled(replace(trial, values=[place], partial=False, excess=()), search.space)
            for place, trial in enumerate(self._standings())
        )
        informed, blind = (
            self._sampler_for(first),
            sampler_per_batch("random", search.space, self._plan)(first),
        )
        drawn: list[Params] = []
        for count in range(first, first + size):
            # A sampler that has learned from early scores would steer clear of slow starters.
            history.sampler = blind if _is_unpruned(count) else informed
            drawn.append(search.space.draw(suggested_by(history.ask())))
        return drawn

    def _standings(self) -> Sequence[Trial]:
        """Each candidate's last trial, best first: by how far it came, then by its scores there."""
        latest = [climb[-1] for climb in list(self._climbs.values())[-_LATEST:]]
        trials = {trial.number: trial for trial in (*latest, *self._best)}.values()
        reaches = {t.number: t.until if t.partial else 1.0 for t in trials}
        order = [
            trial
            for until in reversed(RUNGS)
            for trial in ranked([t for t in trials if reaches[t.number] == until], self._plan)
        ]
        return order + [trial for trial in trials if trial.values and not trial.is_scored]


def _is_unpruned(count: int) -> bool:
    """Whether the candidate that follows `count` others trains to the end in any case."""
    return count < _FIRST_UNPRUNED or count % _UNPRUNED_EVERY == _UNPRUNED_EVERY - 1
