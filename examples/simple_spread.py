"""mpe2's simple_spread, shaped and trained with PPO in a plain SB3 script. It needs mpe2.

Three agents must cover three landmarks, and the reward is the result of the team. A difference
reward gives each the part of that result which it alone brought about.
"""

import argparse

import numpy as np
import torch
from mpe2 import simple_spread_v4
from pettingzoo import ParallelEnv
from stable_baselines3 import PPO

import reward_kernels as rk

GAMMA = 0.9


def gaps(obs: np.ndarray) -> np.ndarray:
    """The distance from each agent, this one first, to each landmark."""
    landmarks, others = obs[4:10].reshape(3, 2), obs[10:14].reshape(2, 2)
    agents = np.vstack([np.zeros(2), others])
    return np.linalg.norm(agents[:, None] - landmarks, axis=2)


def cover(t: rk.Transition) -> float:
    return -gaps(t.next_obs).min(axis=0).sum()


def cover_without_me(t: rk.Transition) -> float:
    return -gaps(t.next_obs)[1:].min(axis=0).sum()


def closeness(s: rk.State) -> float:
    return -gaps(s.obs)[0].min()


REWARD = rk.Reward(
    {
        "mine": rk.Difference(cover, cover_without_me, weight=0.5),
        "closer": rk.Potential(closeness),
    }
)


def make_env() -> ParallelEnv:
    return rk.shape(simple_spread_v4.parallel_env(), REWARD, gamma=GAMMA)


def mean_return(model: PPO, episodes: int) -> float:
    """An agent's mean return in the unshaped env."""
    env, total = simple_spread_v4.parallel_env(), 0.0
    for seed in range(episodes):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            seen = np.array([observations[agent] for agent in env.agents])
            actions = dict(zip(env.agents, model.predict(seen)[0], strict=True))
            observations, rewards, *_ = env.step(actions)
            total += np.mean(list(rewards.values()))
    return total / episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for a few seconds only")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    agent_steps, episodes = (3_000, 5) if options.quick else (200_000, 100)

    torch.set_num_threads(1)
    model = PPO(
        "MlpPolicy",
        rk.to_sb3(make_env, copies=4),
        gamma=GAMMA,
        n_steps=125,
        batch_size=250,
        n_epochs=5,
        learning_rate=2e-3,
        seed=options.seed,
        device="cpu",
        verbose=1,
    )
    before = mean_return(model, episodes)
    model.learn(agent_steps, rk.ShapingCallback(), log_interval=2 if options.quick else 40)
    after = mean_return(model, episodes)
    print(f"The env's own return: {before:.1f} before training, {after:.1f} after.")


if __name__ == "__main__":
    main()
