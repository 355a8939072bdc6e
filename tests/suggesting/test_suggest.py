"""What `suggest` proposes, on envs whose right answers are known."""

import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import reward_kernels as rk
from reward_kernels import suggesting
from reward_kernels.core.values import centre
from reward_kernels.interaction.task import Task
from reward_kernels.search.study_file import read_study
from reward_kernels.suggesting.profile import RewardProfile
from reward_kernels.suggesting.readers import GOAL_KEYS
from reward_kernels.suggesting.survey import explore
from tests.learners.test_opponents import Seen
from tests.suggesting.subjects import (
    DILEMMA,
    PENNIES,
    SHOWN,
    SIDE,
    Chase,
    Game,
    Idle,
    MaskedRoom,
    Room,
)

suggest = partial(rk.suggest, steps=3000)


def phi(space, name):
    term = space.resolve(centre).terms[name]
    return lambda obs: term.weight * term.fn(rk.State(obs, {})) + term.offset


@pytest.mark.parametrize("shown", ["discrete", "multi", "image", "tuple"])
def test_the_potential_follows_the_moves_to_the_goal(shown):
    value = phi(suggest(partial(Room, shown)), "near_reward")
    by_moves = [set() for _ in range(2 * SIDE - 2)]
    for y, x in list(np.ndindex(SIDE, SIDE))[:-1]:
        by_moves[y + x].add(value(SHOWN[shown][1](y, x)))
    assert all(len(values) == 1 for values in by_moves)
    assert (np.diff([values.pop() for values in by_moves]) > 0).all()


def test_a_network_learns_the_gap_between_agent_and_target():
    states = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    values = list(map(phi(suggest(Chase, steps=8000), "near_reward"), states))
    gaps = np.abs(states[:, 1] - states[:, 2])
    assert np.mean(values, where=gaps < 0.1) > 3 * np.mean(values, where=gaps > 0.5)


def goal_chase(names=("achieved_goal", "desired_goal")):
    """`Chase` as a goal env, whose goals are points on the line y = 0.75 x."""
    point = spaces.Box(-np.inf, np.inf, (2,), float)

    def shown(obs):
        return {name: x * np.array([4.0, 3.0]) for name, x in zip(names, obs[1:], strict=True)}

    return gym.wrappers.TransformObservation(
        Chase(), shown, spaces.Dict(dict.fromkeys(names, point))
    )


def test_a_goal_env_gets_a_potential_that_falls_with_the_distance_to_its_goal():
    value = phi(suggest(goal_chase), "to_goal")
    goals = (1, 1), (4, 5), (1, -9)
    there, near, far = (value({"achieved_goal": (1, 1), "desired_goal": one}) for one in goals)
    assert there == 0 > near == pytest.approx(far / 2)
    assert "to_goal" not in suggest(partial(goal_chase, ("here", "there")), steps=500).terms


def test_goals_that_are_labels_have_no_distance():
    def labelled():
        room = Room()
        space = spaces.Dict(dict.fromkeys(GOAL_KEYS, room.observation_space))
        return gym.wrappers.TransformObservation(
            room, lambda cell: {"achieved_goal": cell, "desired_goal": 18}, space
        )

    assert "to_goal" not in suggest(labelled, steps=500).terms


def test_the_way_outwards_does_not_depend_on_where_the_entries_have_their_zero():
    def potentials(shift):
        def env():
            car = gym.make("MountainCar-v0")
            return gym.wrappers.TransformObservation(
                car, lambda obs: obs + np.array([shift, 0]), None
            )

        value = phi(suggest(env, steps=1000), "outwards")
        return [value(np.array([at + shift, 0])) for at in (-0.7, -0.5, -0.3)]

    assert potentials(1234) == pytest.approx(potentials(0), rel=0.02)


def test_the_distance_to_the_goal_is_read_for_each_copy_of_a_vector_env():
    reward = rk.Reward({"far": rk.Bonus(suggesting.GoalDistance(2))})
    envs = rk.shape(gym.vector.SyncVectorEnv([goal_chase] * 3), reward)
    envs.reset(seed=0)
    obs, *_, infos = envs.step(envs.action_space.sample())
    gaps = np.abs(obs["achieved_goal"] - obs["desired_goal"])[:, 0] / 4
    assert infos["reward_terms"]["far"] == pytest.approx(5 * gaps / 2)


def test_rewards_that_nothing_predicts_get_no_potential():
    class Lottery(Chase):
        def step(self, action):
            obs, *_, cut, info = super().step(action)
            return obs, float(self.np_random.random() < 0.05), False, cut, info

    assert "near_reward" not in suggest(Lottery).terms


def test_exploration_may_be_switched_off_only_where_random_play_finds_the_reward():
    assert suggest(Chase, steps=8000).terms["explore"].optional
    assert not suggest("MountainCar-v0").terms["explore"].optional


def test_risks_are_those_of_the_envs_own_table():
    risk = suggest("FrozenLake-v1", steps=20_000).terms["risky"].fn
    table = gym.make("FrozenLake-v1").unwrapped.P
    seen = {True: [], False: []}
    for state, action in np.ndindex(5, 4):
        can_fall = any(ended and not reward for _, _, reward, ended in table[state][action])
        seen[can_fall].append(risk(rk.Transition(state, action, 0, 0, False, False, {})))
    assert max(seen[False]) == 0 < min(seen[True])
    assert np.mean(seen[True]) == pytest.approx(1 / 3, abs=0.05)


