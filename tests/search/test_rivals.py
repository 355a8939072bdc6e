"""Studies of one side, which is scored against fixed rivals."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo import ParallelEnv

import reward_kernels as rk
from reward_kernels.search import rival_training
from reward_kernels.search.study_file import read_study
from reward_kernels.tuning.proposal import propose
from tests.learners.test_opponents import HUNT

SPACE = gym.spaces.Discrete(2)
Q = rk.QLearning(episodes=40, epsilon_decay=0.9)
SMALL = {"trials": 4, "finalists": 1, "seeds": {"search": 1, "race": 3, "report": 4}, "quiet": True}


class Hunt(ParallelEnv):
    """A hunter that looks (1) loses 1. It catches a prey that is out (1), and half of those in."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("hunter", "prey")

    def observation_space(self, agent):
        return SPACE

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents, self.luck = list(self.possible_agents), np.random.default_rng(seed).random()
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        catch = 10.0 * (actions["hunter"] and (actions["prey"] or self.luck < 0.5))
        self.agents = []
        seen, ended, cut, infos = (dict.fromkeys(actions, x) for x in (0, True, False, {}))
        return seen, {"hunter": catch - actions["hunter"], "prey": -catch}, ended, cut, infos


def is_out(t):
    return t.action == 1


BOLD = rk.Reward({"bold": rk.Feature(is_out, rk.Range(20, 30))})
BRIBE = BOLD.replace(per_agent={"prey": BOLD})


def tune(space=BOLD, env=Hunt, learner=Q, **options):
    return rk.tune(env, space, learner, **{"agents": ["hunter"], "workers": 0, **SMALL, **options})


def play(policy, rivals, episodes=400):
    env, returns = Hunt(), []
    for seed in range(episodes):
        seen, _ = env.reset(seed=seed)
        players = {"hunter": policy, "prey": rivals[seed % len(rivals)]}
        returns += [env.step({a: players[a](seen[a], {}, a) for a in seen})[1]["hunter"]]
    return np.mean(returns)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hunt")
    return folder, tune(out=folder)


def test_returns_against_training_partners_are_not_taken_for_failures(study):
    assert study[1].baseline.never_learned is None


def test_the_score_is_what_the_saved_policy_earns_against_the_saved_rivals(study):
    folder, result = study
    rivals = [rk.load_policy(file) for file in sorted(folder.glob("rivals/*.zip"))]
    earned = play(rk.load_policy(folder), rivals)
    assert len(rivals) == 4 and earned == play(result.best.policy, result.rivals)
    for score in result.best.scores["eval_return"], result.best.policy_return:
        assert score.low <= earned <= score.high
    assert list(result.best.scores) == ["eval_return"]
    assert result.steps["train rivals"] == 4 * Q.episodes


def test_the_report_has_the_crossplay_and_each_agent(study):
    folder, result = study
    best, page = result.best, (folder / "report.html").read_text()
    rivals = [best.crossplay[f"rival {n}"].mean for n in range(4)]
    assert np.mean(rivals) == pytest.approx(best.scores["eval_return"].mean)
    assert best.agent_returns["hunter"] == pytest.approx(best.scores["eval_return"])
    assert best.agent_returns["prey"].mean == pytest.approx(-1 - best.agent_returns["hunter"].mean)
    for name, score in {**best.crossplay, **best.agent_returns}.items():
        assert f"<td>{name}</td><td>{score}</td>" in page


@pytest.mark.parametrize("lost", [False, True])
def test_a_resumed_study_has_the_same_rivals(study, tmp_path, monkeypatch, lost):
    folder = shutil.copytree(study[0], tmp_path / "copy")
    if lost:
        (folder / "rivals/2.zip").write_bytes(b"damaged")
    else:
        monkeypatch.setattr(rival_training, "train_pool", None)
    again = tune(out=folder)
    assert json.loads((folder / "result.json").read_text()) == json.loads(
        (study[0] / "result.json").read_text()
    )
    saved = rk.load_policy(folder / "rivals/2.zip")
    assert saved.q["prey"].tolist() == again.rivals[2].q["prey"].tolist()
    assert saved.q["prey"].tolist() == study[1].rivals[2].q["prey"].tolist()


def test_workers_play_the_same_rivals(study):
    assert tune(workers=1).best.samples == study[1].best.samples


def test_rewarding_the_prey_for_losing_is_no_win():
    result = tune(BRIBE)
    assert not result.improved
    assert all(trial.values[0] < 8 for trial in result.study.trials)
    bribed = rk.train(Hunt, BRIBE.resolve(lambda *_: 25), Q, evaluation=rk.Evaluation(1))
    assert bribed.evaluation.agent_returns["hunter"].tolist() == [9]
    with pytest.raises(rk.InputError, match="shapes the opponent 'prey'"):
        tune(BRIBE, objectives=["eval_return", "mean_return"])


def test_the_best_reward_shapes_only_its_side():
    lazy = rk.QLearning(episodes=5, epsilon=0.5, initial_q=0, alpha=1)
    evaluation = rk.Evaluation(4, opponents=lambda obs: 1)
    result = tune(learner=lazy, evaluation=evaluation, seeds={"race": 12, "report": 4})
    assert result.improved and result.best.scores["eval_return"].mean > 4
    assert result.rivals == [] and "train rivals" not in result.steps
    terms = [list(result.best.reward.for_agent(agent).terms) for agent in Hunt.possible_agents]
    assert terms == [["bold"], []]


def test_each_env_has_its_own_rivals():
    class Upturned(Hunt):
        def step(self, actions):
            return super().step({**actions, "prey": 1 - actions["prey"]})

    result = tune(env=[Hunt, Upturned], learner=Q.replace(episodes=150, epsilon_decay=1))
    assert [one["eval_return"].mean for one in result.best.by_env] == pytest.approx([4, 4], abs=1.5)


def test_a_folder_refuses_other_opponents(tmp_path):
    class Prey:
        def __init__(self, action):
            self.table = np.full(99, action)

        def __call__(self, obs):
            return int(self.table[obs])

    tune(out=tmp_path, evaluation=rk.Evaluation(8, opponents=Prey(0)))
    with pytest.raises(rk.InputError, match="holds a different study"):
        tune(out=tmp_path, evaluation=rk.Evaluation(8, opponents=Prey(1)))


def test_a_study_file_names_opponents(tmp_path):
    (file := tmp_path / "study.toml").write_text(
        'env = "classic/tictactoe_v3"\nevaluation = { opponents = { player_2 = "random" } }'
    )
    assert read_study(file).evaluation == rk.Evaluation(opponents={"player_2": "random"})


@pytest.mark.parametrize(("definition", "expected"), [(1, 9), (2, 4)])
def test_only_a_study_of_the_first_release_shapes_the_opponent(definition, expected):
    final = rk.Objective("final_return", last=100, definition=definition)
    result = tune(learner=Q.replace(episodes=300, epsilon_decay=0.98), objectives=final, trials=1)
    assert result.study.trials[0].values == pytest.approx([expected], abs=1.5)
    assert "final_return is measured in training" in result.notes[0]


def test_a_proposal_takes_the_whole_first_side():
    study, choices = propose(HUNT)
    assert study.agents == ("hunter_0", "hunter_1")
    assert [one.label for one in study.objectives] == ["eval_return"]
    assert "only the first side is shaped and scored: hunter_0, hunter_1." in choices
