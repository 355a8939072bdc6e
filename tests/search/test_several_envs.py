import json
from functools import partial

import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels.envs import traffic
from reward_kernels.search.jobs import Job
from reward_kernels.search.objectives import Objective
from reward_kernels.search.pruning import Patience
from reward_kernels.search.scoring import Scorer
from reward_kernels.search.study import Study
from reward_kernels.search.study_file import read_study
from reward_kernels.tuning.study_run import run_study

ENVS = [partial(traffic.parallel_env, name, trips_per_learner=20) for name in ("OW", "ND")]
SPACE = rk.Reward({"free": rk.Feature(traffic.FreeFlowTime(), rk.Range(0, 0.5))})
LEARNER = rk.QLearning(alpha=0.5, epsilon_decay=0.9, episodes=40)
MEAN = [Objective("mean_return")]


def test_a_score_is_the_mean_of_those_on_each_env():
    job = Job({"free.weight": 0.3}, [7, 8], MEAN, detailed=True)
    outcome = Scorer(Study(ENVS, SPACE, LEARNER))(job)
    reward = SPACE.resolve(lambda *_: 0.3)
    alone = [[rk.train(env, reward, LEARNER, s).returns.mean() for env in ENVS] for s in (7, 8)]
    assert np.squeeze(outcome.by_env).tolist() == alone
    assert np.ravel(outcome.values) == pytest.approx(np.mean(alone, axis=1))
    assert outcome.steps == 2 * 2 * 40
    assert [one.episodes for one in outcome.details] == [80, 80]


def test_each_env_is_held_to_its_own_bar():
    scorer = Scorer(Study(ENVS, SPACE, LEARNER))
    patience, length = Patience(20, 1, by_env=[(10, 2), (10, 0.5)]), [Objective("mean_length")]
    outcome = scorer(Job({"free.weight": 0.0}, [7, 8], length, patience=patience))
    assert (outcome.steps, outcome.progress, len(outcome.values)) == (40 + 10, 0.25, 1)


def test_paused_runs_go_on_in_their_own_envs():
    scorer, job = Scorer(Study(ENVS, SPACE, LEARNER)), partial(Job, {"free.weight": 0.2}, [7], MEAN)
    scorer(job(until=0.5, paused_as="a"))
    assert scorer(job(paused_as="a")).by_env == scorer(job()).by_env


def test_a_study_file_names_several_networks_and_resumes_only_with_the_same(tmp_path, capsys):
    (tmp_path / "links.csv").write_text("from,to,free_flow_time,slope\nA,B,0,0.1\nA,B,10,0\n")
    (tmp_path / "demand.csv").write_text("origin,destination,trips\nA,B,100\n")
    (tmp_path / "study.toml").write_text("""
        objectives = ["final_return"]
        trials = 8
        sampler = "random"
        learner = { alpha = 0.5, epsilon_decay = 0.95, episodes = 200 }
        [[env]]
        id = "reward_kernels/Traffic-v0"
        network = "ND"
        trips_per_learner = 10
        [[env]]
        id = "reward_kernels/Traffic-v0"
        network = { links = { file = "links.csv" }, demand = { file = "demand.csv" } }
        [reward.terms.free]
        type = "Feature"
        fn = { type = "traffic.FreeFlowTime" }
        weight = { low = 0, high = 0.6 }
    """)
    study = read_study(tmp_path / "study.toml")
    best = run_study(study, workers=0, out=tmp_path / "run").best
    on_nd, on_pigou = (scores["final_return"].mean for scores in best.by_env)
    # On Pigou's two roads selfish drivers take 10 minutes, and 7.5 is the least possible.
    assert -8.75 < on_pigou <= -7.5
    assert best.scores["final_return"].mean == pytest.approx((on_nd + on_pigou) / 2)
    assert "on env 1" in capsys.readouterr().out
    saved = json.loads((tmp_path / "run" / "result.json").read_text())
    assert saved["best"]["by_env"][1]["final_return"]["mean"] == on_pigou

    assert run_study(study, workers=0, out=tmp_path / "run").best.by_env == best.by_env
    (tmp_path / "demand.csv").write_text("origin,destination,trips\nA,B,101\n")
    with pytest.raises(rk.InputError, match="demand"):
        run_study(study, workers=0, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("envs", "objective", "message"),
    [
        ([], None, "env is empty"),
        (set(ENVS), None, "as a list"),
        ([ENVS[0], "FrozenLake-v1"], "average_travel_time", "Unknown objective"),
        ({"FrozenLake-v1", "FrozenLake8x8-v1"}, "steps_to_threshold", "different thresholds"),
    ],
)
def test_refusals(envs, objective, message):
    with pytest.raises(rk.InputError, match=message):
        rk.tune(envs, SPACE, LEARNER, objectives=objective, workers=0)
