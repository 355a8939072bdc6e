import optuna
import pytest

import reward_kernels as rk
from reward_kernels.core.values import suggested_by
from reward_kernels.search.schedulers.cma import CmaSampler

SPACE = {
    "x": rk.Range(-5, 5),
    "edge": rk.Range(0, 1),
    "rate": rk.Range(1e-4, 1, log=True),
    "count": rk.Range(1, 9, integer=True),
    "kind": rk.Choice(["a", "b", "c", "d"]),
}


def scores(trial):
    """The first is 0 for any x from 1 to 3; the second, maximised, wants x as high as can be."""
    p = {path: suggested_by(trial)(path, parameter) for path, parameter in SPACE.items()}
    if p["x"] < -3:
        return float("nan"), 0
    miss = max(abs(p["x"] - 2) - 1, 0) + abs(p["count"] - 7) + (p["kind"] != "c")
    return miss, p["x"] + p["edge"] - p["rate"]


def study_of(trials):
    sampler = CmaSampler(SPACE, 16, tolerances=[0, 0], seed=1)
    study = optuna.create_study(directions=["minimize", "maximize"], sampler=sampler)
    study.add_trials(trials)
    return study


@pytest.fixture(scope="module")
def finished():
    study = study_of([])
    study.optimize(scores, n_trials=480)
    return study.trials


def test_it_finds_the_best_of_mixed_variables_objective_by_objective(finished):
    best = min((t for t in finished if t.values), key=lambda t: (t.values[0], -t.values[1]))
    assert best.values == pytest.approx([0, 4], abs=0.1)
    assert sum(trial.params["kind"] == "c" for trial in finished[-48:]) > 36


def test_a_term_stays_in_play_unless_it_harms():
    space = rk.Reward({name: rk.Feature(abs, optional=True) for name in "abcdef"})
    study = optuna.create_study(sampler=CmaSampler(space.parameters(), 20, tolerances=[0]))
    study.optimize(lambda trial: "a" in space.sample(trial).terms, n_trials=600)
    uses = [sum(trial.params[path] for trial in study.trials[-100:]) for path in space.parameters()]
    assert uses[0] < 35 and min(uses[1:]) > 60


def test_a_new_sampler_takes_up_a_stored_study(finished):
    resumed = study_of(finished[:50])
    resumed.optimize(scores, n_trials=30)
    assert [t.params for t in resumed.trials] == [t.params for t in finished[:80]]


def searched(space, cost, trials, seed):
    sampler = CmaSampler(space, 12, tolerances=[0.01], seed=seed)
    study = optuna.create_study(sampler=sampler)
    study.optimize(lambda t: cost(*map(suggested_by(t), space, space.values())), n_trials=trials)
    return study


@pytest.mark.parametrize("seed", range(2))
def test_it_leaves_a_wide_basin_for_a_deeper_one(seed):
    def cost(x, y):
        return 100 * (x - 0.5) ** 2 + min((y - 0.45) ** 2, 20 * abs(y - 0.97) - 1)

    space = {"x": rk.Range(0, 1), "y": rk.Range(0, 1)}
    assert searched(space, cost, 720, seed).best_value < -0.5  # The wide basin ends at 0.


def test_it_learns_from_stored_trials_that_it_did_not_draw():
    space = {"x": rk.Range(-1, -1e-3, log=True)}

    def cost(trial):
        return abs(suggested_by(trial)("x", space["x"]) + 0.1)

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(cost, n_trials=96)
    study.sampler = CmaSampler(space, 12, tolerances=[0])
    study.optimize(cost, n_trials=12)
    assert sorted(trial.value for trial in study.trials[96:])[6] < 0.07
