"""Saving the best policy and a video of it, once a study has its verdict.

The verdict is stored first, so a failure here cannot lose it. The journal notes what was
made, and a study that is run again takes that from its folder.
"""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from reward_kernels.core.errors import InputError, message_of
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation import Evaluation, evaluation_task
from reward_kernels.search.jobs import Job
from reward_kernels.search.packed_policy import PackedPolicy
from reward_kernels.search.ranking import Score
from reward_kernels.search.result import Result
from reward_kernels.search.scoring import Scorer
from reward_kernels.search.search import Search
from reward_kernels.search.selection.finalists import Stage
from reward_kernels.search.storage.folder import BASELINE_POLICY, POLICY, VIDEO, Folder
from reward_kernels.search.study import Study
from reward_kernels.search.video import RENDER_MODE, Video
from reward_kernels.search.workers.pool import InProcess, start_workers

_NOTE = "handed back"
_FILES = {"Best": POLICY, "Baseline": BASELINE_POLICY}
# Each episode is filmed for so long at most, and a worker that takes the second time has hung.
_FILMING_SECONDS, _HUNG_SECONDS = 3.0, 30.0


def hand_back(result: Result, search: Search, task: Task, folder: Folder, stage: Stage) -> Result:
    """Store `result`, and return it with the best candidate's policy and any further notes."""
    folder.finish(result)
    if not (job := result.best.policy_job):
        return result
    work = _HandBack(result, search, task, folder)
    work.run(stage)
    packed = work.policies.get("Best")
    load: Callable[[], Any] = partial(_trained_here, search.study, job)
    best = replace(result.best, load_policy=packed.unpacked if packed and packed.data else load)
    best = replace(best, policy_return=work.policy_return)
    result = replace(
        result,
        best=best,
        baseline=result.baseline if result.improved else best,
        front=[best if one is result.best else one for one in result.front],
        notes=[*result.notes, *work.notes],
    )
    folder.save_result(result)
    return result


class _HandBack:
    """Gets each policy from the folder or from one more training run, and films them."""

    def __init__(self, result: Result, search: Search, task: Task, folder: Folder) -> None:
        self._search, self._folder, self._improved = search, folder, result.improved
        self._evaluation = search.plan.evaluation or Evaluation()
        self._played = evaluation_task(task, self._evaluation)
        modes = self._played.metadata.get("render_modes") or ()
        self._films = bool(folder.path) and RENDER_MODE in modes
        rivals = {"Baseline": result.baseline} if self._films and result.improved else {}
        roles = rivals | {"Best": result.best}
        self._jobs = {role: one.policy_job for role, one in roles.items() if one.policy_job}
        self.policies: dict[str, PackedPolicy] = {}
        self.policy_return: Score | None = None
        self.notes: list[str] = []

    def run(self, stage: Stage) -> None:
        journal, folder = self._search.journal, self._folder
        runs = [[role, dict(job.params), job.seeds[0]] for role, job in self._jobs.items()]
        earlier = journal.notes.get(_NOTE, {})
        if earlier.get("runs") == runs:
            self._reuse(earlier["unsaved"])
            self.policy_return = Score(*noted) if (noted := earlier.get("return")) else None
        else:
            earlier = {}
            folder.remove(*_FILES.values(), VIDEO)
        self._train(stage)
        unsaved = {role: why for role, (_, why) in self.policies.items() if why}
        if folder.path and "Best" in unsaved:
            self.notes.append(
                f"The best policy is not saved, since {unsaved['Best']}. It is result.best.policy."
            )
        failure = ""
        if self._films and not folder.read(VIDEO):
            failure = self._film(stage, earlier.get("video", ""))
            self.notes += [f"There is no video. {failure}"] if failure else []
        record: dict[str, Any] = {"runs": runs, "unsaved": unsaved, "video": failure}
        if self.policy_return:
            record["return"] = list(self.policy_return)
        if record != earlier:
            journal.note(_NOTE, record)
            journal.progress = "Finished"
            journal.commit()

    def _reuse(self, unsaved: Mapping[str, str]) -> None:
        for role in self._jobs:
            if role in unsaved:
                self.policies[role] = PackedPolicy(None, unsaved[role])
            elif data := self._folder.read(_FILES[role]):
                self.policies[role] = PackedPolicy(data)

    def _train(self, stage: Stage) -> None:
        if not (roles := [role for role in self._jobs if role not in self.policies]):
            return
        dispatcher, jobs = self._search.dispatcher, [self._jobs[role] for role in roles]
        with stage("Policy", len(jobs)) as advance:
            for index, outcome in dispatcher.workers.run(jobs, dispatcher.timeout(jobs)):
                role = roles[index]
                if role == "Best" and outcome.policy_returns:
                    self.policy_return = Score.of(outcome.policy_returns)
                if packed := outcome.policy:
                    self.policies[role] = packed
                    if packed.data and not packed.why_unsaved:
                        self._folder.write(_FILES[role], packed.data)
                else:
                    self.notes.append(f"Training the {role.lower()} policy failed. {outcome.error}")
                advance(1)

    def _film(self, stage: Stage, earlier_failure: str) -> str:
        """Write the video, or say why there is none."""
        if self._search.clock.left < _FILMING_SECONDS:
            return "The study's time was over."
        policies = {role: self.policies.get(role) for role in self._jobs}
        sent = {role: packed for role, packed in policies.items() if packed and packed.data}
        if len(sent) < len(policies):
            return earlier_failure or "A policy could not be sent to the process that renders."
        env, (seed,) = self._played.env_factory, self._jobs["Best"].seeds
        captioned = sent if self._improved else {"Baseline": sent["Best"]}
        video = Video(env, captioned, self._evaluation, seed, _FILMING_SECONDS, self._played.scored)
        try:
            with stage("Video", 1) as advance, contextlib.ExitStack() as stack:
                workers = self._search.dispatcher.workers
                # Rendering may hang or crash, so it never runs in this process.
                if isinstance(workers, InProcess):
                    workers = stack.enter_context(start_workers(Study(env), 1))
                ((_, outcome),) = workers.run([Job({}, (), (), video=video)], _HUNG_SECONDS)
                advance(1)
            if outcome.gif:
                self._folder.write(VIDEO, outcome.gif)
                return ""
        except Exception as error:
            return f"It could not be made or stored: {message_of(error)}"
        cause = str(outcome.error).splitlines()[0].replace(" (see trial_timeout)", "").rstrip(".")
        return f"The env failed to render: {cause}. Once it renders, run the study again."


def _trained_here(study: Study, job: Job) -> Any:
    """Repeat a training run here, to get a policy that could not be saved or sent."""
    scorer = Scorer(study)
    if error := scorer(job).error:
        raise InputError(f"Training the best policy failed. {error}")
    return scorer.runs[0].policy
