import json
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

import reward_kernels as rk
from reward_kernels import kernels
from reward_kernels.core.values import centre
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.search.schedulers.hyperband.brackets import cost
from reward_kernels.search.schedulers.hyperband.rounds import ranked
from reward_kernels.search.study_file import read_study
from reward_kernels.search.trials import Trial
from reward_kernels.wrappers.views import as_parallel

ENV = "reward_kernels/Delivery-v0"
EPISODES = 108
SEEDS = {"search": 1, "race": 3, "report": 3}
LINE = kernels.Position.grid(9)
SPACE = rk.Reward({"k": rk.Potential(kernels.SquaredExponential(LINE, norm=1).space())})
SOLID = kernels.AnyKernel(kernels.Position(rk.Info("mover"), [4, 4, 4]))
TRAINED = []


class Judge(rk.Value):
    """Each one-step episode returns the kernel's value at cell 6, once `silent` have passed."""

    skill: float = 0.0
    silent: int = 0
    gamma = 1.0

    def start(self, task, reward, seed):
        return JudgeTraining(self, task, reward)


class JudgeTraining:
    def __init__(self, judge, task, reward):
        self.judge, self.reward, self.log = judge, reward, EpisodeLog(None, task.metrics)
        values = [term.fn.over([6])[0] for term in reward.terms.values()]
        self.merit = judge.skill + sum(values)

    def advance(self, until=1.0, max_steps=None):
        while len(self.log) < until * EPISODES - 1e-9:
            TRAINED.append(1)
            episode, received = self.log.begin(), self.merit * (len(self.log) >= self.judge.silent)
            episode.add(None, {"env_reward": received, "reward_terms": {}, "progress": self.merit})
            self.log.finish(episode, length=1, terminated=True, end=len(self.log) + 1)
        done = len(self.log)
        sizes = {"steps": done, "step_budget": EPISODES, "progress": done / EPISODES}
        return self.log.run(self.reward, **sizes, policy=None, path="live", why="")

    def close(self):
        pass


def tune(learner=None, space=SPACE, **options):
    settings = {"objectives": "final_return", "trials": 12, "schedule": rk.Hyperband(), **options}
    TRAINED.clear()
    return rk.tune(ENV, space, learner or Judge(), seeds=SEEDS, workers=0, quiet=True, **settings)


def recorded(result):
    return [(t.params, t.values, t.state, t.user_attrs) for t in result.study.trials]


def test_one_round_of_the_standard_size_has_the_brackets_of_li_et_al():
    (brackets,) = rk.Hyperband(rounds=1).plan(7)
    assert [[rung.count for rung in rungs] for rungs in brackets] == [[9, 3, 1], [5, 1], [2]]
    assert [rung.until for rung in brackets[0]] == pytest.approx([1 / 9, 1 / 3, 1])
    assert cost(brackets[0]) == pytest.approx(9 / 9 + 3 * 2 / 9 + 2 / 3)


@pytest.mark.parametrize("trials", [5, 13, 40, 1000])
@pytest.mark.parametrize("schedule", [rk.Hyperband(), rk.Hyperband(rounds=2, rungs=2, eta=4)])
def test_a_plan_spends_its_budget_and_each_round_trains_further(schedule, trials):
    rounds = schedule.plan(trials)
    assert trials - 2 < sum(cost(rungs) for one in rounds for rungs in one) <= trials + 1e-6
    tops = [{rungs[-1].until for rungs in one} for one in rounds]
    assert tops == [{0.25}, {0.5}, {1.0}][-len(rounds) :]


def test_promoted_runs_go_on_from_their_pause_and_their_steps_count_once():
    result = tune()
    spent = EPISODES * sum(cost(rungs) for one in rk.Hyperband().plan(12) for rungs in one)
    assert sum(trial.user_attrs["steps"] for trial in result.study.trials) == round(spent)
    assert len(TRAINED) == sum(result.steps.values())


