"""Opening a study: its folder, its workers, and the checks that both hold this study."""

import contextlib
from collections.abc import Iterator
from typing import Any

from reward_kernels.core.errors import InputError
from reward_kernels.core.files import StrPath
from reward_kernels.envs.making import EnvFactory
from reward_kernels.interaction.sides import check_one_side
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation import evaluation_task, lineup_of
from reward_kernels.learners.training import check_suits
from reward_kernels.search.dimensions import check_dimensions
from reward_kernels.search.env_options import probe_tasks
from reward_kernels.search.evidence.replay import Evidence, Replayer
from reward_kernels.search.objectives import as_objectives
from reward_kernels.search.scoring import scored_tasks
from reward_kernels.search.storage.fingerprint import Fingerprint
from reward_kernels.search.storage.folder import Folder, locked
from reward_kernels.search.storage.rescoring import changed_trial
from reward_kernels.search.study import Study
from reward_kernels.search.workers.payload import pack
from reward_kernels.search.workers.pool import InProcess, Workers, start_workers
from reward_kernels.search.workers.process import LoadError, Process, differs

_HASH_SEEDS = 6


@contextlib.contextmanager
def opened(
    study: Study, workers: Any, out: StrPath | None
) -> Iterator[tuple[Task, Folder, Workers]]:
    """The study's first task, its locked folder and its workers, after every check.

    A worker builds and plays the envs before this process does, since a hang can be ended there.
    """
    with locked(out) as path, contextlib.ExitStack() as stack:
        folder = Folder(path, study)
        pool = stack.enter_context(start_workers(study, workers))
        setup = folder.setup
        stored = setup["fingerprint"] if setup and setup["format"] > 1 else None
        rehearsed = _rehearsed(study, pool, stored and Evidence.from_data(stored["evidence"]))
        tasks = _checked_tasks(study)
        if path or rehearsed:
            replayer = Replayer(study, tasks)
            folder.fingerprint = fingerprint = Fingerprint(study, tasks, replayer)

            def adopt(evidence: Evidence) -> None:
                if rehearsed:
                    _check_same(study, replayer, evidence, fingerprint.evidence)
                fingerprint.evidence.add(evidence)

            def adopt_if_new(evidence: Evidence) -> None:
                if evidence.events() - fingerprint.evidence.events():
                    adopt(evidence)
                    folder.save_fingerprint()

            if stored:
                folder.refuse(fingerprint.resume(stored))
            else:
                adopt(rehearsed or replayer.record())
                fingerprint.forget_state()
            pool.expect(fingerprint.evidence, adopt_if_new)
            if setup and not (stored and fingerprint.is_unrepeatable):
                folder.refuse(changed_trial(study, tasks[0], folder, pool))
            if path and not rehearsed:
                stack.callback(_forget_drift, folder, fingerprint, replayer)
        yield tasks[0], folder, pool


def check_ends(env_factory: EnvFactory, workers: Any) -> None:
    """Play an env in a worker, to raise `InputError` where it would hang this process."""
    with start_workers(study := Study(env_factory), workers) as pool:
        _rehearsed(study, pool, None)


def _forget_drift(folder: Folder, fingerprint: Fingerprint, replayer: Replayer) -> None:
    """Training in this process may have changed the code's own state, which is no edit."""
    fingerprint.forget_state()
    if fingerprint.is_stateful:
        fingerprint.evidence.distrust(replayer.drifted(fingerprint.evidence))
        folder.save_fingerprint()


def _rehearsed(study: Study, pool: Workers, stored: Evidence | None) -> Evidence | None:
    """What a worker records or replays; None if the study has no worker."""
    if isinstance(pool, InProcess):
        return None
    try:
        return pool.rehearse(stored, study.trial_timeout)
    except LoadError as error:
        failure = error
    # A mistake that this process has too is not the worker's.
    _checked_tasks(study)
    raise failure


def _checked_tasks(study: Study) -> list[Task]:
    """The study's tasks and a few of its candidates', after every check that needs no training."""
    tasks = scored_tasks(study)
    by_default = study.searches_env and study.objectives == as_objectives("eval_return")
    for task in tasks:
        check_suits(study.learner, task)
        study.reward.check_agents(task.agents)
        check_dimensions(study.space(), task)
        if study.objectives is None or by_default:
            check_one_side(task)
        if study.evaluation:
            lineup_of(evaluation_task(task, study.evaluation), study.evaluation)
    for objective in study.objectives or ():
        if len({objective.fitted_to(task).threshold for task in tasks}) > 1:
            raise InputError("The envs declare different thresholds: give the objective its own.")
    return [*tasks, *probe_tasks(study.space(), tasks)]


def _check_same(study: Study, replayer: Replayer, workers: Evidence, known: Evidence) -> None:
    """Refuse a worker's evidence that this process does not reproduce."""
    workers.distrust(set(known.unrepeatable))
    if not (changes := replayer.changes(workers)):
        return
    # This process orders a set of strings otherwise than its workers do, which is no fault. If
    # that is the cause, some process that differs from a worker in nothing else shows it too.
    for seed in range(_HASH_SEEDS):
        with contextlib.closing(Process(pack(study), seed)) as process:
            reordered = process.replay("changes", workers, study.trial_timeout)
        if reordered and seed == 0:
            break
        workers.distrust(set(reordered))
        if changes.keys() <= set(workers.unrepeatable):
            return
    raise differs(changes)
