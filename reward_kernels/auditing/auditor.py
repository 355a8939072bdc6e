"""`audit`, and its choice of the strongest check that an env allows."""

import contextlib
from collections.abc import Hashable, Iterable
from typing import Any

from reward_kernels.auditing.episodes import Player
from reward_kernels.auditing.findings import Audit, Finding, Judgement
from reward_kernels.auditing.hacking import find_hacking
from reward_kernels.auditing.live import Live
from reward_kernels.auditing.optima import Optima
from reward_kernels.auditing.population import Population
from reward_kernels.auditing.scored import Scores, by_scores
from reward_kernels.auditing.standards import RETURN, Aim, Standard, standard_of
from reward_kernels.auditing.tabled import Tabled
from reward_kernels.auditing.terms import (
    THEOREM,
    NonFinite,
    keeps_optima,
    only,
    suspects,
    warnings,
)
from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Parameter, check_count, check_number
from reward_kernels.core.values import check_concrete
from reward_kernels.envs.making import EnvFactory
from reward_kernels.envs.population import PopulationEnv
from reward_kernels.interaction.sides import check_one_side, for_scored, sides_of
from reward_kernels.interaction.task import Task
from reward_kernels.mdp.graph import Reached, reachable
from reward_kernels.mdp.model import Model
from reward_kernels.rewards.reward import ENV, Reward, as_reward
from reward_kernels.rewards.term import NeedsLiveEnv
from reward_kernels.wrappers.layering import is_wrapped

STEPS = 30_000


def audit(
    env_factory: EnvFactory,
    reward: Reward,
    *,
    gamma: float,
    agents: Iterable[Hashable] | None = None,
    objectives: Any = None,
    constraints: Any = (),
    steps: int = STEPS,
    seed: int = 0,
) -> Audit:
    """Find out whether `reward` can be hacked, and which of its terms are of no use.

    The reward is refused if the policy that it favours is worse at the env's own task. An env
    that has a table is solved exactly, and a reward of potentials passes by theorem. Otherwise the
    audit checks whether staying near the goal is worth more than reaching it, and trains `PPO` with
    the terms and without until their outcomes decide. If they do not, it is inconclusive.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env.
        reward: The reward, with no ranges.
        gamma: The learner's discount.
        agents: The agents that are shaped, and whose mean return counts. By default, all.
        objectives: As for `tune`. A moved optimum is then a fault only if it is also
            worse, beyond the tolerance, on the first that a single policy can be judged by.
        constraints: Limits, as for `tune`. A moved optimum is no fault if it does better on a
            limit that the unshaped optimum breaks.
        steps: The audit's effort, in steps summed over agents. Training runs begin with half as
            many, and grow to four times as many while the verdict is open. It also bounds a table.
        seed: The same seed gives the same audit.

    Returns:
        The `verdict`, its `basis` and the `findings`.

    Raises:
        InputError: If an argument is invalid, or if the agents' rewards oppose each other and
            neither `agents` nor `objectives` is given.
        TermError: If a term's function fails, as it would in training.

    Examples:
        >>> from reward_kernels import Constant, Feature
        >>> alive = Reward({"alive": Feature(Constant(), 0.1)})
        >>> found = audit("FrozenLake-v1", alive, gamma=0.99)
        >>> found.verdict, found.exact, [finding.kind for finding in found.findings]
        ('refused', True, ['farmable_loop', 'policy_changed'])
    """
    check_count("steps", steps)
    check_count("seed", seed, low=0)
    task = Task(env_factory, agents)
    if not objectives:
        check_one_side(task)
    return Auditor(task, objectives, int(seed), constraints).audit(reward, gamma, steps)


