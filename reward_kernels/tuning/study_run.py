"""`tune`: a whole study, from the pilot to the files."""

import contextlib
import logging
import shlex
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import Any

from reward_kernels.core.errors import InputError, describe
from reward_kernels.core.files import StrPath
from reward_kernels.envs.making import EnvFactory
from reward_kernels.learners.evaluation import Evaluation
from reward_kernels.learners.training import Learner
from reward_kernels.report.console import Display
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.budgets.budget import Budget
from reward_kernels.search.budgets.growing import GrowingBudget
from reward_kernels.search.budgets.planned import PlannedBudget
from reward_kernels.search.budgets.sampled import SampledBudget
from reward_kernels.search.clock import Clock
from reward_kernels.search.handing_back import hand_back
from reward_kernels.search.opening import opened
from reward_kernels.search.pilot import make_plan, time_a_run
from reward_kernels.search.result import Result
from reward_kernels.search.rival_training import (
    needs_pool,
    store_pool,
    stored_plan,
    train_pool,
    unfair_scores,
)
from reward_kernels.search.schedulers.growing.schedule import Growing
from reward_kernels.search.schedulers.halving import Halving
from reward_kernels.search.schedulers.samplers import check_sampler
from reward_kernels.search.schedulers.sampling import Sampling
from reward_kernels.search.search import Scheduler, Search
from reward_kernels.search.selection.selector import Selector
from reward_kernels.search.storage import folder as storage
from reward_kernels.search.storage.journal import optuna_quiet
from reward_kernels.search.study import Study


def tune(
    env_factory: EnvFactory | Collection[EnvFactory],
    reward: Reward,
    learner: Learner,
    *,
    objectives: Any = None,
    constraints: Any = (),
    evaluation: Evaluation | None = None,
    trials: int | None = None,
    time: str | float | timedelta | None = None,
    seed: int = 0,
    workers: Any = None,
    out: StrPath | None = None,
    agents: Iterable[Hashable] | None = None,
    sampler: Any = None,
    schedule: Scheduler | Growing | None = None,
    batch: int | None = None,
    seeds: Mapping[str, int] | None = None,
    finalists: int | None = None,
    baseline_trials: int | None = None,
    trial_timeout: float | None = None,
    quiet: bool = False,
) -> Result:
    """Searches the ranges of a reward and a learner, and tests the best against the baseline.

    Candidates are judged on the env's own outcome. The baseline is the env's own reward, with the
    same tuning of the learner. The result depends on `seed`, and not on `workers`.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env. Given a list of
            them, every candidate trains on each, and an objective is its mean over them. Ranges in
            an `Env`'s options are searched, and scores come from the env without them.
        reward: The reward space: a `Reward` that may hold ranges, choices and optional terms.
        learner: `QLearning`, `PPO`, `SB3`, `Trainer` or your own learner. Its hyperparameters may
            be ranges, which are searched for the baseline too.
        objectives: Names, functions of a `Run`, or `Objective`s, most important first. By default
            ``final_return``, or ``eval_return`` for a deep learner, then ``mean_return``. Where the
            pilot's episodes all end with the same return, the two lengths come second. Against
            fixed opponents, the default is ``eval_return`` alone.
        constraints: `Limit`s that the best candidate must be shown to meet.
        evaluation: How each trained policy is scored. An objective that needs one turns it on.
        trials: How many candidates to try. By default 200, or as many as `time` allows.
        time: The wall time for the whole study, such as "30m" or "1h30m", or in seconds. A time
            that is too short is refused after the pilot, with the least that would do.
        seed: The seed from which all of the study's randomness follows.
        workers: How many processes train; by default one per core. With 0, this process does. For
            several machines, a Dask `Client` or the address of a scheduler.
        out: A folder for the study. Running the same study on the same folder resumes it.
        agents: The agents that are shaped and scored, by name or pattern. By default, all. The
            others get the env's own reward, unless `per_agent` names them. A side that has
            opponents is evaluated against fixed ones: see `Evaluation`.
        sampler: "cma-es", "nsga-ii", "tpe", "random", an Optuna sampler, or a class or function
            that makes one from a `seed`. By default CMA-ES for compiled tabular training, else TPE,
            which for a costly learner trains only the promising candidates to the end.
        schedule: Another way to spend the trials, such as `Hyperband` or `Growing`.
        batch: How many trials are drawn at once.
        seeds: The number of training runs per trial ("search"), per stage of the decision, which
            has up to four ("race"), and for testing ("report").
        finalists: The number of trials that are validated, for the reward and for the baseline.
        baseline_trials: Trials to tune the baseline's learner. By default, `trials`.
        trial_timeout: Seconds after which a trial counts as hung. By default, a minute plus 20
            times what the pilot suggests.
        quiet: Whether to print nothing.

    Returns:
        The best candidate and the baseline, with their scores on test seeds.

    Raises:
        InputError: If an argument is invalid, `time` is too short, or `out` holds a different
            study.

    Examples:
        >>> from reward_kernels import Constant, Feature, QLearning, Range
        >>> space = Reward({"hurry": Feature(Constant(), weight=Range(-0.2, 0))})
        >>> env, learner = "reward_kernels/SoloTransport-v0", QLearning(alpha=0.8, episodes=100)
        >>> result = tune(env, space, learner, trials=16, workers=0, quiet=True)
        >>> result.improved, list(result.best.scores)
        (True, ['final_return', 'final_length', 'mean_length'])
    """
    study = Study(
        env=env_factory,
        reward=reward,
        learner=learner,
        objectives=objectives,
        constraints=constraints,
        evaluation=evaluation,
        trials=trials,
        time=time,
        seed=seed,
        agents=None if agents is None else tuple([agents] if isinstance(agents, str) else agents),
        sampler=sampler,
        schedule=schedule,
        batch=batch,
        seeds=seeds or {},
        finalists=finalists,
        baseline_trials=baseline_trials,
        trial_timeout=trial_timeout,
    )
    return run_study(study, workers=workers, out=out, quiet=quiet)


