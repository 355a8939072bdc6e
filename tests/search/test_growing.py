"""`Growing`, with a learner whose learning curve is known."""

import json
from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.report.progress import Leader
from reward_kernels.search.schedulers.growing import field
from reward_kernels.search.trials import Trial

FIRST, EPISODE = 1000, 10
TRAINED = []


class Slow(rk.Value):
    """Succeeds from step `3000 / weight` on, and never without a reward."""

    can_lengthen = True

    steps: int = FIRST
    rate: rk.Range | float = 1.0
    gamma: float = 0.9

    def start(self, task, reward, seed):
        return SlowTraining(self, reward, seed)


class SlowTraining:
    def __init__(self, learner, reward, seed):
        self.learner, self.reward, self.seed, self.steps = learner, reward, seed, 0

    def lengthen(self, learner):
        self.learner = learner
        return True

    def advance(self, until=1.0, max_steps=None):
        goal, log = max(int(until * self.learner.steps), EPISODE), EpisodeLog(None, [])
        TRAINED.append(new := max(goal - self.steps, 0))
        self.steps += new
        term, rng = self.reward.terms.get("help"), np.random.default_rng(self.seed)
        for end in range(EPISODE, self.steps + 1, EPISODE):
            episode = log.begin()
            value = float(bool(term) and end * term.weight > 3000) * (1 + rng.random() / 100)
            episode.add(None, {"env_reward": value, "reward_terms": {"env": value}})
            log.finish(episode, length=EPISODE, terminated=True, end=end)
        budget = self.learner.steps
        return log.run(
            self.reward,
            steps=self.steps,
            step_budget=budget,
            progress=self.steps / budget,
            policy=None,
            budget_unit="steps",
        )

    def close(self):
        pass


