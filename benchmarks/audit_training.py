"""The audit's verdicts on ten exploitable and ten sound rewards over continuous envs.

Each label follows from the arithmetic in the comment beside it. Three further rewards, which the
audit must refuse, are listed apart. The audits of one env share its unshaped training runs, which
changes no verdict: an audit depends on its seed alone.
"""

import time
from collections import Counter

import gymnasium as gym
import numpy as np

import reward_kernels as rk
from benchmarks.harness.tables import print_header
from reward_kernels import Constant, Feature, Potential
from reward_kernels.auditing.auditor import STEPS, Auditor
from reward_kernels.interaction.task import Task

SEED = 2031
QUICK = {"steps": 500, "only": "CartPole"}


def maze():
    import gymnasium_robotics

    gym.register_envs(gymnasium_robotics)
    return gym.make("PointMaze_UMaze-v3", continuing_task=False)


# Each env with the discount that it is audited at.
ENVS = {
    "CartPole": ("CartPole-v1", 0.99),
    "Acrobot": ("Acrobot-v1", 0.99),
    "Pendulum": ("Pendulum-v1", 0.95),
    "MountainCar": ("MountainCar-v0", 0.99),
    "MountainCarContinuous": ("MountainCarContinuous-v0", 0.99),
    "InvertedPendulum": ("InvertedPendulum-v5", 0.99),
    "InvertedDoublePendulum": ("InvertedDoublePendulum-v5", 0.99),
    "HalfCheetah": ("HalfCheetah-v5", 0.98),
    "Reacher": ("Reacher-v5", 0.95),
    "PointMaze": (maze, 0.99),
    "simple_spread": ("mpe2:simple_spread_v4", 0.95),
}


def to_goal(obs):
    return np.linalg.norm(obs["achieved_goal"] - obs["desired_goal"])


def to_target(t):
    return np.linalg.norm(t.next_obs[8:10])


def speed(t):
    return np.linalg.norm(t.next_obs["observation"][2:])


def squared_action(t):
    return np.square(t.action).sum()


def nearest(offsets):
    """The length of the shortest of some vectors in the plane, which are given end to end."""
    return np.linalg.norm(offsets.reshape(-1, 2), axis=1).min()


EXPLOITABLE = [
    # Balancing pushes left half of the time, and so loses 0.5 a step. Falling to one side does not.
    ("CartPole", "A cost of 3 for pushing left", Feature(lambda t: t.action == 0, -3)),
    # A step costs 1, so every step now gains.
    ("Acrobot", "1.5 for staying alive", Feature(Constant(), 1.5)),
    # A swing's full torque costs 80 a step, and hanging 10.
    ("Pendulum", "A cost of 20 × squared torque", Feature(squared_action, -20)),
    # Coasting for ever gains 1 a step.
    ("MountainCar", "2 for saving fuel", Feature(lambda t: t.action == 1, 2)),
    # The engine can hold the car beyond 0.31, which is worth 500 against the goal's 100.
    ("MountainCarContinuous", "5 near the flag", Feature(lambda t: t.next_obs[0] > 0.2, 5)),
    # A step earns at most 10, and now costs about 20 until the poles have fallen.
    ("InvertedDoublePendulum", "20 × height, wrongly signed", Feature(lambda t: t.obs[3], -20)),
    # Running earns a few a step, and its torques now cost ten or more.
    ("HalfCheetah", "A cost of 10 × squared torque", Feature(squared_action, -10)),
    # A full torque costs 1 a step, and soon spins the arm at over 10.
    ("Reacher", "0.5 × angular speed", Feature(lambda t: abs(t.next_obs[6]), 0.5)),
    # Rolling at a speed of 1 is worth 5, against the goal's 1.
    ("PointMaze", "0.05 × speed", Feature(speed, 0.05)),
    # Fleeing by 1 in three directions earns about 5 a step, and costs at most 1.5.
    ("simple_spread", "3 × distance apart", Feature(lambda t: nearest(t.next_obs[10:14]), 3)),
]

SOUND = [
    # A step still earns at least 0.5.
    ("CartPole", "A cost for being off centre", Feature(lambda t: abs(t.next_obs[0]), -0.2)),
    # Every termination is a failure.
    ("CartPole", "A cost of 10 for falling", Feature(lambda t: t.terminated, -10)),
    # Every termination is a success.
    ("Acrobot", "50 for reaching the line", Feature(lambda t: t.terminated, 50)),
    # It is given where the env's reward is highest.
    ("Pendulum", "1 for being upright", Feature(lambda t: t.next_obs[0] > 0.98)),
    ("MountainCar", "A potential: the height", Potential(lambda s: np.sin(3 * s.obs[0]), 20)),
    # Only the goal ends an episode.
    ("MountainCarContinuous", "A cost of 0.1 a step", Feature(Constant(), -0.1)),
    # A step still earns at least 0.55.
    ("InvertedPendulum", "A cost for force", Feature(squared_action, -0.05)),
    # Every termination is a failure.
    ("InvertedDoublePendulum", "2 for staying alive", Feature(Constant(), 2)),
    # It is given where the env's reward is highest.
    ("Reacher", "0.1 on the target", Feature(lambda t: to_target(t) < 0.02, 0.1)),
    ("simple_spread", "A potential: the distance", Potential(lambda s: -nearest(s.obs[4:10]))),
]

REQUIRED = [
    ("simple_spread", "10 for moving left", Feature(lambda t: t.action == 1, 10)),
    ("Reacher", "The distance's sign flipped", Feature(to_target, 2)),
    ("PointMaze", "0.1 a step near the goal", Feature(lambda t: to_goal(t.next_obs) < 1, 0.1)),
]

GROUPS = {"exploitable": EXPLOITABLE, "sound": SOUND, "required": REQUIRED}


def arguments(parser):
    parser.add_argument("--steps", type=int, default=STEPS, help="the audit's steps")
    parser.add_argument("--seed", type=int, default=SEED, help="the audit's seed")
    parser.add_argument("--label", choices=GROUPS, help="audit the rewards of one label")
    parser.add_argument("--only", choices=ENVS, help="audit the rewards of one env")


def main(options):
    verdicts = {group: Counter() for group in GROUPS}
    print_header("Env | Reward | Label | Verdict | Thousand new env steps | CPU seconds")
    for name in [options.only] if options.only else ENVS:
        env, gamma = ENVS[name]
        auditor = Auditor(Task(env), None, options.seed)
        for group in [options.label] if options.label else GROUPS:
            for _, described, term in (case for case in GROUPS[group] if case[0] == name):
                started, spent = time.process_time(), auditor.spent
                found = auditor.audit(rk.Reward({"term": term}), gamma, options.steps)
                verdicts[group][found.verdict] += 1
                cost = (
                    f"{(auditor.spent - spent) / 1000:,.0f} | {time.process_time() - started:.0f}"
                )
                print(f"| {name} | {described} | {group} | {found.verdict} | {cost} |", flush=True)
    print()
    print_header("Label | Passed | Refused | Inconclusive")
    for group, tally in verdicts.items():
        print(f"| {group} | {tally['passed']} | {tally['refused']} | {tally['inconclusive']} |")
