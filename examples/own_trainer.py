"""Tune a reward for a single-file trainer of your own: REINFORCE with a linear policy.

`train` knows nothing of reward-kernels. Run with --quick for a check of a few seconds.
"""

import sys

import gymnasium as gym
import numpy as np

import reward_kernels as rk


def train(make_env, seed, gamma=0.99, total_timesteps=20_000, learning_rate=0.3, num_envs=4):
    rng = np.random.default_rng(seed)
    envs = gym.vector.SyncVectorEnv([make_env] * num_envs, autoreset_mode="SameStep")
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    weights = np.zeros((envs.single_observation_space.shape[0], envs.single_action_space.n))
    num_steps = 50

    obs, _ = envs.reset(seed=seed)
    for _ in range(total_timesteps // (num_envs * num_steps)):
        rollout = []
        for _ in range(num_steps):
            logits = obs @ weights
            probs = np.exp(logits - logits.max(axis=1, keepdims=True))
            probs /= probs.sum(axis=1, keepdims=True)
            actions = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
            score = obs[:, :, None] * (np.eye(probs.shape[1])[actions] - probs)[:, None, :]
            obs, rewards, terminated, truncated, _ = envs.step(actions)
            rollout.append((score, rewards, terminated | truncated))

        scores, rewards, dones = map(np.array, zip(*rollout, strict=True))
        returns = rewards.copy()
        for t in reversed(range(num_steps - 1)):
            returns[t] += gamma * ~dones[t] * returns[t + 1]
        advantages = returns - returns.mean(axis=1, keepdims=True)
        gradient = np.einsum("tn,tnoa->oa", advantages, scores)
        weights += learning_rate * gradient / (np.linalg.norm(gradient) + 1e-8)

    envs.close()
    return lambda obs: (obs @ weights).argmax()


def tilt(t):
    return abs(t.next_obs[2])


if __name__ == "__main__":
    space = rk.Reward({"tilt": rk.Feature(tilt, weight=rk.Range(-10.0, 0.0))})
    learner = rk.Trainer(train, learning_rate=rk.Range(0.03, 1.0, log=True))
    options = {"trials": 20, "out": "runs/own_trainer"}
    if "--quick" in sys.argv:
        learner = learner.replace(total_timesteps=400)
        options = {"trials": 2, "baseline_trials": 1, "finalists": 1, "workers": 0}
        options |= {"seeds": {"search": 1, "race": 2, "report": 2}, "evaluation": rk.Evaluation(1)}
    result = rk.tune("CartPole-v1", space, learner, **options)
    print(result.best.reward, result.best.learner, sep="\n")
