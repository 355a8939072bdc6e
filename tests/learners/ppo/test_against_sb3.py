"""The compiled PPO and stock SB3 are given the same weights and the same experience."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO as StockPPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from reward_kernels import Annealed
from reward_kernels.core.values import thawed
from reward_kernels.learners.ppo.learner import PPO
from reward_kernels.learners.ppo.model import ActorCritic
from reward_kernels.learners.ppo.policy import Actor
from reward_kernels.learners.ppo.policy_options import PolicyOptions
from reward_kernels.learners.ppo.rollout import Rollout
from reward_kernels.learners.ppo.sb3_weights import load_state_dict, to_state_dict
from reward_kernels.learners.ppo.update import Optimizer

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")

DISCRETE, BOX = spaces.Discrete(5), spaces.Box(-1, 1, (3,))
MULTI, BINARY = spaces.MultiDiscrete([3, 2, 14]), spaces.MultiBinary(4)
SPACES = [(space, masked) for space in (DISCRETE, MULTI, BINARY) for masked in (False, True)]
SPACES.append((BOX, False))


class Noise(gym.Env):
    """Random observations, rewards, masks, terminations and time limits."""

    def __init__(self, action_space, width, density):
        self.action_space, self.density = action_space, density
        self.observation_space = spaces.Box(-np.inf, np.inf, (width,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        terminated, truncated = self.np_random.random(2) < 0.1
        return self.observe(), self.np_random.normal(1, 2), terminated, truncated, {}

    def observe(self):
        shape, rng = self.observation_space.shape, self.np_random
        return np.float32(rng.normal(0.5, 1.5, shape) * (rng.random(shape) < self.density))

    def action_masks(self):
        sizes = {"Discrete": [5], "MultiDiscrete": MULTI.nvec, "MultiBinary": [2] * 4}
        draws = [self.np_random.random(n) for n in sizes[type(self.action_space).__name__]]
        return np.concatenate([draw >= min(draw.max(), 0.4) for draw in draws])


class Recorded(DummyVecEnv):
    """Keeps what the envs returned, before any normalisation."""

    def reset(self):
        self.observations, self.outcomes = super().reset(), []
        return self.observations.copy()

    def step_wait(self):
        observations, rewards, dones, infos = super().step_wait()
        self.outcomes.append((self.observations, rewards.copy(), dones, [dict(i) for i in infos]))
        self.observations = observations.copy()
        return observations, rewards, dones, infos


class Mirror(BaseCallback):
    """Gives the compiled PPO each of SB3's rollouts, and the same order of minibatches."""

    def __init__(self, learner, ours, envs):
        super().__init__()
        self.learner, self.ours, self.envs = learner, ours, envs
        self.rollout = Rollout(learner, ours, learner.copies, np.random.default_rng(0))
        self.optimizer = Optimizer(learner, ours, self)

    def permutation(self, size):
        # SB3 numbers its rows copy by copy, and we number them step by step.
        copy, step = np.divmod(self.orders.permutation(size), self.learner.n_steps)
        return step * self.learner.copies + copy

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        rollout, buffer = self.rollout, self.model.rollout_buffer
        for step, (observations, rewards, dones, infos) in enumerate(self.envs.outcomes):
            masks = buffer.action_masks[step] if self.ours.mask_width else None
            rollout.act(observations, masks=masks)
            rollout.reward(rewards)
            for slot in np.flatnonzero(dones):
                if infos[slot]["TimeLimit.truncated"]:
                    rollout.truncate([infos[slot]["terminal_observation"]], [slot])
                else:
                    rollout.terminate([slot])
        self.envs.outcomes.clear()
        batch = rollout.finish(self.envs.observations)
        for ours, theirs in (
            (batch.decisions.observations.rows, buffer.observations),
            (batch.values, buffer.values),
            (batch.advantages, buffer.advantages),
        ):
            np.testing.assert_allclose(ours[batch.rows].ravel(), theirs.ravel(), 1e-4, 5e-5)
        batch.decisions.actions[batch.rows] = buffer.actions.reshape(len(batch.rows), -1)
        batch.decisions.log_probs[batch.rows] = buffer.log_probs.ravel()
        self.orders = np.random.RandomState()
        self.orders.set_state(np.random.get_state())
        self.optimizer.update(batch, 1 - self.num_timesteps / self.learner.steps)
        rollout.clear()


def twins(space, masked=False, width=6, density=1.0, **hyperparameters):
    defaults = {"steps": 150, "copies": 3, "n_steps": 25, "batch_size": 32, "n_epochs": 3}
    defaults |= {"ent_coef": 0.05, "learning_rate": 2e-3, "clip_range": 0.1}
    learner = PPO(**defaults | hyperparameters)
    envs = Recorded([lambda: Noise(space, width, density)] * learner.copies)
    settings = thawed(learner.to_sb3().settings)
    env = VecNormalize(envs, gamma=learner.gamma) if learner.normalize else envs
    settings.pop("normalize", None)
    algorithm = MaskablePPO if masked else StockPPO
    theirs = algorithm("MlpPolicy", env, gamma=learner.gamma, seed=0, **settings)
    options, rng = PolicyOptions.of(learner.policy_kwargs), np.random.default_rng(0)
    ours = ActorCritic(options, width, space, rng, masked=masked, normalize=learner.normalize)
    return theirs, Mirror(learner, ours, envs)


