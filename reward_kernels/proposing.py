"""A whole study from an env alone: its reward space, learner, budget and episode bound.

Every choice follows from the exploration and the seed, and none from timing.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from reward_kernels import codec
from reward_kernels.envs.dynamics import dynamics_of
from reward_kernels.envs.making import Env, EnvFactory
from reward_kernels.envs.population import PopulationEnv
from reward_kernels.errors import require_sb3
from reward_kernels.learners.q_learning import QLearning
from reward_kernels.learners.sb3.learner import SB3
from reward_kernels.learners.task import Task
from reward_kernels.params import Range, check_count
from reward_kernels.report.console import Display
from reward_kernels.rewards.term import NeedsLiveEnv
from reward_kernels.search.objectives import Objective
from reward_kernels.search.result import Result
from reward_kernels.search.study import Study
from reward_kernels.search.study_file import FORMAT
from reward_kernels.suggesting.candidates import STEPS, groups, suggestion_from
from reward_kernels.suggesting.evidence import Evidence
from reward_kernels.suggesting.exploring import MAX_LENGTH, Exploration, explore
from reward_kernels.suggesting.idea import rounded, span
from reward_kernels.suggesting.notation import fields, table
from reward_kernels.suggesting.spaces import is_numeric, leaves, spaces_of
from reward_kernels.tuning import run_study
from reward_kernels.wrappers.stack import layers

STUDY_FILE = "study.toml"


class Budget(NamedTuple):
    """What a study may spend on one way of training.

    Attributes:
        lifetime: The most steps of a lifetime, summed over agents, were it all random play.
        terms: How many terms that many trials can search; None for all.
    """

    trials: int
    lifetime: int
    terms: int | None
    seeds: dict[str, int]
    finalists: int


COMPILED = Budget(300, 2_000_000, None, {"search": 4, "race": 24, "report": 30}, 8)
LIVE = Budget(32, 300_000, 4, {"search": 1, "race": 5, "report": 8}, 2)
DEEP = Budget(12, 60_000, 3, {"search": 1, "race": 5, "report": 6}, 2)

# The most observations for which tabular Q is chosen where it must step the env itself.
_FEW_LIVE = 2000
_SLOTS = 8
_SHORTEST_BOUND = 200
# Final returns tie within this share of the stake, so that the sooner learner wins.
_TOLERANCE = 0.02


def tune_env(
    env_factory: EnvFactory,
    *,
    trials: int | None = None,
    seed: int = 0,
    workers: Any = None,
    out: codec.StrPath | None = None,
    quiet: bool = False,
) -> Result:
    """`tune` with no configuration: explore the env, propose a study, and run it.

    It picks tabular Q where the states are few, and else PPO. The arguments are those of `tune`.
    The folder `out` also gets the study as ``study.toml``, to edit and run again.
    """
    display = Display(quiet=quiet)
    display.say("Exploring the env.")
    study, choices = propose(env_factory, trials=trials, seed=seed)
    display.say(choices)

    def write_study(folder: Path) -> None:
        # A file that is there already may hold the user's edits.
        if not (folder / STUDY_FILE).exists():
            codec.write_text(folder / STUDY_FILE, study_text(study, choices))
        display.say(f"To change any of this, edit {folder / STUDY_FILE} and tune that file.")

    return run_study(study, workers=workers, out=out, quiet=quiet, on_claim=write_study)


def propose(
    env_factory: EnvFactory, *, trials: int | None = None, seed: int = 0
) -> tuple[Study, str]:
    """The study for an env, and its choices in words.

    >>> study, choices = propose("CliffWalking-v1")
    >>> type(study.learner).__name__, study.learner.max_length
    ('QLearning', 200)
    """
    check_count("seed", seed, low=0)
    if trials is not None:
        check_count("trials", trials)
    task = Task(env_factory)
    seen = explore(task, STEPS, seed)
    evidence = Evidence(seen, groups(seen)[0])
    bound = None if task.time_limit else _bound(evidence)
    budget, why = _way_to_train(task, seen)
    if budget is DEEP:
        require_sb3(f"This env, since {why},")
        learner: Any = _ppo(task, bound)
        named, lifetime = "PPO", f"{learner.steps:,} steps"
    else:
        learner = _tabular(evidence, budget, bound)
        named, lifetime = "tabular Q", f"{learner.episodes:,} episodes"
    reward = suggestion_from(seen, budget.terms)
    study = Study(
        env=Env(env_factory) if isinstance(env_factory, str) else env_factory,
        reward=reward,
        learner=learner,
        objectives=(
            Objective("final_return", tolerance=rounded(_TOLERANCE * evidence.stake)),
            Objective("mean_return"),
        ),
        trials=trials or budget.trials,
        seed=seed,
        seeds=budget.seeds,
        finalists=budget.finalists,
    )
    lines = [
        f"Explored {seen.steps:,} steps. Random play returns {np.mean(seen.returns):.4g}.",
        f"Learner: {named}, since {why}.",
        f"Budget: {study.trials} trials, with lifetimes of {lifetime}.",
        *[f"Episodes are cut at {bound} steps, since the env shows no time limit."] * bool(bound),
        "Terms to search:",
        *(f"  {name}: pays for {reason}" for name, reason in reward.reasons.items()),
    ]
    return study, "\n".join(lines)


def study_text(study: Study, comment: str = "") -> str:
    """A proposed study as a study file."""
    env = study.env
    if isinstance(env, Env):
        env = {"id": env.id, **env.options} if env.options else env.id
    else:
        env = codec.import_path(env) or "module:function that builds the env"
    top = {"format": FORMAT, **study.given(), "env": env}
    learner, reward = top.pop("learner"), top.pop("reward")
    return f"{table('', top, comment)}\n\n{table('learner', fields(learner))}\n\n{reward}\n"


def _way_to_train(task: Task, seen: Exploration) -> tuple[Budget, str]:
    """The budget of the learner that suits the env, and the reason."""
    if any(isinstance(one, Box) for space in spaces_of(task, "action") for one in leaves(space)):
        return DEEP, "the actions are continuous"
    if not seen.whole:
        return DEEP, "the observations are continuous"
    count = f"{len(seen.names):,} distinct observations"
    if _has_table(task) and seen.unseen < 0.5:
        return COMPILED, f"the env has an exact table, and showed {count}"
    if seen.recurring and len(seen.names) <= _FEW_LIVE:
        return LIVE, f"the env showed only {count}"
    if seen.masked or not all(map(is_numeric, spaces_of(task, "observation"))):
        return LIVE, f"SB3 reads no {'action mask' if seen.masked else 'text'}"
    return DEEP, f"the env showed {count}, which is too many for a table"


def _has_table(task: Task) -> bool:
    if isinstance(task.sample, PopulationEnv):
        return False
    try:
        dynamics_of(list(layers(task.sample)), task.agents, task.time_limit)
    except NeedsLiveEnv:
        return False
    return True


def _bound(seen: Evidence) -> int:
    """Ten times the shortest episode that ended well, within limits."""
    ends = seen.length[seen.paid & seen.terminated]
    return int(np.clip(10 * ends.min(initial=MAX_LENGTH), _SHORTEST_BOUND, MAX_LENGTH))


def _tabular(seen: Evidence, budget: Budget, bound: int | None) -> QLearning:
    """Tabular Q with every setting searched, for the baseline too."""
    episodes = 2 * len(seen.seen.names)
    episodes = 4000 if seen.chancy else int(np.clip(episodes, 300, 1500))
    length = min(seen.seen.at_random / len(seen.seen.returns), bound or math.inf)
    episodes = max(int(round(min(episodes, budget.lifetime / length), -2)), 100)
    # At the slowest decay, ε is down to a thousandth when the final episodes begin.
    slowest = 0.001 ** (1 / (0.9 * episodes))
    return QLearning(
        alpha=Range(0.02, 1.0, log=True) if seen.chancy else Range(0.1, 1.0),
        gamma=Range(0.9, 0.999),
        epsilon=Range(0.001, 1.0, log=True),
        epsilon_decay=Range(round(slowest**10, 5), round(slowest, 5)),
        initial_q=span(seen.stake, -1 if seen.usual < 0 else -0.1, 1),
        episodes=episodes,
        max_length=bound,
    )


def _ppo(task: Task, bound: int | None) -> SB3:
    """PPO for short lifetimes. Too few trials are left to search it, so both sides get it as is."""
    agents = len(task.agents)
    return SB3(
        "PPO",
        steps=max(DEEP.lifetime // agents, 20 * (task.time_limit or bound or 0)),
        copies=math.ceil(_SLOTS / agents),
        max_length=bound,
        n_steps=64,
        batch_size=256,
        n_epochs=8,
        learning_rate=0.003,
        ent_coef=0.01,
    )
