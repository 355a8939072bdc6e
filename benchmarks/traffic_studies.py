"""A study of examples/traffic_NAME.toml, with its winner and baseline on unused seeds."""

import reward_kernels as rk
from benchmarks.harness import studies
from benchmarks.harness.studies import example
from benchmarks.harness.tables import print_header, print_row
from reward_kernels.envs import traffic


def cells(network, scores):
    """The travel time, the fraction of the way from equilibrium to optimum, and any effort."""
    selfish = traffic.user_equilibrium(network).average_travel_time
    least = traffic.system_optimum(network).average_travel_time
    first, *others = scores.values()
    closed = (selfish - abs(first.mean)) / (selfish - least)
    results = [str(first).removeprefix("-"), f"{closed:.0%}"]
    return results + list(map(str, others))


def arguments(parser):
    parser.add_argument(
        "name", nargs="?", default="ow", help="ow, nd, sioux_falls, edge, all or all_edge"
    )
    studies.add_options(parser, seed=0, workers=0)
    parser.add_argument("--marginal", action="store_true", help="scale 'edge' by marginal cost")


def main(options):
    study = example(f"traffic_{options.name}", options.quick)
    if options.marginal:
        situation = study.reward.terms["situation"].replace(scale=traffic.MarginalCost())
        study = study.replace(reward=rk.Reward({"situation": situation}, env_weight=0))
    networks = [env.options["network"] for env in study.envs]
    header = ["Seed", "Network", "Reward", "Travel time", "Gap closed"]
    header += ["Effort"] * (len(study.objectives) - 1)
    for seeded, result, cost in studies.results(study, options):
        print_header(" | ".join(header))
        for name, candidate in (("best", result.best), ("baseline", result.baseline)):
            for network, scores in zip(
                networks, candidate.by_env or [candidate.scores], strict=True
            ):
                print_row(seeded.seed, network, name, *cells(network, scores))
        print(f"\nBest: {result.best.params}\nBaseline: {result.baseline.params}")
        print(f"{cost}\n", flush=True)
