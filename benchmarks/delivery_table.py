"""PPO on the 5×5 road with the reward that examples/road.toml finds, and with three rivals.

Every reward's learner is tuned alike, on the plain road, and then meets each variant.
"""

import argparse

import numpy as np
import optuna
from hyperband_search import interval, unused_seeds
from studies import costed, example

import reward_kernels as rk
from reward_kernels.envs import delivery
from reward_kernels.learners.task import Task

CENTRAL, DECENTRAL = "reward_kernels/Delivery-v0", "reward_kernels/DecentralisedDelivery-v0"
ROADS = {
    "plain": (CENTRAL, {}),
    "blockers": (CENTRAL, {"blockers": 2}),
    "rotated": (CENTRAL, {"rotate": True}),
    "decentralised": (DECENTRAL, {}),
}
STEPS, TUNING_STEPS, SETTINGS, FINALISTS, SEEDS = 120_000, 24_000, 8, 3, 5


def road(name):
    env_id, options = ROADS[name]
    return Task(rk.Env(env_id, {"size": 5, "order": "relay", **options}))


def cost(task, reward, learner, seed, limit):
    """t90, at which the run stops, or `limit` if it is later; and for ties, minus the return."""
    objective = rk.Objective("steps_to_threshold").fitted_to(task)
    lifetime = learner.start(task, reward, seed)
    for steps in range(1000, limit + 1, 1000):
        if objective.is_settled(run := lifetime.advance(max_steps=steps)):
            break
    lifetime.close()
    return np.array([min(objective(run), limit), -run.returns.mean()])


def tuned(reward):
    """The best of the same random settings: each on one seed, and the leaders on two more."""
    draws = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    learners = [example("delivery").learner.sample(draws.ask()) for _ in range(SETTINGS)]
    totals = dict.fromkeys(learners, 0)
    for seed, keep in enumerate([FINALISTS, FINALISTS, 1]):
        for learner in learners:
            totals[learner] += cost(road("plain"), reward, learner, seed, TUNING_STEPS)
        learners = sorted(learners, key=lambda one: tuple(totals[one]))[:keep]
    return learners[0]


def cell(name, reward, learner):
    steps = [cost(road(name), reward, learner, seed, STEPS)[0] for seed in unused_seeds(1, SEEDS)]
    return f"{interval(steps, 0)} ({sum(one < STEPS for one in steps)})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROADS), help=", ".join(ROADS))
    rows = parser.parse_args().rows
    rewards = {
        "Searched": costed(example("road"))[0].best.reward,
        "Unshaped": rk.Reward(),
        "MORS": delivery.mors(),
        "The paper's bonus": delivery.paper_bonus(),
    }
    print(rewards["Searched"])
    pairs = [(reward, tuned(reward)) for reward in rewards.values()]
    print(*(learner for _, learner in pairs), sep="\n")
    print(f"| 5×5 relay | {' | '.join(rewards)} |\n|---|---|---|---|---|")
    for row in rows:
        print(f"| {row.capitalize()} |", end="")
        for reward, learner in pairs:
            print(f" {cell(row, reward, learner)} |", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
