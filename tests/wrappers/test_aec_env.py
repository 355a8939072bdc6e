from collections import Counter

import numpy as np
import pytest
from pettingzoo.classic.tictactoe.tictactoe import raw_env as raw_tictactoe
from pettingzoo.test import api_test, seed_test
from pettingzoo.utils import (
    BaseWrapper,
    TerminateIllegalWrapper,
    aec_to_parallel,
    parallel_to_aec,
)

import reward_kernels as rk
from reward_kernels.wrappers import FeatureReward
from reward_kernels.wrappers.computer import RewardComputer
from tests.wrappers.interfaces import ALL, spread, spread_in_turns, tictactoe
from tests.wrappers.playing import (
    FEATURE,
    GAMMA,
    POTENTIAL,
    REWARD,
    assert_shaped_correctly,
    choose,
    play,
)
from tests.wrappers.stubs import Echo, Relay

GAMES = [
    "aec",
    "tictactoe",
    "connect four",
    "rock paper scissors",
    "simple_spread in turns",
    "generated agents in turns",
    "zombies in turns",
]


def turns(env, actions):
    """Each turn's agent and reward, and each agent's sum of `rewards`."""
    env.reset(seed=0)
    seen, sums, actions = [], Counter(), iter(actions)
    for agent in env.agent_iter():
        _, reward, terminated, truncated, info = env.last()
        assert sum(info["reward_terms"].values()) == pytest.approx(reward)
        seen.append((agent, pytest.approx(reward)))
        env.step(None if terminated or truncated else next(actions))
        sums.update(env.rewards)
    return seen, sums


def test_a_transition_runs_from_a_turn_to_the_next():
    reward = rk.Reward({"clock": rk.Potential(lambda s: s.obs + 1)})
    seen, sums = turns(rk.shape(Relay("aabab"), reward, gamma=0.5), [1] * 5)
    assert seen == [
        ("a", 0),
        ("a", 1 + 0.5 * 2 - 1),
        ("b", 0.2),
        ("a", 1.1 + 0.5 * 4 - 2),
        ("b", 1.1 + 0.5 * 5 - 3),
        ("b", 1 - 5),
        ("a", 1.1 - 4),
    ]
    assert sums == pytest.approx({"a": -0.8, "b": -3.2})


def test_at_a_time_limit_phi_is_that_of_what_the_agent_is_shown():
    class Private(Relay):
        def observe(self, agent):
            return self.t if agent == self.agent_selection else 0

    reward = rk.Reward({"clock": rk.Potential(lambda s: s.obs)}, env_weight=0)
    seen, _ = turns(rk.shape(Private("ab", terminated=False), reward, gamma=1), [0, 0])
    assert seen[-2:] == [("b", 2 - 1), ("a", 2 - 0)]


def test_noisy_observations_are_drawn_once_and_rewarded_as_the_agent_sees_them():
    class Noisy(Relay):
        def __init__(self):
            super().__init__(terminated=False)
            self.noise = np.random.default_rng(0)

        def observe(self, agent):
            return self.noise.random(2)

    assert_shaped_correctly(play(rk.shape(Noisy(), REWARD, gamma=GAMMA)), play(Noisy()))


def test_an_agent_that_never_moves_gets_only_the_envs_reward():
    seen, _ = turns(rk.shape(Relay("aa"), REWARD, gamma=GAMMA), [1, 1])
    assert seen[-1] == ("b", 0.1)


def test_the_last_move_shows_everyones_reward():
    env = FeatureReward(tictactoe(), rk.Constant(), weight=0.25)
    env.reset()
    for move in (0, 3, 1, 4, 2):
        env.step(move)
    assert env.rewards == {"player_1": 1.25, "player_2": -0.75}
    assert env.unwrapped.rewards == {"player_1": 1, "player_2": -1}


@pytest.mark.parametrize("name", [*GAMES, "visitors in turns"])
def test_summing_rewards_equals_summing_last_under_another_wrapper(name):
    env, rng = BaseWrapper(rk.shape(ALL[name](), REWARD, gamma=GAMMA)), np.random.default_rng(0)
    env.reset(seed=0)
    accrued = Counter()
    for agent in env.agent_iter(200):
        obs, reward, terminated, truncated, info = env.last()
        assert reward == accrued.pop(agent, 0) == pytest.approx(sum(info["reward_terms"].values()))
        env.step(None if terminated or truncated else choose(env.action_space(agent), rng, obs))
        accrued.update(env.rewards)


