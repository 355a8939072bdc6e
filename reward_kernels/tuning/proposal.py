"""A whole study from an env alone: its reward space, learner, budget and episode bound."""

from pathlib import Path
from time import monotonic
from typing import Any

import tomlkit
from tomlkit.exceptions import ConvertError

from reward_kernels.core import files, serialization
from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_count
from reward_kernels.envs.making import Env, EnvFactory
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.vector import FirstCopy
from reward_kernels.report.console import Display
from reward_kernels.rewards.clock import SUCCESS_KEYS
from reward_kernels.search.durations import as_seconds, as_text
from reward_kernels.search.opening import check_ends
from reward_kernels.search.result import Result
from reward_kernels.search.schedulers.growing.schedule import Growing
from reward_kernels.search.storage.fingerprint import changed_inputs
from reward_kernels.search.storage.folder import SETUP, read_setup
from reward_kernels.search.study import Study
from reward_kernels.search.study_file import FORMAT, read_study
from reward_kernels.suggesting.candidates import STEPS, suggestion_from
from reward_kernels.suggesting.learning import step_cost, training_for
from reward_kernels.suggesting.notation import fields, table
from reward_kernels.suggesting.profile import RewardProfile
from reward_kernels.suggesting.survey import check_spaces, explore
from reward_kernels.tuning.study_run import run_study

STUDY_FILE = "study.toml"

# The seconds of a study whose training runs grow, unless it is given a time.
_DEFAULT_TIME = 600.0
# Exploring is shorter in an env with too many observations to list, and in a vector env, of which
# it plays a single copy.
_LARGE_FRACTION, _VECTOR_FRACTION = 0.6, 0.3


def tune_env(
    env_factory: EnvFactory,
    *,
    trials: int | None = None,
    time: str | float | None = None,
    seed: int = 0,
    workers: Any = None,
    out: files.StrPath | None = None,
    quiet: bool = False,
) -> Result:
    """Runs `tune` with no configuration: it explores the env, proposes a study, and runs that.

    It picks tabular Q where the states are few. Elsewhere it picks `PPO`, whose training runs grow
    until a candidate has learned or the time is spent: see `Growing`.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env.
        trials: How many candidates to try. By default that depends on the learner.
        time: The wall time for the whole study, such as "30m", or in seconds. With `PPO` it is ten
            minutes by default. The same call with a larger time goes on from where it stopped.
        seed: The seed of the exploration and of the study.
        workers: How many processes train, as in `tune`.
        out: A folder for the study. It also gets the proposal as ``study.toml``, to edit and run.
        quiet: Whether to print nothing.

    Returns:
        The study's `Result`, whose `best` has the reward, the learner and the policy.

    Raises:
        InputError: If the env cannot be built, seeded or played, or the time is too short.

    Examples:
        >>> result = tune_env("CliffWalking-v1", trials=16, workers=0, quiet=True)
        >>> result.best.scores["mean_return"].mean >= result.baseline.scores["mean_return"].mean
        True
    """
    started, time = monotonic(), None if time is None else as_seconds(time)
    display = Display(quiet=quiet)
    earlier = _proposed_before(out, env_factory, seed)
    choices = f"Going on with the study that was proposed before, as its {STUDY_FILE} has it."
    if earlier and earlier.grows:  # Exploring again would only take from its time.
        study = earlier.replace(trials=trials, time=time or _DEFAULT_TIME)
    else:
        display.say("Exploring the env.")
        check_ends(env_factory, workers)
        study, proposed = propose(env_factory, trials=trials, time=time, seed=seed)
        if out and earlier and changed_inputs(read_setup(Path(out).expanduser()), study):
            study = earlier.replace(trials=trials if time else trials or earlier.trials, time=time)
        else:
            choices = proposed
    display.say(choices)

    def write_study(folder: Path) -> None:
        # A file that is there already may hold the user's edits.
        if not (folder / STUDY_FILE).exists():
            files.write_text(folder / STUDY_FILE, study_text(study, choices))
        display.say(f"To change any of this, edit a copy of {folder / STUDY_FILE} and tune that.")

    return run_study(
        study, workers=workers, out=out, quiet=quiet, on_claim=write_study, started=started
    )


