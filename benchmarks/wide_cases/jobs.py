"""The cases of `wide.py` that time a whole call: learners, studies, advice and readers."""

import functools
import json
import re
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import optuna
import pettingzoo
import stable_baselines3
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from stable_baselines3.common.env_util import make_vec_env

import reward_kernels as rk
from benchmarks.harness.stepping import through_supersuit
from benchmarks.wide_cases.steps import GAMMA, Case, lake, stepped
from reward_kernels.envs import traffic, transport
from reward_kernels.report.page import write_report
from reward_kernels.search.study_file import read_study

SCRATCH = tempfile.TemporaryDirectory()
BARE = "Stepping the bare env"


def state_number(s):
    return s.obs / 1000


def doing(units, function, *arguments, **options):
    """A job that calls `function`, and counts that as so many units."""
    return lambda: (function(*arguments, **options), units)[1]


def q_learning():
    def trained(make, reward, episodes, path):
        def job():
            run = rk.train(make, reward, rk.QLearning(episodes=episodes))
            assert run.path == path, run.why
            return run.steps

        return job

    shaped, flat = (rk.Reward({"phi": rk.Potential(fn)}) for fn in (state_number, rk.Constant()))
    yield Case(
        "Compiled, one training run on a lake", 400, "cells", "step",
        lambda cells: trained(partial(lake, cells), shaped, 1000, "compiled"),
        BARE, lambda cells: stepped(lake(cells)),
    )  # fmt: skip

    def live(name, size, make):
        ours, bare = partial(trained, make, flat, path="live"), lambda _: stepped(make())
        return Case(f"Live, {name}", size, "episodes", "step", ours, BARE, bare)

    yield live("Gymnasium, Blackjack", 300, rk.Env("Blackjack-v1"))
    yield live("Parallel, rock paper scissors", 20, rk.Env("classic/rps_v2"))
    yield live("AEC, Connect Four", 15, rk.Env("classic/connect_four_v3"))


def sb3():
    torch.set_num_threads(1)

    def case(algorithm, env, size, copies, **settings):
        def ours(steps):
            learner = rk.SB3(algorithm, steps=steps, copies=copies, **settings)
            return lambda: rk.train(env, None, learner).steps

        def stock(steps):
            if "/" in env:
                envs = through_supersuit(pettingzoo.make("parallel", env), copies)
            else:
                envs = make_vec_env(env, copies, env_kwargs={"render_mode": None})
            model = getattr(stable_baselines3, algorithm)("MlpPolicy", envs, **settings)
            agents = envs.num_envs // copies
            return model.learn(steps * agents).num_timesteps // agents

        def theirs(steps):
            return partial(stock, steps)

        baseline = "SuperSuit and SB3" if "/" in env else "SB3's own `learn`"
        return Case(f"{algorithm}, {env}", size, "steps", "step", ours, baseline, theirs)

    ppo = {"n_steps": 64, "batch_size": 256, "n_epochs": 4}
    yield case("PPO", "Acrobot-v1", 512, 8, **ppo)
    yield case("PPO", "classic/rps_v2", 256, 4, **ppo)
    yield case("A2C", "CartPole-v1", 320, 8)
    yield case("DQN", "MountainCar-v0", 100, 1, learning_starts=0)
    yield case("SAC", "Pendulum-v1", 10, 1, learning_starts=0, policy_kwargs={"net_arch": [64, 64]})


def tune():
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    env, learner = partial(lake, 36), rk.QLearning(episodes=300)
    potential = rk.Potential(state_number, rk.Range(0, 50), rk.Range(-1, 1))
    space = rk.Reward({"phi": potential, "step": rk.Feature(rk.Constant(), rk.Range(-0.1, 0))})
    seeds = {"search": 4, "race": 8, "report": 30}
    study = partial(rk.tune, env, space, learner, seeds=seeds, workers=0, quiet=True)

    def by_hand(trials):
        def objective(trial):
            runs = rk.evaluate(env, space.sample(trial), learner, range(seeds["search"]))
            return np.mean([run.returns.mean() for run in runs])

        sampler = optuna.samplers.TPESampler(seed=0)
        optuna.create_study(direction="maximize", sampler=sampler).optimize(objective, trials)
        return trials

    @functools.cache
    def folder(trials):
        study(trials=trials, out=(out := Path(SCRATCH.name, str(trials))))
        return out

    def load(folder):
        storage = JournalStorage(JournalFileBackend(str(folder / "study.log")))
        return optuna.load_study(study_name=None, storage=storage).trials

    yield Case(
        "`tune`, with its baseline, validation and audit", 20, "trials", "trial",
        lambda trials: doing(trials, study, trials=trials),
        "Optuna's TPE over `evaluate`", lambda trials: partial(by_hand, trials),
    )  # fmt: skip
    yield Case(
        "The report", 20, "trials", "report", lambda trials: doing(1, write_report, folder(trials)),
        "Optuna opening the journal", lambda trials: doing(1, load, folder(trials)),
    )  # fmt: skip


