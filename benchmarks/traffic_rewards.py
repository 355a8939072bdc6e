"""The expert and difference rewards, beside table 5.17 of Grunitzki (2018)."""

from functools import partial

import numpy as np

import reward_kernels as rk
from benchmarks.harness.tables import print_header
from reward_kernels.envs import traffic
from reward_kernels.search.ranking import Score

NETWORKS = {"OW": 1, "ND": 1, "Sioux Falls": 100}  # The trips that a learner stands for.
ALPHAS = {"route": (0.3, 0.3, 0.9), "edge": (0.5, 0.5, 0.9)}
REWARDS = {"expert": traffic.expert_reward(), "difference": traffic.difference_reward()}
QUICK = {"seeds": 2}
# The mean and the standard deviation on each network.
THESIS = {
    ("route", "expert"): ((67.156, 0.014), (50.256, 0.006), (20.594, 0.067)),
    ("route", "difference"): ((66.991, 0.118), (50.028, 0.002), (20.729, 0.098)),
    ("edge", "expert"): ((67.150, 0.017), (50.236, 0.40), (21.940, 0.097)),
    ("edge", "difference"): ((66.980, 0.025), (50.349, 0.053), (21.880, 0.120)),
}


def arguments(parser):
    parser.add_argument("--seeds", type=int, default=30)


def main(options):
    seeds, learner = range(options.seeds), rk.QLearning(episodes=3 if options.quick else 1000)
    print_header("Choice | Reward | Network | Ours | Thesis (SD) | Difference in SDs | Effort")
    for (mode, reward), published in THESIS.items():
        for name, alpha, (mean, spread) in zip(NETWORKS, ALPHAS[mode], published, strict=True):
            env = partial(traffic.parallel_env, name, mode=mode, trips_per_learner=NETWORKS[name])
            runs = rk.evaluate(env, REWARDS[reward], learner.replace(alpha=alpha), seeds)
            ours = Score.of([run.metrics["average_travel_time"][-1] for run in runs])
            effort = f"{np.mean(list(map(traffic.effort, runs))):,.0f}" if mode == "edge" else ""
            print(
                f"| {mode} | {reward} | {name} | {ours} | "
                f"{mean:.3f} ({spread:.3f}) | {(ours.mean - mean) / spread:+.1f} | {effort} |",
                flush=True,
            )