def _proposed_before(out: files.StrPath | None, env: EnvFactory, seed: int) -> Study | None:
    """The study that `out` holds for this env and seed, which another release may have proposed."""
    if out is None or not ((folder := Path(out).expanduser()) / SETUP).exists():
        return None
    try:
        earlier = read_study(folder / STUDY_FILE).replace(env=_as_env(env), seed=seed)
    except InputError:
        return None
    return None if changed_inputs(read_setup(folder), earlier) else earlier


def _as_env(env_factory: EnvFactory) -> EnvFactory:
    return Env(env_factory) if isinstance(env_factory, str) else env_factory


def propose(
    env_factory: EnvFactory, *, trials: int | None = None, time: float | None = None, seed: int = 0
) -> tuple[Study, str]:
    """The study for an env, and its choices in words.

    >>> study, choices = propose("FrozenLake-v1")
    >>> choices.splitlines()[1]
    'Learner: tabular Q, since the env has an exact table.'
    """
    check_count("seed", seed, low=0)
    if trials is not None:
        check_count("trials", trials)
    task = Task(env_factory)
    check_spaces(task)
    steps = STEPS / step_cost(task)
    if isinstance(task.sample, FirstCopy):
        seen = explore(task, steps * _VECTOR_FRACTION, int(seed))
    else:
        seen = explore(task, steps, int(seed), _LARGE_FRACTION)
    profile = RewardProfile(seen, seen.groups[0])
    training = training_for(task, profile)
    learner, grows = training.learner, training.trials is None
    reward = suggestion_from(seen, tabular=not grows, max_terms=training.terms)
    time = time or (_DEFAULT_TIME if grows else None)
    side = tuple(seen.first_side) if len(seen.sides) > 1 else None
    objectives = ["eval_return"] if side else [training.objective, "mean_return"]
    # A flag that is set only on success, or on termination, is missing from a poor policy's play.
    has_flag = seen.reports_no_success or any(key in task.metrics for key in SUCCESS_KEYS)
    if grows and not side and has_flag:
        objectives.append("success_rate")
    study = Study(
        env=_as_env(env_factory),
        reward=reward,
        learner=learner,
        trials=trials if time else trials or training.trials,
        time=time,
        objectives=objectives,
        seed=seed,
        agents=side,
        schedule=Growing() if grows else None,
        seeds=training.seeds,
        finalists=training.finalists,
    )
    budget = f"{study.trials} trials" if study.trials else "as many trials as fit"
    budget = "rounds that double in length until a candidate has learned" if grows else budget
    within = f", within {as_text(time)} in all" if time else ""
    lines = [
        f"Explored {seen.steps:,} steps.",
        f"Learner: {training.name}, since {training.why}.",
        f"Budget: {budget}, and as many for the baseline{within}.",
        f"A training run has {training.run_length}.",
    ]
    if learner.max_length:
        lines.append(
            f"An episode that the env does not end is cut at {learner.max_length:,} steps."
        )
    if side:
        lines.append(
            "The agents' rewards oppose each other, so only the first side is shaped and scored: "
            f"{', '.join(map(str, side))}."
        )
    lines.append("Terms to search:")
    lines += [f"  {path}: {reason}" for path, reason in reward.reasons.items()]
    return study, "\n".join(lines)


def study_text(study: Study, comment: str = "") -> str:
    """A proposed study as a study file."""
    env = _env_entry(study.env) or "module:function that builds the env"
    top = {"format": FORMAT, **study.given(), "env": env}
    learner, reward = top.pop("learner"), top.pop("reward")
    document = table(top, comment)
    document["learner"] = table(fields(learner))
    return f"{tomlkit.dumps(document.value)}\n{reward}\n"


def _env_entry(env: Any) -> str | dict[str, Any] | None:
    """How a study file names the env, if it can."""
    if not isinstance(env, Env):
        return serialization.import_path(env)
    try:
        table(env.options)
    except ConvertError:  # TOML has no None.
        return None
    return {"id": env.id, **env.options} if env.options else env.id
