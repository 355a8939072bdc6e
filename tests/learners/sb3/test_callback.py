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


def test_bad_input_is_refused():
    with pytest.raises(rk.InputError, match="needs a shaped env"):
        A2C("MlpPolicy", Walk()).learn(5, rk.ShapingCallback())
    with pytest.raises(rk.InputError, match="Unknown weight 'less'"):
        A2C("MlpPolicy", shaped(Walk()), gamma=1).learn(5, rk.ShapingCallback({"less": abs}))
    with pytest.raises(rk.InputError, match="must be a function"):
        rk.ShapingCallback({"more": 1.0})
