"""CPU time and peak memory of a lifetime on Sioux Falls, as the drivers grow tenfold."""

import argparse
import multiprocessing
import resource
import time
from functools import partial

import reward_kernels as rk
from reward_kernels.envs import traffic


def lifetime(mode, trips, difference):
    """A row of the table, measured in a process of its own."""
    env = partial(traffic.parallel_env, "Sioux Falls", mode=mode)
    reward, learner = traffic.difference_reward() if difference else None, rk.QLearning(alpha=0.9)
    rk.train(partial(env, trips_per_learner=1000), reward, learner.replace(episodes=1))
    idle, start = peak(), time.process_time()
    run = rk.train(partial(env, trips_per_learner=trips), reward, learner)
    seconds = time.process_time() - start
    return (
        f"| {mode} | {run.policy.actions.shape[1]:,} | {seconds:.3g} s | {peak():.0f} MB | "
        f"{peak() - idle:.0f} MB | {run.metrics['average_travel_time'][-1]:.3f} |"
    )


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["route", "edge"])
    parser.add_argument("trips", type=float, nargs="+", help="trips per learner, for each row")
    parser.add_argument("--difference", action="store_true", help="pay the difference reward")
    options = parser.parse_args()
    print("| Choice | Learners | CPU | Peak memory | Above a tiny lifetime's | Travel time |")
    print("|---|---|---|---|---|---|")
    for trips in options.trips:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(lifetime, (options.mode, trips, options.difference)), flush=True)


if __name__ == "__main__":
    main()
