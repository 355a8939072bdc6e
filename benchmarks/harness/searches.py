"""A study's search alone, for benchmarks that need no baseline."""

import numpy as np
import optuna

from reward_kernels.interaction.task import Task
from reward_kernels.search.pilot import make_plan
from reward_kernels.search.plan import Plan, pool_seeds
from reward_kernels.search.pruning import Patience
from reward_kernels.search.ranking import standings
from reward_kernels.search.schedulers.halving import Halving
from reward_kernels.search.schedulers.hyperband.rounds import ranked
from reward_kernels.search.schedulers.sampling import Sampling
from reward_kernels.search.search import Search
from reward_kernels.search.selection.cost import validation_seeds
from reward_kernels.search.selection.finalists import finalists
from reward_kernels.search.workers.pool import InProcess

optuna.logging.set_verbosity(optuna.logging.ERROR)


def searched(study, workers=None):
    """The search's leader, as a reward and a learner, and its env steps."""
    task = Task(study.env)
    plan = Plan(
        objectives=tuple(objective.fitted_to(task) for objective in study.objectives),
        constraints=(),
        evaluation=None,
        tolerances=[objective.tolerance or 0.0 for objective in study.objectives],
        seed=study.seed,
        seeds={"search": 1, **study.seeds},
        sampler="random",
        batch=8,
        finalists=10**6,
        patience=Patience(2**62, 0.0),
        path="",
        why="",
        pilot_steps=0,
        pilot_seconds=0.0,
    )
    search = Search(study, plan, workers or InProcess(study), None, baseline=False)
    (study.schedule or Sampling()).run(search, search.budget)
    leaders = [search.trials[one.trial] for one in finalists(search)]
    leader = (ranked(leaders, plan) if study.schedule else leaders)[0]
    return *search.space.at(leader.params), sum(trial.steps for trial in search.trials)


def default_search(study, workers):
    """The validated winner of a search as `tune` plans it, and the search's env steps."""
    plan = make_plan(study, Task(study.env), workers)
    search = Search(study, plan, workers, None, baseline=False)
    (Halving() if plan.halving else Sampling()).run(search, search.budget)
    seeds = pool_seeds(study.seed, "race", 0, validation_seeds(plan))
    field = finalists(search)
    outcomes = dict(search.dispatcher.run([one.job(seeds, plan) for one in field]))
    costs = np.array([plan.costs(outcomes[index].values) for index in range(len(field))])
    winner = field[standings(costs, plan.tolerances)[0]]
    return *search.space.at(winner.params), sum(trial.steps for trial in search.trials)
