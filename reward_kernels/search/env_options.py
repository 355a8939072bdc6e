"""Scoring in a study that searches its env's own options.

Each candidate trains on its own env, where it could give itself any reward and end episodes as it
likes. So nothing that training recorded is scored: only the evaluation is, which plays the env with
the searched options left out.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from reward_kernels.auditing.findings import Audit
from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Choice, Label, Parameter
from reward_kernels.interaction.task import Task
from reward_kernels.learners.run import Run
from reward_kernels.search.objectives import Objective
from reward_kernels.search.space import Space
from reward_kernels.wrappers.views import by_agent

_SCORABLE = ("evaluation", "reward", "policy")
_WHY = "Each candidate trains on its own version of the env, so training cannot be compared."
# A probe lies away from the middle of a range, where a weight is often 0.
_PROBE_FRACTION, _MOST_PROBES = 0.618, 4


def is_comparable(objective: Objective) -> bool:
    """Whether the options of the training env cannot change how `objective` is measured."""
    return objective.needs_evaluation or objective.name == "terms" or callable(objective.name)


def check_comparable(objectives: Iterable[Objective]) -> None:
    """Refuse an objective that is measured in training."""
    for objective in objectives:
        if not is_comparable(objective):
            raise InputError(
                f"{objective.label} is measured in training, and this study searches the env's "
                f"options. {_WHY} Use eval_return, eval_length, success_rate or a Metric, which "
                "are measured on the env with those options left out."
            )


def without_training(run: Run) -> Run:
    """`run` for an objective, which fails if it reads what training recorded."""
    return cast(Run, _EvaluatedRun(run))


class _EvaluatedRun:
    def __init__(self, run: Run) -> None:
        vars(self).update({name: getattr(run, name) for name in _SCORABLE})

    def __getattr__(self, name: str) -> Any:
        raise InputError(
            f"it reads run.{name}, and this study searches the env's options. {_WHY} Read "
            "run.evaluation, which is played on the env with those options left out."
        )


def limited_to_terms(audit: Audit) -> Audit:
    """An audit on the env without the searched options, which therefore cannot pass them."""
    doubt = "It covers the terms, on the env with the searched options left out, not those options"
    return replace(audit, basis=f"{audit.basis}. {doubt}", exact=False, conclusive=False)


def candidate_tasks(envs: Sequence[Any], scored: Sequence[Task]) -> list[Task]:
    """A task for each of a candidate's envs, whose policies must be able to play `scored`."""
    tasks = []
    for env, reference in zip(envs, scored, strict=True):
        task = reference if env is reference.env_factory else Task(env, reference.scored)
        if _layout(task) != _layout(reference):
            raise InputError(
                f"{env!r} has other agents or spaces than {reference.env_factory!r}, on which its "
                "policy would be scored. Search only options that keep them, and run one study "
                "for each value of the others."
            )
        tasks.append(task)
    return tasks


def probe_tasks(space: Space, scored: Sequence[Task]) -> Iterator[Task]:
    """A few candidates' tasks, whose episodes show code that the default options never run."""
    parameters = space.env_parameters
    sizes = [len(one.labels) if isinstance(one, Choice) else 1 for one in parameters.values()]
    for turn in range(min(max(sizes, default=0), _MOST_PROBES)):
        params = {path: _probe(parameter, turn) for path, parameter in parameters.items()}
        yield from candidate_tasks(space.envs_at(params), scored)


def _probe(parameter: Parameter, turn: int) -> Label:
    if isinstance(parameter, Choice):
        return parameter.labels[turn % len(parameter.labels)]
    return parameter.at(_PROBE_FRACTION)


def _layout(task: Task) -> list[Any]:
    """The agents and the sizes of their spaces. Bounds may depend on an option without harm."""
    env = by_agent(task.sample)
    return [
        (agent, space.shape, getattr(space, "n", None))
        for agent in task.agents
        for space in (env.observation_space(agent), env.action_space(agent))
    ]
