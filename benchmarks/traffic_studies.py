"""A study of examples/traffic_NAME.toml, with its winner and baseline on unused seeds."""

import argparse

from studies import costed, example

import reward_kernels as rk
from reward_kernels.envs import traffic


def cells(network, scores):
    """The travel time, the share of the way from equilibrium to optimum, and any effort."""
    selfish = traffic.user_equilibrium(network).average_travel_time
    least = traffic.system_optimum(network).average_travel_time
    first, *others = scores.values()
    closed = (selfish - abs(first.mean)) / (selfish - least)
    figures = [str(first).removeprefix("-"), f"{closed:.0%}"]
    return figures + list(map(str, others))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="ow, nd, sioux_falls, edge, all or all_edge")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="one study for each")
    parser.add_argument("--marginal", action="store_true", help="scale 'edge' by marginal cost")
    options = parser.parse_args()
    study = example(f"traffic_{options.name}")
    if options.marginal:
        situation = study.reward.terms["situation"].replace(scale=traffic.MarginalCost())
        study = study.replace(reward=rk.Reward({"situation": situation}, env_weight=0))
    networks = [env.options["network"] for env in study.envs]
    header = ["Seed", "Network", "Reward", "Travel time", "Gap closed"]
    header += ["Effort"] * (len(study.objectives) - 1)
    for seed in options.seeds:
        result, cost = costed(study.replace(seed=seed))
        print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for name, candidate in (("best", result.best), ("baseline", result.baseline)):
            for network, scores in zip(
                networks, candidate.by_env or [candidate.scores], strict=True
            ):
                print(f"| {seed} | {network} | {name} | {' | '.join(cells(network, scores))} |")
        print(f"\nBest: {result.best.params}\nBaseline: {result.baseline.params}")
        print(f"{cost}\n", flush=True)


if __name__ == "__main__":
    main()
