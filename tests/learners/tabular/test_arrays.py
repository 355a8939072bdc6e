"""The array path against the live one, on traffic and on a population that has no roads."""

import logging
import pickle
from collections import Counter
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper

import reward_kernels as rk
from reward_kernels import kernels
from reward_kernels.envs import traffic
from reward_kernels.envs.population import Population, PopulationEnv, Step
from reward_kernels.rewards.term import Payer, Term


class Ladder(Population):
    """Climbers rest, climb or (from the ground) leap, may slip, and share the food on a rung."""

    size, choices, time_limit = 12, (3, 2, 2, 0), 6
    metadata = {"metrics": ["company", "wind"]}  # noqa: RUF012

    def __init__(self, shared_rows):
        self.shared_rows = shared_rows

    def names(self):
        return [f"{'old' if i % 3 else 'young'}_{i}" for i in range(self.size)]

    def observe(self, states):
        return np.column_stack([states, 3 - states])

    def observation_space(self):
        return spaces.MultiDiscrete([4, 4])

    def reset(self, seed=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.rungs = self.rng.integers(2, size=self.size)
        return self.rungs.copy(), {"company": np.bincount(self.rungs)[self.rungs], "wind": 0.0}

    def step(self, agents, actions):
        self.time += 1
        self.rungs[agents] += actions * (self.rng.random(len(agents)) < 0.8)
        rungs, rows = self.rungs[agents], None
        if self.shared_rows:
            rungs, rows = np.unique(rungs, return_inverse=True)
        company = np.bincount(self.rungs)[rungs]
        info = {"company": company, "wind": self.rng.random()}
        return Step(rungs, rungs / company - 1, rungs == 3, self.time == 6, info, rows)


def ladder(shared_rows=True):
    return PopulationEnv(Ladder(shared_rows))


def lonely(t):
    return 1 if t.info["company"] < 4 and not t.terminated else 0


def effortful(t):
    return t.action * t.obs[1] + t.reward * t.next_obs[0] + t.truncated


def by_name(step):
    return len(step.agent) + step.info["action_mask"].sum()


def everyone_climbs(t):
    return sum(t.actions.values()) / len(t.actions) + t.actions["old_1"]


def height(s):
    return 1 / int(s.obs[1]) + s.info["company"] + s.info["wind"]


def rung(s):
    return s.obs[:1]


@rk.batched
def crowded(t):
    return np.where(t.info["company"] > 3, t.action, -t.reward) + (t.agent == "old_4")


HILL = kernels.SquaredExponential(kernels.Position(rung, low=[0], high=[3]), anchor=[3])
REWARDS = {
    "none": None,
    "plain": rk.Reward({"a": rk.Feature(lonely, -0.3)}, env_weight=0.5),
    "own action": rk.Reward({"a": rk.Feature(effortful, 0.1)}),
    "agent": rk.Reward({"a": rk.Feature(by_name, 0.1), "b": rk.Potential(by_name)}),
    "joint": rk.Reward({"a": rk.Feature(everyone_climbs), "b": rk.Feature(kernels.JointLinear())}),
    "batched": rk.Reward(
        {
            "a": rk.Feature(crowded),
            "b": rk.Feature(rk.batched(partial(everyone_climbs))),
            "c": rk.Feature(rk.Constant(), -0.1),
        }
    ),
    "potential": rk.Reward({"a": rk.Potential(height, 0.5, offset=1), "b": rk.Potential(HILL)}),
    "fading": rk.Reward({"a": rk.Bonus(HILL, decay=0.5), "b": rk.Novelty(rk.Constant(), 1, 0.9)}),
    "first": rk.Reward(
        {"a": rk.FirstActive([rk.Feature(lonely), rk.Feature(crowded)], -1, rk.Info("wind"))}
    ),
    "groups": rk.Reward(
        {"a": rk.Feature(lonely)},
        per_agent={"young_*": rk.Reward({"b": rk.Potential(height), "a": rk.Bonus(HILL)}, 2.0)},
    ),
}
LEARNER = rk.QLearning(alpha=0.4, gamma=0.9, epsilon_decay=0.9, initial_q=0.25, episodes=30)


def assert_same_on_both_backends(factory, reward, learner=LEARNER, agents=None):
    arrays = rk.train(factory, reward, learner, seed=3, agents=agents)
    live = rk.train(lambda: BaseParallelWrapper(factory()), reward, learner, seed=3, agents=agents)
    assert (arrays.path, live.path) == ("arrays", "live")
    assert "BaseParallelWrapper" in live.why
    for name in ("lengths", "terminated", "ends", "steps", "step_budget", "progress"):
        np.testing.assert_array_equal(getattr(arrays, name), getattr(live, name), name)
    close = partial(np.testing.assert_allclose, rtol=1e-11, atol=1e-11)
    close([arrays.returns, arrays.incentive], [live.returns, live.incentive])
    for ours, theirs in ((arrays.terms, live.terms), (arrays.metrics, live.metrics)):
        assert list(ours) == list(theirs)
        close(list(ours.values()), list(theirs.values()))
    observations, infos = factory().reset(seed=0)
    policy = pickle.loads(pickle.dumps(arrays.policy))
    for agent, obs in observations.items():
        assert policy(obs, infos[agent], agent) == live.policy(obs, infos[agent], agent)


@pytest.mark.parametrize("shared_rows", [True, False])
@pytest.mark.parametrize("name", REWARDS)
def test_a_whole_training_run_equals_the_live_one(name, shared_rows):
    assert_same_on_both_backends(partial(ladder, shared_rows), REWARDS[name])


@pytest.mark.parametrize("name", ["plain", "groups"])
def test_scored_agents_and_the_learners_own_cut(name):
    learner = LEARNER.replace(max_length=3)
    assert_same_on_both_backends(ladder, REWARDS[name], learner, agents=["old_1", "young_3"])


SITUATIONS = {
    "arrives": rk.Feature(traffic.ReachesDestination(), -0.23),
    "returns": rk.Feature(traffic.ReturnsToOrigin(), -0.57),
    "repeats": rk.Feature(traffic.RepeatsLink(timed=True), -0.1),
}
FIGURES = [traffic.Distance(), traffic.FreeFlowTime(), traffic.Flow(), traffic.TravelTime()]


@pytest.mark.parametrize(
    ("mode", "reward"),
    [
        ("route", traffic.expert_reward()),
        ("route", traffic.difference_reward()),
        ("route", rk.Reward({repr(f): rk.Feature(f, -0.1) for f in FIGURES}, 0.0)),
        (
            "route",
            rk.Reward({"a": rk.Potential(lambda s: s.obs), "b": rk.Feature(lambda t: t.action)}),
        ),
        ("edge", traffic.difference_reward()),
        ("edge", rk.Reward({"a": rk.FirstActive(SITUATIONS, -0.3, traffic.MarginalCost())}, 0.0)),
        ("edge", rk.Reward({"a": rk.Potential(lambda s: s.obs), "b": rk.Feature(lambda t: t.obs)})),
    ],
)
def test_traffic_equals_its_pettingzoo_view(mode, reward):
    factory = partial(traffic.parallel_env, "ND", mode=mode, trips_per_learner=100, max_hops=15)
    learner = LEARNER.replace(episodes=150 if mode == "route" else 25, epsilon_decay=0.95)
    assert_same_on_both_backends(factory, reward, learner)


@pytest.mark.parametrize("alpha", [0.3, 1.0])
def test_blocks_of_agents_in_one_state_and_in_several(alpha):
    links = [traffic.Link(0, head, time, 0.1) for head in (1, 2) for time in range(head + 2)]
    network = traffic.Network(links, [traffic.Demand(0, 1, 70), traffic.Demand(0, 2, 131)])
    learner = LEARNER.replace(alpha=alpha, episodes=60)
    assert_same_on_both_backends(partial(traffic.parallel_env, network), None, learner)


def test_a_plain_function_is_called_once_a_route_and_not_once_a_driver(caplog):
    # A counter would be memory, and send the run to the live env.
    log = logging.getLogger(__name__)

    def slow(t):
        log.warning("slow")
        return t.info["flow"] * t.action

    def cooperators(t):
        log.warning("joint")
        return len(t.actions)

    reward = rk.Reward({"a": rk.Feature(slow), "b": rk.Feature(cooperators)})
    rk.train(traffic.parallel_env, reward, rk.QLearning(episodes=1))
    checks = 8
    assert Counter(caplog.messages) == {"slow": 4 * 10 + checks, "joint": 1 + checks}


def test_a_paused_training_run_ends_the_same():
    from reward_kernels.interaction.task import Task

    training = LEARNER.start(Task(ladder), REWARDS["fading"], 5)
    early = training.advance(0.2)
    policy = early.policy.actions.copy()
    assert len(early.returns) == 6
    assert 60 <= training.advance(max_steps=60).steps < 66
    whole = rk.train(ladder, REWARDS["fading"], LEARNER, seed=5)
    assert training.advance().returns.tolist() == whole.returns.tolist()
    assert (early.policy.actions == policy).all()


class _OnePayer(Payer):
    def pay(self, transition, reached, terminated):
        return 1.0


class Unbatched(Term):
    payer = _OnePayer


@pytest.mark.parametrize(
    ("term", "why"),
    [
        (rk.Feature(lambda t: t.env.population.time), "the term 'a' reads the env"),
        (rk.Potential(rk.batched(lambda s: len(s.env.agents))), "the term 'a' reads the env"),
        (Unbatched(), "the term 'a' is computed one step at a time"),
    ],
)
def test_what_arrays_cannot_compute_runs_live(term, why):
    run = rk.train(ladder, rk.Reward({"a": term}), LEARNER.replace(episodes=2))
    assert (run.path, run.why, len(run.returns)) == ("live", why, 2)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda t: 1 / (t.agent != "old_5"), "agent 'old_5': ZeroDivisionError"),
        (lambda t: np.nan if t.agent == "old_5" else 0, "agent 'old_5': .*nan"),
        (lambda t: None if t.agent == "old_5" else 0, "agent 'old_5': .*returned None"),
        (lambda t: "1", "returned 1"),
        (lambda t: t.next_obs, "shape"),
        (rk.batched(lambda t: np.ones(99)), r"shape \(99,\)"),
        (rk.Info("compny"), "Did you mean 'company'"),
        (traffic.RepeatsLink(), "mode='edge'"),
    ],
)
def test_a_failing_term_is_named(fn, message):
    with pytest.raises(rk.TermError, match=f"Term 'a' failed.*{message}"):
        rk.train(ladder, rk.Reward({"a": rk.Feature(fn)}), LEARNER)


