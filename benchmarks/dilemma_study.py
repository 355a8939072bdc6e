"""The study in examples/dilemma.toml, beside no incentive and the cheapest flat ones."""

import argparse

import numpy as np
from hyperband_search import interval, unused_seeds
from studies import costed, example

import reward_kernels as rk

SEEDS, ROUNDS, AS_WELL = 10, 16 * 1000, 0.005


def measured(study, reward):
    """By seed: final cooperation and welfare, and the incentive per round of the lifetime."""
    runs = rk.evaluate(study.env, reward, study.learner, unused_seeds(study.seed, SEEDS))
    cooperation, welfare, incentive = (
        np.array([rk.Objective(name)(run) for run in runs])
        for name in ("cooperation", "welfare", "incentive")
    )
    return cooperation, welfare, incentive / ROUNDS


def cheapest(study, action, sign, cooperation):
    """The least flat payment for `action` that brings as much cooperation, and its figures."""
    for amount in np.arange(0.95, 2, 0.05).tolist():
        flat = rk.Reward({"flat": rk.Feature(rk.kernels.Played(action), sign * amount)})
        if (figures := measured(study, flat))[0].mean() >= cooperation - AS_WELL:
            return amount, figures
    raise SystemExit("No flat payment under 2 does as well.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    study = example("dilemma").replace(seed=options.seed)
    result, cost = costed(study, options.workers)
    print(cost, best := result.best.reward, sep="\n")
    rows = {"Unshaped": measured(study, None), "`best`": measured(study, best)}
    for name, action, sign in ("bonus for cooperating", 1, 1), ("fine for defecting", 0, -1):
        amount, figures = cheapest(study, action, sign, rows["`best`"][0].mean())
        rows[f"A flat {name} of {amount:.2f}"] = figures
    print("| Reward | Cooperation | Welfare | Incentive per agent and round |\n|---|---|---|---|")
    for name, figures in rows.items():
        print(f"| {name} | {' | '.join(map(interval, figures))} |")


if __name__ == "__main__":
    main()
