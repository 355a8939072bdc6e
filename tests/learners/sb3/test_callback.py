import io

import gymnasium as gym
import pytest
from stable_baselines3 import A2C, DQN
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize

import reward_kernels as rk
from tests.wrappers.stubs import Visitors, Walk

REWARD = rk.Reward({"more": rk.Feature(rk.Constant(), 2), "flat": rk.Potential(rk.Constant())})


def shaped(env):
    return rk.shape(env, REWARD, gamma=1.0)


def learn(model, steps, callback):
    """The latest value that the model's logger wrote out under each key."""

    class Latest(KVWriter):
        def write(self, key_values, key_excluded, step=0):
            logged.update(key_values)

    logged = {}
    model.set_logger(Logger(None, [Latest()]))
    model.learn(steps, callback, log_interval=1)
    return logged


@pytest.mark.parametrize("algorithm", [A2C, DQN])
@pytest.mark.parametrize(
    ("make", "monitored"),
    [
        (lambda: shaped(Monitor(Walk())), 3),
        (lambda: Monitor(shaped(Walk())), 8),
        (lambda: shaped(VecMonitor(DummyVecEnv([Walk] * 2))), 3),
        (lambda: VecNormalize(VecMonitor(shaped(DummyVecEnv([Walk] * 2)))), 8),
    ],
)
def test_it_logs_the_same_wherever_monitor_sits(algorithm, make, monitored):
    logged = learn(algorithm("MlpPolicy", make(), gamma=1), 20, rk.ShapingCallback())
    assert logged["rollout/ep_rew_mean"] == monitored
    assert {key: value for key, value in logged.items() if key.startswith("shaping/")} == {
        "shaping/env_return": 3,
        "shaping/shaped_return": 8,
        "shaping/terms/env": 3,
        "shaping/terms/more": 6,
        "shaping/terms/flat": -1,
    }


def test_idle_slots_add_no_episodes():
    model = A2C("MlpPolicy", rk.to_sb3(lambda: shaped(Visitors())), gamma=1, n_steps=6)
    assert learn(model, 36, rk.ShapingCallback())["shaping/env_return"] == (6 + 2 + 2 + 3) / 4


@pytest.mark.parametrize(
    "make",
    [
        lambda: shaped(Walk()),
        lambda: shaped(DummyVecEnv([Walk])),
        lambda: SubprocVecEnv([lambda: Monitor(shaped(Walk()))], "fork"),
        lambda: rk.to_sb3(lambda: shaped(Visitors())),
    ],
)
def test_another_gamma_stops_training_before_its_first_step(make):
    model = A2C("MlpPolicy", make(), gamma=0.9)
    with pytest.raises(rk.InputError, match=r"model's gamma is 0\.9 and the wrapper's is 1\.0"):
        model.learn(10, rk.ShapingCallback())
    assert model.num_timesteps == 0
    model.env.close()


def test_a_schedule_reaches_every_copy_before_each_rollout():
    env = DummyVecEnv([lambda: gym.wrappers.TimeLimit(shaped(Walk()), 9)] * 2)
    model = A2C("MlpPolicy", env, gamma=1, n_steps=3, stats_window_size=2)
    logged = learn(model, 24, rk.ShapingCallback({"more": lambda left: 4 * left}))
    assert (logged["shaping/weights/more"], logged["shaping/terms/more"]) == (1, 3)


def reloaded(model, env):
    model.save(saved := io.BytesIO())
    saved.seek(0)
    return A2C.load(saved, env)


def scheduled(term, copies=2, **length):
    reward = rk.Reward({"it": rk.Scheduled(term, **length)})
    return DummyVecEnv([lambda: rk.shape(Walk(), reward, gamma=1)] * copies)


ONE = rk.Feature(rk.Constant())


@pytest.mark.parametrize(
    ("term", "length", "expected"),
    [
        (ONE, {"steps": 12}, (6 + 5 + 4) / 12),
        (ONE, {"episodes": 8}, 3 * 6 / 8),
        (rk.Potential(rk.Constant()), {"steps": 12}, -6 / 12),
    ],
)
@pytest.mark.parametrize("copies", [1, 2])
def test_a_schedule_goes_on_after_a_checkpoint(term, length, expected, copies):
    model = A2C("MlpPolicy", scheduled(term, **length), gamma=1, n_steps=3, seed=0)
    model = reloaded(model.learn(12, rk.ShapingCallback()), scheduled(term, copies, **length))
    model.learn(3, rk.ShapingCallback(), reset_num_timesteps=False, log_interval=None)
    assert model.rollout_buffer.rewards.sum(0) - 3 == pytest.approx([expected] * copies)


def test_after_training_without_the_callback_only_steps_can_be_taken_up():
    model = A2C("MlpPolicy", scheduled(ONE, steps=12), gamma=1, n_steps=3, seed=0).learn(12)
    used = scheduled(ONE, steps=12)
    used.reset(), used.step([0, 0])
    loaded = reloaded(model, used).learn(3, rk.ShapingCallback(), reset_num_timesteps=False)
    assert loaded.rollout_buffer.rewards[0] == pytest.approx(1.5)
    loaded = reloaded(model, scheduled(ONE, episodes=8))
    with pytest.raises(rk.InputError, match="'it' counts episodes"):
        loaded.learn(3, rk.ShapingCallback(), reset_num_timesteps=False)


@pytest.mark.parametrize("info", ["nested", "flat"])
def test_it_counts_every_frame_under_a_frame_skip(info):
    env = gym.wrappers.MaxAndSkipObservation(rk.shape(Walk(6), REWARD, gamma=1, info=info), 4)
    logged = learn(A2C("MlpPolicy", env, gamma=1, seed=0), 5, rk.ShapingCallback())
    assert (logged["shaping/env_return"], logged["shaping/shaped_return"]) == (6, 17)


def test_bad_input_is_refused():
    with pytest.raises(rk.InputError, match="needs a shaped env"):
        A2C("MlpPolicy", Walk()).learn(5, rk.ShapingCallback())
    with pytest.raises(rk.InputError, match="Unknown weight 'less'"):
        A2C("MlpPolicy", shaped(Walk()), gamma=1).learn(5, rk.ShapingCallback({"less": abs}))
    with pytest.raises(rk.InputError, match="must be a function"):
        rk.ShapingCallback({"more": 1.0})
