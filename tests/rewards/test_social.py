"""`t.rewards`, `TeamReward` and `Inequity`, against sums by hand and on every backend."""

import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, aec_to_parallel, parallel_to_aec

import reward_kernels as rk
from reward_kernels.envs.population import Population, PopulationEnv, Step
from reward_kernels.search.study_file import read_study
from tests.wrappers import interfaces
from tests.wrappers.stubs import Agents, Pair, Relay

DILEMMA = rk.Env("reward_kernels/Dilemma-v0", {"agents": 5, "rounds": 4})
# Agent "c" leaves after the second step.
SCRIPT = [{"a": 4, "b": 0, "c": 2}, {"a": 0, "b": 3, "c": 0}, {"a": 1, "b": 0}]


class Scripted(Agents, ParallelEnv):
    def __init__(self):
        self.metadata, self.possible_agents = {"name": "scripted"}, list("abc")
        self.observation_spaces = self.action_spaces = dict.fromkeys("abc", spaces.Discrete(2))

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, list("abc")
        return dict.fromkeys("abc", 0), {agent: {} for agent in "abc"}

    def step(self, actions):
        rewards, acted = {**SCRIPT[self.t]}, self.agents
        self.t += 1
        self.agents = list([*SCRIPT, {}][self.t])
        ended = {agent: agent not in self.agents for agent in acted}
        never, infos = dict.fromkeys(acted, False), {agent: {} for agent in acted}
        return dict.fromkeys(acted, 0), rewards, ended, never, infos


def in_parallel(env):
    env.reset(seed=0)
    steps = [env.step(dict.fromkeys(env.agents, 0))[4] for _ in SCRIPT]
    return {a: [infos[a]["reward_terms"]["it"] for infos in steps if a in infos] for a in "abc"}


def in_turns(env):
    env.reset(seed=0)
    terms = {agent: [] for agent in "abc"}
    for agent in env.agent_iter():
        *_, ended, _, info = env.last()
        terms[agent].append(info["reward_terms"]["it"])
        env.step(None if ended else 0)
    return {agent: own[1:] for agent, own in terms.items()}


def in_slots(env):
    env.reset()
    steps = [env.step(np.zeros(env.num_envs, int))[3][-3:] for _ in SCRIPT]
    return {
        agent: [infos[i]["reward_terms"]["it"] for infos in steps if "idle" not in infos[i]]
        for i, agent in enumerate("abc")
    }


def shaped(env):
    return rk.shape(env, rk.Reward({"below": rk.Feature(lambda t: t.reward + 7)}))


PATHS = {
    "parallel": (Scripted, in_parallel),
    "stacked": (lambda: shaped(Scripted()), in_parallel),
    "turns": (lambda: parallel_to_aec(Scripted()), in_turns),
    "stacked turns": (lambda: shaped(parallel_to_aec(Scripted())), in_turns),
    "turns over a stack": (lambda: parallel_to_aec(shaped(Scripted())), in_turns),
    "turns as parallel": (
        lambda: parallel_to_aec(Scripted()),
        lambda env: in_parallel(aec_to_parallel(env)),
    ),
    "slots": (partial(rk.to_sb3, Scripted, 3), in_slots),
    "stacked slots": (partial(rk.to_sb3, lambda: shaped(Scripted()), 3), in_slots),
}


def total(t):
    return sum(t.rewards.values())


