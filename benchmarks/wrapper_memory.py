"""The process's resident memory over a million shaped steps on each interface. It needs Linux."""

import os
from functools import partial
from pathlib import Path

import gymnasium as gym
from idle_envs import LENGTH, IdleEnv, IdleParallel, IdleTurns
from stable_baselines3.common.vec_env import DummyVecEnv
from stepping import COPIES, STEPS, step_parallel, step_single, step_turns, step_vector

import reward_kernels as rk

REWARD = rk.Reward(
    {
        "potential": rk.Potential(lambda s: s.obs[0]),
        "feature": rk.Feature(lambda t: t.reward),
        "bonus": rk.Bonus(rk.Constant(), decay=0.5),
    }
)


def resident_kib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024


def episode(env):
    env.reset()
    step_parallel(env, LENGTH)


def main():
    print("| Interface | Growth from step 100,000 to step 1,000,000, KiB |")
    print("|---|---:|")
    for name, env, step, steps in (
        ("Gymnasium", IdleEnv(), step_single, STEPS),
        ("Gymnasium vector", gym.vector.SyncVectorEnv([IdleEnv] * COPIES), step_vector, STEPS * COPIES),
        ("SB3 VecEnv", DummyVecEnv([IdleEnv] * COPIES), step_vector, STEPS * COPIES),
        ("Parallel", IdleParallel(2), episode, 2 * LENGTH),
        ("AEC", IdleTurns(2), step_turns, STEPS),
    ):
        job, sizes = partial(step, rk.shape(env, REWARD, gamma=0.99)), []
        for count in (100_000, 900_000):
            for _ in range(-(-count // steps)):
                job()
            sizes.append(resident_kib())
        print(f"| {name} | {sizes[1] - sizes[0]} |")


if __name__ == "__main__":
    main()
