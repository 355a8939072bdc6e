"""The study in examples/dilemma.toml, beside no incentive and a flat bonus for cooperating."""

import argparse

import numpy as np
from hyperband_search import example, interval, unused_seeds

import reward_kernels as rk
from reward_kernels.tuning import run_study

AGENT_ROUNDS = 16 * 1000


def measured(study, reward):
    """By seed: final cooperation and welfare, and the incentive per round of the lifetime."""
    runs = rk.evaluate(study.env, reward, study.learner, unused_seeds(study.seed, 20))
    figures = [rk.Objective(name) for name in ("cooperation", "welfare", "incentive")]
    return np.array([[figure(run) for run in runs] for figure in figures]) / [
        [1],
        [1],
        [AGENT_ROUNDS],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="runs/dilemma")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    study = example("dilemma")
    result = run_study(study, workers=options.workers, out=options.out)
    print(result.best.reward)
    rows = {"Unshaped": measured(study, None), "`best`": measured(study, result.best.reward)}
    for amount in np.arange(0.95, 2, 0.05):
        flat = rk.Reward({"flat": rk.Feature(rk.kernels.Played(1), float(amount))})
        rows[f"Flat bonus of {amount:.2f}"] = figures = measured(study, flat)
        if figures[0].mean() >= rows["`best`"][0].mean() - 0.005:
            break
    print("| Reward | Cooperation | Welfare | Incentive per agent and round |\n|---|---|---|---|")
    for name, figures in rows.items():
        print(f"| {name} | {' | '.join(map(interval, figures))} |")


if __name__ == "__main__":
    main()
