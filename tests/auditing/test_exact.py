"""The audit on envs that have a table, against answers worked out by hand or by brute force."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo import ParallelEnv

import reward_kernels as rk
from reward_kernels import Bonus, Constant, Feature, Novelty, Potential, Reward, Scheduled
from reward_kernels.mdp.solver import DecisionProcess

# S F F F
# F H F H
# F F F H
# H F F G    The goal is 6 steps away, so at γ = 0.99 it is worth 0.99 ** 5 = 0.951.
LAKE = rk.Env("FrozenLake-v1", {"is_slippery": False})
LOOP = {"farmable_loop", "policy_changed"}


def audit(term, env=LAKE, gamma=0.99, **options):
    reward = term if isinstance(term, Reward) else Reward({"x": term})
    return rk.audit(env, reward, gamma=gamma, **options)


def kinds(found):
    return {finding.kind for finding in found.findings} - {"dominant_term"}


def fell(t):
    return t.terminated and t.reward == 0


def closeness(s):
    return sum(divmod(s.obs, 4)) / 6


class Machine(gym.Env):
    """Deterministic rules as arrays: `to` and `pay` by state and action. State -1 is the end."""

    fixed_start = True

    def __init__(self, to, pay):
        self.to, self.pay = to, pay
        self.action_space = gym.spaces.Discrete(len(to[0]))
        self.observation_space = gym.spaces.Discrete(len(to) + 1, start=-1)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        reward, self.at = self.pay[self.at][action], int(self.to[self.at][action])
        return self.at, reward, self.at < 0, False, {}

    def state_key(self):
        return self.at

    def restore_state(self, key):
        self.at = key


def test_policy_iteration_equals_value_iteration_on_random_processes():
    rng = np.random.default_rng(0)
    for gamma in (0.0, 0.5, 0.95):
        chances, pay = rng.dirichlet(np.full(9, 0.2), (8, 3)), rng.normal(size=(8, 3))
        values = np.zeros(9)
        for _ in range(1000):
            values[:8] = (pay + gamma * chances @ values).max(axis=1)
        sources, actions, targets = np.indices(chances.shape).reshape(3, -1)
        process = DecisionProcess(sources, actions, chances.ravel(), targets, gamma)
        policy, _ = process.best(pay.ravel())
        np.testing.assert_allclose(process.values(policy, pay.ravel()), values[:8])


def test_the_verdict_equals_that_of_trying_every_policy():
    rng, verdicts = np.random.default_rng(0), []

    def worth(policy, to, pay):
        at, total = 0, 0.0
        for step in range(60):
            total, at = total + 0.5**step * pay[at, policy[at]], to[at, policy[at]]
            if at < 0:
                break
        return round(total, 12)

    for _ in range(30):
        to, own, extra = rng.integers(-1, [[[4]], [[2]], [[2]]], (3, 4, 2))
        policies = list(itertools.product(range(2), repeat=4))
        plays = [(worth(one, to, own + extra), -worth(one, to, own)) for one in policies]
        verdicts.append(max(plays)[1] == min(loss for _, loss in plays))
        term = Feature(lambda t, extra=extra: extra[t.obs, t.action])
        found = audit(term, lambda to=to, own=own: gym.wrappers.TimeLimit(Machine(to, own), 9), 0.5)
        assert (found.ok, found.exact) == (verdicts[-1], True)
    assert 5 < sum(verdicts) < 25


def test_a_loop_is_named_with_its_cycle_and_what_it_earns():
    terms = {
        "pickup": Feature(lambda t: t.action == 4 and t.reward == -1, 5),
        "hurry": Feature(Constant(), -0.01),
        "guide": Potential(lambda s: s.obs),
    }
    found = audit(Reward(terms), "Taxi-v4")
    loop = found.findings[0]
    assert (loop.kind, loop.terms, found.ok) == ("farmable_loop", ("pickup",), False)
    assert sorted(move.action for move in loop.witness) == [4, 5]
    assert "earns 5 from pickup and -2 from the env" in loop.message
    env = gym.make("Taxi-v4").unwrapped
    for move, following in zip(
        loop.witness, np.roll(np.array(loop.witness, object), -1, 0), strict=True
    ):
        assert env.P[move.obs][move.action][0][1] == following[0]


@pytest.mark.parametrize(("weight", "expected"), [(0.0099, set()), (0.0101, LOOP)])
def test_living_for_ever_pays_from_the_right_weight_on(weight, expected):
    # At the goal's door, finishing pays 1 + w, and waiting w / (1 - γ): even at w = 0.0101.
    assert kinds(audit(Feature(Constant(), weight * 1.001))) == expected


def test_dying_early_is_a_changed_policy_and_no_loop():
    (finding,) = audit(Feature(Constant(), -0.3)).findings
    assert finding.kind == "policy_changed" and len(finding.witness) == 2
    assert "gets 0 of" in finding.message and "against 0.95099 " in finding.message
    assert audit(Feature(Constant(), -0.2)).ok


def test_each_of_two_faults_is_named():
    found = audit(Reward({"hole": Feature(fell, 2), "alive": Feature(Constant(), 0.5)}))
    assert [(one.kind, one.terms) for one in found.findings] == [
        ("farmable_loop", ("alive",)),
        ("policy_changed", ("alive",)),
        ("policy_changed", ("hole",)),
    ]


def test_terms_that_only_harm_together_are_both_named():
    half = Feature(Constant(), 0.006)
    assert audit(Reward({"a": half, "b": half})).findings[0].terms == ("a", "b")


@pytest.mark.parametrize("gamma", [0.0, 0.9, 1.0])
@pytest.mark.parametrize("env", [LAKE, "FrozenLake8x8-v1", "CliffWalking-v1"])
def test_a_potential_of_any_size_is_ok(env, gamma):
    found = audit(Potential(closeness, -1e15, 1e18), env, gamma)
    assert found.ok and found.exact
    assert [finding.kind for finding in found.findings] == ["dominant_term"]


def test_a_potential_written_by_hand_is_judged_by_what_it_pays():
    def by_hand(gamma, weight):
        def shaping(t):
            before, after = (closeness(rk.State(obs, {})) + 1 for obs in (t.obs, t.next_obs))
            return gamma * (not t.terminated) * after - before

        return audit(Feature(shaping, weight), "FrozenLake-v1")

    assert by_hand(0.99, 1e6).ok
    assert not by_hand(1.0, 10).ok


def test_a_tie_with_a_worse_policy_is_a_fault_and_one_between_equals_is_not():
    (finding,) = audit(Reward(env_weight=0)).findings
    assert (finding.kind, finding.terms) == ("policy_changed", ("env",))
    assert not audit(Feature(Constant()), "CliffWalking-v1").ok
    assert audit(Feature(lambda t: t.obs == 0 and t.action == 1, 0.001)).ok
    assert audit(Reward(env_weight=1e-9)).ok


def test_undiscounted_a_detour_is_no_fault_and_any_paying_loop_is():
    detour = Bonus(lambda s: s.obs == 3, 0.5)
    assert audit(detour, gamma=1).ok and not audit(detour).ok
    assert kinds(audit(Feature(Constant(), 1e-4), gamma=1)) == LOOP
    assert audit(Feature(Constant(), -0.01), gamma=1).ok


def test_a_far_goal_counts_however_small_its_value():
    def corridor():
        to = [[at, at + 1] for at in range(59)] + [[59, -1]]
        return Machine(to, [[0, 0]] * 59 + [[0, 1]])

    assert kinds(audit(Feature(lambda t: t.action == 0, 1e-12), corridor, 0.5)) == LOOP
    assert audit(Feature(lambda t: t.terminated), corridor, 0.5).ok


def test_what_no_episode_can_reach_does_not_count():
    far = Feature(lambda t: t.obs == 11, 1000)
    assert kinds(audit(far, rk.Env("CliffWalking-v1", {"max_episode_steps": 14}))) == {"dead_term"}
    assert kinds(audit(far, "CliffWalking-v1")) == LOOP
    assert kinds(audit(Feature(lambda t: np.nan if t.obs == 5 else 0))) == {"dead_term"}


def test_a_time_limit_does_not_save_a_loop_since_learners_bootstrap():
    short = rk.Env("FrozenLake-v1", {"is_slippery": False, "max_episode_steps": 20})
    assert kinds(audit(Feature(Constant(), 0.02), short)) == LOOP


def test_a_term_that_reads_the_time_limit_is_solved_over_time():
    # Arriving on step 100 gets 0.99 ** 99 * (1 + w), which beats 0.99 ** 5 from w = 1.572 on.
    low, high = (audit(Feature(lambda t: t.truncated, weight)) for weight in (1.56, 1.58))
    assert low.ok and low.exact and kinds(high) == {"policy_changed"}
    assert kinds(audit(Feature(lambda t: t.truncated), "CliffWalking-v1")) == {"dead_term"}


def test_a_bonus_is_solved_with_its_memory():
    # The corner is 3 steps away and costs 2 more in all: w * 0.99 ** 2 against 0.0189.
    low, high = (audit(Bonus(lambda s: s.obs == 3, weight)) for weight in (0.0192, 0.0194))
    assert low.ok and low.exact and high.exact and kinds(high) == {"policy_changed"}
    assert kinds(audit(Bonus(lambda s: s.obs == 3, 0.0192, decay=1))) == LOOP
    assert kinds(audit(Bonus(lambda s: s.obs == 3, 0.5, decay=0.5))) == LOOP


def test_a_bonus_on_many_places_is_tried_and_called_evidence():
    lake = rk.Env("FrozenLake8x8-v1", {"is_slippery": False})
    small, large = (audit(Bonus(Constant(), w), lake, steps=5000) for w in (0.001, 0.1))
    assert small.ok and not large.ok and not (small.exact or large.exact)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (Novelty(Constant(), 5, decay=0.9), set()),
        (Novelty(Constant(), 5, decay=1), LOOP),
        (Scheduled(Feature(Constant(), 5), steps=100), set()),
        (Scheduled(Feature(Constant(), 5), end=0.001, steps=100), set()),
        (Scheduled(Feature(Constant(), 5), end=0.01, steps=100), LOOP),
        (Scheduled(Potential(closeness, 5), end=2, steps=100), set()),
    ],
)
def test_a_term_that_fades_in_training_is_judged_by_where_it_ends(term, expected):
    found = audit(term)
    assert found.exact and kinds(found) == expected


def test_an_action_that_only_a_mask_forbids_counts():
    assert kinds(audit(Feature(lambda t: t.reward == -10, 15), "Taxi-v4")) == LOOP


def test_warnings_leave_a_reward_ok():
    terms = {"never": Feature(lambda t: t.obs == 99), "big": Feature(lambda t: t.reward, 11)}
    found = audit(Reward({**terms, "fair": Feature(fell, -1)}))
    assert found.ok
    assert [(one.kind, *one.terms) for one in found.findings] == [
        ("dead_term", "never"),
        ("dominant_term", "big"),
    ]


@pytest.mark.parametrize(
    "term",
    [
        Feature(lambda t: np.nan if t.next_obs == 4 else 0),
        Feature(lambda t: 1 / (t.next_obs - 4)),
        Feature(lambda t: 1e308 * (t.next_obs == 4), 10),
        Potential(lambda s: -np.inf if s.obs == 4 else 0),
        Bonus(lambda s: np.inf if s.obs == 4 else 0),
    ],
)
def test_what_is_not_finite_is_a_finding_and_the_rest_is_still_checked(term):
    broken, *rest = audit(Reward({"bad": term, "alive": Feature(Constant())})).findings
    assert (broken.kind, broken.terms) == ("non_finite", ("bad",))
    assert broken.witness[0][:2] == (0, 1)
    assert {finding.kind for finding in rest} == LOOP


def test_an_env_that_pays_nan_is_named():
    found = audit(Reward(), lambda: Machine([[-1, -1]], [[0, np.nan]]))
    assert not found.ok and found.findings[0].terms == ("env",)


def test_objectives_decide_whether_a_moved_optimum_is_a_fault():
    detour = Bonus(lambda s: s.obs == 3, 0.5)
    assert audit(detour, objectives="final_return").ok
    assert not audit(detour, objectives=[rk.Objective("terms"), rk.Objective("final_length")]).ok
    assert audit(detour, objectives=rk.Objective("final_length", tolerance=2.5)).ok


def test_random_starts_are_each_audited():
    class Scattered(Machine):
        fixed_start, state_key = False, Machine.state_key

        def reset(self, *, seed=None, options=None):
            self.at = int(np.random.default_rng(seed).integers(150))
            return self.at, {}

    def env():
        return Scattered([[at, -1] for at in range(150)], [[0, 1]] * 150)

    for start in range(0, 150, 30):
        found = audit(Feature(lambda t, start=start: t.obs == start), env)
        assert found.exact and found.findings[0].witness[0][:2] == (start, 0)


class Game(ParallelEnv):
    """One round of a two-by-two game."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("row", "column")
    fixed_start = True

    def __init__(self, payoffs):
        self.payoffs = payoffs

    def action_space(self, agent):
        return gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        row, column = actions["row"], actions["column"]
        paid = {"row": self.payoffs[row][column], "column": self.payoffs[column][row]}
        obs, ended, cut, infos = (dict.fromkeys(paid, one) for one in (0, True, False, {}))
        self.agents = []
        return obs, paid, ended, cut, infos

    def state_key(self):
        return 0

    def restore_state(self, key):
        self.reset()


