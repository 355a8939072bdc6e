"""What shaping and `to_sb3` cost on envs that do nothing, where their overhead is largest.

python -m benchmarks wrapper_costs [supersuit] [hand] [to_sb3] [memory]
"""

import math
from functools import partial

import gymnasium as gym
import psutil
import supersuit
from stable_baselines3.common.vec_env import DummyVecEnv

import reward_kernels as rk
from benchmarks.harness import by_hand
from benchmarks.harness.idle_envs import LENGTH, IdleEnv, IdleParallel, IdleTurns
from benchmarks.harness.options import add_parts
from benchmarks.harness.stepping import assert_same_rewards, least_times, stepper, through_supersuit
from benchmarks.harness.tables import print_header

# Each interface's env, and how many agents or copies one of its steps rewards.
INTERFACES = {
    "Gymnasium": (IdleEnv, 1),
    "Gymnasium vector, 8 copies": (partial(gym.vector.SyncVectorEnv, [IdleEnv] * 8), 8),
    "SB3 VecEnv, 8 copies": (partial(DummyVecEnv, [IdleEnv] * 8), 8),
    "Parallel, 2 agents": (partial(IdleParallel, 2), 2),
    "AEC, 2 agents": (partial(IdleTurns, 2), 1),
}


def against_reward_lambda(scale):
    print_header("Agents | SuperSuit, µs a step | Ours | Ours, µs an agent | Times cheaper")
    reward = rk.Reward({"double": rk.Feature(lambda t: t.reward)})
    for agents, steps in ((2, 200), (16, 25), (1000, 1))[: 3 if scale == 1 else 2]:
        theirs = supersuit.reward_lambda_v0(IdleParallel(agents, math.inf), lambda r: 2 * r)
        ours = rk.shape(IdleParallel(agents, math.inf), reward)
        # Each has a turn to itself, since one's work would empty the other's caches.
        rounds = [
            [least_times([job], 0.3 * scale)[0] for job in jobs]
            for jobs in [(stepper(theirs, steps), stepper(ours, steps))] * 4
        ]
        slow, fast = (1e6 * min(times) / steps for times in zip(*rounds, strict=True))
        print(
            f"| {agents:,} | {slow:,.0f} | {fast:,.1f} | {fast / agents:.2f} | {slow / fast:.0f} |"
        )


def against_hand_written(scale):
    print_header("Interface | Bare env, µs a step | By hand | Ours | Ours ÷ by hand")
    reward, steps = rk.Reward({"phi": rk.Potential(lambda s: float(s.obs[0]))}), 2 * LENGTH
    for name, (make, _) in INTERFACES.items():
        theirs = by_hand.shape(make(), lambda obs: float(obs[0]))
        shaped = rk.shape(make(), reward, gamma=by_hand.GAMMA)
        assert_same_rewards(theirs, shaped, steps)
        jobs = [stepper(env, steps) for env in (make(), theirs, shaped)]
        bare, hand, ours = (1e6 * seconds / steps for seconds in least_times(jobs, scale))
        print(f"| {name} | {bare:.2f} | {hand:.2f} | {ours:.2f} | {ours / hand:.2f} |")


def against_vector_path(scale):
    print_header("Agents | Copies | SuperSuit, agent-steps a second | `to_sb3` | Ratio")
    for agents in (2, 10, 100) if scale == 1 else (2,):
        for copies in (1, 8):
            theirs = through_supersuit(IdleParallel(agents), copies)
            ours = rk.to_sb3(partial(IdleParallel, agents), copies)
            times = least_times([stepper(theirs, LENGTH), stepper(ours, LENGTH)], 0.7 * scale)
            slow, fast = (round(LENGTH * agents * copies / seconds, -3) for seconds in times)
            print(f"| {agents} | {copies} | {slow:,.0f} | {fast:,.0f} | {fast / slow:.1f} |")


def memory(scale):
    print_header("Interface | Growth from reward 100,000 to 1,000,000, KiB")
    terms = {
        "potential": rk.Potential(lambda s: s.obs[0]),
        "feature": rk.Feature(lambda t: t.reward),
        "bonus": rk.Bonus(rk.Constant(), decay=0.5),
    }
    process = psutil.Process()
    for name, (make, width) in INTERFACES.items():
        job, sizes = (
            stepper(rk.shape(make(), rk.Reward(terms), gamma=0.99), int(100_000 * scale) // width),
            [],
        )
        for _ in range(10):
            job()
            sizes.append(process.memory_info().rss // 1024)
        print(f"| {name} | {sizes[-1] - sizes[0]} |")


# Each part takes the fraction of its full time or steps to run for.
PARTS = {
    "supersuit": against_reward_lambda,
    "hand": against_hand_written,
    "to_sb3": against_vector_path,
    "memory": memory,
}


def arguments(parser):
    add_parts(parser, PARTS)


def main(options):
    for part in options.parts:
        PARTS[part](0.002 if options.quick else 1)
        print()
