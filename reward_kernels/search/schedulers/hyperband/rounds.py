"""Repeated Hyperband, the search of GOV-REK (Rana, Oesterle and Brinkmann 2024)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_count, check_number
from reward_kernels.core.values import Value
from reward_kernels.interaction.task import Task
from reward_kernels.learners.training import Learner, can_pause
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.objectives import Objective, as_objectives
from reward_kernels.search.plan import Plan
from reward_kernels.search.ranking import preferred, undominated
from reward_kernels.search.schedulers.hyperband.brackets import Bracket, cost, one_round, smallest
from reward_kernels.search.schedulers.hyperband.breeding import Breeder
from reward_kernels.search.schedulers.hyperband.superposing import Superposable
from reward_kernels.search.search import Search
from reward_kernels.search.space import Space
from reward_kernels.search.study import DEFAULT_TRIALS, Study
from reward_kernels.search.trials import Lineage, Trial

_PARENTS = 4


class Hyperband(Value, kw_only=True):
    """A schedule for `tune`: rounds of Hyperband, each bred from the best of the one before.

    The study's `trials` is the budget, in whole training runs. Each rung of each candidate is one
    Optuna trial, whose `user_attrs` give its `round`, `bracket`, `until`, `origin` and `parents`.

    Args:
        rounds: The number of rounds. With 1, this is plain Hyperband (Li et al. 2018).
        rungs: The maximum number of rungs in a bracket.
        brackets: The number of kinds of bracket in a round, starting from the one with the most
            rungs. The default is all of them. With 1, a round is successive halving.
        eta: The reduction factor. A rung keeps one candidate in `eta`, and trains it `eta` times as
            long.
        growth: The factor by which each round trains longer than the one before. The last round
            trains to the end.
        mutation: The standard deviation of a mutation, as a fraction of the parameter's range.
        tie_break: Objectives that rank runs which tie, as when none has had a reward yet. By
            default ``mean_return``, then the metric ``progress`` if the env declares it.

    Raises:
        InputError: If an argument is out of range.

    Examples:
        >>> brackets = Hyperband(rounds=1).plan(trials=8)[0]
        >>> [(rungs[0].count, round(rungs[0].until, 2)) for rungs in brackets]
        [(11, 0.11), (5, 0.33), (3, 1.0)]
    """

    rounds: int = 3
    rungs: int = 3
    brackets: int | None = None
    eta: int = 3
    growth: float = 2.0
    mutation: float = 0.15
    tie_break: Any = None

    def check(self) -> None:
        if searched := self.parameters():
            raise InputError(f"A schedule is never searched, but {', '.join(searched)} would be.")
        check_number("rounds", self.rounds, low=1, high=100, integer=True)
        check_number("rungs", self.rungs, low=1, high=10, integer=True)
        check_number("eta", self.eta, low=2, high=10, integer=True)
        check_number("growth", self.growth, low=1, high=10)
        check_number("mutation", self.mutation, low=0, high=1)
        if self.brackets is not None:
            check_number("brackets", self.brackets, low=1, high=self.rungs, integer=True)
        if self.tie_break is not None:
            object.__setattr__(self, "tie_break", as_objectives(self.tie_break))

    def plan(self, trials: int) -> list[list[Bracket]]:
        """Divides a budget into rounds and brackets.

        Args:
            trials: The budget, in whole training runs.

        Returns:
            For each round, its brackets. A bracket is a list of rungs, each with a `count` of
            candidates and the fraction `until` of training that they reach.

        Raises:
            InputError: If the budget is too small for one bracket in each round.
        """
        check_count("trials", trials)
        tops = [self.growth ** (number + 1 - self.rounds) for number in range(self.rounds)]
        needs = [smallest(self.rungs, top, self.eta) for top in tops]
        if (spare := trials - sum(needs)) < -1e-9:
            raise InputError(
                f"A budget of {trials} trials is too small for one bracket in each round of "
                f"{self!r}. Give at least {math.ceil(sum(needs) - 1e-9)} (also as "
                "baseline_trials), or fewer rounds or rungs."
            )
        rounds = []
        for number, (top, need) in enumerate(zip(tops, needs, strict=True)):
            budget = need + spare / (self.rounds - number)
            rounds.append(one_round(budget, self.rungs, self.brackets or self.rungs, top, self.eta))
            spare -= sum(map(cost, rounds[-1])) - need
        return rounds

    def space(self, reward: Reward, learner: Learner) -> Space:
        """Builds the study's search space, with extra parameters for superposed kernels.

        Args:
            reward: The reward space.
            learner: The learner, whose hyperparameters may be ranges.

        Returns:
            The search space.
        """
        return Superposable(reward, learner)

    def check_study(self, study: Study) -> None:
        """Checks, before any training, that this schedule can run a study.

        Args:
            study: The study.

        Raises:
            InputError: If the study has a sampler, its learner cannot pause, or its budget is too
                small.
        """
        if study.sampler is not None:
            raise InputError("Hyperband draws its own candidates: give a sampler or a schedule.")
        pauses = self.rungs > 1 or (self.rounds > 1 and self.growth > 1)
        if pauses and not can_pause(study.learner):
            raise InputError(
                f"{self!r} pauses training runs, which {study.learner!r} cannot do. Leave out the "
                "schedule, or breed from whole runs with Hyperband(rungs=1, growth=1)."
            )
        self.plan(study.trials or DEFAULT_TRIALS)
        if study.baseline_trials and study.baseline_space().parameters:
            self.plan(study.baseline_trials)

    def tie_breaks(self, task: Task) -> list[Objective]:
        """Selects the objectives that rank tied runs. None of them is the shaped return.

        Args:
            task: The env and the scored agents.

        Returns:
            The objectives, in order of precedence.
        """
        default = ["mean_return", *(name for name in task.metrics if name == "progress")]
        return [objective.fitted_to(task) for objective in self.tie_break or as_objectives(default)]

    def size(self, search: Search, trials: int) -> int:
        """Counts the Optuna trials that `run` may record.

        Args:
            search: The search, with any trials that it has stored.
            trials: The budget, in whole training runs.

        Returns:
            The maximum number of trials.
        """
        rounds = self._rounds(search, trials)
        return sum(rung.count for _, one in rounds for rungs in one for rung in rungs)

    def run(self, search: Search, trials: int) -> None:
        """Runs the rounds. A study calls this method.

        Args:
            search: The search that trains and stores each batch.
            trials: The budget, in whole training runs.
        """
        task = Task(search.study.envs[0], search.study.agents)
        tie_breaks = self.tie_breaks(task)
        parents: list[Trial] = []
        for number, (budget, brackets) in enumerate(self._rounds(search, trials)):
            rng = np.random.default_rng([search.plan.seed, search.baseline, number])
            breeder = Breeder(search.space, parents, self.mutation, rng)
            ends = []
            for place, rungs in enumerate(brackets):
                drawn = [
                    Trial(params, lineage=Lineage(number, place, budget, origin, bred_from))
                    for params, origin, bred_from in (breeder.draw() for _ in range(rungs[0].count))
                ]
                ends += _halve(search, drawn, rungs, tie_breaks)
            parents = _best_of_round(ends, search.plan) or parents

    def _rounds(self, search: Search, trials: int) -> list[tuple[int, list[Bracket]]]:
        """Each round, with the budget that brought it. A raised budget adds whole-length rounds."""
        stored = (trial.lineage.budget for trial in search.journal.trials if trial.lineage)
        budgets = list(dict.fromkeys([*stored, trials]))
        rounds = [(budgets[0], one) for one in self.plan(budgets[0])]
        least = math.ceil(smallest(self.rungs, 1.0, self.eta) - 1e-9)
        if trials != budgets[-1] or any(new < old + least for old, new in pairwise(budgets)):
            had = max(set(budgets) - {trials})
            raise InputError(
                f"This study's budget is {had} trials. Go on with {had}, add a round with at "
                f"least {had + least}, or choose another folder."
            )
        for old, new in pairwise(budgets):
            further = self.replace(rounds=min(max((new - old) // budgets[0], 1), 100), growth=1)
            rounds += [(new, one) for one in further.plan(new - old)]
        return rounds


def _halve(
    search: Search, drawn: list[Trial], rungs: Bracket, tie_breaks: list[Objective]
) -> list[Trial]:
    """Run one bracket of successive halving, and return each candidate's last trial."""
    numbered = (replace(one, candidate=n) for n, one in enumerate(drawn, len(search.trials)))
    alive = {trial.candidate: trial for trial in numbered}
    latest: dict[int | None, Trial] = {}
    batch = 4 * search.plan.batch
    for rung, later in zip(rungs, [*rungs[1:], None], strict=True):
        unsettled = [n for n in alive if n not in latest or latest[n].partial]
        for start in range(0, len(unsettled), batch):
            proposed = [
                replace(alive[n], until=rung.until) for n in unsettled[start : start + batch]
            ]
            latest |= {one.candidate: one for one in search.run_batch(proposed, tie_breaks)}
        best = ranked([latest[n] for n in alive], search.plan)[: later.count if later else 0]
        promoted = {trial.candidate: alive.pop(trial.candidate) for trial in best}
        search.release(alive)
        alive = promoted
        search.on_progress(rung.count - len(unsettled))
    return list(latest.values())


