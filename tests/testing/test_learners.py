"""The learner contract: built-in learners meet it, broken ones do not, and a new one tunes."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.testing import check_learner

LAKE = rk.Env("FrozenLake-v1", {"desc": ["SFF", "FFG"], "max_episode_steps": 12})


class Sarsa(rk.Value):
    """A learner that the package knows nothing about. `fault` breaks it in one way."""

    alpha: float = 0.5
    gamma: float = 0.9
    episodes: int = 20
    fault: str = ""

    def start(self, task, reward, seed):
        return SarsaTraining(self, task, reward, seed)


class SarsaTraining:
    shared = {}  # noqa: RUF012

    def __init__(self, learner, task, reward, seed):
        self.learner, self.reward, self.fault = learner, reward, learner.fault
        shaping = rk.Reward() if self.fault == "never shapes" else reward
        self.env = rk.shape(task.make(), shaping, gamma=learner.gamma)
        self.q = np.zeros((self.env.observation_space.n, self.env.action_space.n))
        if self.fault == "keeps state between runs":
            seed += task.kept("runs", lambda: iter(range(99))).__next__()
        self.seed = 0 if self.fault == "ignores the seed" else seed
        self.shared["rng"] = self.rng = np.random.default_rng(self.seed)
        self.log, self.steps = EpisodeLog(task.scored, task.metrics), 0

    def advance(self, until=1.0, max_steps=None):
        if self.fault == "reseeds after a pause":
            self.rng = np.random.default_rng(self.seed)
        if self.fault == "shares a generator":
            self.rng = self.shared["rng"]
        episodes = self.learner.episodes
        while len(self.log) < until * episodes and self.steps < (max_steps or np.inf):
            self.play()
        offset = 4 * (self.fault == "acts out of range")
        run = self.log.run(
            self.reward,
            steps=self.steps,
            step_budget=12 * episodes,
            progress=len(self.log) / episodes,
            policy=lambda obs, info, agent: self.q[obs].argmax() + offset,
        )
        changes = {
            "scores the shaped reward": {"returns": sum(run.terms.values())},
            "drops an episode": {"terminated": run.terminated[1:]},
            "miscounts steps": {"steps": len(self.log)},
        }
        return replace(run, **changes.get(self.fault, {}))

    def act(self, obs):
        values = self.q[obs] * (self.rng.random() > 0.2)
        return int(self.rng.choice(np.flatnonzero(values == values.max())))

    def play(self):
        obs, _ = self.env.reset(seed=int(self.rng.integers(2**31)))
        episode, action, length, over = self.log.begin(), self.act(obs), 0, False
        while not over:
            reached, reward, terminated, truncated, info = self.env.step(action)
            episode.add(None, info)
            if self.fault == "learns from the env's reward":
                reward = info["env_reward"]
            following = self.act(reached)
            target = reward + self.learner.gamma * (not terminated) * self.q[reached, following]
            self.q[obs, action] += self.learner.alpha * (target - self.q[obs, action])
            obs, action, length, over = reached, following, length + 1, terminated or truncated
        self.steps += length
        self.log.finish(episode, length=length, terminated=terminated, end=self.steps)

    def close(self):
        if self.fault != "leaves its env open":
            self.env.close()


@pytest.mark.parametrize(
    ("env", "backend"),
    [
        (LAKE, "compiled"),
        (rk.Env("reward_kernels/Dilemma-v0"), "arrays"),
        (lambda: gym.Wrapper(LAKE()), "live"),
        (rk.Env("classic/tictactoe_v3"), "live"),
    ],
)
def test_q_learning_meets_the_contract_on_each_backend(env, backend):
    learner = rk.QLearning(episodes=12, epsilon_decay=0.8)
    assert rk.train(env, rk.Reward({"step": rk.Feature(rk.Constant())}), learner).path == backend
    check_learner(learner, env)


@pytest.mark.parametrize(
    ("learner", "env"),
    [
        (rk.SB3("PPO", steps=64, copies=2, n_steps=8, batch_size=16, n_epochs=1), LAKE),
        (rk.SB3("DQN", steps=48, learning_starts=8, learning_rate=0.01, buffer_size=99), LAKE),
        (rk.SB3("A2C", steps=30, max_length=10), "Pendulum-v1"),
    ],
)
def test_sb3_meets_the_contract(learner, env):
    check_learner(learner, env)


def test_a_new_learner_meets_the_contract():
    check_learner(Sarsa(), LAKE)


@pytest.mark.parametrize(
    ("fault", "failures"),
    [
        ("drops an episode", ["consistent arrays"]),
        ("miscounts steps", ["consistent arrays"]),
        ("scores the shaped reward", ["the env's own scores"]),
        ("never shapes", ["the env's own scores", "shaping"]),
        ("acts out of range", ["valid actions"]),
        ("keeps state between runs", ["same seed", "pausing"]),
        ("ignores the seed", ["other seeds"]),
        ("reseeds after a pause", ["pausing"]),
        ("shares a generator", ["pausing"]),
        ("learns from the env's reward", ["shaping"]),
        ("leaves its env open", ["closing"]),
    ],
)
def test_a_broken_learner_fails_the_checks_that_it_breaks(fault, failures):
    with pytest.raises(AssertionError) as caught:
        check_learner(Sarsa(fault=fault), LAKE)
    lines = str(caught.value).splitlines()[1:]
    assert [line[2:].partition(":")[0] for line in lines] == failures


@pytest.mark.parametrize("learner", [Sarsa, object(), Sarsa(alpha=rk.Range(0.1, 1))])
def test_what_is_not_a_concrete_learner_is_refused(learner):
    with pytest.raises(rk.InputError):
        check_learner(learner)


def test_a_new_learner_is_tuned_with_no_edit_elsewhere():
    # With the env's reward switched off, only a positive weight on it teaches the way to the goal.
    goal = rk.Feature(lambda t: t.reward, rk.Choice([-1.0, 1.0]))
    result = rk.tune(
        rk.Env("FrozenLake-v1", {"desc": ["HSG"], "is_slippery": False}),
        rk.Reward({"goal": goal}, env_weight=0),
        Sarsa(alpha=rk.Range(0.1, 1)),
        objectives="mean_return",
        trials=8,
        seeds={"search": 2, "race": 2, "report": 4},
        workers=0,
        quiet=True,
    )
    trials = result.study.trials
    by_weight = {
        sign: [one.value for one in trials if float(one.params["goal.weight"]) == sign]
        for sign in (-1, 1)
    }
    assert np.mean(by_weight[1]) > np.mean(by_weight[-1]) + 0.3
    assert isinstance(result.best.learner, Sarsa)
    assert 0.1 <= result.best.learner.alpha <= 1
