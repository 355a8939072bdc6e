"""A reward paid over a population's steps, and the sums that a `Run` records of it."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.errors import InputError, NotFiniteError, term_failed
from reward_kernels.envs.memory import check_fits
from reward_kernels.interaction.metrics import is_flag, reported_mean
from reward_kernels.interaction.task import Task
from reward_kernels.learners.tabular.arrays import loop
from reward_kernels.learners.tabular.arrays.batch import AgentBatch, RowBatch
from reward_kernels.learners.tabular.arrays.payers import PayerCheck
from reward_kernels.learners.tabular.arrays.views import NeedsAgents, Scene
from reward_kernels.learners.tabular.settings import Settings
from reward_kernels.mdp.purity import check_formulas, has_own_formula
from reward_kernels.rewards.fading import Fading
from reward_kernels.rewards.reward import ENV, Reward
from reward_kernels.rewards.steps import State, as_key
from reward_kernels.rewards.term import NeedsLiveEnv, Term


class _Fade:
    """What is left of a fading term, for each place and agent."""

    def __init__(self, term: Fading, size: int) -> None:
        self.term, self.where = term, term.where
        self.places: dict[Hashable, int] = {}
        self.left = np.ones((1, size))

    def take(self, batch: AgentBatch) -> np.ndarray:
        """The share that each agent's arrival is paid."""
        places = batch.after(self._number, terminal=True).astype(np.int64)
        if (more := len(self.places) - len(self.left)) > 0:
            check_fits(self.left.shape[1], np.array([2 * len(self.places)]))
            self.left = np.pad(self.left, ((0, more + len(self.left)), (0, 0)), constant_values=1)
        agents = batch.scene.agents[batch.who]
        left = self.left[places, agents]
        self.left[places, agents] = left * self.term.decay
        return left

    def _number(self, state: State) -> int:
        return self.places.setdefault(as_key(self.where(state)), len(self.places))


class _Group(NamedTuple):
    """The agents that are paid one reward; `members` is None where that is all of them."""

    members: np.ndarray | None
    env_weight: float
    terms: list[tuple[str, Term, _Fade | None]]