@pytest.mark.parametrize("inside", [True, False])
def test_an_illegal_move_ends_every_potential(inside):
    reward = rk.Reward({"c": rk.Potential(rk.Constant(), weight=5)})
    if inside:
        env = rk.shape(TerminateIllegalWrapper(raw_tictactoe(), -1), reward, gamma=1)
    else:
        env = TerminateIllegalWrapper(rk.shape(raw_tictactoe(), reward, gamma=1), -1)
    seen, sums = turns(env, [0, 1, 1])
    assert seen[-2:] == [("player_1", -6), ("player_2", -5)]
    assert sums == {"player_1": -6, "player_2": -5}


@pytest.mark.parametrize("name", ["simple_spread in turns", "zombies in turns"])
def test_conversion_to_parallel_keeps_each_reward_on_its_step(name):
    env = rk.shape(ALL[name](), rk.Reward({"height": POTENTIAL}), gamma=GAMMA)
    env = rk.shape(env, rk.Reward({"effort": FEATURE}, env_weight=0.5))
    assert_shaped_correctly(play(aec_to_parallel(env)), play(aec_to_parallel(ALL[name]())))


def test_a_stack_may_span_a_conversion():
    inner = rk.shape(spread(), rk.Reward({"height": POTENTIAL}), gamma=GAMMA)
    env = rk.shape(parallel_to_aec(inner), rk.Reward({"effort": FEATURE}, env_weight=0.5))
    assert_shaped_correctly(play(env), play(spread_in_turns()))


def test_actions_hold_each_agents_latest():
    seen = []
    env = FeatureReward(Relay("abab"), lambda t: seen.append((t.agent, t.actions)) or 0)
    turns(env, [1, 0, 0, 1])
    assert seen[:2] == [("a", {"a": 1, "b": 0}), ("b", {"a": 0, "b": 0})]


@pytest.mark.parametrize("parallelizable", [True, False])
def test_a_joint_kernel_reads_the_round_in_which_the_agent_moved(parallelizable):
    game = Relay("ababab")
    game.metadata["is_parallelizable"] = parallelizable
    reward = rk.Reward({"joint": rk.Feature(rk.kernels.JointLinear())}, env_weight=0)
    seen, _ = turns(rk.shape(game, reward), [1, 1, 0, 0, 1, 0])
    assert seen[2:] == [("a", 1), ("b", 1), ("a", 0), ("b", 0), ("b", 0.5), ("a", 0.5)]


def test_where_agents_move_at_once_actions_hold_one_round():
    seen, space = [], Relay().action_space("a")
    game = parallel_to_aec(Echo([space] * 3, [space] * 3))
    env = FeatureReward(game, lambda t: seen.append([*t.actions.values()]) or 0)
    env.reset()
    for action in (1, 0, 1, 0, 1, 0, 1, 1):
        env.step(action)
    assert seen == [[1, 0, 1]] * 3 + [[0, 1, 0]] * 3


def test_a_cycle_costs_in_proportion_to_its_agents(monkeypatch):
    space = Relay().action_space("a")
    env = FeatureReward(parallel_to_aec(Echo([space] * 50, [space] * 50)), rk.Constant())
    env.reset()
    calls, carry = [], RewardComputer.carry
    monkeypatch.setattr(RewardComputer, "carry", lambda *given: calls.append(1) or carry(*given))
    for _ in range(100):
        env.step(0)
    assert len(calls) < 200 and env.last()[1] == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", GAMES)
def test_pettingzoos_checks_pass(name):
    api_test(rk.shape(ALL[name](), REWARD, gamma=GAMMA), 30)
    seed_test(lambda: rk.shape(ALL[name](), REWARD, gamma=GAMMA), 30)


def test_tabular_q_learns_in_turns_and_records_the_envs_reward():
    learner = rk.QLearning(episodes=300, epsilon_decay=0.95, alpha=0.5)
    run = rk.train(Relay, rk.Reward({"height": POTENTIAL}), learner)
    assert (run.returns[-1], run.lengths[-1]) == (pytest.approx(3.3), 3)
