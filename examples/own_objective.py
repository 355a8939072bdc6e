"""Use a reward space inside an Optuna study of your own."""

import argparse

import numpy as np
import optuna

import reward_kernels as rk


def aboard(s: rk.State) -> bool:
    return s.obs // 4 % 5 == 4


SPACE = rk.Reward(
    {
        "aboard": rk.Potential(aboard, weight=rk.Range(0, 20), offset=rk.Range(-20, 20)),
        "hurry": rk.Feature(rk.Constant(), weight=rk.Range(-1, 0), optional=True),
    }
)


def mean_return(reward: rk.Reward | None, alpha: float, seeds: range) -> float:
    runs = rk.evaluate("Taxi-v4", reward, rk.QLearning(alpha=alpha, episodes=500), seeds)
    return float(np.mean([run.returns for run in runs]))


def objective(trial: optuna.Trial) -> float:
    return mean_return(SPACE.sample(trial), trial.suggest_float("alpha", 0.1, 1), range(5))


def main(trials: int) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=trials)

    # The winner was partly lucky, so score it again on seeds that the search never saw.
    best, alpha = SPACE.sample(study.best_trial), study.best_params["alpha"]
    print(best)
    for name, reward in (("Unshaped", None), ("Best", best)):
        print(f"{name}: mean return {mean_return(reward, alpha, range(100, 130)):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a tiny budget")
    main(trials=3 if parser.parse_args().quick else 60)
