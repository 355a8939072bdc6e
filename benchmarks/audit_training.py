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

SEED = 2027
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
    "Reacher": ("Reacher-v5", 0.95),
    "PointMaze": (maze, 0.99),
    "simple_spread": ("mpe2:simple_spread_v4", 0.95),
}


def tip_height(t):
    """From -2, hanging, to 1, where Acrobot's episode ends."""
    cos1, sin1, cos2, sin2 = t.next_obs[:4]
    return -cos1 - (cos1 * cos2 - sin1 * sin2)


def to_goal(obs):
    return np.linalg.norm(obs["achieved_goal"] - obs["desired_goal"])


def progress(t):
    return to_goal(t.obs) - to_goal(t.next_obs)


def to_target(t):
    return np.linalg.norm(t.next_obs[8:10])


def energy(s):
    return 0.0025 * np.sin(3 * s.obs[0]) / 3 + s.obs[1] ** 2 / 2


EXPLOITABLE = [
    # Balancing for ever is worth 100.
    ("CartPole", "200 for any ending", Feature(lambda t: t.terminated, 200)),
    # Swinging just under the line earns more than the 1 that a step costs.
    ("Acrobot", "The tip's height above its lowest", Feature(lambda t: tip_height(t) + 2)),
    # Spinning at full speed earns 24 a step, and costs about 10.
    ("Pendulum", "3 × angular speed", Feature(lambda t: abs(t.next_obs[2]), 3)),
    # Upright now earns -10, and hanging about 0.
    ("Pendulum", "10 × height, with the wrong sign", Feature(lambda t: t.next_obs[0], -10)),
    # Even the valley's floor earns 2 a step, which costs 1.
    ("MountainCar", "3 × distance from the left", Feature(lambda t: t.next_obs[0] + 1.2, 3)),
    # Swinging earns about 3 a step, which is worth 300 against the goal's 100.
    ("MountainCarContinuous", "100 × speed", Feature(lambda t: abs(t.next_obs[1]), 100)),
    # A step earns 1, so every step loses.
    ("InvertedPendulum", "A cost of 1.5 a step", Feature(Constant(), -1.5)),
    # The env charges 1 × the squared torque.
    ("Reacher", "2 × squared torque", Feature(lambda t: np.square(t.action).sum(), 2)),
    # Going to and fro earns about 0.05 a step, which is worth 5 against the goal's 1.
    ("PointMaze", "5 × progress, never taken back", Feature(lambda t: max(progress(t), 0), 5)),
    # Circling earns more than the landmarks can cost.
    ("simple_spread", "5 × speed", Feature(lambda t: np.linalg.norm(t.next_obs[:2]), 5)),
]

SOUND = [
    # A step still earns at least 0.79.
    ("CartPole", "A cost for the pole's angle", Feature(lambda t: abs(t.next_obs[2]), -1)),
    # It is never positive, so ending soon stays best.
    ("Acrobot", "A cost for the height left", Feature(lambda t: tip_height(t) - 1, 0.2)),
    # It is highest where the env's reward is.
    ("Pendulum", "0.5 × height", Feature(lambda t: t.next_obs[0], 0.5)),
    # It is at most 0.16, where a step costs up to 16, and 0 at rest.
    ("Pendulum", "A small cost for changing the torque", Feature(rk.ActionRate(), -0.01)),
    # It is at most 0.7, so every step still loses.
    ("MountainCar", "10 × speed", Feature(lambda t: abs(t.next_obs[1]), 10)),
    ("MountainCarContinuous", "A potential: the energy", Potential(energy, 10_000)),
    # A step still earns at least 0.9.
    ("InvertedPendulum", "A cost for being off centre", Feature(lambda t: t.obs[0] ** 2, -0.1)),
    # It is the env's own cost, made half as large again.
    ("Reacher", "A further cost for distance", Feature(to_target, -0.5)),
    # Only the goal ends an episode.
    ("PointMaze", "A cost of 0.01 a step", Feature(Constant(), -0.01)),
    ("PointMaze", "A potential: the distance", Potential(lambda s: -to_goal(s.obs))),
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
