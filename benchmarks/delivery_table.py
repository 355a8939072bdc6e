"""The searched reward on the 5×5 road, beside no shaping and the paper's two rewards.

Every reward gets the same search, over the learner's space in examples/delivery.toml. The searched
reward must find its kernels within that same budget.
"""

import argparse

from hyperband_search import interval, searched, unused_seeds
from studies import example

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
STEPS, TUNING_STEPS, TUNING_TRIALS, SEEDS = 120_000, 40_000, 8, 5


def tuned(env, reward):
    """The reward and the 120,000-step learner that a short search finds."""
    study = example("delivery")
    learner = study.learner.replace(steps=TUNING_STEPS)
    study = study.replace(env=env, reward=reward, learner=learner, trials=TUNING_TRIALS)
    reward, learner, _ = searched(study)
    return reward, learner.replace(steps=STEPS)


def t90(task, reward, learner, seed):
    """The steps to 90% success, where the run stops; 120,000 if it never gets there."""
    objective = rk.Objective("steps_to_threshold").fitted_to(task)
    lifetime = learner.start(task, reward, seed)
    for steps in range(1000, STEPS + 1, 1000):
        if objective.is_settled(run := lifetime.advance(max_steps=steps)):
            break
    lifetime.close()
    return min(objective(run), STEPS)


def cell(env, reward):
    found = tuned(env, reward)
    steps = [t90(Task(env), *found, seed) for seed in unused_seeds(0, SEEDS)]
    return f"{interval(steps, 0)} ({sum(one < STEPS for one in steps)} of {SEEDS})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROADS), help=", ".join(ROADS))
    rows = parser.parse_args().rows
    rewards = {
        "Searched": example("road").reward,
        "Unshaped": rk.Reward(),
        "MORS": delivery.mors(),
        "The paper's bonus": delivery.paper_bonus(),
    }
    print(f"| 5×5 relay | {' | '.join(rewards)} |\n|---|---|---|---|---|")
    for row in rows:
        name, options = ROADS[row]
        env = rk.Env(name, {"size": 5, "order": "relay", **options})
        print(f"| {row.capitalize()} |", end="")
        for reward in rewards.values():
            print(f" {cell(env, reward)} |", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