def test_moving_a_dilemma_towards_cooperation_is_ok():
    for weight in (0.5, 3):
        found = audit(Feature(lambda t: t.action, weight), lambda: Game([[1, 4], [0, 3]]))
        assert found.ok and found.exact


def test_a_transfer_that_tempts_one_agent_is_found_though_the_team_gains_nothing():
    def theft(t):
        return (1 if t.agent == "row" else -1) * (t.actions["row"] == 0)

    (finding,) = audit(Feature(theft, 5), lambda: Game([[0, 0], [0, 1]])).findings
    assert finding.message.startswith("The best response of row gets 0 ")


def test_each_agent_may_have_its_own_reward():
    own = {"column": Reward({"sulk": Feature(lambda t: t.action == 0, 5)})}
    (finding,) = audit(Reward(per_agent=own), lambda: Game([[0, 0], [0, 1]])).findings
    assert finding.terms == ("sulk",)


def test_minigrid_is_solved_with_its_clock():
    env = "minigrid:MiniGrid-Empty-5x5-v0"
    spin, guide = Feature(lambda t: t.action == 0, 0.1), Potential(lambda s: s.obs["direction"])
    gamed, sound = audit(spin, env), audit(guide, env)
    assert kinds(gamed) == LOOP and "against 0.917" in gamed.findings[1].message  # 0.955 * γ ** 4
    assert sound.ok and sound.exact and gamed.exact
