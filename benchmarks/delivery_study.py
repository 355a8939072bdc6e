"""The study in examples/delivery.toml: what it finds, and what it costs."""

from benchmarks.harness import studies
from benchmarks.harness.studies import example
from benchmarks.harness.tables import plus_minus, print_header, print_row
from reward_kernels.envs.delivery.rules import DELIVERY_REWARD


def arguments(parser):
    studies.add_options(parser, seed=1, workers=2)


def main(options):
    for _, result, cost in studies.results(example("delivery", options.quick), options):
        print(cost, result.steps, result.best.params, sep="\n")
        print_header("Reward | t90 | Final success")
        for name, candidate in {"`best`": result.best, "Unshaped": result.baseline}.items():
            t90, final = candidate.scores["steps_to_threshold"], candidate.curves["returns"][-1]
            print_row(name, plus_minus(t90, 0), plus_minus(final, unit=DELIVERY_REWARD))
