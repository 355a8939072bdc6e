"""The study in examples/dilemma.toml, beside no incentive and the cheapest flat ones."""

import numpy as np

import reward_kernels as rk
from benchmarks.harness import studies
from benchmarks.harness.studies import example, unused_seeds
from benchmarks.harness.tables import interval, print_header, print_row

SEEDS, ROUNDS, AS_WELL = 10, 16 * 1000, 0.005


def measured(study, reward):
    """By seed: final cooperation and welfare, and the incentive per round of the training run."""
    runs = rk.evaluate(study.env, reward, study.learner, unused_seeds(study.seed, SEEDS))
    cooperation, welfare, incentive = (
        np.array([rk.Objective(name)(run) for run in runs])
        for name in ("cooperation", "welfare", "incentive")
    )
    return cooperation, welfare, incentive / ROUNDS


def cheapest(study, action, sign, cooperation):
    """The least flat reward for `action` that brings as much cooperation, and its results."""
    for amount in np.arange(0.95, 2, 0.05).tolist():
        flat = rk.Reward({"flat": rk.Feature(rk.kernels.Played(action), sign * amount)})
        if (results := measured(study, flat))[0].mean() >= cooperation - AS_WELL:
            return amount, results
    raise SystemExit("No flat reward under 2 does as well.")


def arguments(parser):
    studies.add_options(parser, seed=1, workers=2)


def main(options):
    for study, result, cost in studies.results(example("dilemma", options.quick), options):
        print(cost, best := result.best.reward, sep="\n")
        rows = {"Unshaped": measured(study, None), "`best`": measured(study, best)}
        target = 0 if options.quick else rows["`best`"][0].mean()
        for name, action, sign in ("bonus for cooperating", 1, 1), ("fine for defecting", 0, -1):
            amount, metrics = cheapest(study, action, sign, target)
            rows[f"A flat {name} of {amount:.2f}"] = metrics
        print_header("Reward | Cooperation | Welfare | Incentive per agent and round")
        for name, metrics in rows.items():
            print_row(name, *map(interval, metrics))
