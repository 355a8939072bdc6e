"""A study of examples/traffic_NAME.toml, with its winner and baseline on unused seeds."""

import argparse
import resource
import time
from pathlib import Path

import reward_kernels as rk
from reward_kernels.envs import traffic
from reward_kernels.search.study_file import read_study
from reward_kernels.tuning import run_study

EXAMPLES = Path(__file__).parent.parent / "examples"


def cells(network, scores):
    """The travel time, the share of the way from equilibrium to optimum, and any effort."""
    selfish = traffic.user_equilibrium(network).average_travel_time
    least = traffic.system_optimum(network).average_travel_time
    first, *others = scores.values()
    closed = (selfish - abs(first.mean)) / (selfish - least)
    figures = [f"{abs(first.mean):.3f} ± {first.high - first.mean:.3f}", f"{closed:.0%}"]
    return figures + [f"{one.mean:,.0f} ± {one.high - one.mean:,.0f}" for one in others]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="ow, nd, sioux_falls, edge, all or all_edge")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="one study for each")
    parser.add_argument("--marginal", action="store_true", help="scale 'edge' by marginal cost")
    options = parser.parse_args()
    study = read_study(EXAMPLES / f"traffic_{options.name}.toml")
    if options.marginal:
        situation = study.reward.terms["situation"].replace(scale=traffic.MarginalCost())
        study = study.replace(reward=rk.Reward({"situation": situation}, env_weight=0))
    networks = [env.options["network"] for env in study.envs]
    header = ["Seed", "Network", "Reward", "Travel time", "Gap closed"]
    header += ["Effort"] * (len(study.objectives) - 1)
    for seed in options.seeds:
        start = time.process_time()
        result = run_study(study.replace(seed=seed), workers=0, quiet=True)
        minutes = (time.process_time() - start) / 60
        print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for name, candidate in (("best", result.best), ("baseline", result.baseline)):
            for network, scores in zip(
                networks, candidate.by_env or [candidate.scores], strict=True
            ):
                print(f"| {seed} | {network} | {name} | {' | '.join(cells(network, scores))} |")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"\nBest: {result.best.params}\nBaseline: {result.baseline.params}")
        print(f"{minutes:.1f} CPU minutes, {peak:.0f} MB\n", flush=True)


if __name__ == "__main__":
    main()
