"""A term that a table or a batch would misrepresent gives the live env's run."""

import functools
import itertools
import random
import types
from collections import Counter, deque

import gymnasium as gym
import numba
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.envs import transport
from reward_kernels.kernels import Linear, Position
from reward_kernels.rewards.term import Payer, Term
from tests.learners.tabular.test_arrays import ladder
from tests.learners.tabular.test_backends import assert_equal, hidden, lake
from tests.learners.tabular.test_declared import Corridor, limited, variant

LEARNER = rk.QLearning(episodes=6)
CALLS = 0


def solo():
    return transport.gym_env(time_limit=20)


def a_global():
    global CALLS
    CALLS = 0

    def helper():
        global CALLS
        CALLS += 1
        return CALLS

    return lambda t: helper() > 50


def a_closure():
    steps = 0

    def clock(t):
        nonlocal steps
        steps = 0 if t.terminated else steps + 1
        return steps

    return clock


def a_class_attribute():
    class Counting:
        calls = 0

        def count(self, t):
            Counting.calls += 1
            return self.calls

    return Counting().count


def a_slot():
    class Last:
        __slots__ = ("action",)

        def __call__(self, t):
            same, self.action = getattr(self, "action", None) == t.action, t.action
            return same

    return Last()


def an_array():
    visits = np.zeros((9, 2))[:, 0]
    return lambda t: np.add.at(visits, t.action, 1) or visits[t.action] ** -0.5


def a_generator(draw):
    return lambda t: draw() < 0.2


def numpys_global_generator():
    np.random.seed(0)
    return lambda t: np.random.random()


def a_partial():
    def count(counts, t):
        counts[t.action] += 1
        return counts[t.action]

    return functools.partial(count, Counter())


def a_namespace():
    held = types.SimpleNamespace(recent=deque(maxlen=3))
    return lambda t: held.recent.append(t.action) or sum(held.recent)


def a_batched_counter():
    calls = []
    return rk.batched(lambda t: calls.append(0) or len(calls))


IMPURE = [
    a_global,
    a_closure,
    a_class_attribute,
    a_slot,
    an_array,
    a_partial,
    a_namespace,
    a_batched_counter,
    numpys_global_generator,
    lambda: a_generator(np.random.default_rng(0).random),
    lambda: a_generator(random.Random(0).random),
    lambda: lambda t, count=itertools.count(): next(count),  # noqa: B008
]


@pytest.mark.parametrize("build", IMPURE)
@pytest.mark.parametrize("env", [lake, ladder])
def test_memory_and_noise_give_the_live_run_from_an_undisturbed_start(env, build):
    run, live = (
        rk.train(factory, rk.Reward({"odd": rk.Feature(build(), 0.1)}), LEARNER)
        for factory in (env, hidden(env))
    )
    assert run.path == "live" and "memory" in run.why
    assert_equal(run, live)


@pytest.mark.parametrize(
    "term",
    [
        rk.Potential,
        lambda fn: rk.Bonus(rk.Constant(), place=fn),
        lambda fn: rk.Potential(Linear(Position(lambda s: [fn(s)], high=16), anchor=[16])),
    ],
)
def test_memory_is_noticed_in_every_part_of_a_term(term):
    def reward():
        seen = set()
        return rk.Reward({"seen": term(lambda s: seen.add(s.obs) or len(seen))})

    assert_equal(rk.train(lake, reward(), LEARNER), rk.train(hidden(lake), reward(), LEARNER))


@pytest.mark.parametrize("env", [lake, ladder])
def test_noise_from_a_new_generator_is_noticed(env):
    reward = rk.Reward({"noise": rk.Feature(lambda t: np.random.default_rng().random())})
    assert rk.train(env, reward, LEARNER).path == "live"


def test_memory_that_cannot_be_restored_is_an_error():
    count = memoryview(bytearray(8)).cast("q")

    def hidden_counter(t):
        count[0] += 1
        return count[0]

    with pytest.raises(rk.TermError, match="two values for the same step"):
        rk.train(lake, rk.Reward({"count": rk.Feature(hidden_counter)}), LEARNER)


