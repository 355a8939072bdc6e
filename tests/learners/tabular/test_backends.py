"""The compiled path gives the live path's runs, or gives way to it."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from pettingzoo.utils import BaseParallelWrapper

import reward_kernels as rk
from reward_kernels.envs import transport
from reward_kernels.interaction.task import Task


def hidden(factory):
    """The same env behind a wrapper that no table recognises."""

    def build():
        env = factory()
        return gym.Wrapper(env) if isinstance(env, gym.Env) else BaseParallelWrapper(env)

    return build


def assert_equal(run, other):
    for name in ("returns", "lengths", "terminated", "ends"):
        np.testing.assert_array_equal(getattr(run, name), getattr(other, name))
    np.testing.assert_allclose(run.incentive, other.incentive)
    assert run.terms.keys() == other.terms.keys()
    for name, received in run.terms.items():
        np.testing.assert_allclose(received, other.terms[name], atol=1e-9)


def size(s):
    return float(np.sum(s.obs)) / 20


def lake(**options):
    return gym.make("FrozenLake-v1", is_slippery=False, **options)


ENVS = {
    "transport": lambda: transport.parallel_env(map="1...2\n..O..\n..H..", time_limit=40),
    "solo": lambda: transport.gym_env(time_limit=40),
    "lake": lambda: lake(max_episode_steps=8),
}
REWARDS = {
    "none": None,
    "potential": rk.Reward({"size": rk.Potential(size, 2, offset=0.5)}, env_weight=0.5),
    "time limit": rk.Reward({"late": rk.Feature(lambda t: t.truncated + t.action / 9, -1)}),
    "events": transport.event_reward({"grasped": 0.7, "stayed": -0.5}, otherwise=-0.1),
    "fading": rk.Reward(
        {
            "bonus": rk.Bonus(size, 0.1, decay=0.5),
            "new": rk.Novelty(rk.Constant(), 0.2, decay=0.9, place=size),
            "hurry": rk.Feature(rk.Constant(), -0.05),
        }
    ),
}


@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize("env", ENVS)
def test_both_backends_give_equal_runs(env, reward):
    learner = rk.QLearning(alpha=0.6, gamma=0.9, epsilon_decay=0.9, initial_q=0.1, episodes=40)
    fast = rk.train(ENVS[env], REWARDS[reward], learner, seed=3)
    live = rk.train(hidden(ENVS[env]), REWARDS[reward], learner, seed=3)
    assert (fast.path, live.path) == ("compiled", "live")
    assert_equal(fast, live)


def test_both_backends_reward_each_agent_its_own_and_score_the_chosen_ones():
    copying = rk.Feature(lambda t: t.action == t.actions["agent_0"], 0.1)
    reward = REWARDS["fading"].replace(per_agent={"agent_1": rk.Reward({"copy": copying})})
    fast, live = (
        rk.train(factory, reward, rk.QLearning(episodes=20), agents=["agent_1"])
        for factory in (ENVS["transport"], hidden(ENVS["transport"]))
    )
    assert fast.path == "compiled" and fast.terms["copy"].any() and not fast.terms["bonus"].any()
    assert_equal(fast, live)


@pytest.mark.parametrize("factory", [ENVS["transport"], hidden(ENVS["transport"])])
def test_a_paused_training_run_ends_as_an_unbroken_one(factory):
    learner, reward = rk.QLearning(episodes=30), REWARDS["fading"]
    training = learner.start(Task(factory), reward, 0)
    assert len(training.advance(0.2).returns) == 6
    assert 400 <= training.advance(max_steps=400).steps < 440
    assert_equal(training.advance(), rk.train(factory, reward, learner))


def test_a_later_call_reuses_the_table_only_for_the_same_rules_and_never_the_answers():
    pay, learner = [1.0], rk.QLearning(episodes=5)
    reward = rk.Reward({"pay": rk.Feature(lambda t: pay[0])})
    first = rk.train(ENVS["solo"], reward, learner)
    pay[0] = 2.0
    again = rk.train(ENVS["solo"], reward, learner)
    assert again.policy.views[None] is first.policy.views[None]
    np.testing.assert_array_equal(again.terms["pay"], 2 * again.lengths)
    other = rk.Env("reward_kernels/SoloTransport-v0", {"map": "1.O\n..H", "time_limit": 40})
    assert_equal(rk.train(other, reward, learner), rk.train(hidden(other), reward, learner))


def test_a_stochastic_table_draws_with_the_envs_own_chances():
    env = gym.make("FrozenLake-v1").unwrapped
    moves = np.zeros((16, 16))
    for state, by_action in env.P.items():
        for probability, to, _, ended in (one for many in by_action.values() for one in many):
            moves[state, to] += probability / 4 * (not ended)
    expected_length = np.linalg.solve(np.eye(16) - moves, np.ones(16))[0]
    run = rk.train("FrozenLake-v1", None, rk.QLearning(epsilon_decay=1, episodes=100_000))
    assert run.path == "compiled"
    assert run.lengths.mean() == pytest.approx(expected_length, rel=0.01)


class Sweet(FrozenLakeEnv):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 7.0, *rest


def patched():
    env = lake()
    step = env.step
    env.step = lambda action: (lambda obs, _, *rest: (obs, 7.0, *rest))(*step(action))
    return env


@pytest.mark.parametrize(
    "factory", [Sweet, patched, lambda: gym.wrappers.TransformReward(lake(), lambda _: 7.0)]
)
def test_an_env_that_its_table_would_misrepresent_is_learned_live(factory):
    run = rk.train(factory, None, rk.QLearning(episodes=5))
    assert run.path == "live"
    np.testing.assert_array_equal(run.returns, 7 * run.lengths)


@pytest.mark.parametrize(
    ("factory", "fn", "why"),
    [
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), size, "fickle"),
        (lambda: lake(desc=generate_random_map(8)), size, "a different env each time"),
        (lake, lambda s: s.env.unwrapped.s, "'term' reads the env"),
        (ENVS["solo"], lambda s: s.info.get("event") == "stayed", "how a state was reached"),
        (lambda: transport.env(time_limit=9), size, "turn-based"),
    ],
)
def test_a_run_says_why_it_was_live(factory, fn, why):
    run = rk.train(factory, rk.Reward({"term": rk.Potential(fn)}), rk.QLearning(episodes=2))
    assert run.path == "live"
    assert why in run.why


def fails(t):
    raise KeyError("fuel")


@pytest.mark.parametrize("factory", [ENVS["transport"], hidden(ENVS["transport"])])
@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (fails, "KeyError: 'fuel'"),
        (lambda t: np.nan, "returned nan"),
        (lambda t: t.obs, "an array of shape"),
        (lambda t: None, "returned None"),
    ],
)
def test_a_bad_term_is_named_with_its_agent(factory, fn, cause):
    with pytest.raises(rk.TermError, match=f"'odd' failed for agent 'agent_0'.*{cause}"):
        rk.train(factory, rk.Reward({"odd": rk.Feature(fn)}), rk.QLearning(episodes=2))