@pytest.mark.parametrize(
    ("start", "step", "message"),
    [
        ([0, 2], None, "reset gave a state"),
        ([0, 1], None, "reset gave a state"),
        ([0], None, "reset's states has the shape"),
        ([0, 0], Step([0, -1], 0.0, True), "step gave a state"),
        ([0, 0], Step([0, 1], 0.0), "has no actions"),
        ([0, 0], Step([0], 0.0), "2 agents gave rows for 1"),
        ([0, 0], Step([0], 0.0, rows=[0, 1]), "rows"),
        ([0, 0], Step([0], 0.0, rows=[0, -1]), "rows"),
        ([0, 0], Step([0] * 3, 0.0, rows=[0, 1]), "rows"),
        ([0, 0], Step([0, 0], np.inf), "finite"),
    ],
)
@pytest.mark.parametrize("reward", [None, rk.Reward({"a": rk.Potential(rk.Constant())})])
def test_a_faulty_population_is_refused(start, step, message, reward):
    class Faulty(Population):
        size, choices = 2, (2, 0)

        def reset(self, seed=None):
            return start, {}

        def step(self, agents, actions):
            return step

    with pytest.raises(rk.InputError, match=message):
        rk.train(lambda: PopulationEnv(Faulty()), reward, LEARNER)