def test_tie_breaks_promote_the_best_while_no_run_has_had_a_reward():
    result = tune(
        Judge(silent=EPISODES // 2), schedule=rk.Hyperband(rounds=1, brackets=1), trials=7
    )
    merits = {}
    for trial in result.study.trials:
        reward = SPACE.resolve(lambda path, _, params=trial.params: params[path])
        merits.setdefault(trial.user_attrs["until"], []).append(reward.terms["k"].fn.over([6])[0])
    first, second, last = merits.values()
    assert (len(first), len(second), len(last)) == (27, 9, 3)
    assert sorted(second) == sorted(first)[-9:]
    assert sorted(last) == sorted(first)[-3:]


def test_a_run_that_reaches_its_threshold_is_complete_and_is_not_trained_again():
    objective = rk.Objective("steps_to_threshold", threshold=0.5, last=1)
    trials = tune(objectives=[objective], schedule=rk.Hyperband(rounds=1)).study.trials
    reached = [trial for trial in trials if trial.values[0] == 1]
    assert {trial.state for trial in reached} == {TrialState.COMPLETE}
    assert len({trial.user_attrs["candidate"] for trial in reached}) == len(reached)
    assert min(trial.user_attrs["until"] for trial in reached) < 1


def test_later_rounds_descend_from_the_best_of_the_one_before(tmp_path):
    result = tune(trials=20, out=tmp_path)
    trials = result.study.trials
    assert isinstance(result.study, optuna.Study)
    origins = {trial.user_attrs["origin"] for trial in trials}
    assert origins == {"random", "kept", "mutated", "crossed", "superposed"}
    for trial in trials:
        notes = trial.user_attrs
        count = {"random": 0, "kept": 1, "mutated": 1}.get(notes["origin"], 2)
        parents = [trials[number].user_attrs for number in notes["parents"]]
        assert [parent["round"] for parent in parents] == [notes["round"] - 1] * count
    starts = [t for t in trials if t.user_attrs["candidate"] == t.number]
    means = [np.mean([t.value for t in starts if t.user_attrs["round"] == r]) for r in (0, 2)]
    assert means[1] > means[0] + 0.15
    saved = json.loads((tmp_path / "result.json").read_text())["best"]
    assert saved["parents"] == trials[result.best.trial].user_attrs["parents"]
    assert rk.Reward.load(tmp_path / "best.json") == result.best.reward


def test_with_several_objectives_every_third_place_goes_to_the_front():
    plan = SimpleNamespace(tolerances=[0, 0], penalised=lambda row, _: np.multiply(row, [-1, 1]))
    scores = [(9, 5), (8, 6), (7, 7), (6, 8), (2, 1)]
    trials = [Trial({}, values=values, tie_costs=[0.0]) for values in reversed(scores)]
    assert [trial.values[0] for trial in ranked(trials, plan)] == [9, 8, 2, 7, 6]


def test_a_space_with_no_kernel_is_searched_and_so_is_the_baseline():
    result = tune(Judge(skill=rk.Range(0, 1)), rk.Reward())
    assert result.baseline.learner.skill > 0.9
    assert "superposed" not in {trial.user_attrs["origin"] for trial in result.study.trials}


def test_an_interrupted_study_resumes_to_the_same_trials(tmp_path, monkeypatch):
    whole = tune()
    begin = EpisodeLog.begin

    def interrupted(log):
        if len(TRAINED) == 500:
            raise KeyboardInterrupt
        return begin(log)

    with monkeypatch.context() as patch:
        patch.setattr(EpisodeLog, "begin", interrupted)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                tune(out=tmp_path)
    assert recorded(tune(out=tmp_path)) == recorded(whole)


def test_workers_change_nothing_on_a_real_learner():
    space = rk.Reward({"k": rk.Potential(kernels.AnyKernel(kernels.Position.grid(4, 4)))})
    study = rk.Env("FrozenLake-v1", {"is_slippery": False}), space, rk.QLearning(episodes=100)
    options = {"trials": 8, "schedule": rk.Hyperband(), "seeds": SEEDS, "quiet": True}
    here, there = (rk.tune(*study, workers=workers, **options) for workers in (0, 2))
    assert recorded(here) == recorded(there)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trials": 4}, "too small for one bracket.*at least 5"),
        ({"sampler": "tpe"}, "sampler or a schedule"),
        ({"space": rk.Reward({"k": rk.Potential(SOLID)})}, "returned 2 coordinates"),
        ({"space": rk.Reward({"k": rk.Bonus(SOLID, optional=True)})}, "has 3 dimensions"),
    ],
)
def test_a_study_that_cannot_run_is_refused_before_any_training(options, cause):
    with pytest.raises(rk.InputError, match=cause):
        tune(**options)
    assert not TRAINED


@pytest.mark.parametrize("options", [{"eta": 1}, {"brackets": 4}, {"growth": rk.Range(1, 2)}])
def test_bad_settings_are_named(options):
    with pytest.raises(rk.InputError, match=next(iter(options))):
        rk.Hyperband(**options)


@pytest.mark.parametrize("name", ["road", "delivery", "drone", "dilemma"])
def test_a_candidate_of_each_example_can_be_computed(name, request):
    study = read_study(request.config.rootpath / "examples" / f"{name}.toml")
    assert isinstance(study.schedule, rk.Hyperband)
    env = as_parallel(rk.shape(study.env(), study.reward.resolve(centre), gamma=0.9))
    env.reset(seed=0)
    infos = env.step(dict.fromkeys(env.agents, 1))[4]
    assert all(set(info["reward_terms"]) == {"env", *study.reward.terms} for info in infos.values())
