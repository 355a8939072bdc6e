"""Training a study's pool of rivals once, keeping it, and making sure that it decides the score."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from reward_kernels.core.errors import InputError
from reward_kernels.core.values import centre
from reward_kernels.interaction.sides import opposed_to
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation import Evaluation
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.env_options import is_comparable
from reward_kernels.search.jobs import Job
from reward_kernels.search.objectives import Objective
from reward_kernels.search.packed_policy import PackedPolicy
from reward_kernels.search.plan import Plan, pool_seeds
from reward_kernels.search.rivals import POOL_SIZE, Rival, file_names, pool_of
from reward_kernels.search.storage.folder import Folder
from reward_kernels.search.study import Study
from reward_kernels.search.workers.pool import Workers

# Trials count their seeds up from 0, and the pilot down from -1.
_FIRST_SEED = -(2**20)


def needs_pool(study: Study, task: Task) -> bool:
    """Whether the study evaluates one side, and was given no opponents for that."""
    if study.evaluation and study.evaluation.opponents is not None:
        return False
    measured = [*(study.objectives or ()), *(limit.objective for limit in study.constraints)]
    evaluates = not study.objectives or any(one.needs_evaluation for one in measured)
    return bool((evaluates or study.evaluation) and opposed_to(task))


def train_pool(study: Study, workers: Workers) -> tuple[list[Rival], int]:
    """The pool, and the env steps that it took. It is empty if the learner gives no policy.

    Each rival is one unshaped training run of all agents, at the middle of the learner's ranges.
    """
    params = study.baseline_space().draw(centre)
    jobs = [
        Job(params, [seed], (), baseline=True, wants_policy=True, env=env, name=f"rival_{number}")
        for env in range(len(study.envs))
        for number, seed in enumerate(pool_seeds(study.seed, "search", _FIRST_SEED, POOL_SIZE))
    ]
    pool, steps = [], 0
    for _, outcome in sorted(workers.run(jobs, study.trial_timeout), key=lambda done: done[0]):
        if outcome.error:
            raise InputError(outcome.error)
        if not outcome.has_policy:
            return [], 0
        if not (outcome.policy and outcome.policy.data):
            raise InputError(
                "A side is scored against rivals that the study trains, but this learner's policy "
                "can be neither saved nor pickled. Give it a save method, or give the study "
                "opponents, as in Evaluation(opponents='random')."
            )
        pool.append(Rival(outcome.policy))
        steps += outcome.steps
    return pool, steps


def against(pool: Sequence[Rival], evaluation: Evaluation | None) -> Evaluation | None:
    """A study's evaluation, with the pool as its opponents if there is one."""
    return (evaluation or Evaluation()).replace(opponents=list(pool)) if pool else evaluation


def store_pool(study: Study, plan: Plan, folder: Folder) -> None:
    """Write those of the plan's rivals that have a file, and that the folder lacks."""
    for name, rival in zip(file_names(len(study.envs)), pool_of(plan.evaluation), strict=False):
        data, why_unsaved = rival.packed
        if data and not why_unsaved and folder.read(name) != data:
            folder.write(name, data)


def stored_plan(study: Study, task: Task, folder: Folder, workers: Workers) -> Plan:
    """The plan of a study that is resumed. Rivals that its folder lacks are trained again."""
    assert folder.plan
    plan = Plan.from_data(folder.plan, study, task)
    if plan.rival_steps is None:
        return plan
    pool = []
    for name in file_names(len(study.envs)):
        with contextlib.suppress(InputError):
            if data := folder.read(name):
                (rival := Rival(PackedPolicy(data))).reset()  # This reads it.
                pool.append(rival)
    if len(pool) < POOL_SIZE * len(study.envs):
        pool, _ = train_pool(study, workers)
    return replace(plan, evaluation=against(pool, plan.evaluation))


def unfair_scores(task: Task, plan: Plan) -> list[str]:
    """A note, if a side is measured in training, where each candidate has its own opponents."""
    trained = [one.label for one in plan.measured if not is_comparable(one)]
    return [
        f"{label} is measured in training, against opponents that differ between candidates. "
        "eval_return plays fixed rivals."
        for label in (trained[:1] if opposed_to(task) else ())
    ]


def check_fair(study: Study, task: Task, objectives: Sequence[Objective]) -> None:
    """Refuse to measure a side in training, if the reward could make its opponents lose there."""
    trained = [one.label for one in objectives if not is_comparable(one)]
    if not (trained and study.reward.per_agent):
        return
    reward = study.reward
    for agent in opposed_to(task):
        if (own := reward.for_agent(agent)) is not reward and own != Reward():
            raise InputError(
                f"{trained[0]} is measured in training, where per_agent also shapes the opponent "
                f"{agent!r}, so a reward for losing would win. Use eval_return, eval_length, "
                "success_rate or a Metric, which play the trained policy against fixed rivals."
            )
