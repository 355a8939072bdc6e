"""The search of examples/drone.toml at each size given, then whole runs of its winner."""

import sys

import reward_kernels as rk
from benchmarks.harness.searches import searched
from benchmarks.harness.studies import example, unused_seeds
from benchmarks.harness.tables import interval, print_header
from reward_kernels.envs.delivery.rules import DELIVERY_REWARD

SIZES = 3, 5
QUICK = {"sizes": [3], "runs": 2}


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


def arguments(parser):
    parser.add_argument("sizes", type=int, nargs="*", default=SIZES, help="sides of the grid")
    parser.add_argument("--runs", type=int, default=8, help="training runs of each winner")


def main(options):
    print_header("n | Final success | t90 | Env steps of the search")
    for size in options.sizes:
        study = at_size(example("drone", options.quick), size)
        reward, learner, steps = searched(study, validated=study.finalists)
        print(reward, learner, sep="\n", file=sys.stderr)
        runs = rk.evaluate(study.env, reward, learner, unused_seeds(study.seed, options.runs))
        final = [rk.Objective("final_return", last=100)(run) / DELIVERY_REWARD for run in runs]
        t90 = [
            rk.Objective("steps_to_threshold", threshold=0.9 * DELIVERY_REWARD)(run) for run in runs
        ]
        print(f"| {size} | {interval(final)} | {interval(t90, 0)} | {steps:,} |", flush=True)
