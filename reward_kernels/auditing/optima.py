"""The exact optima of a reward over a table."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial

import numpy as np

from reward_kernels.auditing.comparison import Play, Walk
from reward_kernels.auditing.hacking import Judge
from reward_kernels.auditing.standards import ENDED, LENGTH, RETURN, Measure, Reading
from reward_kernels.auditing.tabled import Tabled
from reward_kernels.mdp.solver import DecisionProcess
from reward_kernels.rewards.reward import ENV

# The longest episode that is followed where the env has no time limit.
MAX_LENGTH = 1000

_WALKS = 20
# The maximum or minimum over an episode is solved for a metric with at most this many values.
_MAX_LEVELS = 32

# `DecisionProcess.episode` for one policy, given its `stop`.
Episode = Callable[[np.ndarray | None], tuple[np.ndarray, np.ndarray]]


class Optima:
    """Finds the policy that any set of a reward's terms favours."""

    def __init__(self, tabled: Tabled, gamma: float, readings: Collection[Reading]) -> None:
        self.readings = readings
        self.tabled, self.model, self.graph = tabled, tabled.model, tabled.graph
        table, rows = self.model.table, self.graph.rows
        probabilities = np.array([outcome.probability for outcome in table.transitions])[rows]
        joints = np.array(table.joints)[rows]
        self.process = DecisionProcess(
            self.graph.sources, joints, probabilities, self.graph.targets, gamma
        )
        self._expected = {
            name: self.process.spread @ earned.T for name, earned in tabled.earned.items()
        }
        self._own = self._expected[ENV][:, self.model.scored].mean(axis=1)
        self._unshaped = cache(lambda: self.process.best(self._own)[0])

    def judges(self) -> Iterator[Judge]:
        """The scored agents as a team; then each agent, while the others play as the env asks."""
        table = self.model.table
        several = len(table.agents) > 1
        whose = "the team's" if several else "the"
        yield Judge(partial(self._play, self.model.scored, None), f"{whose} best policy")
        counts = [len(view.actions) for view in table.views]
        for index, agent in enumerate(table.agents if several else ()):
            others = np.delete(np.unravel_index(self.process.actions, counts), index, axis=0)
            allowed = (others == others[:, self._unshaped()[self.process.owners]]).all(axis=0)
            yield Judge(partial(self._play, [index], allowed), f"the best response of {agent}")

    def _play(self, agents: list[int], allowed: np.ndarray | None, kept: frozenset[str]) -> Play:
        """Of the policies that reward `agents` most, the worst in the env's own reward."""
        process, expected = self.process, self._expected
        extra = np.array([own.env_weight - 1.0 for own in self.tabled.rewards])
        parts = {**expected, ENV: extra * expected[ENV]}
        parts = {name: part[:, agents].mean(axis=1) for name, part in parts.items()}
        rewards = expected[ENV][:, agents].mean(axis=1)
        rewards += sum(part for name, part in parts.items() if name in kept)
        policy, tied = process.best(rewards, allowed, self._unshaped())
        policy, _ = process.best(-self._own, tied, policy)
        owners = process.acting.searchsorted(self.graph.starts)
        own, *earned = process.values(policy, np.column_stack([self._own, *parts.values()]))[
            owners
        ].T
        starts = np.bincount(owners, self.tabled.start_probabilities, len(policy))
        limit = self.tabled.time_limit or MAX_LENGTH
        totals = {
            name: self.tabled.start_probabilities @ one
            for name, one in zip(parts, earned, strict=True)
        }
        return Play(
            scores=own,
            term_rewards=lambda: defaultdict(float, totals),
            metrics=cache(lambda: self._metrics(partial(process.episode, policy, starts, limit))),
            walks=lambda start: self._walks(policy, agents, self.graph.starts[start]),
            probabilities=self.tabled.start_probabilities,
        )

    def _metrics(self, episode: Episode) -> dict[Measure, np.ndarray]:
        """The expected metrics of an episode."""
        model, (made, last) = self.model, episode(None)
        metrics: dict[Measure, float] = {
            RETURN: self.tabled.earned[ENV][model.scored].mean(axis=0) @ made,
            LENGTH: made.sum(),
            ENDED: model.rows.terminated[self.graph.rows] @ made,
        }
        for reading in self.readings:
            by_agent = (self._expect(reading, agent, made, last, episode) for agent in model.scored)
            known = [value for value in by_agent if not np.isnan(value)]
            metrics[reading] = float(np.mean(known or np.nan))
        return {name: np.atleast_1d(metric) for name, metric in metrics.items()}

    def _expect(
        self, reading: Reading, agent: int, made: np.ndarray, last: np.ndarray, episode: Episode
    ) -> float:
        """The expectation of one agent's reading, or NaN if the table does not give it."""
        told = [reading.read(one.infos[agent]) for one in self.model.table.transitions]
        if (example := next((value for value in told if value is not None), None)) is None:
            return np.nan
        values = np.array([np.nan if one is None else one for one in told], float)[self.graph.rows]
        over, known, filled = reading.reduction(example), ~np.isnan(values), np.nan_to_num(values)
        if over == "sum":
            return float(filled @ made)
        if over == "mean":
            return float(filled @ made / (known @ made or np.nan))
        reported = episode(known)[0] @ known
        if over == "last":
            # Where a value is followed by steps without one, the last step does not tell it.
            total = filled @ last if np.isclose(known @ last, reported) else np.nan
        elif len(levels := np.unique(values[known & (made > 0)])) > _MAX_LEVELS:
            total = np.nan
        else:
            sign = 1 if over == "max" else -1
            levels = np.sort(sign * levels)
            reached = [episode(hit := sign * values >= level)[0] @ hit for level in levels]
            total = sign * np.diff(levels, prepend=0.0) @ reached
        return float(total / (1.0 if reading.defaults_to_zero(example) else reported or np.nan))

    def _walks(self, policy: np.ndarray, agents: list[int], start: int) -> list[Walk]:
        """Episodes of `policy`, long enough to go round any of its cycles twice."""
        graph, spread, rng = self.graph, self.process.spread, np.random.default_rng(0)
        choices = dict(zip(self.process.acting.tolist(), policy.tolist(), strict=True))
        walks: list[Walk] = []
        steps = min(3 * self.tabled.states + 100, 5 * MAX_LENGTH)
        while len(walks) < _WALKS and sum(map(len, walks)) < max(steps, MAX_LENGTH):
            node = start
            walk: Walk = []
            while node in choices and len(walk) < steps:
                span = slice(*spread.indptr[choices[node] : choices[node] + 2])
                edge = rng.choice(spread.indices[span], p=spread.data[span])
                row, node = graph.rows[edge], graph.targets[edge]
                earned = {
                    name: float(one[agents, edge].mean())
                    for name, one in self.tabled.earned.items()
                }
                memory = () if graph.states is None else graph.states[edge].tolist()
                state = (self.model.table.sources[row], *memory)
                walk.append((state, self.tabled.move(row, agents, earned)))
            walks.append(walk)
        return walks
