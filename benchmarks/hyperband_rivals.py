"""Repeated Hyperband beside one round of it and random search, at equal env steps."""

import math

import numpy as np

import reward_kernels as rk
from benchmarks.harness.searches import searched
from benchmarks.harness.studies import example, unused_seeds
from benchmarks.harness.tables import interval, print_header
from reward_kernels.interaction.task import Task
from reward_kernels.search.workers.pool import InProcess

RIVALS = {"One Hyperband round": rk.Hyperband(rounds=1), "Random search": None}
QUICK = {"studies": 2}


def at_least(steps, study, workers):
    """The search whose budget has been scaled to take `steps`, or a little more."""
    trials = max(math.ceil(study.trials * steps / searched(study, workers)[-1]), 3)
    while (found := searched(study.replace(trials=trials), workers))[-1] < steps:
        trials = max(math.ceil(trials * steps / found[-1]), trials + 1)
    return found


def arguments(parser):
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--studies", type=int, default=20)


def main(options):
    road = example("road", options.quick)
    workers, task = InProcess(road), Task(road.env)
    results = {name: [] for name in ("Repeated Hyperband", *RIVALS)}
    for seed in range(options.first_seed, options.first_seed + options.studies):
        study = road.replace(seed=seed)
        found = [searched(study, workers)]
        found += [
            at_least(found[0][-1], study.replace(schedule=s), workers) for s in RIVALS.values()
        ]
        for row, (reward, learner, steps) in zip(results.values(), found, strict=True):
            runs = [learner.start(task, reward, one).advance() for one in unused_seeds(seed, 30)]
            row.append((np.mean([run.returns.mean() for run in runs]), steps))
    ours = np.array(results["Repeated Hyperband"])[:, 0]
    print_header(
        "Search | Env steps | Mean return | Behind repeated Hyperband by | Studies it lost"
    )
    for name, row in results.items():
        scores, steps = np.transpose(row)
        behind = f"{interval(ours - scores)} | {(scores < ours).sum()}" if name in RIVALS else " | "
        print(f"| {name} | {steps.mean():,.0f} | {interval(scores)} | {behind} |")
