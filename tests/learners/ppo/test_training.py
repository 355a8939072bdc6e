"""`PPO` through `train`, on every kind of env."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from pettingzoo import ParallelEnv

import reward_kernels as rk
from reward_kernels.testing import check_learner

QUICK = {"n_steps": 64, "batch_size": 32, "n_epochs": 4, "learning_rate": 0.01}
MODES = ["NextStep", "SameStep", "Disabled"]


class Cue(gym.Env):
    """Three steps, each with a reward for naming the cue. `show` makes the observation of it."""

    metadata = {"metrics": ["right"]}  # noqa: RUF012
    action_space = spaces.Discrete(2)

    def __init__(self, space=None, show=int, ending="terminated"):
        self.observation_space = space or spaces.Discrete(2)
        self.show, self.ending = show, ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 3
        return self.look()

    def look(self):
        self.cue = int(self.np_random.integers(2))
        return self.show(self.cue), {}

    def step(self, action):
        right, self.left = float(action == self.cue), self.left - 1
        obs, info = self.look()
        ends = [not self.left and self.ending == kind for kind in ("terminated", "truncated")]
        return obs, right, *ends, {**info, "right": right}


class Masked(Cue):
    """The action that is not the cue is illegal."""

    def __init__(self, where):
        both = spaces.Dict(action_mask=spaces.MultiBinary(2))
        super().__init__(both if where == "obs" else None)
        self.where = where
        if where == "method":
            self.action_masks = lambda: np.eye(2, dtype=np.int8)[self.cue]

    def look(self):
        super().look()
        told = {"action_mask": np.eye(2, dtype=np.int8)[self.cue]}
        return told if self.where == "obs" else 0, told if self.where == "info" else {}


class Leavers(ParallelEnv):
    """Agent i has i + 2 actions and an observation of its own, and leaves after i + 1 steps."""

    metadata, possible_agents = {}, [0, 1, 2]

    def observation_space(self, agent):
        return spaces.Discrete(agent + 1)

    def action_space(self, agent):
        return spaces.Discrete(agent + 2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = [0, 1, 2], 0
        return {i: i for i in self.agents}, {i: {} for i in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.time, self.agents = self.time + 1, self.agents[1:]
        rewards = {i: float(action == i + 1) for i, action in actions.items()}
        ended, cut = {i: i < self.time for i in actions}, dict.fromkeys(actions, False)
        return {i: i for i in actions}, rewards, ended, cut, {i: {} for i in actions}


def vector(make, mode="NextStep", copies=3):
    return lambda: SyncVectorEnv([make] * copies, autoreset_mode=mode)


def trained(env, reward=None, steps=1024, evaluation=None, **settings):
    learner = rk.PPO(steps=steps, **QUICK | settings)
    return rk.train(env, reward, learner, evaluation=evaluation or rk.Evaluation(10, True))


@pytest.mark.parametrize(
    "env",
    [
        "CartPole-v1",
        lambda: gym.make("Pendulum-v1", max_episode_steps=20),
        lambda: gym.make_vec("CartPole-v1", 2),
        "classic/tictactoe_v3",
        Leavers,
    ],
)
def test_it_meets_the_learner_contract(env):
    check_learner(rk.PPO(steps=256, normalize=True, **QUICK), env)


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (spaces.Discrete(2, start=5), lambda cue: cue + 5),
        (spaces.MultiDiscrete([3, 2]), lambda cue: np.array([2, cue])),
        (spaces.Box(0, 255, (2, 2, 1), np.uint8), lambda cue: np.full((2, 2, 1), 255 * cue, "B")),
        (spaces.Text(20), ["red on blue", "blue on red"].__getitem__),
        (spaces.Dict(a=spaces.Tuple([spaces.Discrete(2)])), lambda cue: {"a": (cue,)}),
    ],
)
@pytest.mark.parametrize("batch", [lambda make: make, vector])
def test_it_learns_from_any_observation(space, show, batch):
    assert trained(batch(lambda: Cue(space, show))).evaluation.returns.tolist() == [3] * 10


@pytest.mark.parametrize("mode", MODES)
def test_a_vector_env_records_each_copys_episodes(mode):
    run = trained(vector(Cue, mode), rk.Reward({"cost": rk.Feature(rk.Constant(), -0.5)}))
    assert set(run.lengths) == {3} and run.terminated.all() and run.steps == 1152
    assert len(run.returns) == 1152 // (4 if mode == "NextStep" else 3)
    assert set(run.terms["cost"]) == {-1.5} and set(run.incentive) == {1.5}
    np.testing.assert_allclose(run.metrics["right"], run.returns / 3)
    assert run.evaluation.returns.tolist() == [3] * 10


@pytest.mark.parametrize("mode", [None, *MODES])
@pytest.mark.parametrize(("ending", "value"), [("truncated", 2.0), ("terminated", 1.38)])
def test_only_a_time_limit_is_bootstrapped(mode, ending, value):
    def make():
        return Cue(show=lambda cue: 0, ending=ending)

    always = rk.Reward({"one": rk.Feature(rk.Constant())}, env_weight=0)
    settings = {"gamma": 0.5, "gae_lambda": 1.0, "policy_kwargs": {"net_arch": []}}
    run = trained(vector(make, mode) if mode else make, always, 4096, **settings)
    weights = run.policy.model.parameters()
    learned = weights["value_net.weight"][0, 0] + weights["value_net.bias"][0]
    assert learned == pytest.approx(value, abs=0.1)


@pytest.mark.parametrize("mode", [None, *MODES])
@pytest.mark.parametrize("where", ["obs", "info", "method"])
def test_no_illegal_action_is_taken(where, mode):
    def make():
        return Masked(where)

    run = trained(vector(make, mode) if mode else make, steps=64, evaluation=rk.Evaluation(5))
    assert set(run.returns) == set(run.evaluation.returns) == {3}


@pytest.mark.parametrize("policies", [None, "shared"])
def test_agents_with_unequal_spaces_who_leave_early_each_learn(policies):
    run = trained(Leavers, steps=2048, copies=2, gamma=0.5, policies=policies)
    returns = run.evaluation.agent_returns
    assert [returns[agent].mean() for agent in range(3)] == [1, 2, 3]


def test_self_play_makes_only_legal_moves():
    run = trained("classic/tictactoe_v3", steps=512, copies=2)
    assert set(run.returns) == {0} and run.lengths.min() >= 3


def test_sampling_in_an_evaluation_repeats():
    first, second = (trained(Cue, steps=64, evaluation=rk.Evaluation(20)) for _ in range(2))
    assert first.evaluation.returns.tolist() == second.evaluation.returns.tolist()
    assert len({first.policy(0) for _ in range(200)} | {first.policy(1) for _ in range(200)}) == 2


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_copies_train_exactly_as_a_vector_env_of_them_does(env, monkeypatch):
    def make():
        made = gym.make(env, max_episode_steps=15)
        made.reset(seed=0)
        monkeypatch.setattr(made, "reset", lambda reset=made.reset, **_: reset())
        return made

    reward = rk.Reward({"phi": rk.Potential(lambda s: s.obs[0])})
    envs = make, vector(make, "SameStep"), vector(make, "Disabled")
    first, *others = (trained(one, reward, 384, copies=3, normalize=True) for one in envs)
    for other in others:
        np.testing.assert_allclose(other.returns, first.returns, rtol=1e-4)
        np.testing.assert_allclose(other.terms["phi"], first.terms["phi"], atol=1e-4)
        np.testing.assert_allclose(
            other.policy.model.weights, first.policy.model.weights, atol=1e-4
        )


def test_a_schedule_runs_over_its_fraction_of_training():
    fading = rk.Scheduled(rk.Feature(rk.Constant()), fraction=0.5)
    run = trained(Cue, rk.Reward({"fading": fading}), 768, copies=2)
    assert run.terms["fading"][run.ends <= 378].min() > 0
    assert not run.terms["fading"][run.ends > 390].any()


def test_a_study_on_a_vector_env_outlives_trials_that_diverge(tmp_path, capsys):
    learner = rk.PPO(steps=192, **QUICK | {"learning_rate": rk.Choice([0.01, 0.02, 1e30])})
    reward = rk.Reward({"phi": rk.Potential(lambda s: s.obs, rk.Range(0, 1))})
    seeds = {"search": 1, "race": 2, "report": 2}
    result = rk.tune(vector(Cue), reward, learner, trials=6, seeds=seeds, workers=1, out=tmp_path)
    assert "PPO diverged" in capsys.readouterr().out
    assert result.best.learner.learning_rate < 1


def test_max_length_cuts_episodes():
    run = trained(lambda: Cue(ending=None), steps=64, max_length=4)
    assert set(run.lengths) == {4} and not run.terminated.any()


def test_max_length_does_not_hide_the_env_from_a_term():
    reward = rk.Reward({"left": rk.Feature(lambda t: t.env.left)})
    run = rk.train(lambda: Cue(ending=None), reward, rk.PPO(steps=64, max_length=2, **QUICK))
    assert set(run.terms["left"]) == {2 + 1}


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (lambda: Cue(spaces.Box(0, 1), lambda cue: [np.nan]), {}, "NaN or infinite observation"),
        (lambda: Cue(spaces.Discrete(10**12)), {}, "1,000,000,000,000 entries"),
        (lambda: Cue(show=lambda cue: -1), {}, "-1 is not in Discrete"),
        (lambda: Cue(spaces.Sequence(spaces.Discrete(2))), {}, "fixed size"),
        (Cue, {"learning_rate": 1e30}, "diverged"),
        (vector(Cue), {"copies": 2}, "has 3 copies"),
        (vector(Cue), {"max_length": 2}, "max_episode_steps"),
    ],
)
def test_bad_input_is_named(env, settings, message):
    with pytest.raises(rk.InputError, match=message):
        trained(env, **settings)
