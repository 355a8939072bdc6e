"""The CPU time of a lifetime of the `SB3` learner, beside a stock SB3 script on one thread."""

from functools import partial

import stable_baselines3
import torch
from idle_envs import least_times
from stable_baselines3.common.env_util import make_vec_env

import reward_kernels as rk

CASES = [
    ("PPO", "CartPole-v1", 1, 2048, {}),
    ("PPO", "CartPole-v1", 8, 4096, {"n_steps": 128, "batch_size": 256, "n_epochs": 4}),
    ("A2C", "CartPole-v1", 8, 4000, {}),
    ("DQN", "CartPole-v1", 1, 1000, {}),
    ("SAC", "Pendulum-v1", 1, 150, {"policy_kwargs": {"net_arch": [64, 64]}}),
]


def stock(algorithm, env, copies, steps, settings):
    envs = make_vec_env(env, copies, env_kwargs={"render_mode": None})
    getattr(stable_baselines3, algorithm)("MlpPolicy", envs, seed=0, **settings).learn(steps)


def main():
    torch.set_num_threads(1)
    print("| Algorithm | Env | Copies | Stock, steps a second | The learner | Ratio |")
    print("|---|---|---:|---:|---:|---:|")
    for algorithm, env, copies, steps, settings in CASES:
        learner = rk.SB3(algorithm, steps=steps, copies=copies, **settings)
        jobs = [
            partial(stock, algorithm, env, copies, steps, settings),
            partial(rk.train, env, None, learner),
        ]
        slow, fast = (steps / seconds for seconds in least_times(jobs, 5))
        print(f"| {algorithm} | {env} | {copies} | {slow:,.0f} | {fast:,.0f} | {fast / slow:.2f} |")


if __name__ == "__main__":
    main()
