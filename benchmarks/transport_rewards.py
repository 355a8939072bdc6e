"""The thesis's fixed rewards on our map: fitness and effort over 1,000 seeds."""

import numpy as np

import reward_kernels as rk
from benchmarks.harness.tables import print_header
from reward_kernels.envs.transport import event_reward

TWO, ONE = "reward_kernels/Transport-v0", "reward_kernels/SoloTransport-v0"
BEST = {"home": 0.77, "grasped": 0.86, "hit_wall": -0.47, "hit_agent": -0.08, "hit_object": -0.28}
SOLO = {"home": 0.86, "grasped": 0.73, "hit_wall": -0.32, "hit_object": -0.63, "stayed": -0.74}
REWARDS = {
    "Expert": (TWO, None),
    "R* (table 5.3)": (TWO, event_reward({**BEST, "stayed": -0.59}, otherwise=-0.23)),
    "R1* (table 5.4)": (TWO, event_reward({}, otherwise=-0.18)),
    "R2*": (TWO, event_reward({"grasped": 0.73}, otherwise=-0.1)),
    "R3*": (TWO, event_reward({"grasped": 0.66, "stayed": -0.54}, otherwise=-0.08)),
    "One agent, expert": (ONE, None),
    "One agent, R* (table 5.6)": (ONE, event_reward(SOLO, otherwise=-0.31)),
}


def main(options):
    seeds = range(2 if options.quick else 1000)
    print_header("Reward | Fitness: mean (SD), median | Effort: mean (SD)")
    for name, (env, reward) in REWARDS.items():
        runs = rk.evaluate(env, reward, rk.QLearning(alpha=0.8), seeds)
        fitness = np.array([run.lengths[-1] for run in runs])
        effort = np.array([run.lengths.mean() for run in runs])
        print(
            f"| {name} | {fitness.mean():.2f} ({fitness.std():.2f}), {np.median(fitness):.0f} "
            f"| {effort.mean():.2f} ({effort.std():.2f}) |"
        )
