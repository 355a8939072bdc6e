"""What functions are shown, and the ready-made ones for control."""

import functools

import gymnasium as gym
import numpy as np
import optuna
import pettingzoo
import pytest

import reward_kernels as rk
from reward_kernels.kernels import Linear, Position

LAKE = rk.Env("FrozenLake-v1", {"is_slippery": False})


def first_reward(term):
    """After one step from the cell 0 to the cell 4."""
    env = rk.shape(LAKE(), rk.Reward({"term": term}), gamma=1)
    env.reset(seed=0)
    return env.step(1)[1]


def annotated(where: rk.State):
    return where.obs


def quoted(where: "rk.State"):
    return where.obs


def priced(s: "rk.State | None", prices=rk.Transition(0, 0, 1, 0, False, False, {})):  # noqa: B008
    return prices.reward * s.obs


def scaled(state, by):
    return by * state.obs


def before(t: rk.Transition):
    return t.obs


@pytest.mark.parametrize(
    "fn",
    [
        annotated,
        quoted,
        priced,
        lambda s: s.obs,
        functools.partial(scaled, by=1),
        rk.batched(lambda s: s.obs),
    ],
)
def test_a_function_of_a_state_in_a_feature_reads_the_state_reached(fn):
    assert first_reward(rk.Feature(fn)) == 4
    assert first_reward(rk.Difference(fn, before)) == 4
    assert first_reward(rk.FirstActive({"a": rk.Feature(fn)}, scale=fn)) == 16
    assert first_reward(rk.Feature(rk.Tolerance(fn, (4, 4)))) == 1


def test_a_kernel_in_a_feature_reads_the_state_reached():
    kernel = Linear(Position.grid(4, 4), anchor=[3, 3])
    assert first_reward(rk.Feature(kernel)) == kernel.over([[1, 0]])[0] > kernel.over([[0, 0]])[0]


@pytest.mark.parametrize("fn", [before, lambda t: t.obs, lambda s: s.obs * s.action])
def test_a_function_of_a_transition_still_reads_the_state_left(fn):
    assert first_reward(rk.Feature(fn)) == 0


@pytest.mark.parametrize("term", [rk.Potential(before), rk.Stages({"a": before}), rk.Once(before)])
def test_a_function_of_a_transition_in_a_term_of_states_is_refused(term):
    with pytest.raises(rk.InputError, match="before takes a Transition"):
        first_reward(term)


def test_the_step_and_the_previous_action_are_each_agents_own_in_a_turn_based_game():
    seen = []
    spy = rk.Feature(lambda t: seen.append((t.agent, t.step, t.previous_action, t.action)) or 0)
    steps = rk.Potential(lambda s: s.step)
    game = pettingzoo.make("aec", "classic/tictactoe_v3")
    env = rk.shape(game, rk.Reward({"spy": spy, "steps": steps}), gamma=1)
    for _ in range(2):
        env.reset(seed=0)
        for action in (4, 0, 8, 2):
            env.step(action)
    moves = [("player_1", 1, None, 4), ("player_2", 1, None, 0), ("player_1", 2, 4, 8)]
    assert seen == moves * 2 and env.last()[1] == 1


def test_the_action_rate_is_not_fooled_by_an_action_array_that_is_reused():
    reward = rk.Reward({"rate": rk.Feature(rk.ActionRate())}, env_weight=0)
    env, action, rates = rk.shape(gym.make("Pendulum-v1"), reward), np.zeros(1, np.float32), []
    env.reset(seed=0)
    for action[0] in (1.0, -1.0, -0.5):
        rates.append(env.step(action)[1])
    assert rates == [0, 4, 0.25]


@pytest.mark.parametrize(
    ("value", "margin", "expected"),
    [(1.5, 2, 1), (2, 2, 1), (4, 2, 0.1), (-1, 2, 0.1), (3, 2, 0.1**0.25), (2.01, 0, 0), (1, 0, 1)],
)
def test_tolerance(value, margin, expected):
    tolerance = rk.Tolerance(lambda s: s.obs, (1, 2), margin)
    assert tolerance(rk.State(value, {})) == pytest.approx(expected)
    assert tolerance.combine(lambda fn: np.array([value], float)) == pytest.approx([expected])


SMOOTH = rk.Reward({"smooth": rk.Feature(rk.ActionRate(), rk.Range(-1, -1e-4, log=True))})


@pytest.mark.parametrize("sampler", ["random", "tpe", "cma-es", "nsga-ii"])
def test_a_negative_range_is_searched_on_a_log_scale_and_resumes(sampler, tmp_path, monkeypatch):
    monkeypatch.setattr("reward_kernels.tuning.study_run._report", lambda folder: None)
    options = {"seeds": {"search": 1, "race": 2, "report": 2}, "finalists": 1, "sampler": sampler}
    tune = functools.partial(rk.tune, LAKE, SMOOTH, rk.QLearning(episodes=5), workers=0, quiet=True)
    whole = tune(trials=24, **options).study
    weights = np.array([trial.params["smooth.weight"] for trial in whole.trials])
    assert -1 <= weights.min() < -0.01 < weights.max() <= -1e-4
    assert np.mean(weights > -0.1) > 0.4, "a tenth of a linear scale lies there"
    tune(trials=16, out=tmp_path, **options)
    resumed = tune(trials=24, out=tmp_path, **options).study
    assert [one.params for one in resumed.trials] == [one.params for one in whole.trials]
    assert SMOOTH.sample(whole.trials[3]).terms["smooth"].weight == weights[3]


def test_a_negative_log_range_is_sampled_in_a_users_own_study():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(lambda trial: SMOOTH.sample(trial).terms["smooth"].weight, n_trials=20)
    assert -1 <= SMOOTH.sample(study.best_trial).terms["smooth"].weight == study.best_value < -0.1
