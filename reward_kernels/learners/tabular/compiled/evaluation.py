"""Evaluation episodes of a greedy Q policy, played on the env's table."""

import functools
from collections import UserDict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from reward_kernels.core.jit import jit
from reward_kernels.envs.finite import Successor
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation_result import EvaluationResult, Series, numbers_in
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.learners.tabular import rule
from reward_kernels.learners.tabular.compiled.loop import NOWHERE
from reward_kernels.learners.tabular.compiled.training import Tables
from reward_kernels.learners.tabular.policy import QPolicy
from reward_kernels.mdp.model import Model
from reward_kernels.mdp.table import UNFILLED
from reward_kernels.rewards.term import NeedsLiveEnv


def play_on_table(
    policy: QPolicy, task: Task, seeds: np.ndarray, max_length: int, noise_seed: int
) -> EvaluationResult:
    """What `play_live` gives: exactly if steps are deterministic, and else in distribution.

    Raises:
        NeedsLiveEnv: If the task has no exact table, or `policy` was not trained on it.
    """
    model = Tables.of(task).model
    table, agents = model.table, model.table.agents
    if list(policy.views.values()) != table.views:
        raise NeedsLiveEnv("the policy was not trained on this table")
    if table.known_starts and len(table.known_starts[0]) == 1:
        starts = table.known_starts[0].repeat(len(seeds))
    else:
        with GlobalGenerators(noise_seed).swapped_in():
            starts = np.array(table.reset(seeds.tolist()))
        model.refresh()
    limit, rng = min(max_length, task.time_limit or max_length), rule.streams(noise_seed, 1)
    while True:
        greedy = _greedy(policy, model)
        play = functools.partial(
            _play, model.arrays, model.rows.rewards, greedy, starts, limit, rng
        )
        missing, returns, lengths = play(np.empty(0, np.int64))
        if missing == NOWHERE:
            break
        model.fill([missing, *starts.tolist()])
    return EvaluationResult(
        returns[model.scored].mean(axis=0),
        lengths,
        dict(zip(agents, returns, strict=True)),
        seeds,
        "compiled",
        _ReplayedSeries(play, lengths.copy(), table.transitions, model.scored),
        np.arange(len(seeds)).repeat(len(model.scored)),
        task.metrics,
        scored=task.scored,
    )


def _greedy(policy: QPolicy, model: Model) -> np.ndarray:
    """The action in each row of the stacked Q table: the first allowed, in a row never learned."""
    greedy = model.allowed.argmax(axis=1)
    for agent, rows in zip(model.table.agents, model.q_rows, strict=True):
        q = policy.q[agent]
        greedy[rows[: len(q)]] = q.argmax(axis=1)
    return greedy


@jit(nogil=True)
def _play(
    table: Any,
    rewards: np.ndarray,
    greedy: np.ndarray,
    starts: np.ndarray,
    max_length: int,
    stream: np.ndarray,
    trail: np.ndarray,
) -> tuple[int, np.ndarray, np.ndarray]:
    """Play an episode from each start, and list each step's transition in `trail` if it has room.

    Returns:
        The state whose transitions the table lacks, or `NOWHERE`; the returns, by agent and
        episode; and the lengths.
    """
    returns, lengths = np.zeros((len(rewards), len(starts))), np.zeros(len(starts), np.int64)
    rng, steps = stream[0], 0
    for episode in range(len(starts)):
        state, length = np.int64(starts[episode]), 0
        if table.outcomes == 1 and not len(trail) and episode and state == starts[episode - 1]:
            for agent in range(len(rewards)):
                returns[agent, episode] = returns[agent, episode - 1]
            lengths[episode] = lengths[episode - 1]
            continue
        while length < max_length and not table.terminal[state]:
            joint = np.int64(0)
            for agent in range(len(rewards)):
                joint = joint * np.int64(table.actions[agent]) + greedy[table.seen[state, agent]]
            step = np.int64(table.first[state, joint])
            if step == UNFILLED:
                return int(state), returns, lengths
            if table.outcomes > 1:
                rng, bits = rule.draw(rng)
                while bits >> np.uint64(32) >= table.below[step]:
                    step += 1
            if len(trail):
                trail[steps] = step
            state, length, steps = np.int64(table.target[step]), length + 1, steps + 1
            entry = np.int64(table.ending[step]) + length if table.ending[step] else step
            for agent in range(len(rewards)):
                returns[agent, episode] += rewards[agent, entry]
        lengths[episode] = length
    return NOWHERE, returns, lengths


class _ReplayedSeries(UserDict[str, Series]):
    """The numbers in the episodes' infos, found on first use by playing the same episodes again."""

    def __init__(
        self,
        play: Callable[[np.ndarray], Any],
        lengths: np.ndarray,
        transitions: Sequence[Successor],
        scored: Sequence[int],
    ) -> None:
        self._play, self._lengths = play, lengths
        self._transitions, self._scored = transitions, scored

    @functools.cached_property
    def data(self) -> dict[str, Series]:  # type: ignore[override]
        lengths, scored = self._lengths, self._scored
        trail = np.empty(lengths.sum(), np.int64)
        self._play(trail)
        taken = np.flatnonzero(np.bincount(trail)).tolist()
        infos = [numbers_in(self._transitions[row].infos[i]) for row in taken for i in scored]
        order = np.searchsorted(taken, trail)
        trajectories = np.arange(len(lengths) * len(scored)).reshape(-1, len(scored))
        trajectories = trajectories.repeat(lengths, axis=0)
        series = {}
        for key in dict.fromkeys(key for info in infos for key in info):
            column = np.array([info.get(key, np.nan) for info in infos], float)
            values = column.reshape(-1, len(scored))[order]
            reported = ~np.isnan(values)
            is_flag = all(isinstance(info.get(key, False), bool) for info in infos)
            series[key] = Series(trajectories[reported], values[reported], is_flag)
        return series

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the numbers, and not the table."""
        return dict, (self.data,)
