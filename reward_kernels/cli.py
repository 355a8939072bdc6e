"""The `reward-kernels` command. What is slow to import is imported by the command that needs it."""

import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reward_kernels.core.errors import InputError, MissingExtraError, describe

if TYPE_CHECKING:
    from reward_kernels.search.study import Study

app = typer.Typer(
    help="Search, train and check shaped rewards for Gymnasium and PettingZoo envs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.")]
AnyStudyFile = Annotated[Path | None, typer.Argument(metavar="[STUDY.toml]", help="A study file.")]
Seed = Annotated[int | None, typer.Option(help="Overrides the study file's seed.")]
SavedReward = Annotated[
    Path | None, typer.Option(help="A saved reward, such as a study's best.json, to use instead.")
]


@app.command()
def tune(
    out: Annotated[Path, typer.Option(help="The study's folder. The same study resumes in it.")],
    file: AnyStudyFile = None,
    env: Annotated[
        str | None,
        typer.Option(metavar="ID", help="An env's id or import path, to propose the study from."),
    ] = None,
    trials: Annotated[int | None, typer.Option(help="Overrides the study file's trials.")] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="30m", help="The whole study's wall time (--env: 10m)."),
    ] = None,
    seed: Seed = None,
    workers: Annotated[int | None, typer.Option(help="Processes; by default one per core.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask scheduler's workers.")
    ] = None,
) -> None:
    """Search a reward, and test the best against the env's own."""
    started = monotonic()
    from reward_kernels.tuning.proposal import tune_env
    from reward_kernels.tuning.study_run import run_study

    if (file is None) == (env is None):
        raise InputError("Give either a study file, or an env with --env ID.")
    if scheduler is not None and (workers is not None or ":" not in scheduler):
        raise InputError("--scheduler takes an address such as tcp://HOST:8786, and no --workers.")
    try:
        if file is not None:
            study = _study(file, trials=trials, time=time, seed=seed)
            run_study(study, workers=scheduler or workers, out=out, started=started)
        elif env is not None:
            tune_env(
                env, trials=trials, time=time, seed=seed or 0, workers=scheduler or workers, out=out
            )
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        raise


@app.command()
def train(
    file: StudyFile,
    reward: SavedReward = None,
    unshaped: Annotated[bool, typer.Option("--unshaped", help="Use the env's own reward.")] = False,
    seed: Seed = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many training runs to train.")] = 10,
) -> None:
    """Train under one fixed reward, and print the objectives."""
    from reward_kernels.interaction.task import Task
    from reward_kernels.learners.evaluation import Evaluation
    from reward_kernels.learners.training import evaluate
    from reward_kernels.search.objectives import LENGTHS, RETURNS, as_objectives
    from reward_kernels.search.plan import measured
    from reward_kernels.search.ranking import Score

    study, trained_on = _fixed(_study(file, seed=seed), reward, unshaped)
    for number, (env, own) in enumerate(zip(study.envs, trained_on, strict=True)):
        if len(study.envs) > 1:
            print(f"On env {number}:")
        task = Task(env, study.agents)
        given = study.objectives or as_objectives(RETURNS + LENGTHS)
        objectives = [one.fitted_to(task) for one in measured(given, study.constraints)]
        chosen = range(study.seed, study.seed + seeds)
        needed = Evaluation() if any(one.needs_evaluation for one in objectives) else None
        options: dict[str, Any] = {"agents": study.agents, "evaluation": study.evaluation or needed}
        if own != env and not study.evaluation.env:
            options["evaluation"] = study.evaluation.replace(env=env)
        runs = evaluate(own, study.reward, study.learner, chosen, **options)
        print(f"Backend: {runs[0].path}, since {runs[0].why}.")
        for objective in objectives:
            scores = [objective(run) for run in runs]
            print(f"{objective.label}: {Score.of(scores) if seeds > 1 else f'{scores[0]:.6g}'}")
    if seeds > 1:
        print(f"Means over {seeds} seeds, with 95% confidence intervals.")


@app.command()
def audit(
    file: AnyStudyFile = None,
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="An env's id or import path, with --reward.")
    ] = None,
    reward: SavedReward = None,
    gamma: Annotated[float | None, typer.Option(help="By default, the learner's discount.")] = None,
    steps: Annotated[
        int, typer.Option(help="The effort; a training run takes up to 4 times it.")
    ] = 30_000,
    seed: Seed = None,
) -> None:
    """Check one fixed reward for reward hacking. Exit status: 1 refused, 3 inconclusive."""
    from reward_kernels.auditing.auditor import audit
    from reward_kernels.auditing.findings import joined
    from reward_kernels.core import files
    from reward_kernels.rewards.reward import FORMAT, Reward
    from reward_kernels.search.study import Study

    if (file is None) == (env is None) or (env and not reward):
        raise InputError("Give either a study file, or --env ID with --reward FILE.")
    study = _study(file, seed=seed) if file else Study(env, seed=seed or 0)
    if gamma is None:
        saved = files.read_json(reward, FORMAT) if reward else {}
        gamma = saved.get("gamma", file and study.learner.gamma)
    if gamma is None:
        raise InputError(f"{reward} does not tell the learner's discount: give --gamma.")
    fixed = Reward.load(reward) if reward else study.reward
    _check_fixed(fixed.parameters())
    options: dict[str, Any] = {"agents": study.agents, "objectives": study.objectives or ()}
    options["constraints"] = study.constraints
    found = joined(
        [
            audit(one, fixed, gamma=gamma, steps=steps, seed=study.seed, **options)
            for one in study.envs
        ]
    )
    print(found)
    raise typer.Exit({"passed": 0, "refused": 1, "inconclusive": 3}[found.verdict])


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder.")],
) -> None:
    """Write report.html for a study, finished or not."""
    from reward_kernels.report.page import write_report

    print(f"Wrote {write_report(folder)}.")


def _study(file: Path, **overrides: Any) -> "Study":
    from reward_kernels.search.study_file import read_study

    given = {name: value for name, value in overrides.items() if value is not None}
    return read_study(file).replace(**given)


def _fixed(study: "Study", saved: Path | None, unshaped: bool) -> tuple["Study", Sequence[Any]]:
    """The study with a saved reward and its learner, and the envs that they were found for."""
    from reward_kernels.core import files, serialization
    from reward_kernels.rewards.reward import FORMAT, Reward

    found = files.read_json(saved, FORMAT) if saved else {}
    if saved:
        learner = serialization.decode(found.get("learner"))
        study = study.replace(reward=Reward.load(saved), learner=learner or study.learner)
    if unshaped:
        study = study.replace(reward=Reward())
    space = study.space()
    settled = space.env_parameters if saved or unshaped else ()
    _check_fixed([path for path in space.parameters if path not in settled])
    has_options = "env_options" in found and not unshaped
    return study, space.envs_at(found["params"]) if has_options else study.envs


def _check_fixed(searched: Collection[str]) -> None:
    if searched:
        raise InputError(
            f"This needs fixed values, and {', '.join(searched)} are still to be searched. "
            "Run tune first, then pass --reward FOLDER/best.json."
        )


def main() -> None:
    """Run the command. A user's mistake ends in one message, with no traceback of ours."""
    sys.path.append(str(Path.cwd()))
    try:
        app()
    except (InputError, MissingExtraError, OSError) as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        sys.exit(f"Error: {describe(error)}")
