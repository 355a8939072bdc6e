"""The default search of costly learners beside TPE on whole runs: its winners, and its steps.

The learner is compiled Q-learning that declares the cost of a live step, so that it is searched
as a costly learner is. Each search's finalists are validated, and its winner scored on new seeds.
"""

from dataclasses import replace

import numpy as np

import reward_kernels as rk
from benchmarks.harness.searches import default_search
from benchmarks.harness.studies import unused_seeds
from benchmarks.harness.tables import interval, print_header, print_row
from reward_kernels.interaction.task import Task
from reward_kernels.search.study import Study
from reward_kernels.search.workers.pool import InProcess

QUICK = {"studies": 2, "trials": 4}


class DeclaredCostly(rk.Value):
    """A learner whose runs declare that a step costs as much as a deep learner's."""

    learner: rk.QLearning

    @property
    def gamma(self):
        return self.learner.gamma

    def start(self, task, reward, seed):
        training = self.learner.start(task, reward, seed)
        advance = training.advance
        training.advance = lambda *pause: replace(advance(*pause), step_cost=10_000)
        return training


def closeness(s):
    return sum(divmod(s.obs, 8)) / 14


def q_learning(episodes):
    alpha, decay = rk.Range(0.01, 1, log=True), rk.Range(0.98, 0.999)
    return DeclaredCostly(rk.QLearning(alpha=alpha, epsilon_decay=decay, episodes=episodes))


LAKE = rk.Reward({"closer": rk.Potential(closeness, rk.Range(0, 2), offset=rk.Range(-1, 1))})
TAXI = rk.Reward({"step": rk.Feature(rk.Constant(), rk.Range(-2, 1))}, env_weight=rk.Range(0.1, 2))
TASKS = {
    "lake": Study("FrozenLake8x8-v1", LAKE, q_learning(1000), ["final_return", "mean_return"]),
    "taxi": Study("Taxi-v4", TAXI, q_learning(600), ["final_return", "mean_return"]),
}
# The fraction of the trials with which the default took half the steps, on study seeds 0 to 3.
FOR_HALF_THE_STEPS = {"lake": 0.8, "taxi": 0.47}


def arguments(parser):
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--studies", type=int, default=20)
    parser.add_argument("--trials", type=int, default=60)


def main(options):
    print_header("Task | Search | Trials | Env steps | Final return | Ahead of the first by")
    for name, study in TASKS.items():
        workers, task = InProcess(study), Task(study.env)
        fewer = round(options.trials * FOR_HALF_THE_STEPS[name])
        searches = [("tpe", options.trials), (None, options.trials), (None, fewer)]
        results = {one: [] for one in (*searches, ("tpe", options.trials // 2))}
        for seed in range(options.first_seed, options.first_seed + options.studies):
            for (sampler, trials), row in results.items():
                seeded = study.replace(seed=seed, trials=trials, sampler=sampler)
                reward, learner, steps = default_search(seeded, workers)
                runs = (learner.start(task, reward, s).advance() for s in unused_seeds(seed, 30))
                row.append((np.mean([study.objectives[0](run) for run in runs]), steps))
        whole, whole_steps = np.transpose(results[searches[0]])
        for (sampler, trials), row in results.items():
            scores, steps = np.transpose(row)
            cost = f"{steps.mean():,.0f} ({steps.sum() / whole_steps.sum():.0%})"
            search = "Whole runs" if sampler else "Default"
            print_row(name, search, trials, cost, interval(scores), interval(scores - whole))
