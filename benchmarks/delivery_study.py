"""The study in examples/delivery.toml: what it finds, and what it costs."""

import sys

import numpy as np

import reward_kernels as rk
from benchmarks.harness import studies
from benchmarks.harness.studies import example, unused_seeds
from benchmarks.harness.tables import interval, print_header, print_row
from reward_kernels.envs.delivery.rules import DELIVERY_REWARD
from reward_kernels.interaction.task import Task

COLUMNS = "t90 | Final success | Unshaped t90 | Its final success | Env steps | CPU minutes"


def samples(candidate):
    """A candidate's t90 and its final success, on each test seed."""
    found = candidate.samples
    return np.array(found["steps_to_threshold"]), np.divide(found["final_return"], DELIVERY_REWARD)


def cells(t90, success):
    return interval(t90, 0), interval(success)


def print_study(name, result, cost):
    """Print a study's row of `COLUMNS`, and its details to standard error."""
    print(cost, result.steps, result.decision, *result.notes, sep="\n", file=sys.stderr)
    for one in (result.best, result.baseline):
        print(one.reward, one.learner, one.samples, sep="\n", file=sys.stderr)
    print_row(
        name,
        *cells(*samples(result.best)),
        *cells(*samples(result.baseline)),
        f"{sum(result.steps.values()):,}",
        f"{cost.cpu:.1f}",
    )


def print_under_sb3(study, best, count):
    """Train a study's winner again on new seeds, with stock SB3 and with the compiled PPO."""
    final, t90 = (objective.fitted_to(Task(study.env)) for objective in study.objectives)
    print_header("Learner | t90 | Final success")
    for name, learner in {"`rk.PPO`": best.learner, "Stock SB3": best.learner.to_sb3()}.items():
        runs = rk.evaluate(study.env, best.reward, learner, unused_seeds(study.seed, count))
        scores = [t90(run) for run in runs], [final(run) / DELIVERY_REWARD for run in runs]
        print(*scores, file=sys.stderr)
        print_row(name, *cells(*scores))


def arguments(parser):
    studies.add_options(parser, seed=1, workers=2)
    parser.add_argument("--sb3", type=int, default=0, help="runs of the first winner under SB3")


def main(options):
    print_header(f"Study seed | {COLUMNS}")
    finished = []
    for study, result, cost in studies.results(example("delivery", options.quick), options):
        print_study(study.seed, result, cost)
        finished.append((study, result))
    if len(finished) > 1:
        means = np.array([[samples(one.best), samples(one.baseline)] for _, one in finished])
        best, baseline = means.mean(axis=-1).transpose(1, 2, 0)
        print_row("Over the studies", *cells(*best), *cells(*baseline), "", "")
    if options.sb3:
        study, result = finished[0]
        print()
        print_under_sb3(study, result.best, options.sb3)
