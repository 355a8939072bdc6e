"""CPU time of a route-based lifetime, beside the same learning in vectorised NumPy."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

import reward_kernels as rk
from reward_kernels.envs import traffic
from reward_kernels.envs.traffic.routes import shortest_routes

ROUTES = 10


def in_numpy(network: traffic.Network, learner: rk.QLearning) -> float:
    """Selfish drivers, with no Python loop but that over episodes. Returns the last travel time."""
    first, starts, links = shortest_routes(network, ROUTES)
    uses = csr_array((np.ones(len(links)), links, starts), (first[-1], len(network.tails)))
    if uses.shape[0] < 100:
        uses = uses.toarray()
    used_by = uses.T.copy()
    free, delay, capacity, power = network.curves.T.copy()
    own_first = first[:-1].repeat(network.trips.astype(int))
    size, rng, epsilon = len(own_first), np.random.default_rng(0), learner.epsilon
    q = np.zeros((size, ROUTES))
    flat, rows = q.ravel(), np.arange(size) * ROUTES
    for _ in range(learner.episodes):
        actions = q.argmax(axis=1)
        exploring = np.flatnonzero(rng.random(size, np.float32) < epsilon)
        actions[exploring] = rng.integers(ROUTES, size=len(exploring))
        routes = own_first + actions
        flows = used_by @ np.bincount(routes, minlength=first[-1])
        times = free + delay * (flows / capacity) ** power
        cells = rows + actions
        values = flat.take(cells)
        flat[cells] = values - learner.alpha * ((uses @ times).take(routes) + values)
        epsilon *= learner.epsilon_decay
    return flows @ times / size


def ours(network: traffic.Network, learner: rk.QLearning, reward: rk.Reward | None) -> float:
    return -rk.train(partial(traffic.parallel_env, network), reward, learner).returns[-1]


def best_times(jobs: list[Callable[[], float]], repeats: int) -> list[tuple[float, float]]:
    """Each job's least CPU time over interleaved repeats, and its result."""
    best = [(np.inf, 0.0)] * len(jobs)
    for _ in range(repeats):
        for place, job in enumerate(jobs):
            start = time.process_time()
            result = job()
            best[place] = min(best[place], (time.process_time() - start, result))
    return best


def main() -> None:
    shaped = rk.Reward(
        {
            "time": rk.Feature(traffic.TravelTime(), -1.0),
            "free": rk.Feature(traffic.FreeFlowTime(), 0.5),
        },
        env_weight=0.0,
    )
    ours(traffic.load("OW"), rk.QLearning(episodes=1), shaped)
    print(
        "| Network | Learners | NumPy | Ours | Times as fast | Ours, two features | Travel times |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, alpha, repeats in (("OW", 0.3, 15), ("Sioux Falls", 0.9, 1)):
        network, learner = traffic.load(name), rk.QLearning(alpha=alpha)
        jobs = [partial(in_numpy, network, learner)]
        jobs += [partial(ours, network, learner, reward) for reward in (None, shaped)]
        (slow, theirs), (fast, own), (with_terms, _) = best_times(jobs, repeats)
        print(
            f"| {name} | {network.total_trips:,.0f} | {slow:.3g} s | {fast:.3g} s | "
            f"{slow / fast:.1f} | {with_terms:.3g} s | {theirs:.2f}, {own:.2f} |"
        )


if __name__ == "__main__":
    main()
