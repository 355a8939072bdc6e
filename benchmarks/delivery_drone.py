"""The drone: the search of examples/drone.toml at each size, then whole runs of its leader."""

import argparse

from hyperband_search import interval, searched, unused_seeds
from studies import example

import reward_kernels as rk
from reward_kernels.envs.delivery.rules import PAY

SEEDS = 5


def resized(study, size):
    """The study on a grid of another size."""
    terms = {
        name: term.replace(
            fn=term.fn.replace(position=term.fn.position.replace(high=[size - 1] * 3))
        )
        for name, term in study.reward.terms.items()
    }
    env = study.env.replace(options={**study.env.options, "size": size})
    return study.replace(env=env, reward=rk.Reward(terms))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[3, 5])
    figures = [
        rk.Objective("final_return", last=100),
        rk.Objective("steps_to_threshold", threshold=0.9 * PAY),
    ]
    print("| Size | Final success | t90 | Env steps of the search |\n|---|---|---|---|")
    for size in parser.parse_args().sizes:
        study = resized(example("drone"), size)
        reward, learner, steps = searched(study)
        runs = rk.evaluate(study.env, reward, learner, unused_seeds(study.seed, SEEDS))
        final, t90 = ([figure(run) for run in runs] for figure in figures)
        success = interval([one / PAY for one in final])
        print(f"| {size} | {success} | {interval(t90, 0)} | {steps:,} |", flush=True)


if __name__ == "__main__":
    main()
