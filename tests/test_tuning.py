import json

import optuna
import pytest
from pettingzoo import make

import reward_kernels as rk

TASK = rk.Env("reward_kernels/Transport-v0", {"map": "1...2\n..O..\n.....\n..H.."})
LAKE = rk.Env("FrozenLake8x8-v1", {"is_slippery": False})
LEARNER = rk.QLearning(alpha=0.8, epsilon_decay=0.95, episodes=100)
SEEDS = {"search": 2, "race": 20, "report": 20}


def hurry(low, high):
    return rk.Reward({"hurry": rk.Feature(rk.Constant(), rk.Range(low, high))})


def closeness(s):
    return sum(divmod(s.obs, 8)) / 14


CLOSER = rk.Reward({"closer": rk.Potential(closeness, rk.Range(-1, 1))})


def tune(space, env=TASK, learner=LEARNER, **options):
    defaults = {"trials": 16, "seeds": SEEDS, "workers": 0, "quiet": True}
    return rk.tune(env, space, learner, **defaults | options)


def test_a_study_finds_a_reward_that_holds_on_other_seeds_and_saves_it(tmp_path, capsys):
    result = tune(CLOSER, LAKE, out=tmp_path, quiet=False)
    best, baseline = (
        sum(run.returns.sum() for run in rk.evaluate(LAKE, reward, LEARNER))
        for reward in (result.best.reward, None)
    )
    assert result.improved and best > 2 * baseline
    assert rk.Reward.load(tmp_path / "best.json") == result.best.reward
    stored = json.loads((tmp_path / "result.json").read_text())
    assert stored["format"] == 2 and stored["best"]["params"] == result.best.params
    for candidate in (stored["best"], stored["baseline"], *stored["front"]):
        score = candidate["scores"]["mean_return"]
        assert score["low"] <= score["mean"] <= score["high"]
    assert isinstance(result.study, optuna.Study) and len(result.study.trials) == 16
    printed = capsys.readouterr().out
    for part in ("Baseline", "Backend: compiled", "closer.weight", "Environment steps spent"):
        assert part in printed


def test_where_nothing_beats_the_baseline_it_is_the_best(capsys):
    result = tune(rk.Reward(env_weight=rk.Range(1, 2)), quiet=False)
    assert result.best is result.baseline and result.best.reward == rk.Reward()
    assert "No searched reward beat the baseline" in capsys.readouterr().out


def test_a_candidate_is_judged_on_the_envs_own_reward():
    result = tune(hurry(5, 10), "FrozenLake-v1")
    assert list(result.best.scores) == ["final_return", "mean_return"]
    assert all(0 <= value <= 1 for trial in result.study.trials for value in trial.values)


def test_rewards_that_never_finish_are_stopped_early_and_scored_as_bad():
    result = tune(hurry(0.5, 1), objectives=["final_length", "mean_length"])
    for trial in result.study.trials:
        assert trial.user_attrs["steps"] < LEARNER.episodes * 10_000 / 20
        assert trial.values[1] > result.baseline.scores["mean_length"].high
    assert not result.improved and "were pruned" in result.notes[0]


def test_the_baseline_gets_the_learners_tuning_and_an_offsets_worth_of_initial_q():
    space = rk.Reward({"flat": rk.Potential(rk.Constant(), 0, offset=rk.Range(-1, 2))})
    result = tune(space, learner=LEARNER.replace(alpha=rk.Range(0.1, 1)))
    assert set(result.baseline.params) == {"learner.alpha", "learner.initial_q"}
    assert result.baseline.learner.alpha == result.baseline.params["learner.alpha"]


@pytest.mark.parametrize(
    "sampler",
    ["cma-es", "nsga-ii", "tpe", optuna.samplers.RandomSampler(0), "optuna.samplers:TPESampler"],
)
def test_each_sampler_finds_that_coming_closer_should_be_rewarded(sampler):
    result = tune(CLOSER, LAKE, sampler=sampler, batch=3, trials=20)
    assert result.best.params["closer.weight"] > 0


def test_a_seed_decides_the_result():
    first, again, other = (tune(CLOSER, LAKE, seed=seed).best for seed in (1, 1, 2))
    assert (first.params, first.scores) == (again.params, again.scores)
    assert first.params != other.params


def test_the_front_shows_what_fewer_terms_cost():
    useful = rk.Potential(closeness, rk.Range(0.5, 1), optional=True)
    idle = rk.Feature(rk.Event("never"), optional=True)
    space = rk.Reward({"closer": useful, "idle": idle})
    result = tune(space, LAKE, objectives=["mean_return", "terms"], trials=40)
    assert [list(candidate.reward.terms) for candidate in result.front] == [["closer"], []]
    assert result.feature_use == {"closer": 0.5, "idle": 0}


def test_a_mean_over_a_zero_sum_game_is_refused_before_the_budget_is_spent():
    games = []

    def game():
        games.append(make("parallel", "classic/rps-v2", max_cycles=3))
        return games[-1]

    with pytest.raises(rk.InputError, match=r"(?s)oppose each other.*agents=\[.player_0.\]"):
        tune(hurry(-1, 1), game, rk.QLearning(episodes=3), trials=1000)
    assert len(games) < 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"space": rk.Reward()}, "nothing to search"),
        ({"objectives": ["final_retrun"]}, "Did you mean 'final_return'"),
        ({"sampler": "cmaes"}, "Did you mean 'cma-es'"),
        ({"env": "Nowhere-v0"}, "Unknown env id"),
        ({"seeds": {"report": 1}}, "at least 2"),
        ({"space": rk.Reward({"odd": rk.Feature(len, rk.Range(0, 1))})}, "'odd' failed"),
    ],
)
def test_bad_input_names_the_cause(options, cause):
    with pytest.raises(rk.InputError, match=cause):
        tune(**{"space": hurry(-1, 0), **options})
