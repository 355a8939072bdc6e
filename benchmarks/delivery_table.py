"""PPO on four 5×5 roads, with the reward that examples/delivery.toml found and with three rivals.

Every cell tunes the learner alike: the same random hyperparameters, halved over the same seeds.
"""

import sys
from typing import NamedTuple

import numpy as np
import optuna

import reward_kernels as rk
from benchmarks.harness.studies import example, unused_seeds
from benchmarks.harness.tables import interval, print_header
from reward_kernels.core.values import centre
from reward_kernels.envs import delivery
from reward_kernels.envs.delivery.rules import DELIVERY_REWARD
from reward_kernels.interaction.task import Task

CENTRAL, DECENTRAL = "reward_kernels/Delivery-v0", "reward_kernels/DecentralisedDelivery-v0"
ROADS = {
    "plain": (CENTRAL, {}),
    "blockers": (CENTRAL, {"blockers": 2}),
    "rotated": (CENTRAL, {"rotate": True}),
    "decentralised": (DECENTRAL, {}),
}
# How many candidates train on each tuning seed, and up to what fraction of a training run.
RUNGS = ((9, 1 / 3), (3, 2 / 3), (2, 1.0))


class Budget(NamedTuple):
    """The rungs of tuning, and then the number of reported training runs."""

    rungs: tuple[tuple[int, float], ...] = RUNGS
    seeds: int = 5


QUICK = {"rows": ["plain"]}


def trained(task, reward, learner, seed, until=1.0):
    """t90, at which the run stops, or the steps up to `until` if it is later; and the success."""
    objective = rk.Objective("steps_to_threshold").fitted_to(task)
    training = learner.start(task, reward, seed)
    for fraction in np.linspace(0, until, 11)[1:]:
        if objective.is_settled(run := training.advance(fraction)):
            break
    training.close()
    return min(objective(run), until * learner.steps), run.returns[-100:].mean() / DELIVERY_REWARD


def tuned(task, reward, space, rungs):
    """The learner with the least t90 over its seeds or, among equals, the most success."""
    draws = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    learners = [space.sample(draws.ask()) for _ in range(rungs[0][0])]
    costs = dict.fromkeys(learners, 0)
    for seed, (count, until) in enumerate(rungs):
        for learner in (learners := learners[:count]):
            costs[learner] += np.multiply(trained(task, reward, learner, seed, until), [1, -1])
        learners.sort(key=lambda one: tuple(costs[one]))
    return learners[0]


def cell(task, reward, space, budget):
    print(learner := tuned(task, reward, space, budget.rungs), file=sys.stderr)
    runs = [trained(task, reward, learner, seed) for seed in unused_seeds(1, budget.seeds)]
    steps, success = np.transpose(runs)
    if (steps == learner.steps).all():
        return f"Never; success {interval(success, 2)}"
    return f"{interval(steps, 0)} ({np.sum(steps < learner.steps)})"


def arguments(parser):
    parser.add_argument(
        "searched", nargs="?", help="the best.json of a study of examples/delivery.toml"
    )
    parser.add_argument("--rows", nargs="+", default=list(ROADS), choices=ROADS)


def main(options):
    if not (options.searched or options.quick):
        raise SystemExit("Give the best.json of a study of examples/delivery.toml.")
    study = example("delivery", options.quick)
    budget = Budget(((1, 1.0),), 2) if options.quick else Budget()
    rewards = {
        "Searched": (
            rk.Reward.load(options.searched) if options.searched else study.reward.resolve(centre)
        ),
        "Unshaped": rk.Reward(),
        "MORS": delivery.mors(),
        "The paper's bonus": delivery.paper_bonus(),
    }
    print_header(f"5×5 relay | {' | '.join(rewards)}")
    for row in options.rows:
        env_id, settings = ROADS[row]
        task = Task(rk.Env(env_id, {"size": 5, "order": "relay", **settings}))
        print(f"| {row.capitalize()} |", end="")
        for reward in rewards.values():
            print(f" {cell(task, reward, study.learner, budget)} |", end="", flush=True)
        print()
