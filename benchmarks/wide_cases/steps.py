"""The cases of `wide.py` that time a shaped step: wrappers, terms and kernels."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pettingzoo
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from stable_baselines3.common.vec_env import DummyVecEnv

import reward_kernels as rk
from benchmarks.harness import by_hand
from benchmarks.harness.idle_envs import IdleParallel, IdleTurns
from benchmarks.harness.stepping import assert_same_rewards, stepper, through_supersuit
from reward_kernels import kernels

GAMMA = by_hand.GAMMA
SIDE = 24


class Case(NamedTuple):
    """`ours` and `theirs` turn a size into a job, which returns how many `unit`s it did."""

    feature: str
    size: int
    counts: str
    unit: str
    ours: Callable
    baseline: str
    theirs: Callable


def lake(cells=SIDE**2):
    side = math.isqrt(cells)
    desc = generate_random_map(side, p=0.97, seed=side)
    return gym.make("FrozenLake-v1", desc=desc, max_episode_steps=10 * side)


def stepped(env, steps=300):
    job = stepper(env, steps)
    return lambda: job() or steps


def last_entry(obs):
    return float(np.ravel(obs["observation"] if isinstance(obs, dict) else obs)[-1])


def beside_hand(feature, size, counts, make, steps=None):
    """One potential on `make(size)`. A job takes `steps` steps or, by default, `size`."""
    reward = rk.Reward({"phi": rk.Potential(lambda s: last_entry(s.obs))})
    shapers = partial(rk.shape, reward=reward, gamma=GAMMA), partial(by_hand.shape, phi=last_entry)
    assert_same_rewards(*(shape(make(size)) for shape in shapers), 30)

    def job(shape, size):
        return stepped(shape(make(size)), steps or size)

    ours, theirs = (partial(job, shape) for shape in shapers)
    return Case(feature, size, counts, "step", ours, "By hand", theirs)


def wrappers():
    def pursuit(kind):
        return lambda agents: pettingzoo.make(kind, "sisl/pursuit_v6", n_pursuers=agents)

    car = partial(gym.make, "MountainCar-v0")
    game = partial(pettingzoo.make, "aec", "classic/connect_four_v3")
    rps = partial(pettingzoo.make, "parallel", "classic/rps_v2")
    yield beside_hand("Gymnasium, MountainCar", 300, "steps", lambda _: car())
    yield beside_hand("Gymnasium vector, Taxi", 4, "copies", partial(gym.make_vec, "Taxi-v4"), 40)
    yield beside_hand("SB3 VecEnv, MountainCar", 4, "copies", lambda n: DummyVecEnv([car] * n), 40)
    yield beside_hand("Parallel, Pursuit", 4, "agents", pursuit("parallel"), 2)
    yield beside_hand("AEC, Pursuit", 4, "agents", pursuit("aec"), 40)
    yield beside_hand("AEC, Connect Four", 50, "steps", lambda _: game())
    yield beside_hand("AEC, no-op", 10, "agents", partial(IdleTurns, length=math.inf), 200)
    yield Case(
        "`to_sb3`, rock paper scissors", 2, "copies", "step",
        lambda copies: stepped(rk.to_sb3(rps, copies), 30),
        "SuperSuit", lambda copies: stepped(through_supersuit(rps(), copies), 30),
    )  # fmt: skip


def column(shown):
    return shown.obs % SIDE / SIDE


def fell(t):
    return t.terminated and not t.reward


def on_lake(term, count=1):
    reward = rk.Reward({f"term_{i}": term for i in range(count)})
    return stepped(rk.shape(lake(), reward, gamma=GAMMA))


def terms():
    def nested(count):
        env = lake()
        for i in range(count):
            env = rk.wrappers.FeatureReward(env, fell, name=f"term_{i}")
        return stepped(env)

    features = {"fell": rk.Feature(fell), "right": rk.Feature(column)}
    builders = {
        f"`{type(term).__name__}`": partial(on_lake, term)
        for term in (
            rk.Feature(fell),
            rk.FirstActive(features),
            rk.Difference(column, fell),
            rk.Potential(column),
            rk.Bonus(column, decay=0.5),
            rk.Novelty(column, decay=0.5),
            rk.Scheduled(rk.Potential(column), steps=10**6),
            rk.Exploration(),
            rk.Once(lambda s: s.obs == 2),
            rk.Stages({"right": lambda s: s.obs == 2, "down": lambda s: s.obs == SIDE + 2}),
        )
    }
    builders["`Feature(ActionRate)`"] = partial(on_lake, rk.Feature(rk.ActionRate()))
    near = rk.Tolerance(column, bounds=(0.9, None), margin=0.5)
    builders["`Potential(Tolerance)`"] = partial(on_lake, rk.Potential(near))
    for name, ours in {**builders, "Nested `FeatureReward`": nested}.items():
        yield Case(name, 1, "terms", "step", ours, "The bare env", lambda _: stepped(lake()))

    def among(term, agents):
        return stepped(rk.shape(IdleParallel(agents), rk.Reward({"term": term})), 20)

    plain = partial(among, rk.Feature(lambda t: t.reward))
    for term in (rk.TeamReward(0.5), rk.Inequity(envy=1, guilt=0.5)):
        name = f"`{type(term).__name__}` on a no-op env"
        yield Case(name, 20, "agents", "step", partial(among, term), "A plain `Feature`", plain)


def batches():
    def copies(count):
        return gym.make_vec("CartPole-v1", count, vectorization_mode="vector_entry_point")

    def bare(count):
        return stepped(copies(count), 30)

    def shaped(term, count, info="nested"):
        env = rk.shape(copies(count), rk.Reward({"term": term}), gamma=GAMMA, info=info)
        return stepped(env, 30)

    tilt = rk.batched(lambda s: -abs(s.obs[..., 2]))
    pole = kernels.Position(kernels.Entries([0, 2]), low=[-2.4, -0.21], high=[2.4, 0.21])
    for name, ours in {
        "A plain function": partial(shaped, rk.Potential(lambda s: -abs(s.obs[2]))),
        "A `batched` function": partial(shaped, rk.Potential(tilt)),
        'The same, `info="flat"`': partial(shaped, rk.Potential(tilt), info="flat"),
        "A kernel": partial(shaped, rk.Potential(kernels.SquaredExponential(pole, [0, 0]))),
        "`Exploration`": partial(shaped, rk.Exploration()),
        "`Once`": partial(shaped, rk.Once(rk.batched(lambda s: s.obs[..., 2] > 0.1))),
        "`Feature(ActionRate)`": partial(shaped, rk.Feature(rk.ActionRate())),
    }.items():
        yield Case(name, 64, "copies", "step", ours, "The bare env", bare)


def slope(x, y):
    return 1 - (abs(x) + abs(y)) / 1.94


def rings(x, y):
    return math.exp(-2 * math.sin(math.pi * math.hypot(x, y) / 0.9) ** 2)


def ellipse(x, y):
    return 1 / (1 + ((x / 0.9) ** 2 + (y / 0.07) ** 2 - 1) ** 2)


# Five families, each with its formula for an offset in MountainCar's box.
MIXED = (
    (kernels.Linear, slope),
    (kernels.RationalQuadratic, lambda x, y: 1 / (1 + (x * x + y * y) / 1.62)),
    (kernels.InverseRadial, lambda x, y: 1 / (1 + math.hypot(x, y) / 0.9)),
    (kernels.Periodic, rings),
    (kernels.Ellipsoid, ellipse),
)


def mixed_parts(count):
    anchors = np.linspace([-1, -0.05], [0.5, 0.05], count).tolist()
    return [(*MIXED[i % len(MIXED)], anchor) for i, anchor in enumerate(anchors)]


def mixed_by_hand(count):
    parts = mixed_parts(count)

    def potential(s):
        place, speed = s.obs.tolist()
        return sum([formula(place - x, speed - y) for _, formula, (x, y) in parts])

    return potential


def kernel_cases():
    cell, corner = kernels.Position.grid(SIDE, SIDE), [SIDE - 1] * 2
    state = kernels.Position(kernels.Entries([0, 1]), low=[-1.2, -0.07], high=[0.6, 0.07])

    def hill_of_cell(s):
        row, col = divmod(s.obs, SIDE)
        return math.exp(-((row - corner[0]) ** 2 + (col - corner[1]) ** 2) / 128)

    def hill_of_state(s):
        place, speed = s.obs.tolist()
        return math.exp(-((place - 0.5) ** 2 + speed**2) / 2)

    def summed(fn, count):
        return fn if count == 1 else lambda s: sum([fn(s) for _ in range(count)])

    def hills(position, anchor, scale, count):
        scales = np.linspace(scale, 2 * scale, count).tolist()
        first, *more = (kernels.SquaredExponential(position, anchor, one) for one in scales)
        return sum(more, first)

    def on_car(fn):
        return stepped(rk.wrappers.KernelReward(gym.make("MountainCar-v0"), fn, gamma=GAMMA))

    def among(fn, agents):
        return stepped(rk.wrappers.FeatureReward(IdleParallel(agents), fn), 20)

    def at_points(fn, count):
        points = np.random.default_rng(0).uniform(0, SIDE - 1, (count, 2))
        return lambda: len(fn(points))

    formula = "The formula as a function"
    yield Case(
        "A sum of hills on a grid", 1, "kernels", "step",
        lambda count: on_lake(rk.Potential(hills(cell, corner, 8, count))),
        formula, lambda count: on_lake(rk.Potential(summed(hill_of_cell, count))),
    )  # fmt: skip
    yield Case(
        "The same over MountainCar's state", 1, "kernels", "step",
        lambda count: on_car(hills(state, [0.5, 0], 1, count)),
        formula, lambda count: on_car(summed(hill_of_state, count)),
    )  # fmt: skip
    yield Case(
        "Five families there, each with its own anchor", 1, "kernels", "step",
        lambda count: on_car(sum(cls(state, anchor) for cls, _, anchor in mixed_parts(count))),
        formula, lambda count: on_car(mixed_by_hand(count)),
    )  # fmt: skip
    yield Case(
        "`JointLinear` on a no-op env", 20, "agents", "step",
        partial(among, kernels.JointLinear()),
        formula, partial(among, lambda t: sum(t.actions.values()) / len(t.actions)),
    )  # fmt: skip
    yield Case(
        "`kernel.over`", 10_000, "points", "point",
        partial(at_points, hills(cell, corner, 8, 1).over),
        "NumPy", partial(at_points, lambda at: np.exp(-((at - corner) ** 2).sum(axis=1) / 128)),
    )  # fmt: skip


PARTS = {"wrappers": wrappers, "terms": terms, "batches": batches, "kernels": kernel_cases}
