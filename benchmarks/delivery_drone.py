"""The search of examples/drone.toml at each size given, then whole runs of its winner."""

import sys

from hyperband_search import interval, searched, unused_seeds
from studies import example

import reward_kernels as rk
from reward_kernels.envs.delivery.rules import PAY

SIZES, SEEDS = (3, 5), 8


def at_size(study, size):
    """The study on a grid of this side."""
    terms = {
        name: term.replace(
            fn=term.fn.replace(position=term.fn.position.replace(high=[size - 1] * 3))
        )
        for name, term in study.reward.terms.items()
    }
    env = study.env.replace(options={**study.env.options, "size": size})
    return study.replace(env=env, reward=rk.Reward(terms))


def main():
    print("| n | Final success | t90 | Env steps of the search |\n|---|---|---|---|")
    for size in map(int, sys.argv[1:] or SIZES):
        study = at_size(example("drone"), size)
        reward, learner, steps = searched(study, heat=study.finalists)
        print(reward, learner, sep="\n", file=sys.stderr)
        runs = rk.evaluate(study.env, reward, learner, unused_seeds(study.seed, SEEDS))
        final = [rk.Objective("final_return", last=100)(run) / PAY for run in runs]
        t90 = [rk.Objective("steps_to_threshold", threshold=0.9 * PAY)(run) for run in runs]
        print(f"| {size} | {interval(final)} | {interval(t90, 0)} | {steps:,} |", flush=True)


if __name__ == "__main__":
    main()
