"""Time limits, patches, masks and rewards: a table holds what the env really does."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import reward_kernels as rk
from reward_kernels.envs import transport
from reward_kernels.envs.masks import MaskMethod, mask_of
from reward_kernels.envs.population import PopulationEnv, Step
from reward_kernels.envs.transport import environment
from reward_kernels.interaction.task import Task
from tests.learners.tabular.test_backends import assert_equal, hidden, lake
from tests.learners.tabular.test_declared import Corridor, Meeting, limited, variant
from tests.learners.tabular.test_metrics import Queue

LEARNER = rk.QLearning(episodes=20)


@pytest.mark.parametrize("name", ["time_limit", "max_steps", "max_cycles"])
@pytest.mark.parametrize("wrap", [lambda factory: factory, hidden])
def test_an_attribute_that_is_no_limit_changes_nothing(name, wrap):
    factory = wrap(limited(variant(Corridor, **{name: 5})))
    assert Task(factory).time_limit == 40
    assert_equal(rk.train(factory, None, LEARNER), rk.train(limited(), None, LEARNER))


def test_a_false_limit_that_random_play_never_reaches_cuts_nothing():
    def step(self, action):
        self.at += 1
        return 0, 1.0, action == 0 or self.at == 50, False, {}

    factory = variant(Corridor, step=step, time_limit=30)
    run = rk.train(factory, None, rk.QLearning(epsilon_decay=0.9, alpha=0.5, episodes=150))
    assert run.lengths[-1] == 49 and len(run.lengths) == 150


@pytest.mark.parametrize(("claim", "limit"), [(12, 12), (11, 12), (4, None)])
def test_a_limit_is_found_by_play(claim, limit):
    class Clock(gym.Wrapper):
        max_steps = claim

        def reset(self, *, seed=None, options=None):
            self.steps = 0
            return self.env.reset(seed=seed)

        def step(self, action):
            self.steps += 1
            return 0, 0.0, False, self.steps == 12, {}

    assert Task(lambda: Clock(Corridor())).time_limit == limit


def test_a_population_is_not_cut_at_a_limit_that_it_does_not_keep():
    slow = type("Slow", (Queue,), {"time_limit": 2})
    assert rk.train(lambda: PopulationEnv(slow()), None, LEARNER).lengths.tolist() == [3] * 20


@pytest.mark.parametrize("kind", [FrozenLakeEnv, gym.wrappers.TimeLimit])
def test_a_patched_class_is_learned_as_it_is_now(monkeypatch, kind):
    step = kind.step
    monkeypatch.setattr(kind, "step", lambda *args: (lambda o, _, *r: (o, 7.0, *r))(*step(*args)))
    run = rk.train(lake, None, LEARNER)
    np.testing.assert_array_equal(run.returns, 7 * run.lengths)


def test_a_table_from_an_earlier_call_is_not_used_after_a_patch(monkeypatch):
    def factory():
        return transport.gym_env(map="1.O\n..H", time_limit=200)

    before = rk.train(factory, None, LEARNER)
    monkeypatch.setitem(environment._EXPERT, "home", 5.0)
    after = rk.train(factory, None, LEARNER)
    assert before.returns.max() < 5 <= after.returns.max()
    assert_equal(after, rk.train(hidden(factory), None, LEARNER))


def test_a_table_from_an_earlier_call_is_not_used_for_other_attributes():
    def step(self, action):
        return (self.at, self.prize, True, False, {})

    kind = variant(Corridor, step=step, rules_key=lambda env: "the same")

    def rewarding(prize):
        env = kind()
        env.prize = prize
        return env

    returns = [rk.train(lambda p=p: rewarding(p), None, LEARNER).returns[0] for p in (1.0, 2.0)]
    assert returns == [1, 2]


def towards_the_goal(env):
    return np.array([env.has_key, not env.has_key])


Masked = variant(Corridor, action_masks=towards_the_goal)


class Masker(gym.Wrapper):
    def action_masks(self):
        return towards_the_goal(self.unwrapped)


@pytest.mark.parametrize(
    ("factory", "path"),
    [(limited(Masked), "compiled"), (hidden(Masked), "live"), (lambda: Masker(Corridor()), "live")],
)
def test_an_action_masks_method_is_obeyed(factory, path):
    run = rk.train(factory, None, LEARNER)
    assert (run.path, run.lengths.tolist()) == (path, [9] * 20)


@pytest.mark.parametrize(
    "method",
    [lambda env: {"a": [1, 0], "b": [0, 1]}, lambda env, agent: [agent == "a", agent == "b"]],
)
@pytest.mark.parametrize("wrap", [lambda factory: factory, hidden])
def test_each_agent_has_its_own_mask(method, wrap):
    wrong = rk.Reward({"wrong": rk.Feature(lambda t: t.action != (t.agent == "b"))})
    run = rk.train(wrap(variant(Meeting, action_masks=method)), wrong, LEARNER)
    assert not run.terms["wrong"].any()


def test_a_method_narrows_the_mask_in_the_info_for_training_and_for_the_policy():
    class Northbound(gym.Wrapper):
        def action_masks(self):
            return np.arange(6) != 0

    south = rk.Reward({"south": rk.Feature(lambda t: t.action == 0)})
    illegal = south.replace(terms={**south.terms, "bad": rk.Feature(lambda t: t.reward == -10)})
    run = rk.train(lambda: Northbound(gym.make("Taxi-v4")), illegal, rk.QLearning(episodes=3))
    assert not run.terms["south"].any() and not run.terms["bad"].any()
    taxi = gym.make("Taxi-v4").unwrapped
    met = [obs for obs, _ in run.policy.views[None].rows]
    assert all(run.policy(obs, {"action_mask": taxi.action_mask(obs)}) for obs in met)


def test_the_masks_of_an_actions_parts_are_joined_end_to_end():
    env = variant(Corridor, action_masks=lambda env: [True, False, False, True, True])()
    env.action_space = gym.spaces.MultiDiscrete([2, 3])
    assert list(mask_of(0, {}, MaskMethod.of([env]))) == [0, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(("amount", "weight"), [(np.nan, 0), (-np.inf, 1)])
def test_a_reward_that_is_not_finite_is_blamed_on_the_env(amount, weight):
    table = variant(Corridor, step=lambda env, action: (0, amount, True, False, {}))
    crowd = type("Crowd", (Queue,), {"step": lambda self, who, _: Step(0 * who, amount, True)})
    for factory in table, lambda: PopulationEnv(crowd()):
        with pytest.raises(rk.InputError, match="environment returned a NaN or infinite reward"):
            rk.train(factory, rk.Reward(env_weight=weight), LEARNER)
