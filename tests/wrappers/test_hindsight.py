"""Hindsight replay: a relabelled sample has the reward that the new goal would have given."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, SAC, HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

import reward_kernels as rk
from reward_kernels.wrappers import ShapedHerReplayBuffer

GAMMA = 0.5


class Line(gym.Env):
    """Walks towards 8 for four steps, and is given 1 on its goal. Passing 5 terminates."""

    box = gym.spaces.Box(0, 20, (1,))
    observation_space = gym.spaces.Dict(observation=box, achieved_goal=box, desired_goal=box)

    def __init__(self, continuous=False):
        self.action_space = gym.spaces.Box(0, 2, (1,)) if continuous else gym.spaces.Discrete(3)

    def look(self):
        at = np.float32([self.at])
        return {"observation": at, "achieved_goal": at, "desired_goal": np.float32([8])}

    def reset(self, *, seed=None, options=None):
        self.at = self.t = 0
        return self.look(), {}

    def step(self, action):
        self.at, self.t = self.at + np.sum(action), self.t + 1
        return self.look(), float(self.at == 8), bool(self.at > 5), self.t == 4, {"t": self.t}

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(-1).astype(np.float32)


def near(s):
    return 9 - abs(s.obs["achieved_goal"] - s.obs["desired_goal"])[0]


NEAR = rk.Reward({"near": rk.Potential(near)}, env_weight=3)
EFFORT = rk.Reward({"effort": rk.Feature(lambda t: 10 * t.reward - np.sum(t.action))})
REWARD = NEAR.replace(terms={**NEAR.terms, **EFFORT.terms})


def shape(env, reward=REWARD):
    return rk.shape(env, reward, gamma=GAMMA)


def filled(env, algorithm=DQN, buffer=HerReplayBuffer, callback=rk.ShapingCallback):
    options = {"gamma": GAMMA, "buffer_size": 100, "learning_starts": 100, "seed": 0}
    options["policy_kwargs"] = {"net_arch": [4]}
    model = algorithm("MultiInputPolicy", env, replay_buffer_class=buffer, **options)
    return model.learn(40, callback and callback()).replay_buffer


def assert_right(buffer):
    batch = buffer.sample(200)
    at, goal = (batch.observations[key].numpy() for key in ("achieved_goal", "desired_goal"))
    to = batch.next_observations["achieved_goal"].numpy()
    after = (9 - abs(to - goal)) * (to <= 5)
    expected = 13 * (to == goal) - (to - at) + GAMMA * after - (9 - abs(at - goal))
    assert (goal != 8).mean() > 0.7 and (to == goal).any()
    assert batch.rewards.numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: shape(Line()),
        lambda: shape(shape(Line(), NEAR), EFFORT),
        lambda: shape(DummyVecEnv([Line] * 2)),
        lambda: shape(DummyVecEnv([lambda: shape(Line(), NEAR)] * 2), EFFORT),
        lambda: SubprocVecEnv([lambda: shape(Line())] * 2, "fork"),
        lambda: shape(VecNormalize(DummyVecEnv([Line]), norm_obs=False)),
    ],
)
def test_the_callback_makes_sb3s_buffer_right(make):
    buffer = filled(make())
    assert_right(buffer)
    buffer.env.close()


def test_our_buffer_needs_no_callback_and_shows_unscaled_actions():
    assert_right(filled(shape(Line(continuous=True)), SAC, ShapedHerReplayBuffer, None))


def test_relabelled_samples_use_the_current_schedule():
    fading = rk.Reward({"it": rk.Scheduled(rk.Feature(rk.Constant()), steps=78)}, env_weight=0)
    assert filled(shape(Line(), fading)).sample(10).rewards[2:].ravel().tolist() == [0.5] * 8


@pytest.mark.parametrize("make", [Line, lambda: DummyVecEnv([Line])])
def test_sb3s_buffer_alone_is_refused_unless_nothing_is_shaped(make):
    with pytest.raises(rk.InputError, match="pass ShapingCallback"):
        filled(shape(make()), callback=None).sample(10)
    assert filled(shape(make(), None), callback=None).sample(50).rewards.max() == 1


def test_compute_reward_is_left_alone_in_an_env_without_goals():
    env = gym.make("CartPole-v1")
    env.unwrapped.compute_reward = lambda: 7
    assert shape(env).get_wrapper_attr("compute_reward")() == 7


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (rk.Feature(rk.Info("t")), "'it'.*reads the info"),
        (rk.Potential(lambda s: s.env.unwrapped.at), "'it'.*reads the env"),
        (rk.Novelty(rk.Constant(), decay=0.5), "remembers earlier steps"),
        (rk.Exploration(succeeded=lambda t: False), "remembers earlier steps"),
    ],
)
def test_a_term_that_cannot_be_recomputed_is_refused(term, message):
    with pytest.raises(rk.InputError, match=message):
        filled(shape(Line(), rk.Reward({"it": term})))