def run_study(
    study: Study,
    *,
    workers: Any = None,
    out: StrPath | None = None,
    quiet: bool = False,
    on_claim: Callable[[Path], None] | None = None,
    started: float | None = None,
) -> Result:
    """Run a study, or go on with it. See `tune`.

    Args:
        on_claim: May add files to the study's folder.
        started: When its time began to count, by `time.monotonic`. By default, now.
    """
    started = started or monotonic()
    _check_searchable(study)
    display = Display(quiet=quiet)
    with contextlib.ExitStack() as stack:
        task, folder, pool = stack.enter_context(opened(study, workers, out))
        stack.enter_context(optuna_quiet())
        clock = Clock(study.time, started, pool.count())
        if folder.plan:
            plan, pilot_seconds = stored_plan(study, task, folder, pool), 0.0
        else:
            rivals = train_pool(study, pool) if needs_pool(study, task) else ([], 0)
            before = clock.spent
            plan, pilot_seconds = make_plan(study, task, pool, *rivals), clock.spent - before
        search, tuning = (
            Search(study, plan, pool, folder.file(name), baseline=is_base, clock=clock)
            for name, is_base in ((storage.JOURNAL, False), (storage.BASELINE_JOURNAL, True))
        )
        if not clock.run_seconds and (study.time or not (quiet or folder.plan)):
            clock.add_run(time_a_run(study, plan, pool, pilot_seconds))
        budget = _budget_for(search, tuning)
        budget.settle()
        folder.claim(study, plan, budget.sizes())
        store_pool(study, plan, folder)
        if folder.path and on_claim:
            on_claim(folder.path)
        display.plan(plan)
        display.follow(search, tuning)
        if clock.run_seconds and (study.time or not folder.plan):
            display.say(budget.forecast())
        if study.schedule is None and plan.batch < (count := clock.workers):
            display.say(
                f"Batches of {plan.batch} keep only {plan.batch} of {count} workers busy in the "
                f"search. To use all, give a new study batch = {count}."
            )
        budget.spend(display.stage)
        if study.time:
            folder.claim(study, plan, budget.sizes())
        search.plan = tuning.plan = budget.selection_plan()
        result = Selector(search, tuning, task, display.stage).result(*budget.finalists())
        result.notes[:0] = [*budget.notes, *unfair_scores(task, plan)]
        result = hand_back(result, search, task, folder, display.stage)
    display.summary(result)
    if folder.path:
        _report(folder.path)
        report = Path(out or "") / storage.REPORT
        display.say(f"Saved in {out}." + f" The report is {report}" * report.expanduser().exists())
    return result


def _budget_for(search: Search, tuning: Search) -> Budget:
    if (schedule := search.study.schedule) is None:
        return SampledBudget(search, tuning, Halving() if search.plan.halving else Sampling())
    return (GrowingBudget if search.study.grows else PlannedBudget)(search, tuning, schedule)


def _check_searchable(study: Study) -> None:
    """The checks that need no env."""
    check_sampler(study.sampler)
    if not study.space().parameters:
        raise InputError(
            "There is nothing to search: give the reward, the learner or an Env a Range, a Choice "
            "or an optional term. To score a fixed reward, use evaluate."
        )


def _report(folder: Path) -> None:
    """Write the report. The result is stored by now, and no failure here may hide it."""
    try:
        from reward_kernels.report.page import write_report

        write_report(folder)
    except Exception as error:
        # An earlier run's report would pass for this one's.
        with contextlib.suppress(OSError):
            (folder / storage.REPORT).unlink()
        logging.getLogger(__name__).warning(
            "The result is saved, but its report is not. To try again, run: "
            f"reward-kernels report {shlex.quote(str(folder))}\n{describe(error)}"
        )
