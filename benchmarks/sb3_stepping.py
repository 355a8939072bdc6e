"""Agent-steps a second through `to_sb3`, beside SuperSuit's vector path."""

from functools import partial

import numpy as np
import supersuit
from idle_envs import LENGTH, IdleParallel, least_times

import reward_kernels as rk


def play(env):
    actions = np.zeros(env.num_envs, np.int64)
    for _ in range(LENGTH):
        env.step(actions)


def main():
    print("| Agents | Copies | SuperSuit, agent-steps a second | to_sb3 | Ratio |")
    print("|---:|---:|---:|---:|---:|")
    for agents in (2, 10, 100):
        for copies in (1, 8):
            one = supersuit.pettingzoo_env_to_vec_env_v1(IdleParallel(agents))
            theirs = supersuit.concat_vec_envs_v1(one, copies, base_class="stable_baselines3")
            ours = rk.to_sb3(partial(IdleParallel, agents), copies)
            theirs.reset(), ours.reset()
            times = least_times([partial(play, theirs), partial(play, ours)], 1.5)
            slow, fast = (LENGTH * agents * copies / seconds for seconds in times)
            print(f"| {agents} | {copies} | {slow:,.0f} | {fast:,.0f} | {fast / slow:.1f} |")


if __name__ == "__main__":
    main()