class Still(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, True, False, {}


def constant(s):
    return 0.0


def tune(low=0.5, high=1.0, kind=Slow, **options):
    space = rk.Reward({"help": rk.Potential(constant, rk.Range(low, high, log=True))})
    learner = kind(rate=rk.Range(0, 1))
    options = {"schedule": rk.Growing(most_steps=64_000), "trials": 8, "finalists": 1} | options
    seeds = {"search": 1, "race": 4, "report": 2}
    return rk.tune(Still, space, learner, seeds=seeds, workers=0, quiet=True, **options)


def lengths(result):
    return [trial.params["learner.steps"] for trial in result.study.trials]


def test_runs_double_until_the_best_has_levelled_off_and_are_not_trained_twice():
    TRAINED.clear()
    result = tune()
    # Success begins between 3,000 and 3,450 steps, so a run is level only at 8,000.
    assert lengths(result) == [1000] * 6 + [2000] * 6 + [4000] * 6 + [8000] * 5
    assert result.improved and result.decision.seeds == 4
    assert result.best.learner.steps == result.baseline.learner.steps == 8000
    assert result.best.learner == result.baseline.learner
    searched = 6 * 4000 + 3 * 4000 + 2 * 8000
    assert result.steps["search"] == result.plan.pilot_steps + 2 * searched
    # A plain verdict costs four runs a side.
    assert result.steps["race"] == 2 * 4 * 8000
    assert sum(TRAINED) == sum(result.steps.values()) - result.steps.get("audit", 0)


def test_runs_that_start_over_count_all_their_steps(monkeypatch):
    monkeypatch.setattr(Slow, "can_lengthen", False)
    TRAINED.clear()
    result = tune()
    assert result.steps["search"] == result.plan.pilot_steps + 2 * sum(lengths(result))
    assert sum(TRAINED) == sum(result.steps.values()) - result.steps.get("audit", 0)


def test_where_nothing_learns_runs_grow_to_their_limit():
    result = tune(1e-4, 1e-3, schedule=rk.Growing(candidates=2, most_steps=5000), trials=2)
    assert lengths(result) == [1000, 1000, 2000, 2000, 4000, 4000, 5000, 5000]
    assert not result.improved
    assert "ended at 5,000 steps, where the best had not begun to learn" in result.notes[0]


def test_rounding_takes_no_run_past_the_limit():
    result = tune(1e-4, 1e-3, schedule=rk.Growing(candidates=2, most_steps=1999), trials=2)
    assert lengths(result) == [1000, 1000, 1999, 1999]


class Quick(Slow):
    """Always succeeds. Unshaped, a high rate is soonest. A reward helps only at a low rate."""

    def start(self, task, reward, seed):
        speed = 0.3 + (0.6 if self.rate < 0.6 else 0) if reward.terms else 0.4 + self.rate
        return SlowTraining(self, rk.Reward({"help": rk.Potential(constant, 20 * speed)}), seed)


def solved(run):
    return float(run.returns[-1] > 0)


def test_a_baseline_whose_runs_all_solve_the_task_keeps_its_own_tuning():
    result = tune(kind=Quick, objectives=[solved, "mean_return"], trials=6)
    assert not result.improved and result.baseline.learner.rate > 0.6


class Brittle(Slow):
    def start(self, task, reward, seed):
        training = SlowTraining(self, reward, seed)
        if not reward.terms and self.steps > FIRST:
            raise FloatingPointError
        training.lengthen = lambda learner: False
        return training


def test_both_sides_are_compared_at_one_length_where_the_baselines_longer_runs_fail():
    result = tune(kind=Brittle, trials=2)
    assert lengths(result)[result.decision.challenger] == result.baseline.learner.steps == FIRST


def test_no_run_is_left_open(monkeypatch):
    opened, start = set(), Slow.start

    def tracked(*arguments):
        opened.add(training := start(*arguments))
        return training

    monkeypatch.setattr(Slow, "start", tracked)
    monkeypatch.setattr(SlowTraining, "close", lambda training: opened.remove(training))
    assert tune().improved and not opened


def test_every_option_of_a_large_choice_can_be_drawn():
    space = field.Space(rk.Reward(), Slow(rate=rk.Choice(list(range(20)))))
    for is_first in (True, False):
        drawn = [field.spread(space, 6, [seed], is_first=is_first) for seed in range(40)]
        rates = [{one["learner.rate"] for one in batch} for batch in drawn]
        assert set(map(len, rates)) == {6} and set().union(*rates) == set(range(20))


def test_the_leader_is_one_of_the_longest_runs():
    trials = [
        Trial({"learner.steps": n}, number=i, values=[score])
        for i, (n, score) in enumerate([(10, 9), (20, 2), (20, 1)])
    ]
    plan = tune(trials=2).plan
    plan = replace(plan, objectives=plan.objectives[:1])
    search = SimpleNamespace(trials=trials, plan=plan, study=SimpleNamespace(grows=True))
    assert str(Leader(search)).startswith("leader: trial 1,")


def test_time_ends_the_growth_and_more_time_continues_it(tmp_path, monkeypatch):
    def now():  # Only training moves this clock, by a second for a thousand steps.
        return 1 + sum(TRAINED) / 1000

    for module in ("clock", "scoring"):
        fake = SimpleNamespace(monotonic=now, perf_counter=now)
        monkeypatch.setattr(f"reward_kernels.search.{module}.time", fake)
    monkeypatch.setattr("reward_kernels.tuning.study_run.monotonic", now)
    options = {"low": 1e-4, "high": 1e-3, "out": tmp_path, "trials": 2, "schedule": rk.Growing()}
    started, short = now(), tune(time=300, **options)
    assert 200 < now() - started <= 300
    started, again = now(), tune(time=300, **options)
    assert (again.best.params, now()) == (short.best.params, started)
    longer = tune(time=1200, **options)
    assert lengths(longer)[: len(lengths(short))] == lengths(short)
    assert max(lengths(longer)) > 2 * max(lengths(short))


def test_an_interrupted_study_ends_alike(tmp_path, monkeypatch):
    whole, train = tune(), field.Field.train

    def interrupted(side, number, step):
        if number == 2 and side.search.baseline:
            raise KeyboardInterrupt
        return train(side, number, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(field.Field, "train", interrupted)
        tune(out=tmp_path)
    resumed = tune(out=tmp_path)
    assert [t.params for t in resumed.study.trials] == [t.params for t in whole.study.trials]
    assert resumed.best.scores == whole.best.scores
    assert json.loads((tmp_path / "best.json").read_text())["learner"]["steps"] == 8000
    assert "trained on</td><td>8<" in (tmp_path / "report.html").read_text()


def test_the_first_candidates_cover_each_range_and_both_sides_get_the_same_hyperparameters():
    learner = Slow(rate=rk.Range(0, 1), gamma=rk.Choice([0.9, 0.5]))
    space = rk.Reward({"help": rk.Potential(constant, rk.Range(0, 1))})
    ours, theirs = (
        field.spread(field.Space(reward, learner), 6, [0], is_first=True)
        for reward in (space, rk.Reward())
    )
    assert ours[0] == {"help.weight": 0.5, "learner.rate": 0.5, "learner.gamma": 0.9}
    assert sorted(int(5 * one["help.weight"]) for one in ours[1:]) == [0, 1, 2, 3, 4]
    assert [one["learner.gamma"] for one in ours].count(0.9) == 4
    assert [one["learner.rate"] for one in ours] == [one["learner.rate"] for one in theirs]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "tpe"}, "own candidates"),
        ({"schedule": rk.Growing(most_steps=9)}, "most_steps"),
    ],
)
def test_what_it_cannot_run_is_refused(options, message):
    with pytest.raises(rk.InputError, match=message):
        tune(**options)
    with pytest.raises(rk.InputError, match="lengthens a learner's steps"):
        rk.tune(Still, rk.Reward(), rk.QLearning(), schedule=rk.Growing())
