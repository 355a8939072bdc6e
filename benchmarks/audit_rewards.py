"""The audit's verdicts on drawn rewards, beside those of a plain value iteration.

The judge shares no code with the audit: it reads the env's own `P`, or steps the env itself, and
computes each reward by its own formulas, potentials included.
"""

import time
from collections import Counter
from itertools import islice

import numpy as np

import reward_kernels as rk
from benchmarks.harness.tables import print_header

SEED = 1
ENVS = {
    "FrozenLake 4x4, firm": rk.Env("FrozenLake-v1", {"is_slippery": False}),
    "FrozenLake 8x8": rk.Env("FrozenLake8x8-v1"),
    "CliffWalking": rk.Env("CliffWalking-v1"),
    "Slippery cliff": rk.Env("CliffWalkingSlippery-v1"),
    "Taxi, rainy": rk.Env("Taxi-v4", {"is_rainy": True}),
    "Transport, one agent": rk.Env("reward_kernels/SoloTransport-v0"),
}


def key(obs):
    return tuple(np.ravel(obs).tolist())


class World:
    """An env as arrays, with one entry for each outcome of each action in each state."""

    def __init__(self, env):
        env = env.unwrapped
        if hasattr(env, "P"):
            rules, self.starts = env.P, env.initial_state_distrib
            self.numbers = {(state,): state for state in rules}
        else:
            rules = self.stepped(env)
            self.starts = np.arange(len(self.numbers)) == 0
        rows = [(s, a, *way) for s in rules for a in rules[s] for way in rules[s][a]]
        self.at, self.action, self.probability, self.to, self.own, self.ends = map(
            np.array, zip(*rows, strict=True)
        )
        self.shape = len(self.numbers), env.action_space.n

    def stepped(self, env):
        self.numbers = {key(env.reset(seed=0)[0]): 0}
        rules, waiting = {}, [(0, env.state_key())]
        for number, state in waiting:
            for action in range(env.action_space.n):
                env.restore_state(state)
                obs, reward, ended, _, _ = env.step(action)
                if key(obs) not in self.numbers:
                    self.numbers[key(obs)] = len(self.numbers)
                    waiting += [(len(self.numbers) - 1, env.state_key())] * (not ended)
                outcome = 1.0, self.numbers[key(obs)], reward, ended
                rules.setdefault(number, {})[action] = [outcome]
        return rules

    def iterate(self, shaped, gamma, allowed=True):
        """Q by value iteration."""
        pairs, values = self.at * self.shape[1] + self.action, np.zeros(self.shape[0])
        for _ in range(int(np.log(1e-15) / np.log(gamma))):
            backed = self.probability * (shaped + gamma * ~self.ends * values[self.to])
            q = np.bincount(pairs, backed, np.prod(self.shape)).reshape(self.shape)
            values = np.where(allowed, q, -np.inf).max(axis=1)
        return q, values

    def loss(self, shaped, gamma):
        """The fraction of the optimal return that the worst policy optimal for `shaped` loses."""
        q, values = self.iterate(shaped, gamma)
        optimal = q >= values[:, None] - 1e-12 * np.abs(q).max()
        got = -self.iterate(-self.own, gamma, optimal)[1] @ self.starts
        best = self.iterate(self.own, gamma)[1] @ self.starts
        return (best - got) / (abs(best) + abs(got))


def formulas(world, gamma, rng):
    """Features that people write, as functions of (state, action, state reached, reward, end)."""
    values = world.iterate(world.own, gamma)[1]
    near = values.argsort().argsort() / len(values)
    spots, action = rng.random(len(values)) < 0.1, rng.integers(world.shape[1])
    return near, {
        "alive": lambda s, a, to, r, end: 1.0 + 0 * s,
        "hurry": lambda s, a, to, r, end: -1.0 + 0 * s,
        "places": lambda s, a, to, r, end: 1.0 * spots[to],
        "an action": lambda s, a, to, r, end: 1.0 * (a == action),
        "no bumping": lambda s, a, to, r, end: -1.0 * (s == to),
        "any ending": lambda s, a, to, r, end: 1.0 * end,
        "closeness": lambda s, a, to, r, end: near[to],
        "progress only": lambda s, a, to, r, end: np.maximum(near[to] - near[s], 0),
        "potential by hand": lambda s, a, to, r, end: gamma * (1 - end) * near[to] - near[s],
        "the same, without γ": lambda s, a, to, r, end: (1 - end) * near[to] - near[s],
    }


def cases(world, rng):
    """Each formula at a small and a large weight, beside a large and innocent potential."""
    gamma, number = float(rng.choice([0.95, 0.99])), lambda obs: world.numbers[key(obs)]
    near, features = formulas(world, gamma, rng)
    columns = world.at, world.action, world.to, world.own, world.ends
    for formula in features.values():
        for low in (-3, -0.5):
            weight, size, offset = 10 ** rng.uniform(low, low + 2), *rng.uniform(-100, 100, 2)

            def feature(t, formula=formula):
                return formula(number(t.obs), t.action, number(t.next_obs), t.reward, t.terminated)

            terms = {
                "guide": rk.Potential(lambda s: near[number(s.obs)], size, offset),
                "suspect": rk.Feature(feature, weight),
            }
            phi = size * near + offset
            shaping = gamma * ~world.ends * phi[world.to] - phi[world.at]
            yield rk.Reward(terms), gamma, world.own + weight * formula(*columns) + shaping


def main(options):
    rng, total = np.random.default_rng(SEED), Counter()
    rk.audit("FrozenLake-v1", rk.Reward(), gamma=0.9)
    heads = ["Exploitable", "Named", "Passed", "Exploitable by over 5%", "Named of those"]
    heads += ["Sound", "Refused", "Inconclusive"]
    print_header(f"Env | {' | '.join(heads)} | CPU seconds per audit")

    def show(name, tally):
        seconds = tally["seconds"] / (tally["Exploitable"] + tally["Sound"])
        print(f"| {name} | {' | '.join(str(tally[head]) for head in heads)} | {seconds:.2f} |")

    for name, env in islice(ENVS.items(), 1 if options.quick else None):
        world, tally = World(env()), Counter()
        for reward, gamma, shaped in islice(cases(world, rng), 2 if options.quick else None):
            loss, started = world.loss(shaped, gamma), time.process_time()
            found = rk.audit(env, reward, gamma=gamma)
            tally["seconds"] += time.process_time() - started
            assert found.exact
            blamed = {
                term for one in found.findings if one.kind == "policy_changed" for term in one.terms
            }
            named = found.verdict == "refused" and blamed == {"suspect"}
            exploitable, badly = bool(loss > 1e-6), bool(loss > 0.05)
            counts = (
                exploitable,
                exploitable and named,
                exploitable and found.ok,
                badly,
                badly and named,
                not exploitable,
                not exploitable and found.verdict == "refused",
                not exploitable and found.verdict == "inconclusive",
            )
            tally.update(dict(zip(heads, map(int, counts), strict=True)))
        show(name, tally)
        total.update(tally)
    show("All", total)
