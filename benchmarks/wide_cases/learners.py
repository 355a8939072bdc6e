"""The cases of `wide.py` for PPO, training functions, evaluation and populations."""

from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pettingzoo

import reward_kernels as rk
from benchmarks.harness.idle_envs import IdleEnv, IdleParallel, IdleTurns
from benchmarks.wide_cases.jobs import BARE, SCRATCH, doing
from benchmarks.wide_cases.steps import Case, lake, stepped
from reward_kernels.envs import traffic


def ppo():
    def trained(make, steps, reward=None, **settings):
        learner = rk.PPO(steps=steps, n_steps=128, n_epochs=4, **settings)
        return lambda: rk.train(make, reward, learner).steps

    def among(feature, kind, steps, at_once):
        """The unit is one move of one agent, so that it compares with a single agent."""

        def ours(agents):
            job = trained(partial(kind, agents), steps)
            return lambda: job() * (agents if at_once else 1)

        alone = "PPO on a no-op Gymnasium env"
        return Case(feature, 4, "agents", "move", ours, alone, lambda _: trained(IdleEnv, 2048))

    def bare(name):
        return lambda _: stepped(gym.make(name))

    car, game = "MountainCar-v0", "classic/connect_four_v3"
    yield Case("MountainCar", 1024, "steps", "step", partial(trained, car), BARE, bare(car))
    exploring = partial(trained, car, reward=rk.Reward({"explore": rk.Exploration()}))
    yield Case("The same with `Exploration`", 1024, "steps", "step", exploring, BARE, bare(car))
    yield Case(
        "Copies of Acrobot", 4, "copies", "step",
        lambda copies: trained("Acrobot-v1", 128 * copies, copies=copies), BARE, bare("Acrobot-v1"),
    )  # fmt: skip
    yield Case(
        "Layers, MountainCar", 32, "units", "step",
        lambda units: trained(car, 1024, policy_kwargs={"net_arch": [units, units]}),
        BARE, bare(car),
    )  # fmt: skip
    yield Case(
        "One-hot observations, a lake", 100, "cells", "step",
        lambda cells: trained(partial(lake, cells), 4096), BARE, lambda cells: stepped(lake(cells)),
    )  # fmt: skip
    yield among("Parallel, no-op, one policy", IdleParallel, 512, at_once=True)
    yield among("AEC, no-op, one policy", IdleTurns, 2048, at_once=False)
    yield Case(
        "AEC with masks, Connect Four", 256, "steps", "step",
        partial(trained, game),
        BARE, lambda _: stepped(pettingzoo.make("aec", game)),
    )  # fmt: skip


def own_loop(make_env, seed, gamma, steps):
    stepped(make_env(), steps)()


def policies():
    car, game = partial(gym.make, "MountainCar-v0"), "classic/connect_four_v3"

    def evaluated(make, learner, episodes, **options):
        evaluation = rk.Evaluation(episodes, **options)
        return lambda: rk.train(make, None, learner, evaluation=evaluation).evaluation.lengths.sum()

    def policy(cells):
        return rk.train(partial(lake, cells), None, rk.QLearning(episodes=200)).policy

    def saved_and_loaded(policy):
        policy.save(path := Path(SCRATCH.name, "policy"))
        rk.load_policy(path)

    def with_numpy(arrays):
        np.savez_compressed(path := Path(SCRATCH.name, "arrays.npz"), *arrays)
        dict(np.load(path))

    yield Case(
        "`Trainer`, a loop that only steps MountainCar", 1000, "steps", "step",
        lambda steps: doing(steps, rk.train, car, None, rk.Trainer(own_loop, steps=steps)),
        BARE, lambda _: stepped(car()),
    )  # fmt: skip
    yield Case(
        "`Evaluation` of PPO, MountainCar", 10, "episodes", "step",
        partial(evaluated, car, rk.PPO(steps=64, n_steps=64, n_epochs=1)),
        BARE, lambda _: stepped(car()),
    )  # fmt: skip
    yield Case(
        "`FixedOpponents`, Connect Four", 100, "steps", "step",
        partial(stepped, rk.FixedOpponents(game, {"player_1": "random"})()),
        BARE, lambda steps: stepped(pettingzoo.make("aec", game), steps),
    )  # fmt: skip
    yield Case(
        "`save` and `load_policy`, a Q table", 400, "cells", "call",
        lambda cells: doing(1, saved_and_loaded, policy(cells)),
        "NumPy's compressed file", lambda cells: doing(1, with_numpy, policy(cells).q.values()),
    )  # fmt: skip


def populations():
    def drivers(mode, count):
        return traffic.parallel_env("Sioux Falls", mode=mode, trips_per_learner=360_600 / count)

    def case(mode, episodes):
        learner = rk.QLearning(alpha=0.9, episodes=episodes, epsilon_decay=0.01 ** (1 / episodes))

        def ours(count):
            return doing(count * episodes, rk.train, partial(drivers, mode, count), None, learner)

        def at_random(count):
            population, rng = drivers(mode, count).population, np.random.default_rng(0)
            choices, agents = np.asarray(population.choices), np.arange(population.size)

            def job():
                acting, states = agents.astype(np.int32), population.reset(0)[0]
                while len(acting):
                    step = population.step(acting, rng.integers(choices[states], dtype=np.int32))
                    going = ~(step.terminated | step.truncated)[step.rows]
                    acting, states = acting[going], step.states[step.rows][going]
                return count

            return job

        feature = f"Sioux Falls, by {mode}"
        return Case(feature, 10_000, "drivers", "trip", ours, "Random play in NumPy", at_random)

    yield case("route", 200)
    yield case("edge", 10)


PARTS = {"ppo": ppo, "policies": policies, "populations": populations}