class PopulationRewards:
    """Pays each step by distinct row until some term needs more, and by agent from then on.

    Payments are kept in lines: for each group the env's share, and then each of its terms.
    """

    def __init__(self, task: Task, reward: Reward, settings: Settings, scene: Scene) -> None:
        self.scene, self.gamma, self.metrics = scene, settings.gamma, task.metrics
        size = scene.env.population.size
        for name, term in reward.all_terms():
            try:
                check_formulas(term)
            except NeedsLiveEnv as reason:
                raise NeedsLiveEnv(f"the term {name!r} {reason}") from None
        self.groups = _groups(reward, task.agents)
        self.names = [ENV, *reward.names()]
        self.lines = [n for g in self.groups for n in (ENV, *(name for name, _, _ in g.terms))]
        fades = [fade for group in self.groups for _, _, fade in group.terms if fade]
        self.refilled = [fade for fade in fades if fade.term.per_episode]
        self.by_agent = self.groups[0].members is not None or bool(fades)
        self.by_row = RowBatch(scene)
        self.scored = np.array([a in task.scored for a in task.agents] if task.scored else [], bool)
        self.everyone = np.arange(size, dtype=np.int32)
        self.checks = self._checks()
        self.amounts = np.empty((len(self.lines) + 1, size))
        self.paid, self.ones = self.amounts[-1], np.ones(size, np.int32)
        self.sums = np.zeros((settings.episodes, 1 + 2 * len(self.lines)))
        self.tallies: list[list[Any]] = []
        # For each metric that has been a flag so far: its value in each finished episode, and
        # each agent's last value in this one.
        self.flags: dict[str, list[float]] = {name: [] for name in self.metrics}
        self.last_flags: dict[str, np.ndarray] = {}

    def open(self) -> None:
        """Start an episode."""
        self.episode = self.sums[len(self.tallies)]
        self.tallies.append([0.0, 0.0] * len(self.metrics))
        for fade in self.refilled:
            fade.left.fill(1.0)

    def finish(self) -> None:
        """End an episode."""
        for name, past in self.flags.items():
            last = self.last_flags.pop(name, np.empty(0))
            scored = last[self.scored] if len(self.scored) and len(last) else last
            past.append(float(reported_mean(scored)))

    def settle(self) -> np.ndarray:
        """Pay the scene's step into `paid`. Returns each acting agent's place there."""
        scene, rewards = self.scene, self.scene.step.rewards
        if not self.by_agent:
            try:
                self._pay(self.groups[0], 0, self.by_row, rewards, slice(len(rewards)))
                return self._record(rewards, scene.rows)
            except NeedsAgents:
                self.by_agent = True
        if scene.rows.view(np.uint32).max() >= len(rewards):
            raise self._refusal(loop.BAD_ROW, len(rewards), scene.rows)
        rewards, line = rewards[scene.rows], 0
        for group in self.groups:
            who: Any = slice(len(rewards))
            if group.members is not None:
                who = np.flatnonzero(group.members[scene.agents])
                self.amounts[line : line + 1 + len(group.terms), : len(rewards)] = 0.0
            if len(own := rewards[who]):
                self._pay(group, line, AgentBatch(scene, who), own, who)
            line += 1 + len(group.terms)
        return self._record(rewards, self.everyone[: len(rewards)])

    def episodes(self) -> dict[str, Any]:
        """The fields of a `Run` that follow from the sums of the episodes so far."""
        done, lines = len(self.tallies), np.array(self.lines)
        means = self.sums[:done].T / (np.count_nonzero(self.scored) or len(self.everyone))
        signed, absolute = np.split(means[1:], 2)
        tallies = np.reshape(self.tallies, (done, 2 * len(self.metrics))).T
        with np.errstate(invalid="ignore"):
            metrics = dict(zip(self.metrics, tallies[::2] / tallies[1::2], strict=True))
        return {
            "returns": means[0],
            "terms": {name: signed[lines == name].sum(axis=0) for name in self.names},
            "incentive": absolute[lines != ENV].sum(axis=0),
            "metrics": metrics | {name: np.array(past) for name, past in self.flags.items()},
            "metric_means": metrics,
        }

    def _checks(self) -> list[tuple[int, PayerCheck]]:
        """A check for each line whose term has a user's own `pay_batch`."""
        checks, first = [], 1
        for members, _, terms in self.groups:
            for line, (name, term, _) in enumerate(terms, first):
                if has_own_formula(term):
                    agents = self.everyone if members is None else self.everyone[members]
                    checks.append((line, PayerCheck(name, term, self.gamma, agents)))
            first += 1 + len(terms)
        return checks

    def _pay(self, group: _Group, line: int, batch: Any, rewards: np.ndarray, who: Any) -> None:
        amounts = self.amounts
        amounts[line, who] = rewards if group.env_weight == 1 else group.env_weight * rewards
        for name, term, fade in group.terms:
            line += 1
            try:
                amount = term.pay_batch(batch, self.gamma)
                amounts[line, who] = amount * fade.take(batch) if fade else amount
            except NeedsLiveEnv as reason:
                raise NeedsLiveEnv(f"the term {name!r} {reason}") from None
            except Exception as error:
                culprit = self.scene.culprit
                if culprit is None:
                    culprit = self.scene.env.possible_agents[self.scene.agents[who][0]]
                raise term_failed(name, culprit, error) from error

    def _record(self, rewards: np.ndarray, places: np.ndarray) -> np.ndarray:
        scene, tally = self.scene, self.tallies[-1]
        size, counts = len(rewards), scene.step.counts
        if len(self.scored):
            counts = self._counted(places[self.scored[scene.agents]], size)
        elif self.by_agent or scene.step.rows is None:
            counts = self.ones
        elif counts is None:
            counts = self._counted(places, size)
        recorded = loop.settle(self.amounts, rewards, places, counts, size, self.episode)
        if recorded < 0:
            raise self._refusal(recorded, size, places)
        for line, check in self.checks:
            check.step(scene, self.amounts[line], places)
        for place, name in enumerate(self.metrics):
            if (values := scene.step.info.get(name)) is None:
                continue
            if name in self.flags:
                self._keep_flag(name, values)
            if isinstance(values, np.ndarray) and values.ndim:
                values = values if places is scene.rows else values[scene.rows]
                tally[2 * place] += values @ counts[:size]
            else:
                tally[2 * place] += values * recorded
            tally[2 * place + 1] += recorded
        return places

    def _keep_flag(self, name: str, values: Any) -> None:
        if not is_flag(name, values):
            del self.flags[name]
            return
        if name not in self.last_flags:
            self.last_flags[name] = np.full(len(self.everyone), np.nan)
        scene = self.scene
        self.last_flags[name][scene.agents] = values[scene.rows] if np.ndim(values) else values

    def _counted(self, places: np.ndarray, size: int) -> np.ndarray:
        # Rows out of bounds are refused afterwards.
        return np.bincount(places.clip(0, size), minlength=size).astype(np.int32)

    def _refusal(self, code: int, size: int, places: np.ndarray) -> InputError:
        if code == loop.BAD_ROW:
            return InputError(
                f"A step has {size} rows, so its `rows` must lie from 0 to {size - 1}."
            )
        rewards = self.scene.step.rewards
        if not (finite := np.isfinite(rewards)).all():
            return NotFiniteError(
                f"The environment returned a NaN or infinite reward: {rewards[~finite][0]}, for "
                f"agent {self.scene.name_in(int(finite.argmin()))!r}."
            )
        amounts = self.amounts[:-1, :size]
        line, row = np.unravel_index(
            np.nan_to_num(abs(amounts), nan=np.inf).argmax(), amounts.shape
        )
        agent = self.scene.env.possible_agents[self.scene.agents[np.argmax(places == row)]]
        cause = NotFiniteError(f"it paid {amounts[line, row]}; a payment must be a finite number.")
        return term_failed(self.lines[line], agent, cause)


def _groups(reward: Reward, agents: list[Any]) -> list[_Group]:
    rewards, owners = [reward], None
    if reward.per_agent:
        rewards += reward.per_agent.values()
        numbers = {id(own): number for number, own in enumerate(rewards)}
        owners = np.array([numbers[id(reward.for_agent(agent))] for agent in agents])
    groups = []
    for number, own in enumerate(rewards):
        terms = [
            (name, term, _Fade(term, len(agents)) if isinstance(term, Fading) else None)
            for name, term in own.in_paying_order()
        ]
        groups.append(_Group(None if owners is None else owners == number, own.env_weight, terms))
    return groups
