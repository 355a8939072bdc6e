"""PPO on four 5×5 roads, with the reward that examples/delivery.toml found and with three rivals.

In every cell the learner is tuned alike: the same random settings, halved over the same seeds.
"""

import argparse
import sys

import numpy as np
import optuna
from hyperband_search import interval, unused_seeds
from studies import example

import reward_kernels as rk
from reward_kernels.envs import delivery
from reward_kernels.envs.delivery.rules import PAY
from reward_kernels.interaction.task import Task

CENTRAL, DECENTRAL = "reward_kernels/Delivery-v0", "reward_kernels/DecentralisedDelivery-v0"
ROADS = {
    "plain": (CENTRAL, {}),
    "blockers": (CENTRAL, {"blockers": 2}),
    "rotated": (CENTRAL, {"rotate": True}),
    "decentralised": (DECENTRAL, {}),
}
# How many settings train on each tuning seed, and for how many steps at most.
RUNGS = ((16, 16_000), (4, 32_000), (2, 48_000))
STEPS, SEEDS = 120_000, 5


def trained(task, reward, learner, seed, limit):
    """t90, at which the run stops, or `limit` if it is later; and the success by then."""
    objective = rk.Objective("steps_to_threshold").fitted_to(task)
    lifetime = learner.start(task, reward, seed)
    for steps in range(1000, limit + 1, 1000):
        if objective.is_settled(run := lifetime.advance(max_steps=steps)):
            break
    lifetime.close()
    return min(objective(run), limit), run.returns[-100:].mean() / PAY


def tuned(task, reward):
    """The setting with the least t90 over its seeds or, among equals, the most success."""
    draws = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    learners = [example("delivery").learner.sample(draws.ask()) for _ in range(RUNGS[0][0])]
    costs = dict.fromkeys(learners, 0)
    for seed, (count, limit) in enumerate(RUNGS):
        for learner in (learners := learners[:count]):
            costs[learner] += np.multiply(trained(task, reward, learner, seed, limit), [1, -1])
        learners.sort(key=lambda one: tuple(costs[one]))
    return learners[0]


def cell(task, reward):
    print(learner := tuned(task, reward), file=sys.stderr)
    runs = [trained(task, reward, learner, seed, STEPS) for seed in unused_seeds(1, SEEDS)]
    steps, success = np.transpose(runs)
    if (steps == STEPS).all():
        return f"Never; success {interval(success, 2)}"
    return f"{interval(steps, 0)} ({np.sum(steps < STEPS)})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searched", help="the best.json of a study of examples/delivery.toml")
    parser.add_argument("--rows", nargs="+", default=list(ROADS), choices=ROADS)
    options = parser.parse_args()
    rewards = {
        "Searched": rk.Reward.load(options.searched),
        "Unshaped": rk.Reward(),
        "MORS": delivery.mors(),
        "The paper's bonus": delivery.paper_bonus(),
    }
    print(f"| 5×5 relay | {' | '.join(rewards)} |\n|---|---|---|---|---|")
    for row in options.rows:
        env_id, settings = ROADS[row]
        task = Task(rk.Env(env_id, {"size": 5, "order": "relay", **settings}))
        print(f"| {row.capitalize()} |", end="")
        for reward in rewards.values():
            print(f" {cell(task, reward)} |", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
