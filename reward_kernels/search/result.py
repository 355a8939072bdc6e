"""The result of a study, and its candidates."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any

import optuna

from reward_kernels.core import serialization
from reward_kernels.learners.training import Learner
from reward_kernels.rewards import reward as saved_reward
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.jobs import Job
from reward_kernels.search.plan import Plan
from reward_kernels.search.ranking import Score
from reward_kernels.search.rivals import on_env, pool_of
from reward_kernels.search.run_curves import RunCurves
from reward_kernels.search.space import Params

FORMAT = 2

_LIBRARIES = ("reward-kernels", "gymnasium", "pettingzoo", "optuna", "cmaes", "numpy", "numba")


@dataclass(frozen=True)
class Candidate:
    """A concrete env, reward and learner, scored on seeds that played no part in choosing it.

    Attributes:
        reward: The reward, with no ranges left.
        learner: The learner, with its hyperparameters.
        params: The searched parameters, by their dotted names.
        env: The factory of the env on which it trains; in a study of several envs, a tuple.
        env_options: Its value of each searched option of the env. The baseline has none.
        scores: For each objective and limit, the `mean` and its 95% confidence interval, from `low`
            to `high`.
        samples: For each objective and limit, the score on every test seed.
        never_learned: For the best and the baseline, how many test runs ended no better than
            untrained play. Where some did, the confidence intervals are too narrow.
        by_env: In a study of several envs, the scores on each env. `scores` is their mean.
        trial: Its number in the Optuna study; None for the baseline.
        parents: The numbers of the trials that `Hyperband` bred it from.
        curves: For the best and the baseline, `Score`s of "returns" and "lengths" over training.
        paid: For the best and the baseline, the sum of each term's absolute rewards in a training
            run.
        audit: What `audit` found, judged by the study's objectives; None for the baseline.
        runs: The curves of each test run, as ``curves.csv`` and ``checkpoints.csv`` hold them.
        objective_curves: For the best and the baseline, the env steps and `Score`s during training
            of each objective that is evaluated, a function or a declared metric.
        crossplay: For the best and the baseline, on the first env, the return against each of the
            evaluation's opponents ("rival 0" and so on) and against its own "training partners".
        agent_returns: For the best and the baseline, each agent's return in that evaluation, for up
            to 32 agents.
        policy_return: For the best, where there are opponents, the return of `policy` itself
            against them, with a confidence interval over new episodes. It may exceed `scores`,
            which are means over training runs.
        policy_job: The job that repeats its best run in validation, if its learner gives a policy.
        load_policy: The function that loads `policy`.

    Examples:
        >>> from reward_kernels import QLearning
        >>> scores = {"final_return": Score.of([0.5, 0.75, 1.0])}
        >>> Candidate(Reward(), QLearning(), {}, scores, trial=None).scores["final_return"].mean
        0.75
    """

    reward: Reward
    learner: Learner
    params: Params
    scores: Mapping[str, Score]
    trial: int | None
    env: Any = field(default=None, repr=False)
    env_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    samples: Mapping[str, tuple[float, ...]] = field(default_factory=dict, repr=False)
    never_learned: int | None = field(default=None, repr=False)
    parents: tuple[int, ...] = ()
    by_env: Sequence[Mapping[str, Score]] = field(default=(), repr=False)
    curves: Mapping[str, list[Score]] = field(default_factory=dict, repr=False)
    paid: Mapping[str, float] = field(default_factory=dict, repr=False)
    audit: Any = field(default=None, repr=False)
    runs: Sequence[RunCurves] = field(default=(), repr=False)
    objective_curves: Mapping[str, list[tuple[float, Score]]] = field(
        default_factory=dict, repr=False
    )
    crossplay: Mapping[str, Score] = field(default_factory=dict, repr=False)
    agent_returns: Mapping[str, Score] = field(default_factory=dict, repr=False)
    policy_return: Score | None = field(default=None, repr=False)
    policy_job: Job | None = field(default=None, repr=False, compare=False)
    load_policy: Callable[[], Any] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def policy(self) -> Any:
        """For the best candidate, the policy of its best run in validation, on the first env.

        It is None for other candidates, and if the learner gives none. A policy that could be
        neither saved nor sent from its worker is trained again, here, when it is first asked for.
        """
        return self.load_policy() if self.load_policy else None

    def as_data(self) -> dict[str, Any]:
        """Returns the candidate as data that JSON can hold."""
        return {
            "params": dict(self.params),
            "env_options": storable(self.env_options),
            "scores": {name: score._asdict() for name, score in self.scores.items()},
            "samples": self.samples,
            "never_learned": self.never_learned,
            "by_env": [{name: s._asdict() for name, s in one.items()} for one in self.by_env],
            "trial": self.trial,
            "parents": list(self.parents),
            "reward": serialization.encode(self.reward),
            "gamma": self.learner.gamma,
            "learner": serialization.encode(self.learner),
            "curves": self.curves,
            "objective_curves": self.objective_curves,
            "crossplay": {name: score._asdict() for name, score in self.crossplay.items()},
            "agent_returns": {name: score._asdict() for name, score in self.agent_returns.items()},
            "policy_return": self.policy_return and self.policy_return._asdict(),
            "policy_seed": self.policy_job.seeds[0]
            if self.load_policy and self.policy_job
            else None,
            "paid": self.paid,
            "audit": self.audit and self.audit.as_data(),
        }


@dataclass(frozen=True)
class Decision:
    """The test of one challenger against unshaped training, on seeds that chose neither.

    Attributes:
        challenger: Its trial number; None if the audit refused every finalist.
        won_on: The objective or the limit on which it beat the baseline; None if it did not.
        seeds: How many seeds the test took.
        tolerances: For each objective, the loss that a gain on a later objective may outweigh.
        feasible: Whether the best candidate was shown to meet every limit.
        is_open: Whether time ended the test while the challenger could still win.
    """

    challenger: int | None
    won_on: str | None
    seeds: int
    tolerances: Mapping[str, float]
    feasible: bool
    is_open: bool = False


@dataclass(frozen=True, repr=False)
class Result:
    """The outcome of a study, as `tune` and `tune_env` return it.

    Attributes:
        baseline: The env's own reward, with the better of two learners: one that was tuned as much
            as the search's, and the challenger's own.
        best: The challenger, if it beat both of those; else `baseline` itself.
        decision: The outcome of the statistical test between them.
        front: The finalists, the baseline among them, that none beat on every objective in
            validation. Where some met the limits, only those.
        study: The search's trials, as a plain Optuna study.
        plan: The objectives, seeds and backend with which the study ran.
        steps: The env steps spent on the search ("search"), validation and the decision ("race"),
            testing ("report"), the audit ("audit") and opponents ("train rivals").
        feature_use: For each optional term, the fraction of the front that uses it.
        notes: Warnings and remarks, such as about trials that failed.
        packages: The versions of the learner's and the env's packages.

    Examples:
        >>> from reward_kernels import Constant, Feature, QLearning, Range, tune
        >>> space = Reward({"hurry": Feature(Constant(), weight=Range(-1, 0))})
        >>> small = {"trials": 2, "seeds": {"search": 1, "race": 2, "report": 2}, "workers": 0}
        >>> result = tune("CliffWalking-v1", space, QLearning(episodes=5), quiet=True, **small)
        >>> len(result.study.trials), result.baseline.reward
        (2, Reward())
    """

    baseline: Candidate
    best: Candidate
    decision: Decision
    front: list[Candidate]
    study: optuna.Study
    plan: Plan
    steps: Mapping[str, int]
    feature_use: Mapping[str, float]
    notes: list[str]
    packages: Mapping[str, str] = field(default_factory=dict)

    @property
    def improved(self) -> bool:
        """Whether a searched reward beat the baseline."""
        return self.best is not self.baseline

    @property
    def rivals(self) -> list[Any]:
        """The policies that the study trained as opponents on its first env, if it trained any."""
        return [rival.policy for rival in pool_of(on_env(self.plan.evaluation, 0))]

    @property
    def feasible(self) -> bool:
        """Whether `best` was shown to meet every limit. If not, no candidate was."""
        return self.decision.feasible

    def as_data(self) -> dict[str, Any]:
        """Returns the content of ``result.json``."""
        return {
            "format": FORMAT,
            "improved": self.improved,
            "decision": asdict(self.decision),
            "limits": [str(limit) for limit in self.plan.constraints],
            "opponents": self.plan.opponents,
            "baseline": self.baseline.as_data(),
            "best": self.best.as_data(),
            "front": [candidate.as_data() for candidate in self.front],
            "trials": len(self.study.get_trials(deepcopy=False)),
            "steps": self.steps,
            "feature_use": self.feature_use,
            "notes": self.notes,
            "versions": {**versions(), **self.packages},
        }

    def best_as_data(self) -> dict[str, Any]:
        """Returns the content of ``best.json``: a saved reward, with its learner and parameters."""
        best, keys = self.best.as_data(), ("reward", "gamma", "learner", "params")
        options = {"env_options": best["env_options"]} if best["env_options"] else {}
        return {"format": saved_reward.FORMAT, **{key: best[key] for key in keys}, **options}

    def __repr__(self) -> str:
        return f"Result(improved={self.improved}, best={self.best})"


def storable(item: Any) -> Any:
    """`item` for JSON, with any infinity or NaN, which JSON lacks, as text."""
    return json.loads(json.dumps(serialization.encode(item)), parse_constant=str)


def versions() -> dict[str, str]:
    """The versions of the libraries that a result depends on."""
    return {name: version(name) for name in _LIBRARIES}
