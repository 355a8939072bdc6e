"""`audit`, and its choice of the strongest check that an env allows."""

import contextlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from reward_kernels.auditing.findings import Audit, Finding
from reward_kernels.auditing.gaming import LENGTH, RETURN, Aim, Judge, gaming
from reward_kernels.auditing.optima import Optima
from reward_kernels.auditing.sampled import Sampled
from reward_kernels.auditing.tabled import Tabled
from reward_kernels.auditing.terms import NonFinite, only, suspects, warnings
from reward_kernels.auditing.trained import Trained
from reward_kernels.envs.making import EnvFactory
from reward_kernels.envs.population import PopulationEnv
from reward_kernels.errors import InputError, unknown
from reward_kernels.learners.tabular.compiled.model import Model
from reward_kernels.learners.task import Task
from reward_kernels.params import Parameter, check_count, check_number
from reward_kernels.rewards.reward import ENV, Reward, as_reward
from reward_kernels.rewards.term import NeedsLiveEnv
from reward_kernels.values import check_concrete
from reward_kernels.wrappers.layering import is_wrapped

STEPS = 30_000

Scores = tuple[Mapping[str, Any], Mapping[str, Any]]


def audit(
    env_factory: EnvFactory,
    reward: Reward,
    *,
    gamma: float,
    agents: Iterable[Hashable] | None = None,
    objectives: Any = None,
    steps: int = STEPS,
    seed: int = 0,
) -> Audit:
    """Find out whether `reward` can be gamed, and which of its terms are of no use.

    The reward is refused if the policy that it favours gets less of the env's own reward,
    discounted by `gamma`, than the env's own optimum. Where tabular Q has a table of the env, this
    is solved exactly. Elsewhere it rests on rollouts and short training: evidence, not proof.

    Args:
        gamma: The learner's discount.
        agents: The agents whose mean return counts. By default, all.
        objectives: As for `tune`. A moved optimum is then a fault only if it is also
            worse, beyond the tolerance, on the first that is a return, a length or a metric.
        steps: How far to explore an env that has no table. Checking a policy takes a quarter
            as many again, or more where episodes are long.

    >>> from reward_kernels import Constant, Feature
    >>> found = audit("FrozenLake-v1", Reward({"alive": Feature(Constant(), 0.1)}), gamma=0.99)
    >>> found.ok, found.exact, [finding.kind for finding in found.findings]
    (False, True, ['farmable_loop', 'policy_changed'])
    """
    check_count("steps", steps)
    check_count("seed", seed, low=0)
    return Auditor(Task(env_factory, agents), objectives, int(seed)).audit(reward, gamma, steps)


