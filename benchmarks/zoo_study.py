"""A study with `rk.PPO` beside a plain Optuna study of stock SB3, in the manner of RL Zoo3.

Both search the same reward and hyperparameters with as many trials. The plain study has TPE, a
median pruner and three evaluations of five episodes, and its winner is its best trial. All winners
are then trained with `rk.PPO` on the same new seeds, and scored in the env's own reward.
"""

import time

import gymnasium as gym
import numpy as np
import optuna

import reward_kernels as rk
from benchmarks.harness.searches import default_search
from benchmarks.harness.studies import unused_seeds
from benchmarks.harness.tables import interval, print_header, print_row
from reward_kernels.search.study import Study
from reward_kernels.search.workers.pool import InProcess
from reward_kernels.tuning.study_run import run_study

QUICK = {"trials": 2, "steps": 96, "test_seeds": 2, "tasks": ["CartPole-v1"]}
COPIES, EVALUATIONS, EPISODES = 4, 3, 5


def uprightness(s):
    return 1 - abs(s.obs[2]) / 0.21


def height(s):
    cos1, sin1, cos2, sin2 = s.obs[:4]
    return (2 - cos1 - (cos1 * cos2 - sin1 * sin2)) / 4


POTENTIALS = {"CartPole-v1": uprightness, "Acrobot-v1": height}


def study_of(env, options):
    learner = rk.PPO(
        steps=options.steps,
        copies=COPIES,
        n_steps=8 if options.quick else 128,
        learning_rate=rk.Range(1e-5, 1e-2, log=True),
        gae_lambda=rk.Range(0.8, 1.0),
        clip_range=rk.Range(0.1, 0.4),
        ent_coef=rk.Range(1e-8, 0.1, log=True),
    )
    reward = rk.Reward({"shaping": rk.Potential(POTENTIALS[env], rk.Range(0, 20))})
    evaluation = rk.Evaluation(EPISODES)
    return Study(
        env, reward, learner, "eval_return", options.trials, options.seed, evaluation=evaluation
    )


def zoo_search(study):
    """The best trial's reward and learner."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    def candidate(trial):
        return study.reward.sample(trial), study.learner.sample(trial, "learner")

    def objective(trial):
        reward, learner = candidate(trial)
        env = make_vec_env(lambda: rk.shape(gym.make(study.env), reward, gamma=0.99), COPIES)
        names = ("n_steps", "learning_rate", "gae_lambda", "clip_range", "ent_coef")
        settings = {name: getattr(learner, name) for name in names}
        model = PPO("MlpPolicy", env, seed=trial.number, device="cpu", **settings)
        unshaped = make_vec_env(study.env, EPISODES, seed=trial.number)
        for step in range(EVALUATIONS):
            model.learn(learner.steps // EVALUATIONS, reset_num_timesteps=False)
            trial.report(score := evaluate_policy(model, unshaped, EPISODES)[0], step)
            if step < EVALUATIONS - 1 and trial.should_prune():
                raise optuna.TrialPruned
        return score

    plain = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(multivariate=True, seed=study.seed),
        pruner=optuna.pruners.MedianPruner(),
    )
    plain.optimize(objective, n_trials=study.trials)
    return candidate(plain.best_trial)


def our_search(study):
    """The winner of the pilot, the search and validation, with no baseline and no test."""
    return default_search(study, InProcess(study))[:2]


def our_study(study):
    best = run_study(study, workers=0, quiet=True).best
    return best.reward, best.learner


SEARCHES = {"zoo": zoo_search, "search": our_search, "study": our_study}


def arguments(parser):
    parser.add_argument("--tasks", nargs="+", default=list(POTENTIALS), choices=POTENTIALS)
    parser.add_argument("--searches", nargs="+", default=list(SEARCHES), choices=SEARCHES)
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--steps", type=int, default=9216)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--test-seeds", type=int, default=20)


def main(options):
    import torch

    torch.set_num_threads(1)
    print_header("Task | Search | CPU seconds | Evaluation return | Ahead of the first by")
    for env in options.tasks:
        study, scores = study_of(env, options), []
        seeds = unused_seeds(study.seed, options.test_seeds)
        # Neither side is charged for loading its libraries.
        rk.train(env, None, rk.PPO(steps=64, n_steps=64), evaluation=rk.Evaluation(1))
        for name in options.searches:
            started = time.process_time()
            winner = SEARCHES[name](study)
            seconds = time.process_time() - started
            runs = rk.evaluate(env, *winner, seeds, evaluation=study.evaluation)
            scores.append(np.array([run.evaluation.returns.mean() for run in runs]))
            ahead = interval(scores[-1] - scores[0], 1)
            print_row(env, name, f"{seconds:.0f}", interval(scores[-1], 1), ahead)
