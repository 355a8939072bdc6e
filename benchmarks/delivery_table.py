"""The searched reward on the 5×5 road, beside the paper's rewards.

Every reward gets the same search, over the learner's space in examples/delivery.toml. The searched
reward must find its kernels within that same budget.
"""

import argparse

import numpy as np
from hyperband_search import example, interval, searched, unused_seeds

import reward_kernels as rk
from reward_kernels.envs import delivery
from reward_kernels.learners.task import Task

CENTRAL, DECENTRAL = "reward_kernels/Delivery-v0", "reward_kernels/DecentralisedDelivery-v0"
ROADS = {
    "Plain": (CENTRAL, {}),
    "Two blockers": (CENTRAL, {"blockers": 2}),
    "Rotated": (CENTRAL, {"rotate": True}),
    "Decentralised": (DECENTRAL, {}),
}
STEPS, TUNING_STEPS, TUNING_TRIALS, SEEDS = 120_000, 40_000, 10, 5


def tuned(env, reward):
    """The reward and the 120,000-step learner that a short search finds."""
    study = example("delivery")
    learner = study.learner.replace(steps=TUNING_STEPS)
    study = study.replace(env=env, reward=reward, learner=learner, trials=TUNING_TRIALS)
    reward, learner, _ = searched(study)
    return reward, learner.replace(steps=STEPS)


def t90(env, reward, learner, seed):
    """The steps to 90% success, where the run stops; 120,000 if it never gets there."""
    task = Task(env)
    objective = rk.Objective("steps_to_threshold").fitted_to(task)
    lifetime = learner.start(task, reward, seed)
    for until in np.linspace(0, 1, 61)[1:]:
        if objective.is_settled(run := lifetime.advance(until)):
            break
    lifetime.close()
    return min(objective(run), STEPS)


def cell(env, reward):
    reward, learner = tuned(env, reward)
    steps = [t90(env, reward, learner, seed) for seed in unused_seeds(0, SEEDS)]
    return f"{interval(steps, 0)} ({sum(one < STEPS for one in steps)} of {SEEDS})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROADS), help=", ".join(ROADS))
    rewards = {
        "Searched": example("road").reward,
        "Unshaped": rk.Reward(),
        "MORS": delivery.mors(),
        "The paper's bonus": delivery.paper_bonus(),
    }
    rows = parser.parse_args().rows
    print(f"| 5×5 relay | {' | '.join(rewards)} |\n|---|---|---|---|---|")
    for row in rows:
        name, options = ROADS[row]
        env = rk.Env(name, {"size": 5, "order": "relay", **options})
        print(f"| {row} |", end="")
        for reward in rewards.values():
            print(f" {cell(env, reward)} |", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
