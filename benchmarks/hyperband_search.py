"""How the GOV-REK benchmarks run an example: whole, or its search alone."""

import resource
from pathlib import Path

import numpy as np
import optuna

from reward_kernels.learners.task import Task
from reward_kernels.search.hyperband import ranked
from reward_kernels.search.journal import Journal
from reward_kernels.search.plan import Plan, pool_seeds
from reward_kernels.search.race import finalists
from reward_kernels.search.ranking import Score
from reward_kernels.search.schedule import Sampling
from reward_kernels.search.scoring import Patience
from reward_kernels.search.search import Search
from reward_kernels.search.study_file import read_study
from reward_kernels.search.workers import InProcess
from reward_kernels.tuning import run_study

optuna.logging.set_verbosity(optuna.logging.ERROR)


def example(name):
    """The study in examples/NAME.toml."""
    return read_study(Path(__file__).parent.parent / "examples" / f"{name}.toml")


def costed(study, workers, out):
    """The study's result, after printing the CPU time and a bound on the memory that it took."""
    result = run_study(study, workers=workers, out=out)
    own, others = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    minutes = sum(usage.ru_utime + usage.ru_stime for usage in (own, others)) / 60
    gigabytes = (own.ru_maxrss + workers * others.ru_maxrss) * 1024 / 1e9
    print(f"{minutes:.1f} CPU minutes and at most {gigabytes:.2f} GB, on {workers} workers.")
    return result


def searched(study, workers=None):
    """The search's leader, as a reward and a learner, and its env steps. There is no race."""
    task = Task(study.env)
    plan = Plan(
        objectives=tuple(objective.fitted_to(task) for objective in study.objectives),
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
    journal = Journal(None, plan.directions)
    search = Search(study, plan, workers or InProcess(study), journal, baseline=False)
    (study.schedule or Sampling()).run(search, study.trials)
    leaders = finalists(search.trials, plan)
    leader = (ranked(leaders, plan) if study.schedule else leaders)[0]
    steps = sum(trial.user_attrs["steps"] for trial in search.trials)
    return *search.space.at(leader.params), steps


def unused_seeds(study_seed, count):
    """Seeds that no search or race takes."""
    return pool_seeds(study_seed, "report", 1000, count)


def interval(samples, digits=3):
    """A mean and the half-width of its 95% interval."""
    score = Score.of(np.asarray(samples, dtype=float))
    return f"{score.mean:,.{digits}f} ± {score.high - score.mean:,.{digits}f}"