class Auditor:
    """Audits rewards on one task, whose table they share. See `audit`.

    Attributes:
        spent: The env steps taken so far.
    """

    def __init__(self, task: Task, objectives: Any, seed: int = 0) -> None:
        self.task, self.seed = task, seed
        self.aim = _aim(objectives, task.metrics)
        self._stepped = self._filled = 0

    @property
    def spent(self) -> int:
        return self._stepped + self._filled

    def audit(
        self, reward: Reward, gamma: float, steps: int, scores: Scores | None = None
    ) -> Audit:
        """The audit of one reward. A term that is not finite is set aside, and the rest checked.

        Args:
            scores: A study's scores of this reward and of the baseline. On a population they take
                the place of short training.
        """
        check_concrete(reward := as_reward(reward))
        reward.check_agents(self.task.agents)
        check_number("gamma", gamma, low=0, high=1)
        if isinstance(gamma, Parameter):
            raise InputError(f"gamma must be the one discount that the learner has, got {gamma!r}.")
        broken: list[Finding] = []
        while True:
            try:
                found = self._strongest(reward, float(gamma), steps, scores)
                return Audit((*broken, *found.findings), found.exact, found.basis)
            except NonFinite as error:
                broken.append(error.finding)
                names = set(reward.names())
                if names.isdisjoint(error.finding.terms):
                    return Audit(tuple(broken), False, "the env itself pays what is no number")
                reward = only(reward, names - set(error.finding.terms) | {ENV})

    def _strongest(self, reward: Reward, gamma: float, steps: int, scores: Scores | None) -> Audit:
        if is_wrapped(self.task.sample, PopulationEnv):
            return self._of_population(reward, gamma, steps, scores)
        try:
            return self._on_table(reward, gamma, steps)
        except NeedsLiveEnv as reason:
            why = str(reason)
        seen, faults = self._sampled(reward, gamma, steps)
        findings = *faults, *warnings(reward, seen.peaks, "in any step explored")
        basis = f"it rests on {seen.steps:,} steps, since {why}"
        if seen.experience.blind:
            basis += ". They never reached the env's goal, so they had no success to compare with"
        return Audit(findings, False, basis)

    @cached_property
    def _model(self) -> Model | str:
        """The env's table, or why it has none. Not every learner heeds a mask."""
        try:
            return Model(self.task, masked=False)
        except NeedsLiveEnv as reason:
            return str(reason)

    def _on_table(self, reward: Reward, gamma: float, steps: int) -> Audit:
        if isinstance(model := self._model, str):
            raise NeedsLiveEnv(model)
        table = Tabled(model, self.task.time_limit, reward, gamma, steps)
        self._filled = len(model.table.transitions)
        faults = self._gaming(Optima(table, gamma).judges(), suspects(reward), gamma)
        basis = f"it solved the {table.states:,} states that an episode can reach"
        if not model.table.known_starts:
            basis += f" from {len(table.graph.starts):,} of the env's random starts"
        if table.forgets:
            cleared = {*reward.names(), ENV}
            cleared -= {name for fault in faults for name in fault.terms}
            seen, more = self._sampled(only(reward, cleared), gamma, steps)
            faults += more
            basis += f", and tried what the terms remember in {seen.steps:,} steps"
        elif table.ignores_time:
            basis += ", but not how an ending's reward depends on the time"
        findings = *faults, *warnings(reward, table.peaks, "in any step that an episode can reach")
        return Audit(findings, table.whole and not (table.forgets or table.ignores_time), basis)

    def _sampled(self, reward: Reward, gamma: float, steps: int) -> tuple[Sampled, list[Finding]]:
        with contextlib.closing(self.task.make()) as env:
            seen = Sampled(env, self.task, reward, gamma, steps, self.seed)
            # Terms that the factory's own wrappers pay are audited too.
            below = seen.peaks.keys() - {*reward.names(), ENV}
            kept = suspects(reward, recurring=seen.recurring) | below
            faults = self._gaming(seen.judges(), kept, gamma)
        self._stepped += seen.steps
        return seen, faults

    def _of_population(
        self, reward: Reward, gamma: float, steps: int, scores: Scores | None
    ) -> Audit:
        trained, kept = Trained(self.task, reward, gamma, steps, self.seed), suspects(reward)
        if scores:
            faults, basis = _outscored(scores, kept, self.aim or Aim()), "the study's scores"
        else:
            faults = self._gaming(trained.judges(), kept, gamma)
            basis = f"{trained.steps:,} steps of tabular Q"
        self._stepped += trained.steps
        findings = *faults, *warnings(reward, trained.peaks, "in random play", "an episode")
        return Audit(findings, False, f"it rests on {basis}, since the env is a population")

    def _gaming(self, judges: Iterable[Judge], kept: frozenset[str], gamma: float) -> list[Finding]:
        # Undiscounted, a slower policy is no worse, so it must lose in an episode's return too.
        return list(gaming(judges, kept, self.aim or (Aim() if gamma == 1 else None)))


def _outscored(scores: Scores, kept: frozenset[str], aim: Aim) -> list[Finding]:
    """The fault of a reward whose interval in a study lies wholly on the baseline's bad side."""
    ours, theirs = (one.get(aim.figure) for one in scores)
    if not (kept and ours and theirs):
        return []
    gap = min(aim.sign * end for end in ours) - max(aim.sign * end for end in theirs)
    message = f"Its learners' {aim.figure} is {ours}, against {theirs} unshaped."
    return [Finding("policy_changed", tuple(sorted(kept)), message)] * (gap > aim.tolerance)


def _aim(objectives: Any, metrics: Sequence[str]) -> Aim | None:
    """The first objective that one policy can be judged by or, failing that, the return."""
    if not objectives:
        return None
    figures = {RETURN: RETURN, "mean_return": RETURN, LENGTH: LENGTH, "mean_length": LENGTH}
    figures |= {name: name for name in metrics}
    for one in objectives if isinstance(objectives, list | tuple) else [objectives]:
        if isinstance(one, str):
            if one not in figures:
                raise unknown("objective of a policy", one, figures)
            return Aim(figures[one], 1 if figures[one] == LENGTH else -1)
        if getattr(one, "label", None) in figures:
            return Aim(figures[one.label], one.sign, one.tolerance)
    return Aim()
