"""The pilot: one unshaped training run, which chooses a study's defaults without using timings."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.values import centre
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation import Evaluation
from reward_kernels.learners.run import Run
from reward_kernels.learners.training import can_pause
from reward_kernels.search.jobs import Job, Outcome
from reward_kernels.search.objectives import LENGTHS, RETURNS, Objective, as_objectives
from reward_kernels.search.plan import RELATIVE_TOLERANCE, Plan, fitted_limits, measured, pool_seeds
from reward_kernels.search.pruning import Patience
from reward_kernels.search.rival_training import against, check_fair
from reward_kernels.search.rivals import Rival
from reward_kernels.search.run_summary import RunSummary
from reward_kernels.search.schedulers.halving import RUNGS
from reward_kernels.search.schedulers.hyperband.rounds import Hyperband
from reward_kernels.search.study import Study
from reward_kernels.search.workers.pool import Workers

_PATIENCE = 4
# Costs are in compiled tabular steps: of a step whose cost is not declared, of the dearest step
# that counts as cheap, and of all the steps that a trial may take.
_DEFAULT_STEP_COST, _CHEAP_STEP_COST = 1000, 10
_TRIAL_COST = 600_000
# The cost of a training run that is worth pausing, and the seconds of a pilot that is quick.
_COSTLY_RUN, _QUICK_PILOT = 10_000_000, 60
# Where mistakes end episodes, a good run takes many times the pilot's steps.
_MOST_GROWTH = 10


def make_plan(
    study: Study, task: Task, workers: Workers, rivals: Sequence[Rival] = (), rival_steps: int = 0
) -> Plan:
    """Train the baseline once and a candidate briefly, and choose the study's defaults."""
    evaluation, asked = against(rivals, study.evaluation), study.objectives
    if evaluation and evaluation.opponents is not None:
        # In training, every candidate has opponents of its own, so no score from there compares.
        asked = asked or as_objectives("eval_return")
    given = asked or as_objectives(RETURNS + LENGTHS)
    objectives = tuple(objective.fitted_to(task) for objective in given)
    limits = fitted_limits(study, task)
    scored = measured(objectives, limits)
    needed = any(objective.needs_evaluation for objective in scored)
    check_fair(study, task, scored)
    evaluation = evaluation or (Evaluation() if needed else None)
    seeds = pool_seeds(study.seed, "search", -1, 1)
    unshaped = Job(study.baseline_space().draw(centre), seeds, scored, baseline=True, detailed=True)
    ((_, pilot),) = workers.run([replace(unshaped, evaluation=evaluation)], study.trial_timeout)
    if pilot.error:
        raise InputError(pilot.error)
    shaped = Job(study.space().draw(centre), seeds, [Objective("terms")], until=1e-6)
    ((_, probe),) = workers.run([shaped], 60 + (study.trial_timeout or 20 * pilot.seconds))
    (run,), labels = pilot.details, [objective.label for objective in scored]
    if asked is None:
        objectives = _default_objectives(run, evaluated=study.evaluation is not None)
        evaluation = evaluation or (Evaluation() if objectives[0].needs_evaluation else None)
        labels[0] = objectives[0].label  # The final return stands in for the evaluation's.
    scores = dict(zip(labels, pilot.values[0], strict=True))
    ran = pilot if probe.error else probe
    step_cost = ran.step_cost or _DEFAULT_STEP_COST
    search = int(np.clip(_TRIAL_COST // (pilot.steps * step_cost), 1, 12))
    slowdown = step_cost / (pilot.step_cost or _DEFAULT_STEP_COST)
    batch, finalists, counts = 4, 4, {"search": search, "race": 5, "report": 10}
    if study.constraints:  # Its last look then has enough seeds to see one run in ten fail.
        counts["race"] = 8
    if is_cheap := step_cost <= _CHEAP_STEP_COST:
        batch, finalists = 8 + 6 * round(math.log(max(len(study.space().parameters), 1))), 24
        many = max(search**3 // 4, 30)
        counts = {"search": max(search, 4), "race": many, "report": many}
    rung = None
    if not is_cheap and pilot.steps * step_cost >= _COSTLY_RUN and _may_halve(study):
        # An objective of the user's own may need a whole run.
        job = replace(unshaped, objectives=measured(objectives, limits), evaluation=evaluation)
        job = replace(job, until=RUNGS[0], tie_breaks=Hyperband().tie_breaks(task))
        ((_, rung),) = workers.run([job], study.trial_timeout)
    return Plan(
        objectives=objectives,
        constraints=limits,
        evaluation=evaluation,
        tolerances=[
            RELATIVE_TOLERANCE * abs(scores[one.label]) if one.tolerance is None else one.tolerance
            for one in objectives
        ],
        seed=study.seed,
        seeds={**counts, **study.seeds},
        sampler="cma-es" if is_cheap else "tpe",
        batch=study.batch or batch,
        finalists=study.finalists or finalists,
        patience=_patience(pilot, is_a_bar=not limits),
        path=ran.path,
        why=ran.why,
        pilot_steps=pilot.steps + probe.steps + (rung.steps if rung else 0),
        pilot_seconds=pilot.seconds * slowdown * np.clip(run.growth, 1, _MOST_GROWTH).item(),
        slowdown=slowdown,
        rival_steps=rival_steps if rivals else None,
        plays_copies=True,
        halving=bool(rung and not rung.error),
    )


def time_a_run(study: Study, plan: Plan, workers: Workers, pilot_seconds: float) -> float:
    """The seconds that a candidate's training run should take. Its scores are not used.

    The pilot may have been mostly loading and compiling, so another run is timed: after a long
    pilot, only the start of one.
    """
    is_long = pilot_seconds > _QUICK_PILOT
    if is_long and not can_pause(study.learner):
        return plan.pilot_seconds
    seeds = pool_seeds(plan.seed, "search", -1 - plan.seeds["search"], plan.seeds["search"])
    params = study.space().draw(centre)
    job = Job(params, seeds, plan.measured, patience=plan.patience, evaluation=plan.evaluation)
    if is_long:
        job = Job(params, seeds, [Objective(_steps)], patience=plan.patience, until=RUNGS[0])
    ((_, timed),) = workers.run([job], study.trial_timeout or 60 + 20 * plan.pilot_seconds)
    if timed.error or not timed.steps:
        return plan.pilot_seconds
    if is_long or timed.progress < 1:
        return timed.seconds * plan.patience.steps / _PATIENCE / timed.steps
    return timed.seconds / len(seeds)


def _steps(run: Run) -> float:
    return run.steps


def _may_halve(study: Study) -> bool:
    return not (study.sampler or study.schedule) and can_pause(study.learner)


def _default_objectives(run: RunSummary, *, evaluated: bool) -> tuple[Objective, ...]:
    """The final return, then learning speed. The return is first, since it may still improve."""
    if evaluated or run.is_deep:
        return as_objectives(["eval_return", "mean_return"])
    low, high = run.terminal_returns or (0, 0)
    always_arrives = low > 0 and math.isclose(low, high)
    always_arrives &= run.terminated >= 0.95 * run.episodes
    return as_objectives(["final_return", *LENGTHS] if always_arrives else RETURNS)


def _patience(pilot: Outcome, *, is_a_bar: bool) -> Patience:
    """A multiple of the pilot's steps, and its first objective unless a limit may rule it out."""
    envs = zip(pilot.details[0].steps, pilot.by_env[0], strict=True) if pilot.by_env else ()
    by_env = [(_PATIENCE * steps, scores[0] if is_a_bar else None) for steps, scores in envs]
    return Patience(_PATIENCE * pilot.steps, pilot.values[0][0] if is_a_bar else None, by_env)
