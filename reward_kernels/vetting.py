"""The audit of a study's finalists."""

from dataclasses import replace

from reward_kernels.auditing.auditor import STEPS, Auditor
from reward_kernels.auditing.findings import joined
from reward_kernels.errors import describe
from reward_kernels.learners.task import Task
from reward_kernels.search.result import Result
from reward_kernels.search.study import Study


def audited(result: Result, study: Study) -> Result:
    """`result` with an audit of the best and the front. No failure here may lose the study."""
    found = {one.trial: one for one in (result.best, *result.front) if one.trial is not None}
    if not found:
        return result
    # The first gets a small share of what the search took, and the others split as much again.
    steps = min(result.steps["search"] // (80 * len(study.envs)), STEPS)
    auditors: list[Auditor] = []
    notes = list(result.notes)
    for trial, one in found.items():
        try:
            auditors = auditors or [
                Auditor(Task(env, study.agents), result.plan.objectives) for env in study.envs
            ]
            budget = max(steps // (1 if trial == next(iter(found)) else len(found)), 2000)
            scores = zip(*(c.by_env or [c.scores] for c in (one, result.baseline)), strict=True)
            audits = [
                auditor.audit(one.reward, one.learner.gamma, budget, both)
                for auditor, both in zip(auditors, scores, strict=True)
            ]
            found[trial] = replace(one, audit=joined(audits))
        except Exception as error:
            notes.append(f"The audit of trial {trial} failed. {describe(error)}")
    best, *front = (c if c.trial is None else found[c.trial] for c in (result.best, *result.front))
    spent = {**result.steps, "audit": sum(auditor.spent for auditor in auditors)}
    return replace(result, best=best, front=front, steps=spent, notes=notes)
