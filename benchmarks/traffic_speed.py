"""CPU time of a route-based training run, beside the same learning in vectorised NumPy."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

import reward_kernels as rk
from benchmarks.harness.stepping import least_times
from benchmarks.harness.tables import print_header
from reward_kernels.envs import traffic
from reward_kernels.envs.traffic.routes import shortest_routes

ROUTES = 10


def in_numpy(network, learner, ends):
    """Selfish drivers, with no Python loop but that over episodes. Notes the last travel time."""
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
    ends["numpy"] = flows @ times / size


def ours(network, learner, reward, ends):
    run = rk.train(partial(traffic.parallel_env, network), reward, learner)
    ends["shaped" if reward else "expert"] = -run.returns[-1]


def main(options):
    rebate = rk.Reward({"free": rk.Feature(traffic.FreeFlowTime(), 0.5)})
    ours(traffic.load("OW"), rk.QLearning(episodes=1), rebate, {})
    print_header("Network | Learners | NumPy | Ours | Times as fast | Ours, shaped | Travel times")
    episodes, seconds = (2, 0) if options.quick else (1000, 2)
    for name, alpha in (("OW", 0.3), ("Sioux Falls", 0.9))[: 1 if options.quick else None]:
        network, learner, ends = (
            traffic.load(name),
            rk.QLearning(alpha=alpha, episodes=episodes),
            {},
        )
        jobs = [partial(in_numpy, network, learner, ends)]
        jobs += [partial(ours, network, learner, reward, ends) for reward in (None, rebate)]
        slow, fast, shaped = least_times(jobs, seconds)
        print(
            f"| {name} | {network.total_trips:,.0f} | {slow:.3g} s | {fast:.3g} s | "
            f"{slow / fast:.1f} | {shaped:.3g} s | {ends['numpy']:.2f}, {ends['expert']:.2f} |"
        )
