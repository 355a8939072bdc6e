"""A MiniGrid study's winner on the Python MiniGrid, under `PPO` or a plain SB3 script.

    python -m benchmarks carry_over ENV FOLDER [--sb3] [--seeds N]

FOLDER holds a finished study, such as one on EnvPool's MiniGrid. Its reward and its hyperparameters
train on seeds that no study uses.
"""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np

import reward_kernels as rk
from benchmarks.harness.tables import interval
from reward_kernels.core import serialization

FIRST_SEED, EPISODES = 2000, 20
HYPERPARAMETERS = "learning_rate n_steps batch_size n_epochs gamma gae_lambda ent_coef"
QUICK = {"env": "MiniGrid-Empty-5x5-v0", "sb3": True, "seeds": 2}


def with_sb3(env_id, reward, learner, seed, episodes):
    """The mean return of a policy that stock SB3 trains, on the flattened view."""
    from minigrid.wrappers import ImgObsWrapper
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    def build():
        view = gym.wrappers.FlattenObservation(ImgObsWrapper(gym.make(env_id)))
        # SB3 stores observations in their space's type, which must hold normalised values.
        return gym.wrappers.DtypeObservation(view, np.float32)

    envs = rk.shape(make_vec_env(build, learner.copies, seed), reward, gamma=learner.gamma)
    envs = VecNormalize(VecFrameStack(envs, learner.frames), gamma=learner.gamma)
    settings = {name: getattr(learner, name) for name in HYPERPARAMETERS.split()}
    model = PPO("MlpPolicy", envs, seed=seed, **settings).learn(learner.steps)
    unshaped = VecFrameStack(make_vec_env(build, 4, seed + 10**6), learner.frames)
    unshaped = VecNormalize(unshaped, training=False, norm_reward=False)
    unshaped.obs_rms = envs.obs_rms
    return evaluate_policy(model, unshaped, episodes, deterministic=False)[0]


def arguments(parser):
    parser.add_argument("env", nargs="?", help="a MiniGrid id")
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--sb3", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)


def main(options):
    if options.quick:
        reward, learner = rk.Reward({"new": rk.Exploration()}), rk.PPO(steps=64, n_steps=64)
    else:
        best = options.folder / "best.json"
        reward = rk.Reward.load(best)
        learner = serialization.decode(json.loads(best.read_text())["learner"])
    env_id, episodes = f"minigrid:{options.env}", 4 if options.quick else EPISODES
    seeds = range(FIRST_SEED, FIRST_SEED + 100 * options.seeds, 100)
    if options.sb3:
        returns = [with_sb3(env_id, reward, learner, seed, episodes) for seed in seeds]
    else:
        runs = rk.evaluate(env_id, reward, learner, seeds, evaluation=rk.Evaluation(episodes))
        returns = [run.evaluation.returns.mean() for run in runs]
    print(f"{options.env}, {learner.steps:,} steps: {interval(returns, 2)}, {np.round(returns, 2)}")