def beside_training(feature, function):
    """`function` of a lake, beside what a user would do without it: train, and look."""
    return Case(
        feature, 100, "cells", "call", lambda cells: doing(1, function, partial(lake, cells)),
        "Training on 30 seeds",
        lambda cells: doing(1, rk.evaluate, partial(lake, cells), None, rk.QLearning()),
    )  # fmt: skip


def beside_stepping(feature, function, env, size):
    """`function` of an env that it explores for so many steps."""
    return Case(
        feature, size, "steps", "step", lambda steps: doing(steps, function, env, steps=steps),
        BARE, lambda _: stepped(gym.make(env)),
    )  # fmt: skip


def suggest():
    yield beside_training("`suggest`, a lake", partial(rk.suggest, steps=20_000))
    yield beside_stepping("`suggest`, CartPole", rk.suggest, "CartPole-v1", 2000)


def audit():
    terms = {"phi": rk.Potential(lambda s: np.sum(s.obs)), "step": rk.Feature(rk.Constant(), 0.01)}
    audit = partial(rk.audit, reward=rk.Reward(terms), gamma=GAMMA)
    yield beside_training("`audit`, exact, a lake", audit)


def saved(name, lines):
    path = Path(SCRATCH.name, name)
    path.write_text("\n".join(lines) + "\n")
    return path


def ring(nodes, links, demand):
    """The lines of a one-way ring road with trips to each next node, in the given two formats."""
    pairs = [(node, node % nodes + 1) for node in range(1, nodes + 1)]
    return ([form.format(*pair) for pair in pairs] for form in (links, demand))


def readers():
    def tables(size):
        links, demand = ring(size, "{},{},6.5,900", "{},{},40")
        return (
            saved(f"{size}_links.csv", ["from,to,free_flow_time,capacity", *links]),
            saved(f"{size}_demand.csv", ["origin,destination,trips", *demand]),
        )

    def tntp(size):
        files = ring(size, "\t{}\t{}\t900\t1\t6.5\t0.15\t4\t0\t0\t1\t;", "Origin {}\n{} : 40.0;")
        named = zip(("net", "trips"), files, strict=True)
        return [
            saved(f"{size}_{name}.tntp", ["<END OF METADATA>", *lines]) for name, lines in named
        ]

    def room(cells):
        rows = ["1.O.2", *["....."] * (cells // 30 - 2), "HHHHH"]
        return [saved(f"{cells}.txt", [row.ljust(30, ".") for row in rows])]

    def study(terms):
        term = '[reward.terms.t{}]\ntype = "Feature"\nfn = {{ type = "Constant" }}\nweight = 0.5'
        return [saved(f"{terms}.toml", ['env = "Taxi-v4"', *map(term.format, range(terms))])]

    def reward(terms):
        path = Path(SCRATCH.name, f"{terms}.json")
        read_study(*study(terms)).reward.save(path)
        return [path]

    def numbers(text):
        return [float(word) for word in re.findall(r"\d[\d.]*", text)]

    def symbols(text):
        return [list(row) for row in text.split()]

    def case(feature, size, unit, files, read, baseline, parse):
        def parsed(*paths):
            return [parse(path.read_text()) for path in paths]

        def job(function, size):
            return doing(size, function, *files(size))

        ours, theirs = partial(job, read), partial(job, parsed)
        return Case(feature, size, f"{unit}s", unit, ours, baseline, theirs)

    def built(path):
        return transport.parallel_env(map=path)

    yield case("`traffic.read_csv`", 300, "link", tables, traffic.read_csv, "Its numbers", numbers)
    yield case("`traffic.read_tntp`", 300, "link", tntp, traffic.read_tntp, "Its numbers", numbers)
    yield case("A transport map, into its env", 900, "cell", room, built, "Its symbols", symbols)
    yield case("A study file", 20, "term", study, read_study, "`tomllib`", tomllib.loads)
    yield case("`Reward.load`", 20, "term", reward, rk.Reward.load, "`json`", json.loads)


PARTS = {
    "q": q_learning,
    "sb3": sb3,
    "tune": tune,
    "suggest": suggest,
    "audit": audit,
    "readers": readers,
}