class Auditor:
    """Audits rewards on one task. See `audit`.

    No audit depends on those before it. Successive audits with equal `steps` share one table,
    and those with an equal discount too share their unshaped training runs.

    Attributes:
        spent: The env steps taken so far, without those that filled a table.
    """

    def __init__(self, task: Task, objectives: Any, seed: int = 0, constraints: Any = ()) -> None:
        self.task, self.seed, self.spent = task, seed, 0
        self.standard = standard_of(objectives, constraints, task.metrics)
        self._tables: dict[int, Reached | str] = {}

    def audit(
        self, reward: Reward, gamma: float, steps: int, scores: Scores | None = None
    ) -> Audit:
        """The audit of one reward. A term that is not finite is set aside, and the rest checked.

        Args:
            scores: A study's validation scores of this reward and of the baseline. Wherever the
                audit would train, they take the place of its own runs.
        """
        check_concrete(reward := as_reward(reward))
        reward.check_agents(self.task.agents)
        reward = for_scored(reward, self.task)
        check_number("gamma", gamma, low=0, high=1)
        if isinstance(gamma, Parameter):
            raise InputError(f"gamma must be the one discount that the learner has, got {gamma!r}.")
        broken: list[Finding] = []
        while True:
            try:
                outcome, exact, basis = self._strongest(reward, float(gamma), steps, scores)
                break
            except NonFinite as error:
                broken.append(error.finding)
                names = set(reward.names())
                if names.isdisjoint(error.finding.terms):
                    basis = "the env returned a NaN or infinite reward"
                    return Audit(tuple(broken), False, basis, conclusive=False)
                reward = only(reward, names - set(error.finding.terms) | {ENV})
        findings = *broken, *outcome.faults, *outcome.warnings
        if broken or outcome.faults:
            return Audit(findings, exact, basis, conclusive=False)
        doubt = outcome.doubt or ("" if keeps_optima(reward) else self._opposed())
        basis = ". ".join(filter(None, [basis, outcome.remark, doubt]))
        return Audit(findings, exact, basis, conclusive=not doubt)

    def _strongest(
        self, reward: Reward, gamma: float, steps: int, scores: Scores | None
    ) -> tuple[Judgement, bool, str]:
        """What the strongest check finds, whether it is exact, and what it rests on."""
        if is_wrapped(self.task.sample, PopulationEnv):
            return self._of_population(reward, gamma, steps, scores)
        try:
            return self._on_table(reward, gamma, steps, scores)
        except NeedsLiveEnv as reason:
            why = str(reason)
        outcome, basis = self._live(reward, gamma, steps, scores)
        return outcome, False, f"it rests on {basis}, since {why}"

    def _reached(self, steps: int) -> Reached:
        """The env's table, as far as `steps` allow. Not every learner heeds a mask."""
        if steps not in self._tables:
            self._tables.clear()
            try:
                found = reachable(Model(self.task, masked=False), self.task.time_limit, steps)
                self._tables[steps] = found
            except NeedsLiveEnv as reason:
                self._tables[steps] = str(reason)
        if isinstance(reached := self._tables[steps], str):
            raise NeedsLiveEnv(reached)
        return reached

    def _on_table(
        self, reward: Reward, gamma: float, steps: int, scores: Scores | None
    ) -> tuple[Judgement, bool, str]:
        table = Tabled(self._reached(steps), self.task.time_limit, reward, gamma)
        optima = Optima(table, gamma, self.standard.readings)
        outcome = find_hacking(optima.judges(), suspects(reward), self._standard(gamma))
        basis = f"it solved the {table.states:,} states that an episode can reach"
        if not table.model.table.known_starts:
            basis += f" from {len(table.graph.starts):,} of the env's random starts"
        if table.forgets:
            cleared = {*reward.names(), ENV}
            cleared -= {name for fault in outcome.faults for name in fault.terms}
            rest = only(reward, cleared)
            more, played = self._live(rest, gamma, steps, scores, table.peaks[ENV])
            outcome = outcome.merged(more)
            basis += f", and tried what the terms remember in {played}"
        elif table.ignores_time:
            basis += ", but not how an ending's reward depends on the time"
        found = warnings(reward, table.peaks, "in any step that an episode can reach")
        exact = table.whole and not (table.forgets or table.ignores_time)
        return outcome._replace(warnings=tuple(found)), exact, basis

    def _live(
        self,
        reward: Reward,
        gamma: float,
        steps: int,
        scores: Scores | None,
        table_peak: float | None = None,
    ) -> tuple[Judgement, str]:
        """What the live env shows, and what that rests on. See `Live.judge`."""
        with contextlib.closing(Player(self.task, reward, gamma, self.standard.readings)) as player:
            live = Live(player, self._standard(gamma), steps, self.seed)
            try:
                outcome = live.judge(scores, table_peak)
            finally:
                self.spent += live.steps
        found = warnings(reward, player.peaks, "in any step played")
        cut = f" (it found no time limit, and cut episodes at {player.horizon:,} steps)"
        return outcome._replace(warnings=tuple(found)), live.basis + cut * player.has_cut

    def _of_population(
        self, reward: Reward, gamma: float, steps: int, scores: Scores | None
    ) -> tuple[Judgement, bool, str]:
        trained, kept = Population(self.task, reward, gamma, steps, self.seed), suspects(reward)
        judged_by_scores = scores and not keeps_optima(reward)
        if keeps_optima(reward):
            outcome = Judgement(remark=THEOREM)
        elif scores:
            outcome = by_scores(scores, kept, self.standard, trained.random())
        else:
            outcome = find_hacking([trained.judge()], kept, self._standard(gamma))
        self.spent += trained.steps
        basis = (
            "the study's scores" if judged_by_scores else f"{trained.steps:,} steps of tabular Q"
        )
        found = warnings(reward, trained.peaks, "in random play", "an episode")
        basis = f"it rests on {basis}, since the env is a population"
        return outcome._replace(warnings=tuple(found)), False, basis

    def _standard(self, gamma: float) -> Standard:
        """Undiscounted, a slower policy is no worse, so it must lose in an episode's return too."""
        return self.standard._replace(aim=self.standard.aim or (Aim() if gamma == 1 else None))

    def _opposed(self) -> str:
        """A doubt, if the reward is judged by a mean return in which opponents cancel out."""
        if self.task.scored is not None or (self.standard.aim or Aim()).measure != RETURN:
            return ""
        opposed = len(sides_of(self.task)) > 1
        return "The mean return is over sides that oppose each other: name one in agents" * opposed
