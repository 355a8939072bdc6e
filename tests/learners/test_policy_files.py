"""Policies outside the study: saved and loaded, or exported to SB3."""

import json
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces

import reward_kernels as rk
from reward_kernels.interaction.playing import Game
from reward_kernels.interaction.task import Task
from reward_kernels.wrappers.views import by_agent

IMAGE, BOX = spaces.Box(0, 255, (3, 4, 2), np.uint8), spaces.Box(40, 41, (2, 2))
PARTS = spaces.Dict([("z", BOX), ("image", IMAGE), ("a", spaces.Discrete(3))])
CONTINUOUS = spaces.Box(-np.inf, np.inf, (3,))


class Noise(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, True, False, {}


def ppo(**settings):
    return rk.PPO(steps=32, n_steps=32, batch_size=16, learning_rate=0.02, **settings)


def reloaded(policy, folder):
    policy.save(folder / "new" / "saved.zip")
    return rk.load_policy(folder / "new" / "saved.zip")


def samples(space):
    space.seed(1)
    return [space.sample() for _ in range(30)]


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("seen", "actions", "is_raw"),
    [
        (BOX, CONTINUOUS, True),
        (IMAGE, CONTINUOUS, True),
        (PARTS, CONTINUOUS, True),
        (spaces.Discrete(9), spaces.MultiBinary(5), True),
        (spaces.MultiDiscrete([3, 4]), spaces.MultiDiscrete([5, 5]), True),
        (spaces.Tuple([spaces.Text(4), BOX]), spaces.Discrete(9, start=3), False),
    ],
)
def test_ppos_policy_acts_alike_when_loaded_or_exported(seen, actions, is_raw, normalize, tmp_path):
    policy = rk.train(lambda: Noise(seen, actions), None, ppo(normalize=normalize)).policy
    loaded, pickled = reloaded(policy, tmp_path), pickle.loads(pickle.dumps(policy))
    loaded.to_sb3().save(tmp_path / "stock.zip")
    stock = stable_baselines3.PPO.load(tmp_path / "stock.zip")
    # The last observation is so far out that normalisation clips it.
    for obs in samples(seen) + [np.full((2, 2), 900, "f")] * (seen is BOX):
        action = policy(obs, deterministic=True)
        np.testing.assert_array_equal(loaded(obs, deterministic=True), action)
        np.testing.assert_array_equal(pickled(obs, deterministic=True), action)
        theirs = stock.predict(obs if is_raw else policy.encode(obs), deterministic=True)[0]
        np.testing.assert_allclose(policy.decode(theirs), action, atol=1e-4)


def test_a_policy_with_masks_is_exported_with_them():
    policy, env = rk.train("Taxi-v4", None, ppo()).policy, gym.make("Taxi-v4")
    stock = policy.to_sb3()
    for obs, info in (env.reset(seed=seed) for seed in range(20)):
        theirs = stock.predict(obs, action_masks=info["action_mask"], deterministic=True)[0]
        assert theirs == policy(obs, info, deterministic=True) and info["action_mask"][theirs]


@pytest.mark.parametrize(
    ("env", "learner"),
    [
        ("Taxi-v4", rk.QLearning(episodes=200, alpha=1)),
        ("Blackjack-v1", rk.QLearning(episodes=200)),
        ("classic/tictactoe_v3", rk.QLearning(episodes=20)),
        ("reward_kernels.envs.traffic:parallel_env", rk.QLearning(episodes=3)),
        ("mpe2:simple_speaker_listener_v4", ppo()),
        ("Pendulum-v1", ppo(normalize=True).to_sb3()),
        (lambda: Noise(PARTS, spaces.Box(-9, 9)), ppo(normalize=True).to_sb3()),
    ],
)
def test_every_learners_policy_plays_the_same_when_loaded(env, learner, tmp_path):
    policy = rk.train(env, None, learner).policy
    loaded, task = reloaded(policy, tmp_path), Task(env)
    loaded.reset()
    game, actions = by_agent(task.make()), {}
    for seed in range(3):
        for turns in Game(game, seed, actions, 10):
            for agent, obs, info, _, _ in (turn for turn in turns if not turn.over):
                actions[agent] = policy(obs, info, agent, True)
                np.testing.assert_array_equal(loaded(obs, info, agent, True), actions[agent])
    assert actions


def test_the_sb3_learners_policy_normalises_as_its_training_did(tmp_path):
    learner = ppo(normalize=True).to_sb3()
    policy = rk.train(lambda: Noise(BOX, spaces.Box(-9, 9)), None, learner).policy
    normalizer, state = policy.model.get_vec_normalize_env(), torch.get_rng_state()
    assert normalizer.obs_rms.mean.min() > 40
    for obs in samples(BOX):
        expected = policy.model.predict(normalizer.normalize_obs(obs), deterministic=True)[0]
        assert policy(obs) == expected
    reloaded(policy, tmp_path)
    assert torch.equal(torch.get_rng_state(), state)
    assert stable_baselines3.PPO.load(tmp_path / "new" / "saved.zip").num_timesteps == 32


def test_a_damaged_file_is_named(tmp_path):
    with pytest.raises(rk.InputError, match=r"no saved policy at .*policy\.zip"):
        rk.load_policy(tmp_path)
    rk.train("CartPole-v1", None, ppo()).policy.save(tmp_path)
    whole, file = (tmp_path / "policy.zip").read_bytes(), tmp_path / "other.zip"
    middle = len(whole) // 2
    for content in b"", whole[:middle], whole[:middle] + bytes(99) + whole[middle + 99 :]:
        file.write_bytes(content)
        with pytest.raises(rk.InputError, match=r"other\.zip is damaged"):
            rk.load_policy(file)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("policy.json", json.dumps({"format": 2}))
    with pytest.raises(rk.InputError, match="newer format 2"):
        rk.load_policy(file)