def train_both(*arguments, **keywords):
    theirs, mirror = twins(*arguments, **keywords)
    load_state_dict(mirror.ours, theirs.policy.state_dict())
    before = mirror.ours.weights.copy()
    theirs.learn(mirror.learner.steps, mirror)
    assert np.abs(mirror.ours.weights - before).max() > 1e-3
    torch.testing.assert_close(
        to_state_dict(mirror.ours), dict(theirs.policy.state_dict()), rtol=0, atol=3e-6
    )
    return theirs, mirror


@pytest.mark.parametrize(("space", "masked"), SPACES, ids=str)
def test_two_updates_give_sb3s_weights(space, masked):
    train_both(space, masked)


@pytest.mark.parametrize(
    "hyperparameters",
    [
        {"clip_range_vf": 0.05},
        {"normalize_advantage": False, "max_grad_norm": 100, "vf_coef": 1},
        {"batch_size": 74},
        {"batch_size": 200, "gamma": 0.9, "gae_lambda": 0.7},
        {"learning_rate": Annealed(4e-3, to=0.2), "clip_range": lambda left: 0.05 + left / 5},
        {"policy_kwargs": {"activation_fn": "relu", "net_arch": [33, 7, 20]}},
        {"policy_kwargs": {"activation_fn": torch.nn.ReLU, "ortho_init": False}},
        {"policy_kwargs": {"net_arch": [], "log_std_init": -1}},
        {"policy_kwargs": {"net_arch": {"vf": [130]}}},
        {"policy_kwargs": {"net_arch": [128, 120]}},
        {"policy_kwargs": {"optimizer_kwargs": {"eps": 1e-4, "betas": (0.5, 0.9)}}},
        {"policy_kwargs": {"optimizer_kwargs": {"eps": 1e-5, "weight_decay": 0.01}}},
        {"width": 201, "density": 0.02},
        {"width": 201, "density": 0.085},
    ],
    ids=lambda given: ",".join(given),
)
def test_other_hyperparameters_give_sb3s_weights(hyperparameters):
    train_both(BOX, **hyperparameters)


def test_target_kl_stops_where_sb3_stops():
    theirs, mirror = train_both(BOX, target_kl=0.005)
    steps = next(iter(theirs.policy.optimizer.state.values()))["step"]
    assert mirror.optimizer.steps == steps < 18


def test_running_statistics_are_vec_normalizes():
    theirs, mirror = train_both(DISCRETE, normalize=True, gamma=0.9)
    mirror.rollout.act(mirror.envs.observations)
    for ours, rms in (
        (mirror.ours.moments, theirs.env.obs_rms),
        (mirror.rollout.trajectories.moments, theirs.env.ret_rms),
    ):
        for mine, expected in zip(ours, (rms.mean, rms.var, rms.count), strict=True):
            np.testing.assert_allclose(mine, expected, rtol=1e-6)


@pytest.mark.parametrize(("space", "masked"), SPACES, ids=str)
def test_an_exported_policy_acts_alike(space, masked):
    theirs, mirror = twins(space, masked)
    model, env = mirror.ours, mirror.envs.envs[0]
    model.parameters()["action_net.weight"] *= 100
    theirs.policy.load_state_dict(to_state_dict(model))
    env.reset(seed=0)
    observations = np.array([env.observe() for _ in range(70)])
    masks = np.array([env.action_masks() for _ in range(70)]) if masked else None
    given = {"action_masks": masks} if masked else {}
    actor = Actor(model, np.random.default_rng(0))
    expected = theirs.predict(observations, deterministic=True, **given)[0]
    np.testing.assert_allclose(actor.predict(observations, masks, True), expected, atol=1e-5)

    assert all(action in space for action in actor.predict(observations, masks))
    actions = torch.tensor(actor.table.actions).squeeze(1)
    log_probs = theirs.policy.evaluate_actions(torch.tensor(observations), actions, **given)[1]
    np.testing.assert_allclose(actor.table.log_probs, log_probs.detach(), atol=1e-5)


@pytest.mark.parametrize("ortho_init", [True, False])
def test_initial_weights_are_distributed_as_sb3s(ortho_init):
    policy_kwargs = {"ortho_init": ortho_init, "log_std_init": -0.5, "net_arch": [200, 100]}
    theirs, mirror = twins(spaces.Box(-1, 1, (80,)), width=50, policy_kwargs=policy_kwargs)
    for name, expected in theirs.policy.state_dict().items():
        ours, expected = mirror.ours.parameters()[name], expected.numpy()
        if ortho_init and ours.ndim == 2:
            np.testing.assert_allclose(*map(np.linalg.svdvals, (ours, expected)), rtol=1e-4)
        elif ortho_init or ours.size > 1:
            assert np.abs(ours).max() == pytest.approx(np.abs(expected).max(), rel=0.1)
            assert ours.std() == pytest.approx(expected.std(), rel=0.25)
