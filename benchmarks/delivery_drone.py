"""The study in examples/drone.toml at each size given, beside its tuned baseline."""

import reward_kernels as rk
from benchmarks.delivery_study import COLUMNS, print_study
from benchmarks.harness import studies
from benchmarks.harness.tables import print_header
from reward_kernels.kernels import AnyKernel

SIZES = 3, 5, 8
# The smallest grid is learned early, so its runs are shorter and its learning rate falls sooner.
MOST_STEPS = {3: 16_000}
QUICK = {"sizes": [3]}


def at_size(study, size):
    """The study on a grid of this side."""
    terms = {
        name: term.replace(
            fn=term.fn.replace(position=term.fn.position.replace(high=[size - 1] * 3))
        )
        for name, term in study.reward.terms.items()
        if isinstance(term.fn, AnyKernel)
    }
    env = study.env.replace(options={**study.env.options, "size": size})
    steps = min(study.learner.steps, MOST_STEPS.get(size, study.learner.steps))
    reward = rk.Reward({**study.reward.terms, **terms})
    return study.replace(env=env, reward=reward, learner=study.learner.replace(steps=steps))


def arguments(parser):
    parser.add_argument("sizes", type=int, nargs="*", default=SIZES, help="sides of the grid")
    studies.add_options(parser, seed=1, workers=2)


def main(options):
    print_header(f"n | {COLUMNS}")
    for size in options.sizes:
        sized = at_size(studies.example("drone", options.quick), size)
        for _, result, cost in studies.results(sized, options):
            print_study(size, result, cost)
