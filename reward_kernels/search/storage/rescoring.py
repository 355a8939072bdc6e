"""Running a stored trial again, where recorded episodes cannot show that a study is the same."""

from dataclasses import replace

import numpy as np

from reward_kernels.interaction.task import Task
from reward_kernels.learners.fixed_opponents import FixedOpponents
from reward_kernels.search.objectives import is_first_release
from reward_kernels.search.rival_training import stored_plan
from reward_kernels.search.search import Search
from reward_kernels.search.storage.folder import JOURNAL, Folder
from reward_kernels.search.storage.journal import Journal, optuna_quiet
from reward_kernels.search.study import Study
from reward_kernels.search.workers.pool import Workers

_REPEATS = 3


def changed_trial(study: Study, task: Task, folder: Folder, workers: Workers) -> list[str]:
    """Train the best stored trial again, and say in words if it now gives other values.

    A folder of format 1 holds no episodes, and a user's objective or opponent may read what no hash
    of its code covers, such as a file. A trial that gives other values each time proves nothing.
    Nor does one that the SB3 learner trained in release 0.1, when it gave its envs other seeds.
    """
    assert folder.setup and folder.plan
    given = [*(study.objectives or ()), *(limit.objective for limit in study.constraints)]
    has_opponents = any(isinstance(env, FixedOpponents) for env in study.envs)
    has_opponents |= bool(study.evaluation and study.evaluation.opponents)
    if folder.setup["format"] > 1 and not (has_opponents or any(callable(x.name) for x in given)):
        return []
    plan = stored_plan(study, task, folder, workers)
    is_old = is_first_release(plan.objectives)
    if is_old and folder.setup["fingerprint"]["settings"].get("learner") == "SB3":
        return []
    with optuna_quiet():
        journal = Journal(folder.file(JOURNAL), plan.directions, read_only=True)
    if not (scored := [trial for trial in journal.trials if trial.is_scored]):
        return []
    best = min(scored, key=lambda trial: (-trial.until, plan.costs(trial.values).tolist()))
    search = Search(study, plan, workers, None, baseline=False)
    job = replace(search.job(best, plan.objectives if best.until < 1 else ()), paused_as=None)
    results = []
    for _ in range(_REPEATS):
        ((_, outcome),) = workers.run([job], study.trial_timeout)
        if outcome.error:
            return [f"trial {best.number} now fails: {outcome.error}"]
        values = np.mean(outcome.values, axis=0)[: len(best.values)].tolist()
        results.append((outcome.values, outcome.steps))
        if np.allclose(values, best.values, rtol=1e-6) or results[-1] != results[0]:
            return []
    return [
        f"trial {best.number} gave {best.values}, and now gives {values}: the env, a term, "
        "an objective, an opponent or the learner has changed"
    ]
