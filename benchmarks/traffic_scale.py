"""CPU time and peak memory of a training run on Sioux Falls, as the drivers grow tenfold."""

import multiprocessing
import time
from functools import partial

import reward_kernels as rk
from benchmarks.harness.resources import peak_megabytes
from benchmarks.harness.tables import print_header
from reward_kernels.envs import traffic

QUICK = {"trips": [100], "episodes": 2}


def measured(mode, trips, difference, episodes):
    """A row of the table, measured in a process of its own."""
    env = partial(traffic.parallel_env, "Sioux Falls", mode=mode)
    reward, learner = (
        traffic.difference_reward() if difference else None,
        rk.QLearning(alpha=0.9, episodes=episodes),
    )
    rk.train(partial(env, trips_per_learner=1000), reward, learner.replace(episodes=1))
    idle, start = peak_megabytes(), time.process_time()
    run = rk.train(partial(env, trips_per_learner=trips), reward, learner)
    seconds = time.process_time() - start
    return (
        f"| {mode} | {run.policy.actions.shape[1]:,} | {seconds:.3g} s | "
        f"{peak_megabytes():.0f} MB | "
        f"{peak_megabytes() - idle:.0f} MB | {run.metrics['average_travel_time'][-1]:.3f} |"
    )


def arguments(parser):
    parser.add_argument("mode", nargs="?", default="route", choices=["route", "edge"])
    parser.add_argument(
        "trips", type=float, nargs="*", default=[10, 1], help="trips per learner, for each row"
    )
    parser.add_argument("--difference", action="store_true", help="use the difference reward")
    parser.add_argument("--episodes", type=int, default=1000)


def main(options):
    print_header(
        "Choice | Learners | CPU | Peak memory | Above a tiny training run's | Travel time"
    )
    for trips in options.trips:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(
                pool.apply(measured, (options.mode, trips, options.difference, options.episodes)),
                flush=True,
            )