def ranked(trials: Sequence[Trial], plan: Plan) -> list[Trial]:
    """The trials from best to worst, without those that failed or were pruned.

    The order is the study's own: by the first objective, with ties going to the next. Unfinished
    runs that tie for last place on the first have shown nothing yet, so the tie-breaks come
    first for them. With several objectives, every third place goes to the Pareto front.
    """
    live = [trial for trial in trials if trial.is_scored]
    if not live:
        return []
    costs = np.array([plan.penalised(trial.values, trial.excess) for trial in live])
    ties = np.array([trial.tie_costs for trial in live])
    stuck = (costs[:, 0] == costs[:, 0].max()) & [trial.partial for trial in live]
    early = np.where(stuck[:, None], ties, ties.min(axis=0))
    first, *rest = plan.tolerances
    exact = [0.0] * ties.shape[1]
    columns = np.hstack([costs[:, :1], early, costs[:, 1:], ties])
    order = preferred(columns, [first, *exact, *rest, *exact]).tolist()
    front = set(undominated(costs).tolist()) - set(np.flatnonzero(stuck).tolist()) if rest else ()
    for place in range(2, len(order), 3):
        if waiting := [row for row in order[place:] if row in front]:
            order.remove(waiting[0])
            order.insert(place, waiting[0])
    return [live[row] for row in order]


def _best_of_round(ends: list[Trial], plan: Plan) -> list[Trial]:
    """The parents of the next round. Only runs that were trained equally far are compared."""
    top = max(trial.until for trial in ends)
    by_reach: dict[float, list[Trial]] = {}
    for trial in ends:
        reach = trial.until if trial.partial else top
        by_reach.setdefault(round(reach, 12), []).append(trial)
    groups = [ranked(by_reach[reach], plan) for reach in sorted(by_reach, reverse=True)]
    return [trial for group in groups for trial in group][:_PARENTS]