def test_only_agents_whose_rewards_differ_on_one_side_may_share_them():
    assert isinstance(suggest(partial(Game, DILEMMA)).terms["team"], rk.TeamReward)
    for payoffs in (PENNIES, [[(1, 1), (0, 0)], [(0, 0), (2, 2)]]):
        assert "team" not in suggest(partial(Game, payoffs)).names()


def test_a_teams_one_reward_is_not_taken_for_a_reward_on_every_step():
    def prize(*actions):
        return [float(actions == (0, 0, 0))] * 3

    seen = explore(Task(partial(Seen, prize, (2, 2, 2), rounds=20)), 3000, 0)
    assert RewardProfile(seen, seen.groups[0]).goal_value == 1


def test_unlike_agents_get_their_own_terms():
    space = suggest(partial(Game, DILEMMA, widths=(1, 3)))
    assert not space.terms
    assert space.for_agent("row[0]") is not space.for_agent("column") is not space


def test_a_zero_sum_game_shapes_one_side():
    space = suggest(partial(Game, PENNIES))
    assert space.for_agent("row[0]").terms and not space.for_agent("column").terms


@pytest.mark.parametrize("acted", ["discrete", "multi"])
def test_it_keeps_to_masks(acted):
    assert "near_reward" in suggest(partial(MaskedRoom, acted=acted), steps=500).terms


def test_it_counts_every_step_and_keeps_to_its_budget():
    steps = []

    class Counted(Chase):
        def step(self, action):
            steps.append(action)
            return super().step(action)

    assert suggest(Counted, steps=1000).explored == len(steps) <= 1000 + 2 * 200 + 20


def test_it_stops_once_nothing_is_new():
    assert suggest(Idle, steps=10**9).explored < 20_000


def test_the_seed_settles_the_result():
    assert suggest(Chase, seed=1) == suggest(Chase, seed=1) != suggest(Chase, seed=2)


@pytest.mark.parametrize("env", [partial(Room, "multi"), Chase, partial(Game, DILEMMA, (1, 3))])
def test_what_it_prints_is_a_study_file(env, tmp_path):
    space = suggest(env)
    (tmp_path / "study.toml").write_text(f'env = "Taxi-v4"\n{space}', "utf-8")
    assert read_study(tmp_path / "study.toml").reward == space
    space.resolve(centre).save(tmp_path / "one.json")
    assert rk.Reward.load(tmp_path / "one.json") == space.resolve(centre)


def test_a_reset_may_depend_on_the_episode_before():
    class Alternating(Room):
        resets = 0

        def reset(self, **options):
            _, info = super().reset(**options)
            self.resets += 1
            self.at = 0, self.resets % 3
            return self.show(*self.at), info

    assert "near_reward" in suggest(Alternating).terms


class Unseeded(Room):
    def step(self, action):
        return super().step(random.SystemRandom().randrange(-1, 3))


class OldReset(Room):
    def reset(self):
        return 0


class Graphs(Room):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Graph(spaces.Discrete(2), None)


class Broken(Room):
    def step(self, action):
        raise KeyError("wall")


def scaled(factor):
    return gym.wrappers.TransformObservation(
        Room("box"), lambda obs: obs * np.float64(factor), None
    )


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Taxy-v4", "Did you mean 'Taxi-v4'"),
        (lambda: 1 / 0, "Cannot build.*ZeroDivisionError"),
        (Unseeded, "cannot be seeded.*self.np_random"),
        (OldReset, "cannot be seeded: its reset must take seed"),
        (Graphs, "observation space Graph.*TransformObservation"),
        (Broken, "failed under random play.*KeyError: 'wall'"),
        (partial(scaled, np.nan), "observations must be finite"),
        (partial(scaled, 1e300), "observations must be finite, and within"),
        (lambda: gym.wrappers.TransformReward(Room(), lambda r: np.inf), "finite"),
    ],
)
def test_a_bad_env_is_named(env, message):
    with pytest.raises(rk.InputError, match=message):
        suggest(env)


@pytest.mark.parametrize("bad", [{"steps": 0}, {"seed": -1}, {"max_terms": 0.5}])
def test_a_bad_argument_is_named(bad):
    with pytest.raises(rk.InputError, match=next(iter(bad))):
        suggest(Room, **bad)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: suggesting.Distance([0, 1], [0], [1]), "equally long"),
        (lambda: suggesting.Distance([0], [0], [0]), "scale must be above 0"),
        (lambda: suggesting.Quadratic([0], [0], [1], [[1.0, 1]]), "at most 0"),
        (lambda: suggesting.Hops([1, 2]), "list of texts"),
        (lambda: suggesting.GridCell([0], [0]), "side must be above 0"),
        (lambda: suggesting.Network([0, 1], ["1 2 3 4"]), "lead from 2 entries"),
        (lambda: suggesting.Network([0], ["1 x"]), "texts of numbers"),
    ],
)
def test_a_badly_edited_function_is_refused(build, message):
    with pytest.raises(rk.InputError, match=message):
        build()
