"""What `suggest` proposes, on envs whose right answers are known."""

import random
import tomllib
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import reward_kernels as rk
from reward_kernels import suggesting
from reward_kernels.core.values import centre
from reward_kernels.search.study_file import read_study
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
    value = phi(suggest(partial(Room, shown)), "near_pay")
    by_moves = [set() for _ in range(2 * SIDE - 2)]
    for y, x in list(np.ndindex(SIDE, SIDE))[:-1]:
        by_moves[y + x].add(value(SHOWN[shown][1](y, x)))
    assert all(len(values) == 1 for values in by_moves)
    assert (np.diff([values.pop() for values in by_moves]) > 0).all()


def test_it_finds_the_gap_between_agent_and_target():
    value = phi(suggest(Chase, steps=8000), "near_pay")
    assert value([0.9, 0.7, 0.7]) == value([-0.9, -0.4, -0.4]) > value([0, 0.3, 0.7])
    assert value([0, 0.3, 0.7]) > value([0, -0.3, 0.7])


def test_a_dense_reward_gets_a_forecast_of_it():
    space = suggest(partial(Chase, dense=True), steps=6000)
    states = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    values = list(map(phi(space, "forecast"), states))
    assert np.corrcoef(values, -np.abs(states[:, 1] - states[:, 2]))[0, 1] > 0.9
    assert 0 not in space.terms["forecast"].fn.coordinates
    assert space.terms["step"].weight.low > 0


def test_rewards_that_nothing_predicts_get_no_forecast():
    class Lottery(Chase):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, self.np_random.normal(), *rest

    assert "forecast" not in suggest(partial(Lottery, dense=True)).terms


def test_risks_are_those_of_the_envs_own_table():
    risk = suggest("FrozenLake-v1", steps=20_000).terms["risky"].fn
    table = gym.make("FrozenLake-v1").unwrapped.P
    seen = {True: [], False: []}
    for state, action in np.ndindex(5, 4):
        can_fall = any(ended and not reward for _, _, reward, ended in table[state][action])
        seen[can_fall].append(risk(rk.Transition(state, action, 0, 0, False, False, {})))
    assert max(seen[False]) == 0 < min(seen[True])
    assert np.mean(seen[True]) == pytest.approx(1 / 3, abs=0.05)


def test_flags_in_infos_are_events_and_numbers_are_not():
    events = [name for name in suggest(Room).terms if name.startswith("on_")]
    assert events == ["on_bumped"]


def test_a_dilemma_gets_team_and_joint_action_terms():
    terms = suggest(partial(Game, DILEMMA)).terms
    assert terms["own_part"].fn.action == terms["together"].fn.joint.action == 1
    assert terms["team"].fn == rk.Info("total")


def test_unlike_agents_get_their_own_terms():
    space = suggest(partial(Game, DILEMMA, widths=(1, 3)))
    assert not space.terms
    assert space.for_agent("row[0]") is not space.for_agent("column") is not space


def test_a_zero_sum_game_shapes_one_side():
    space = suggest(partial(Game, PENNIES))
    assert space.for_agent("row[0]").terms and not space.for_agent("column").terms


@pytest.mark.parametrize("acted", ["discrete", "multi"])
def test_it_keeps_to_masks(acted):
    assert "near_pay" in suggest(partial(MaskedRoom, acted=acted), steps=500).terms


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


@pytest.mark.parametrize(
    "env", [partial(Room, "multi"), partial(Chase, True), partial(Game, DILEMMA, (1, 3))]
)
def test_what_it_prints_is_a_study_file(env, tmp_path):
    space = suggest(env)
    (tmp_path / "study.toml").write_text(f'env = "Taxi-v4"\n{space}', "utf-8")
    assert read_study(tmp_path / "study.toml").reward == space
    space.resolve(centre).save(tmp_path / "one.json")
    assert rk.Reward.load(tmp_path / "one.json") == space.resolve(centre)


def test_an_infos_text_stays_text():
    label = 'a "b"\n[c]\\\x7f\x00é'

    class Labelled(Room):
        def info(self, bumped):
            return {"what\n": label if bumped else ""}

    terms = tomllib.loads(str(suggest(Labelled)))["reward"]["terms"]
    (event,) = (term["fn"] for name, term in terms.items() if name.startswith("on_"))
    assert (event["key"], event["name"]) == ("what\n", label)


def test_a_reset_may_depend_on_the_episode_before():
    class Alternating(Room):
        resets = 0

        def reset(self, **options):
            _, info = super().reset(**options)
            self.resets += 1
            self.at = 0, self.resets % 3
            return self.show(*self.at), info

    assert "near_pay" in suggest(Alternating).terms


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


def lost():
    return gym.wrappers.TransformObservation(Room("box"), lambda obs: obs * np.nan, None)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Taxy-v4", "Did you mean 'Taxi-v4'"),
        (lambda: 1 / 0, "Cannot build.*ZeroDivisionError"),
        (Unseeded, "cannot be seeded.*self.np_random"),
        (OldReset, "cannot be seeded: its reset must take seed"),
        (Graphs, "observation space Graph.*TransformObservation"),
        (Broken, "failed under random play.*KeyError: 'wall'"),
        (lost, "observations must be finite"),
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
    ],
)
def test_a_badly_edited_function_is_refused(build, message):
    with pytest.raises(rk.InputError, match=message):
        build()
