"""The compiled PPO beside stock SB3: speed on the same shaped env, learning, and compilation.

python -m benchmarks ppo [speed] [learning] [compiling] [--sbx]

`--sbx` adds SBX, the JAX port of SB3, to the table of speeds.
"""

import subprocess
import sys
import time
from functools import partial

import gymnasium as gym
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import reward_kernels as rk
from benchmarks.harness.options import add_parts
from benchmarks.harness.tables import interval, print_header, print_row

QUICK = {"rounds": 1, "seeds": 2}
REWARD = rk.Reward({"phi": rk.Potential(lambda s: float(np.ravel(s.obs)[0]), 0.1)})


def settings(copies, n_steps, batch_size, n_epochs, layers=None, **rest):
    sizes = {"copies": copies, "n_steps": n_steps, "batch_size": batch_size, "n_epochs": n_epochs}
    return sizes | rest | ({"policy_kwargs": {"net_arch": layers}} if layers else {})


DEFAULTS = settings(1, 2048, 64, 10)
SPEEDS = [
    ("CartPole-v1", DEFAULTS),
    ("Pendulum-v1", DEFAULTS),
    ("MountainCar-v0", settings(16, 16, 64, 4, gae_lambda=0.98, normalize=True)),
    ("Acrobot-v1", settings(4, 256, 128, 6)),
    ("FrozenLake-v1", settings(8, 64, 32, 4)),
    ("MountainCarContinuous-v0", settings(2, 512, 128, 10, normalize=True)),
    ("Blackjack-v1", settings(16, 32, 128, 4)),
    ("CartPole-v1", settings(8, 128, 256, 4)),
    ("Pendulum-v1", settings(16, 128, 1024, 10)),
    ("Acrobot-v1", settings(4, 256, 64, 10, [256, 256])),
    ("Pendulum-v1", settings(8, 256, 512, 10, [256, 256])),
]
LEARNING = [
    ("CartPole-v1", 20_480, settings(8, 32, 256, 10, learning_rate=1e-3, gae_lambda=0.8)),
    ("Acrobot-v1", 40_960, settings(16, 64, 256, 4, learning_rate=2e-3, normalize=True)),
    (
        "Pendulum-v1",
        61_440,
        settings(16, 64, 256, 8, learning_rate=3e-3, gamma=0.9, normalize=True),
    ),
]
SECOND_PROCESS = """
from numba.core import event
import reward_kernels as rk
with event.install_recorder("numba:compile") as recorder:
    for env in ("CartPole-v1", "Pendulum-v1", "Taxi-v4", "classic/tictactoe_v3"):
        learner = rk.PPO(steps=256, n_steps=128, normalize=True)
        rk.train(env, None, learner, evaluation=rk.Evaluation(1))
print(len(recorder.buffer) // 2)
"""


def arguments(parser):
    add_parts(parser, PARTS)
    parser.add_argument(
        "--rounds", type=int, default=3, help="timings, of which the fastest counts"
    )
    parser.add_argument("--seeds", type=int, default=5, help="training runs for each learner")
    parser.add_argument("--sbx", action="store_true", help="also time SBX")


def cost(job, steps):
    """The CPU microseconds for each of the `steps` steps that `job(steps)` takes."""
    started = time.process_time()
    job(steps)
    return 1e6 * (time.process_time() - started) / steps


def make(name):
    """The env. SB3 reads no Tuple, so both sides get that flattened."""
    env = gym.make(name)
    is_tuple = isinstance(env.observation_space, gym.spaces.Tuple)
    return gym.wrappers.FlattenObservation(env) if is_tuple else env


def bare(name):
    env = make(name)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(1000)]
    actions = [action if action.ndim else action.item() for action in actions]

    def play(steps):
        for step in range(steps):
            if any(env.step(actions[step % 1000])[2:4]):
                env.reset()

    return play


def ours(name, given):
    return lambda steps: rk.train(partial(make, name), REWARD, rk.PPO(steps=steps, **given))


def stock(library, name, given):
    """A script's `model.learn` on the shaped env. Building the model is not timed."""
    given = dict(given)
    env = DummyVecEnv([lambda: rk.shape(make(name), REWARD, gamma=0.99)] * given.pop("copies"))
    env = VecNormalize(env) if given.pop("normalize", False) else env
    model = library.PPO("MlpPolicy", env, seed=0, device="cpu", **given)
    model.set_logger(Logger(None, []))
    return partial(model.learn, reset_num_timesteps=False)


def speed(options):
    libraries = [stable_baselines3, *([__import__("sbx")] if options.sbx else [])]
    print_header(
        "Env | Copies, n_steps, batch, epochs | Bare env, µs a step | Ours | SB3 | "
        + "SBX | " * options.sbx
        + "SB3 ÷ ours | Less the bare env"
    )
    for name, given in SPEEDS[2:3] if options.quick else SPEEDS:
        rollout = given["copies"] * given["n_steps"]
        short = rollout if options.quick else max(rollout, 1024)
        jobs = [(bare(name), 4 * short), (ours(name, given), 8 * short)]
        jobs += [(stock(library, name, given), short) for library in libraries]
        for job, _ in [jobs[1], *jobs[3:]]:
            job(rollout)  # Numba and JAX compile.
        rounds = [[cost(*job) for job in jobs] for _ in range(options.rounds)]
        env, fast, slow, *_ = least = np.min(rounds, axis=0)
        sizes = ", ".join(str(given[key]) for key in DEFAULTS)
        notes = "; normalised" * ("normalize" in given) + "; 256×256" * ("policy_kwargs" in given)
        ratios = f"{slow / fast:.1f}", f"{(slow - env) / (fast - env):.1f}"
        print_row(name, sizes + notes, *(f"{one:,.0f}" for one in least), *ratios)


def learning(options):
    print_header("Env | Steps | Measure | Ours | SB3")
    for name, steps, given in LEARNING[:1] if options.quick else LEARNING:
        learner = rk.PPO(steps=512 if options.quick else steps, **given)
        seeds, evaluation = range(options.seeds), rk.Evaluation(1 if options.quick else 10)
        both = [
            rk.evaluate(name, None, one, seeds, evaluation=evaluation)
            for one in (learner, learner.to_sb3())
        ]
        for measure, returns_of in (
            ("Return in training", lambda run: run.returns),
            ("Return in the evaluation", lambda run: run.evaluation.returns),
        ):
            cells = (interval([returns_of(run).mean() for run in runs], 0) for runs in both)
            print_row(name, f"{learner.steps:,}", measure, *cells)


def compiling(options):
    for which in ("first", "second")[options.quick :]:
        count = subprocess.check_output([sys.executable, "-c", SECOND_PROCESS], text=True)
        print(f"The {which} process compiled {count.split()[-1]} functions.")


PARTS = {"speed": speed, "learning": learning, "compiling": compiling}


def main(options):
    torch.set_num_threads(1)
    for part in options.parts:
        PARTS[part](options)
        print()
