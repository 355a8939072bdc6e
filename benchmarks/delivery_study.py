"""The study in examples/delivery.toml: what it finds, and what it costs."""

import argparse

from studies import costed, example

from reward_kernels.envs.delivery.rules import PAY


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out")
    options = parser.parse_args()
    study = example("delivery").replace(seed=options.seed)
    result, cost = costed(study, options.workers, options.out)
    print(cost, result.steps, result.best.params, sep="\n")
    print("| Reward | t90 | Final success |\n|---|---|---|")
    for name, candidate in {"`best`": result.best, "Unshaped": result.baseline}.items():
        t90, final = candidate.scores["steps_to_threshold"], candidate.curves["returns"][-1]
        print(
            f"| {name} | {t90.mean:,.0f} ± {t90.high - t90.mean:,.0f} "
            f"| {final.mean / PAY:.3f} ± {(final.high - final.mean) / PAY:.3f} |"
        )


if __name__ == "__main__":
    main()