TOTALS = {"a": [6, 3, 1], "b": [6, 3, 1], "c": [6, 3]}
BY_HAND = {
    "function": (rk.Feature(total), TOTALS),
    "batched function": (rk.Feature(rk.batched(lambda t: total(t))), TOTALS),
    "team": (rk.TeamReward(0.5), {"a": [-1, 0.5, -0.25], "b": [1, -1, 0.25], "c": [0, 0.5]}),
    "two of three": (rk.TeamReward(team="a|c"), {"a": [-1, 0, 0], "b": [0, 0, 0], "c": [1, 0]}),
    "inequity": (rk.Inequity(10, 1), {"a": [-3, -15, -1], "b": [-30, -3, -10], "c": [-11, -15]}),
    # The traces are (4, 0, 2), (2, 3, 1) and (2, 1.5).
    "smoothed": (
        rk.Inequity(10, 1, smoothing=0.5),
        {"a": [-3, -5.5, -0.5], "b": [-30, -1.5, -5], "c": [-11, -15]},
    ),
    "scheduled": (
        rk.Scheduled(rk.Inequity(guilt=1, smoothing=0.5), end=1, success=1),
        {"a": [-3, -0.5, -0.5], "b": [0, -1.5, 0], "c": [-1, 0]},
    ),
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("case", BY_HAND)
def test_every_wrapper_gives_the_rewards_worked_out_by_hand(case, path):
    (term, expected), (make, play) = BY_HAND[case], PATHS[path]
    env = rk.shape(make(), rk.Reward({"it": term}, env_weight=3))
    assert play(env) == expected
    assert play(env) == expected, "each episode starts afresh"


def spied(env):
    seen = []
    spy = rk.Feature(lambda t: seen.append((t.agent, t.reward, t.rewards)) or 0)
    return rk.shape(env, rk.Reward({"spy": spy})), seen


def test_in_turns_the_rewards_run_from_a_move_to_the_next_turn():
    env, seen = spied(Relay("aabb"))
    env.reset()
    for agent in env.agent_iter():
        env.step(None if env.terminations[agent] else 1)
    assert [agent for agent, _, _ in seen] == list("abab")
    expected = [[1, 0.1], [0.1, 1], [1.2, 2.1], [0.1, 1]]
    np.testing.assert_allclose([[both["a"], both["b"]] for *_, both in seen], expected)


@pytest.mark.parametrize(
    "name", ["tictactoe", "rock paper scissors", "generated agents in turns", "pursuit in turns"]
)
def test_real_turn_based_envs_show_each_agent_its_own_reward_among_all(name):
    env, seen = spied(interfaces.ALL[name]())
    env.reset(seed=0)
    for number, agent in enumerate(env.agent_iter(200)):
        obs, _, terminated, truncated, _ = env.last()
        (space := env.action_space(agent)).seed(number)
        mask = obs["action_mask"] if isinstance(obs, dict) else None
        env.step(None if terminated or truncated else space.sample(mask))
    assert any(own for _, own, _ in seen)
    assert all(rewards[agent] == own for agent, own, rewards in seen)
    if name in ("tictactoe", "rock paper scissors"):
        assert all(len(rewards) == 2 and sum(rewards.values()) == 0 for *_, rewards in seen)


def test_an_env_whose_two_records_of_reward_differ_is_refused():
    class Miscounted(Relay):
        def step(self, action):
            super().step(action)
            self.rewards = dict.fromkeys("ab", 0)

    env = rk.shape(Miscounted(), rk.Reward({"it": rk.TeamReward()}))
    env.reset()
    with pytest.raises(rk.TermError, match="The two must agree"):
        env.step(1)


@pytest.mark.parametrize("below", [lambda env: env, shaped])
def test_a_list_of_rewards_shows_the_agents_that_play_on(below):
    env, seen = spied(below(Pair(ends=(1, 2))))
    env.reset()
    env.step((1, 1)), env.step((1, 0))
    assert [rewards for *_, rewards in seen] == [{0: 1, 1: 0}, {0: 1, 1: 0}, {1: 1}]


@pytest.mark.parametrize(
    "make",
    [
        partial(gym.make_vec, "FrozenLake-v1", 8),
        partial(rk.to_sb3, Relay, others=lambda obs: 1),
    ],
)
def test_an_env_that_shows_one_agent_is_refused(make):
    env = rk.shape(make(), rk.Reward({"it": rk.TeamReward()}))
    env.reset()
    with pytest.raises(rk.TermError, match="shows only one agent's"):
        env.step(np.zeros(env.num_envs, int))


class Leavers(Population):
    """Agents that choose alike share a row. The action 2 gives most, and ends the episode."""

    size, choices, time_limit = 7, np.array([3]), 5

    def reset(self, seed=None):
        self.t = 0
        return np.zeros(self.size, np.int32), {}

    def step(self, agents, actions):
        self.t += 1
        chosen, rows = np.unique(actions, return_inverse=True)
        return Step(0 * chosen, chosen**2 - 0.3, chosen == 2, self.t == 5, rows=rows)


def lead(t):
    return t.rewards[t.agent] - min(t.rewards.values())


TERMS = {
    "team": rk.TeamReward(0.3),
    "fair": rk.Inequity(0.4, 0.2),
    "total": rk.Feature(rk.batched(lambda t: total(t)), 0.01),
    "lead": rk.Feature(lead, 0.1),
}
SMOOTHED = {"slow": rk.Inequity(0.1, 0.3, 0.9), "fast": rk.Inequity(0.2, 0.1, 0.5)}


@pytest.mark.parametrize(
    ("env", "reward"),
    [
        (DILEMMA, rk.Reward(TERMS | SMOOTHED)),
        (DILEMMA, rk.Reward({"it": rk.Inequity(1, 2, 0.5, team="agent_[013]")})),
        (DILEMMA, rk.Reward(TERMS, per_agent={"agent_[12]": rk.Reward(SMOOTHED)})),
        (lambda: PopulationEnv(Leavers()), rk.Reward(TERMS | SMOOTHED)),
        (lambda: PopulationEnv(Leavers()), rk.Reward({"team": TERMS["team"]} | SMOOTHED)),
    ],
)
def test_a_population_stays_in_arrays_and_equals_the_live_run(env, reward):
    factories = env, lambda: BaseParallelWrapper(env())
    fast, live = (rk.train(one, reward, rk.QLearning(episodes=6)) for one in factories)
    assert (fast.path, live.path) == ("arrays", "live")
    np.testing.assert_allclose(fast.incentive, live.incentive)
    assert live.incentive.min() > 0
    for name in reward.names():
        np.testing.assert_allclose(fast.terms[name], live.terms[name], atol=1e-12)


class Prisoners(Agents, ParallelEnv):
    """One round, in which action 1 costs an agent 1 and gives the other 3."""

    def __init__(self):
        self.metadata, self.possible_agents = {"name": "prisoners"}, list("ab")
        self.observation_spaces = self.action_spaces = dict.fromkeys("ab", spaces.Discrete(2))

    def reset(self, seed=None, options=None):
        self.restore_state(0)
        return dict.fromkeys("ab", 0), {"a": {}, "b": {}}

    def step(self, actions):
        self.agents, (a, b) = [], map(actions.get, "ab")
        flags = dict.fromkeys("ab", True), dict.fromkeys("ab", False)
        return dict.fromkeys("ab", 1), {"a": 3 * b - a, "b": 3 * a - b}, *flags, {"a": {}, "b": {}}

    def state_key(self):
        return int(not self.agents)

    def restore_state(self, key):
        self.agents = [] if key else list("ab")


def test_a_table_equals_the_live_run_and_smoothing_trains_live():
    learner, factories = (
        rk.QLearning(episodes=40),
        (Prisoners, lambda: BaseParallelWrapper(Prisoners())),
    )
    fast, live = (rk.train(one, rk.Reward(TERMS), learner) for one in factories)
    assert (fast.path, live.path) == ("compiled", "live") and live.terms["fair"].any()
    np.testing.assert_allclose(fast.incentive, live.incentive)
    for name in TERMS:
        np.testing.assert_allclose(fast.terms[name], live.terms[name], atol=1e-12)
    smoothed = rk.train(Prisoners, rk.Reward(SMOOTHED), learner)
    assert smoothed.why == "the term 'slow' remembers earlier rewards"


@pytest.mark.parametrize(
    ("term", "verdict"),
    [(rk.TeamReward(), "passed"), (rk.Inequity(1, 1), "passed"), (rk.Inequity(-2, -2), "refused")],
)
def test_the_audit_solves_social_terms(term, verdict):
    found = rk.audit(Prisoners, rk.Reward({"it": term}), gamma=0.9)
    assert term.lasting_weight() == 1 and (found.verdict, found.exact) == (verdict, True)


def test_the_audit_plays_a_term_with_smoothing():
    spite = rk.Reward({"it": rk.Inequity(guilt=-2, smoothing=0.5)})
    found = rk.audit(Prisoners, spite, gamma=0.9, steps=400)
    assert not found.ok and not found.exact and "remembers earlier rewards" in found.basis


def test_ppo_trains_on_the_social_rewards():
    learner = rk.PPO(steps=48, copies=2, n_steps=12, batch_size=12, n_epochs=1)
    run = rk.train(Scripted, rk.Reward({"it": BY_HAND["smoothed"][0]}), learner)
    np.testing.assert_allclose(run.terms["it"], (-9 - 36.5 - 26) / 3)
    assert len(run.returns)


def test_weights_change_and_a_pickled_env_keeps_its_traces():
    env = rk.shape(Scripted(), rk.Reward({"it": rk.Inequity(10, 1, 0.5)}, env_weight=0))
    env.reset()
    env.step({})
    env = pickle.loads(pickle.dumps(env))
    rk.set_weights(env, {"it.envy": 0})
    assert env.step({})[1] == {"a": -0.5, "b": -1.5, "c": 0}


def test_they_are_searched_saved_and_read_from_a_study_file(tmp_path):
    (path := tmp_path / "study.toml").write_text(
        'env = "reward_kernels/Dilemma-v0"\nobjectives = ["worst_return", "equality"]\n'
        '[reward.terms]\nteam = { type = "TeamReward", weight = { low = 0, high = 1 } }\n'
        'fair = { type = "Inequity", envy = 1, smoothing = { low = 0, high = 1 }, team = "a*" }\n'
    )
    space = read_study(path).reward
    assert list(space.parameters()) == ["team.weight", "fair.smoothing"]
    reward = space.resolve(lambda path, parameter: 0.5)
    assert reward.terms["fair"] == rk.Inequity(1, smoothing=0.5, team="a*")
    reward.save(tmp_path / "reward.json")
    assert rk.Reward.load(tmp_path / "reward.json") == reward


def test_bad_arguments_are_named():
    with pytest.raises(rk.InputError, match="smoothing"):
        rk.Inequity(smoothing=1.5)
    with pytest.raises(rk.InputError, match="team must be"):
        rk.TeamReward(team=["a", "b"])
    with pytest.raises(rk.InputError, match="agent in team"):
        rk.shape(Scripted(), rk.Reward({"it": rk.TeamReward(team="z*")}))