def test_a_function_that_reads_constants_and_caches_stays_compiled():
    class Distances:
        def __init__(self):
            self.env, self.scale = lake(), {"by": np.array([2.0])}

        @functools.cached_property
        def columns(self):
            return self.env.unwrapped.ncol

        def __call__(self, s):
            return row_of(s.obs, self.columns) * self.scale["by"][0]

    row_of = functools.cache(lambda cell, columns: cell // columns)
    assert rk.train(lake, rk.Reward({"row": rk.Potential(Distances())}), LEARNER).path == "compiled"


def test_what_a_library_keeps_for_itself_is_not_memory():
    halved = numba.njit(lambda cell: cell / 2)
    reward = rk.Reward({"half": rk.Potential(lambda s: halved(s.obs))})
    assert rk.train(lake, reward, LEARNER).path == "compiled"


def test_a_function_that_reads_what_the_env_writes_is_computed_live():
    shared = {}

    def step(self, action):
        shared["action"] = action
        return Corridor.step(self, action)

    def building():
        shared["env"] = lake()
        return shared["env"]

    terms = {"read": rk.Feature(lambda t: shared["action"]), "true": rk.Feature(lambda t: t.action)}
    run = rk.train(limited(variant(Corridor, step=step)), rk.Reward(terms), LEARNER)
    assert run.terms["read"].tolist() == run.terms["true"].tolist()
    shared.clear()
    wrong = rk.Feature(lambda t: shared["env"].unwrapped.s != t.next_obs)
    assert not rk.train(building, rk.Reward({"wrong": wrong}), LEARNER).terms["wrong"].any()


def moves_the_observation(t):
    t.next_obs[:1] += 1
    return 0.0


def marks_the_info(t):
    t.info["mark"] = 1.0
    return 0.0


def doubles_the_reward(t):
    t.reward *= 2
    return 0.0


@pytest.mark.parametrize("edit", [moves_the_observation, marks_the_info, doubles_the_reward])
def test_an_edit_is_computed_live_and_leaves_the_table_as_it_was(edit):
    pure = {"read": rk.Feature(lambda t: t.next_obs[0] + t.reward + t.info.get("mark", 0))}
    before = rk.train(solo, rk.Reward(pure), LEARNER)
    reward = rk.Reward({"edit": rk.Feature(edit), **pure})
    run = rk.train(solo, reward, LEARNER)
    assert "modifies its argument" in run.why
    assert_equal(run, rk.train(hidden(solo), reward, LEARNER))
    assert_equal(rk.train(solo, rk.Reward(pure), LEARNER), before)


def test_edits_on_a_population_give_the_live_run():
    @rk.batched
    def careless(t):
        reward = t.reward
        reward -= 1
        return reward

    for fn, path in (careless, "arrays"), (marks_the_info, "live"):
        reward = rk.Reward({"edit": rk.Feature(fn), "read": rk.Feature(rk.Info("mark", 0))})
        run = rk.train(ladder, reward, LEARNER)
        assert run.path == path
        np.testing.assert_allclose(run.returns, rk.train(hidden(ladder), reward, LEARNER).returns)


def test_a_batched_function_that_mixes_rows_is_an_error():
    centred = rk.batched(lambda t: t.action - np.mean(t.action))
    with pytest.raises(rk.TermError, match="must not depend on the other rows"):
        rk.train(ladder, rk.Reward({"centred": rk.Feature(centred)}), LEARNER)


class FirstStepPayer(Payer):
    def begin(self, state):
        self.due = 1.0

    def pay(self, transition, reached, terminated):
        due, self.due = self.due, 0.0
        return due


class FirstStep(rk.Feature):
    payer = FirstStepPayer


class FirstArrival(rk.Bonus):
    payer = FirstStepPayer


class Squared(rk.Potential):
    def formula(self, inputs):
        return super().formula(inputs) ** 2


class Doubled(Linear):
    def __call__(self, step):
        return 2 * super().__call__(step)


class Centred(Term):
    def formula(self, inputs):
        action = inputs.read(lambda t: t.action)
        return action - np.mean(action)


class Branching(Term):
    def formula(self, inputs):
        return 2.0 if inputs.read(lambda t: t.action) else 0.0


class Shrinking(rk.Bonus):
    def formula(self, inputs):
        return super().formula(inputs) ** 2


class Careful(Term):
    def formula(self, inputs):
        return inputs.read(lambda t: t.action)


@pytest.mark.parametrize("env", [lake, ladder])
@pytest.mark.parametrize(
    "term",
    [
        FirstStep(rk.Constant()),
        FirstArrival(rk.Constant()),
        rk.Potential(1 + Doubled(Position(lambda s: [np.sum(s.obs)], high=16), anchor=[16])),
        Centred(),
        Branching(),
    ],
)
def test_a_batch_formula_that_is_not_the_terms_own_is_not_used(env, term):
    reward = rk.Reward({"own": term})
    assert_equal(rk.train(env, reward, LEARNER), rk.train(hidden(env), reward, LEARNER))


@pytest.mark.parametrize(
    ("term", "env", "path"),
    [
        (Careful(), lake, "compiled"),
        (Careful(), ladder, "arrays"),
        (Squared(rk.Constant(), 3), lake, "compiled"),
        (Squared(rk.Constant(), 3), ladder, "arrays"),
        (Shrinking(rk.Constant(), decay=0.5), lake, "live"),
        (Shrinking(rk.Constant(), decay=0.5), ladder, "arrays"),
    ],
)
def test_a_users_formula_runs_on_the_fastest_backend_that_is_exact(term, env, path):
    reward = rk.Reward({"own": term})
    run = rk.train(env, reward, LEARNER)
    assert run.path == path
    live = rk.train(hidden(env), reward, LEARNER)
    np.testing.assert_allclose(run.terms["own"], live.terms["own"])


@pytest.mark.parametrize("term", [rk.Feature(a_slot(), 0.5), FirstStep(rk.Constant())])
def test_the_audit_does_not_call_such_a_term_exact(term):
    env = functools.partial(gym.make, "FrozenLake-v1", is_slippery=False)
    assert not rk.audit(env, rk.Reward({"odd": term}), gamma=0.99, steps=500).exact


@pytest.mark.parametrize("cache", [functools.cache, functools.lru_cache(4)])
@pytest.mark.parametrize("kind", [list, dict])
def test_memory_in_a_container_that_a_cache_hands_out_is_noticed_and_undone(cache, kind):
    calls = cache(lambda: kind())

    def among_the_first(t):
        calls().append(0) if kind is list else calls().setdefault(len(calls()))
        return len(calls()) <= 1000

    learner = rk.QLearning(epsilon=1, epsilon_decay=1, episodes=300)
    run = rk.train(lake, rk.Reward({"early": rk.Feature(among_the_first)}), learner)
    assert (run.path, run.terms["early"].sum()) == ("live", 1000)
