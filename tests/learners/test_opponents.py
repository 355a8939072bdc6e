"""Fixed opponents, in an evaluation and in training."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test

import reward_kernels as rk
from reward_kernels.learners.ppo.frames import Frames
from tests.learners.test_sides import Fold, Game, ListPennies, hunt

TICTACTOE = "classic/tictactoe_v3"
Q = rk.QLearning(episodes=60, epsilon_decay=0.95)


class Seen(Game):
    def observation_space(self, agent):
        return gym.spaces.Discrete(1)


class SeenFold(Fold):
    def observation_space(self, agent):
        mask = gym.spaces.Box(0, 1, (3,), int)
        return gym.spaces.Dict(observation=gym.spaces.Discrete(1), action_mask=mask)


HUNT = partial(Seen, hunt, (2, 2, 2), names=["hunter_0", "hunter_1", "prey"])
RPS = partial(Seen, lambda a, b: ([0, 1, -1][(a - b) % 3], [0, -1, 1][(a - b) % 3]), (3, 3))


def always(action):
    return lambda obs, info, agent: action


def likes(action, weight=100):
    return rk.Reward({"likes": rk.Feature(lambda t: t.action == action, weight)})


def played(env, reward, agents, opponents, episodes=6):
    evaluation = rk.Evaluation(episodes, opponents=opponents)
    return rk.train(env, reward, Q, agents=agents, evaluation=evaluation).evaluation


def test_only_the_named_agents_are_shaped():
    policy = rk.train(RPS, likes(0), Q.replace(episodes=300), agents=[0]).policy
    assert [policy(0, {}, agent) for agent in (0, 1)] == [0, 1]


def test_per_agent_may_shape_the_others():
    reward = likes(0).replace(per_agent={"1": likes(2)})
    policy = rk.train(RPS, reward, Q, agents=[0]).policy
    assert [policy(0, {}, agent) for agent in (0, 1)] == [0, 2]


def test_opponents_take_the_episodes_in_turn():
    result = played(RPS, likes(0), [0], [always(0), always(1), lambda obs: 2])
    assert sorted(result.opponents) == [0, 0, 1, 1, 2, 2]
    assert result.returns.tolist() == [[0, -1, 1][team] for team in result.opponents]
    assert result.agent_returns[1].tolist() == (-result.returns).tolist()


def test_opponents_leave_an_unscored_ally_to_the_trained_policy():
    reward = likes(0).replace(per_agent={"hunter_1": likes(0)})
    assert played(HUNT, reward, ["hunter_0"], always(1)).returns.max() == 0
    assert played(HUNT, reward, ["hunter_0"], {"prey|hunter_1": always(1)}).returns.min() == 10


def test_a_saved_policy_is_an_opponent(tmp_path):
    rk.train(RPS, likes(2), Q).policy.save(tmp_path)
    assert played(RPS, likes(0), [0], tmp_path).returns.tolist() == [1] * 6


def test_random_play_is_seeded_and_uniform():
    first, again = (played(RPS, likes(0), [0], "random", 300).returns for _ in range(2))
    assert first.tolist() == again.tolist()
    assert np.unique(first, return_counts=True)[1] == pytest.approx([100] * 3, abs=25)


def test_a_player_that_never_acts_gets_its_reward():
    assert played(SeenFold, None, ["big"], "random").returns.tolist() == [1] * 6
    alone = rk.FixedOpponents(SeenFold, {"small": "random"})
    assert rk.train(alone, None, Q).returns.tolist() == [1] * 60


@pytest.mark.parametrize(
    ("env", "agents", "opponents", "cause"),
    [
        (TICTACTOE, ["player_1"], always(0), "'player_2' made the illegal move 0: the action mask"),
        (HUNT, ["hunter_*"], always(2), "'prey' made the illegal move 2: it is not in"),
        (HUNT, ["hunter_*"], always(0.5), "'prey' made the illegal move 0.5"),
        (HUNT, ["hunter_*"], lambda obs: 1 / 0, "'prey' raised ZeroDivisionError"),
        (HUNT, ["hunter_*"], {"pray": "random"}, "Did you mean 'prey'"),
        (HUNT, ["hunter_*"], {"prey": "random", "p*": "random"}, "'prey' is in more than one"),
        (HUNT, ["hunter_*"], {"hunter_1": "random"}, "'hunter_1' is scored"),
        (HUNT, None, "random", "Name the side"),
        (HUNT, ["prey"], "randon", "nor a saved policy"),
        (HUNT, ["prey"], [], "An opponent is"),
    ],
)
def test_bad_opponents_are_named(env, agents, opponents, cause):
    with pytest.raises(rk.InputError, match=cause):
        played(env, None, agents, opponents)


@pytest.mark.parametrize("learner", [Q, rk.PPO(steps=1024, n_steps=64, learning_rate=0.01)])
def test_any_learner_trains_against_fixed_opponents(learner):
    against_rock = rk.FixedOpponents(RPS, {1: always(0)})
    evaluation = rk.Evaluation(4, True, env=RPS, opponents=[always(0), always(2)])
    result = rk.train(against_rock, None, learner, evaluation=evaluation).evaluation
    assert result.returns.tolist() == [[1, -1][team] for team in result.opponents]


@pytest.mark.parametrize("policies", ["shared", "each"])
def test_an_opponents_frames_are_those_of_its_own_copy_of_the_env(policies, monkeypatch):
    game, rows, push = partial(RPS, rounds=3), [], Frames.push
    learner = rk.PPO(steps=8, n_steps=8, frames=2, policies=policies)
    factory = rk.FixedOpponents(game, {1: rk.train(game, None, learner).policy})
    monkeypatch.setattr(Frames, "push", lambda *given: rows.append(push(*given)) or rows[-1])
    copies = [factory(), factory()]
    for env in copies:
        env.reset(seed=0)
    for env in copies * 2:
        env.step({0: 0})
    assert np.concatenate(rows).tolist() == [[0, 1], [0, 1], [1, 1], [1, 1]]


def test_a_training_opponent_is_drawn_for_each_episode():
    env = rk.FixedOpponents(partial(RPS, rounds=2), {1: [always(1), always(2)]})()
    rewards = set()
    for seed in range(12):
        env.reset(seed=seed)
        rewards.add((env.step({0: 0})[1][0], env.step({0: 0})[1][0]))
    assert rewards == {(-1, -1), (1, 1)}


def test_a_step_in_turns_holds_the_opponents_reply():
    def first_free(obs):
        return int(obs["action_mask"].argmax())

    env = rk.FixedOpponents(TICTACTOE, {"player_1": first_free})()
    env.reset(seed=0)
    env.step(8)
    env.step(7)
    assert (env.rewards, env.last()[1:3]) == ({"player_2": -1}, (-1, True))
    env.step(None)
    assert env.agents == []


@pytest.mark.filterwarnings("ignore")
def test_the_envs_follow_pettingzoos_interfaces():
    api_test(rk.FixedOpponents(TICTACTOE, {"player_2": "random"})(), 30)
    parallel_api_test(rk.FixedOpponents("mpe2:simple_tag_v4", {"agent_*": "random"})(), 30)


@pytest.mark.parametrize(
    ("env", "opponent"),
    [
        ("reward_kernels/Transport-v0", "agent_1"),
        ("reward_kernels/Dilemma-v0", "*1"),
        (ListPennies, 1),
    ],
)
def test_no_table_bypasses_the_opponents(env, opponent):
    with pytest.raises(rk.InputError, match="illegal move 99"):
        rk.train(rk.FixedOpponents(env, {opponent: always(99)}), None, Q.replace(episodes=2))
