"""Resuming a folder of format 1, which holds no recorded episodes."""

import numpy as np

from reward_kernels.learners.task import Task
from reward_kernels.search.plan import Plan
from reward_kernels.search.search import Search
from reward_kernels.search.stopping import is_whole
from reward_kernels.search.storage.folder import JOURNAL, Folder
from reward_kernels.search.storage.journal import Journal, optuna_quiet
from reward_kernels.search.study import Study
from reward_kernels.search.workers.pool import Workers

_REPEATS = 3


def changed_trial(study: Study, task: Task, folder: Folder, workers: Workers) -> list[str]:
    """Train the best stored trial again, and say in words if it now gives other values.

    A trial that gives other values each time proves nothing.
    """
    assert folder.plan
    plan = Plan.from_data(folder.plan, study, task)
    with optuna_quiet():
        journal = Journal(folder.file(JOURNAL), plan.directions, read_only=True)
    scored = [trial for trial in journal.trials if is_whole(trial)]
    if not scored:
        return []
    best = min(scored, key=lambda trial: plan.costs(trial.values).tolist())
    search = Search(study, plan, workers, journal, baseline=False)
    job = search.job(best.params, best.user_attrs.get("candidate", best.number), patience=None)
    found: list[list[float]] = []
    for _ in range(_REPEATS):
        ((_, outcome),) = workers.run([job], study.trial_timeout)
        if outcome.error:
            return [f"trial {best.number} now fails: {outcome.error}"]
        found.append(np.mean(outcome.values, axis=0).tolist())
        if np.allclose(found[-1], best.values, rtol=1e-6) or found[-1] != found[0]:
            return []
    return [
        f"trial {best.number} gave {best.values}, and now gives {found[0]}: the env, a term, "
        "an objective or the learner has changed"
    ]
