"""Any algorithm class, with masks, memory, callbacks, hindsight replay and logs."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
import torch
from pettingzoo import ParallelEnv
from sb3_contrib import TQC, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, HerReplayBuffer
from stable_baselines3.common import logger, utils
from stable_baselines3.common.callbacks import BaseCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.envs import BitFlippingEnv

import reward_kernels as rk
from reward_kernels.core.serialization import decode, encode
from reward_kernels.interaction.task import Task
from tests.wrappers.interfaces import tictactoe

pendulum = rk.Env("Pendulum-v1", {"max_episode_steps": 8})
FEE = rk.Reward({"fee": rk.Feature(rk.Constant(), -10)})
SMALL = {"policy_kwargs": {"net_arch": [8]}}
ON = {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
OFF = {"learning_starts": 12, "batch_size": 4, "buffer_size": 100, **SMALL}
LSTM = {**ON, "policy_kwargs": {"net_arch": [], "lstm_hidden_size": 4}}


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().clone()


class Strict(ParallelEnv):
    """Each agent has one legal action, which its observation shows. "early" leaves halfway."""

    metadata: ClassVar = {}
    possible_agents: ClassVar = ["early", "late"]
    SIZES: ClassVar = {"early": 2, "late": 3}

    def __init__(self, through="info"):
        self.through = through
        if through == "method":
            self.action_masks = self.mask

    def observation_space(self, agent):
        return gym.spaces.Discrete(3)

    def action_space(self, agent):
        return gym.spaces.Discrete(self.SIZES[agent])

    def mask(self, agent):
        return np.arange(self.SIZES[agent]) == self.time % self.SIZES[agent]

    def show(self, agents):
        told = self.through == "info"
        infos = {agent: {"action_mask": self.mask(agent)} if told else {} for agent in agents}
        return {agent: self.time % self.SIZES[agent] for agent in agents}, infos

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, self.possible_agents[:]
        return self.show(self.agents)

    def step(self, actions):
        assert not self.through or all(self.mask(a)[action] for a, action in actions.items())
        self.time += 1
        ended = {agent: self.time == (2 if agent == "early" else 4) for agent in actions}
        self.agents = [agent for agent in actions if not ended[agent]]
        observations, infos = self.show(actions)
        return observations, dict.fromkeys(ended, 1.0), ended, dict.fromkeys(ended, False), infos


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("td3", OFF), ("stable_baselines3:DDPG", OFF), (TQC, OFF), ("RecurrentPPO", LSTM)],
)
def test_an_algorithm_is_saved_pauses_and_trains_on(algorithm, settings):
    learner = rk.SB3(algorithm, steps=16, **settings)
    assert decode(encode(learner)) == learner and learner.can_pause
    run = rk.train(pendulum, FEE, learner, evaluation=rk.Evaluation(1))
    paused = learner.start(Task(pendulum), FEE, 0)
    paused.advance(0.5)
    model, before = run.policy.model, weights(run.policy.model)
    assert torch.equal(weights(paused.advance().policy.model), before)
    model.learn(8, reset_num_timesteps=False)
    assert model.num_timesteps == 24 and not torch.equal(weights(model), before)


def test_training_on_keeps_the_reward_and_its_schedule():
    fading = rk.Scheduled(rk.Feature(rk.Constant(), -1000), steps=8)
    learner = rk.SB3("SAC", steps=12, **OFF)
    model = rk.train(pendulum, rk.Reward({**FEE.terms, "fading": fading}), learner).policy.model
    rewards = model.learn(4, reset_num_timesteps=False).replay_buffer.rewards[:16, 0]
    assert rewards[0] < -500 and (rewards[12:] > -30).all() and (rewards[12:] <= -10).all()


class Counting(A2C):
    def learn(self, *args, **kwargs):
        self.lessons = getattr(self, "lessons", 0) + 1
        return super().learn(*args, **kwargs)


def test_a_class_with_its_own_learn_runs_it():
    learner = rk.SB3(Counting, steps=20)
    run = rk.train(pendulum, FEE, learner)
    assert not learner.can_pause and run.policy.model.lessons == 1
    assert (run.steps, run.progress, run.ends.tolist()) == (20, 1, [8, 16])


def test_an_algorithm_without_rollouts_is_stopped_and_goes_on():
    training = rk.SB3("ARS", steps=64, n_delta=2).start(Task(pendulum), FEE, 0)
    assert training.advance(max_steps=10).progress == 10 / 64
    run = training.advance()
    assert run.progress == 1 and run.steps >= 64 and set(run.lengths) == {8}


@pytest.mark.parametrize("through", ["info", "method"])
def test_masks_survive_padding_and_idle_slots(through):
    model = MaskablePPO("MlpPolicy", rk.to_sb3(partial(Strict, through), 2), seed=0, **ON)
    buffer = model.learn(32, rk.SkipIdle()).rollout_buffer
    assert buffer.action_masks.tolist() == np.eye(3)[buffer.actions[:, 0].astype(int)].tolist()


@pytest.mark.parametrize("through", ["info", "method"])
def test_the_learners_policy_honours_masks(through):
    learner = rk.SB3("MaskablePPO", steps=8, **ON)
    run = rk.train(partial(Strict, through), None, learner, evaluation=rk.Evaluation(3))
    assert run.evaluation.returns.tolist() == [3] * 3


def test_self_play_makes_only_legal_moves():
    run = rk.train(tictactoe, None, rk.SB3("MaskablePPO", steps=64, **ON))
    # An illegal move would end a game with −1 for its player and 0 for the other.
    assert len(run.returns) > 5 and not run.returns.any()


def test_a_recurrent_policy_keeps_each_agents_state_until_reset():
    policy = rk.train(pendulum, None, rk.SB3("RecurrentPPO", steps=8, **LSTM)).policy
    obs = np.ones(3, np.float32)
    first, state = policy.model.predict(obs, deterministic=True)
    second, _ = policy.model.predict(obs, state, deterministic=True)
    assert first != second and [policy(obs), policy(obs)] == [first, second]
    policy.reset()
    assert policy(obs) == first


def test_a_recurrent_buffer_stays_true_when_idle_steps_are_replaced():
    env = rk.to_sb3(partial(Strict, None))
    model = RecurrentPPO("MlpLstmPolicy", env, seed=0, learning_rate=0, **LSTM)
    (batch,) = model.learn(16, rk.SkipIdle()).rollout_buffer.get()
    arguments = batch.observations, batch.actions.long().flatten(), batch.lstm_states
    _, log_probs, _ = model.policy.evaluate_actions(*arguments, batch.episode_starts)
    real = batch.mask > 0
    assert torch.allclose(log_probs[real], batch.old_log_prob[real], atol=1e-6)
    assert (batch.returns[real] > 0.5).all()  # Only a real step has a reward.


def test_each_run_has_its_own_callback_which_can_end_it():
    events = []

    class Noting(BaseCallback):
        def _on_step(self):
            return True

        def _on_training_end(self):
            events.append(self.n_calls)

    learner = rk.SB3("A2C", steps=100, callback=[StopTrainingOnMaxEpisodes(2), Noting])
    runs = rk.evaluate(pendulum, None, learner, seeds=range(2))
    assert [(run.steps, run.progress) for run in runs] == [(16, 1)] * 2 and events == [16, 16]


@pytest.mark.parametrize("buffer", [HerReplayBuffer, "HerReplayBuffer"])
def test_relabelled_rewards_have_the_terms(buffer):
    learner = rk.SB3("DQN", steps=24, copies=2, replay_buffer_class=buffer, **OFF)
    model = rk.train(partial(BitFlippingEnv, 3), FEE, learner).policy.model
    assert set(model.replay_buffer.sample(200).rewards.flatten().tolist()) == {-10, -11}


def test_tensorboard_runs_are_named_after_trials_and_hold_each_term(tmp_path, monkeypatch):
    logged = defaultdict(dict)

    class Writer:
        def __init__(self, log_dir):
            self.add_scalar = lambda key, value, _: logged[Path(log_dir).name].update({key: value})
            self.flush = self.close = lambda: None

    for module in (logger, utils):
        monkeypatch.setattr(module, "SummaryWriter", Writer)
    space = rk.Reward({"fee": rk.Feature(rk.Constant(), rk.Range(-1.0, 0.0))})
    learner = rk.SB3("A2C", steps=8, n_steps=8, tensorboard_log=str(tmp_path), **SMALL)
    options = {"seeds": {"search": 1, "race": 2, "report": 2}, "workers": 0, "quiet": True}
    result = rk.tune(pendulum, space, learner, trials=2, objectives="mean_return", **options)
    for trial in result.study.trials:
        (run,) = [one for name, one in logged.items() if f"^trial_{trial.number}_s" in f"^{name}"]
        assert run["shaping/env_return"] == pytest.approx(trial.values[0])
        assert run["shaping/terms/fee"] == pytest.approx(8 * trial.params["fee.weight"])
    assert any("_test_seed_" in name for name in logged)


@pytest.mark.parametrize(
    ("algorithm", "settings", "message"),
    [
        (dict, {}, "class with SB3's learn"),
        ("math:sin", {}, "class with SB3's learn"),
        ("nowhere:PPO", {}, "Cannot import"),
        ("PPO", {"callback": 3}, "callback must be"),
    ],
)
def test_bad_input_is_refused(algorithm, settings, message):
    with pytest.raises(rk.InputError, match=message):
        rk.train(pendulum, None, rk.SB3(algorithm, steps=8, **settings))
