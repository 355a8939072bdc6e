"""A transport study of examples/, with its winner and its baseline on unused seeds."""

from benchmarks.harness import studies
from benchmarks.harness.studies import example
from benchmarks.harness.tables import plus_minus, print_header, print_row


def cells(candidate):
    return ", ".join(plus_minus(score, 2) for score in candidate.scores.values())


def arguments(parser):
    parser.add_argument("name", nargs="?", default="transport", help="or transport_joint, ...")
    parser.add_argument("--front", action="store_true", help="print the Pareto front too")
    studies.add_options(parser, seed=0, workers=0)


def main(options):
    print_header("Study seed | Best | Baseline | Cost")
    for study, result, cost in studies.results(example(options.name, options.quick), options):
        print_row(study.seed, cells(result.best), cells(result.baseline), cost)
        for candidate in result.front if options.front else ():
            print_row("front", cells(candidate), "", "")
