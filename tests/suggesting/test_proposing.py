"""`tune --env`: the study that it proposes can run, and tells the truth."""

import json
import subprocess
import sys
from functools import partial

import gymnasium as gym
import pytest

import reward_kernels as rk
from reward_kernels.core.values import centre
from reward_kernels.learners.sb3.standardise import Standardise
from reward_kernels.search.evidence.settings import settings
from reward_kernels.search.schedulers.growing.field import Field
from reward_kernels.search.study_file import read_study
from reward_kernels.suggesting import learning
from reward_kernels.tuning import proposal
from tests.suggesting.subjects import DILEMMA, PENNIES, Chase, Game, Idle, MaskedRoom, Room


@pytest.fixture(autouse=True)
def short_exploration(monkeypatch):
    monkeypatch.setattr(proposal, "STEPS", 2000)


class ManySwitches(Idle):
    action_space = gym.spaces.MultiBinary(70)


ENVS = {
    "multi-discrete": (partial(Room, "multi", "multi"), rk.QLearning),
    "tuples": (partial(Room, "tuple", "tuple"), rk.QLearning),
    "image": (partial(Room, "image"), rk.QLearning),
    "masked": (partial(MaskedRoom, acted="multi"), rk.QLearning),
    "many actions": (ManySwitches, rk.PPO),
    "idle": (Idle, rk.QLearning),
    "unlike agents": (partial(Game, DILEMMA, (1, 3)), rk.QLearning),
    "one round": (partial(Game, DILEMMA, rounds=1), rk.QLearning),
    "turns": ("classic/tictactoe-v3", rk.PPO),
    "text": ("minigrid:MiniGrid-Dynamic-Obstacles-5x5-v0", rk.QLearning),
    "boxes": (partial(Room, "box", "box"), rk.PPO),
    "masked boxes": (partial(MaskedRoom, "box"), rk.PPO),
    "dicts": (partial(Room, "dict", "dict"), rk.PPO),
    "box actions": (partial(Room, "discrete", "box"), rk.PPO),
    "dense": (partial(Chase, dense=True), rk.PPO),
    "list of rewards": ("lbforaging:Foraging-8x8-3p-2f-v3", rk.PPO),
}


@pytest.mark.filterwarnings("ignore:.*reward returned by")
@pytest.mark.parametrize("name", ENVS)
def test_the_proposed_learner_trains_under_every_term(name):
    env, kind = ENVS[name]
    study, _ = proposal.propose(env)
    assert type(study.learner) is kind
    brief = {"steps": 32, "n_steps": 16, "copies": 1} if kind is rk.PPO else {"episodes": 2}
    reward = study.reward.resolve(centre)
    run = rk.train(env, reward, study.learner.resolve(centre).replace(max_length=8, **brief))
    assert len(run.returns) >= 2 and len(run.terms) > 1


def test_only_episodes_with_no_limit_are_cut():
    assert proposal.propose(Idle)[0].learner.max_length == 1000
    assert proposal.propose(lambda: gym.wrappers.TimeLimit(Idle(), 9))[0].learner.max_length is None


def test_a_limit_that_the_env_does_not_apply_is_not_trusted():
    boasting = type("Boasting", (Idle,), {"max_steps": 9})
    assert proposal.propose(boasting)[0].learner.max_length == 1000


def test_a_zero_sum_game_is_scored_on_one_side():
    assert proposal.propose(partial(Game, PENNIES))[0].agents == ("row[0]",)
    assert proposal.propose(partial(Game, DILEMMA))[0].agents is None


def test_a_vector_env_keeps_its_own_copies():
    learner = proposal.propose(lambda: gym.make_vec("FrozenLake-v1", 3))[0].learner
    assert (type(learner), learner.copies, learner.max_length) == (rk.PPO, 3, None)


def test_only_a_deep_learner_may_do_without_the_potential_over_seen_steps():
    def is_optional(env):
        return proposal.propose(env)[0].reward.terms["near_reward"].optional

    assert is_optional(lambda: gym.make_vec("FrozenLake-v1", 3))
    assert not is_optional("FrozenLake-v1")


@pytest.mark.parametrize(
    ("info", "metrics", "is_objective"),
    [
        (lambda won, cut: {"success": won}, [], True),
        (lambda won, cut: {"is_success": won} if won or cut else {}, [], True),
        (lambda won, cut: {"is_success": True} if won else {}, [], False),
        (lambda won, cut: {"is_success": True} if won else {}, ["is_success"], True),
        (lambda won, cut: {"success": "yes" if won else "no"}, [], False),
    ],
)
def test_success_is_an_objective_only_if_a_failing_policy_has_a_rate(info, metrics, is_objective):
    class Flagged(Chase):
        def step(self, action):
            obs, _, won, cut, _ = super().step(action)
            return obs, 0.0, won, cut, info(won, cut)

    Flagged.metadata = {"metrics": metrics}
    names = [objective.name for objective in proposal.propose(Flagged)[0].objectives]
    assert ("success_rate" in names) == is_objective


def test_an_env_whose_options_toml_cannot_hold_is_left_for_the_user_to_name(tmp_path):
    study, _ = proposal.propose(rk.Env("FrozenLake-v1", {"render_mode": None}))
    (tmp_path / "study.toml").write_text(proposal.study_text(study), "utf-8")
    read = read_study(tmp_path / "study.toml")
    assert read.env.id == "module:function that builds the env"
    assert read.replace(env=study.env) == study


class Declared(Room):
    def state_key(self):
        return self.at

    def restore_state(self, key):
        self.at = key


def test_a_declared_env_gets_the_compiled_budget():
    assert proposal.propose(Declared)[0].trials > 4 * proposal.propose(Room)[0].trials


def test_views_of_ever_new_layouts_get_no_table():
    study, _ = proposal.propose("minigrid:MiniGrid-DoorKey-16x16-v0")
    assert type(study.learner) is rk.PPO


def test_a_false_declaration_is_an_error():
    class Forgetful(Declared):
        def state_key(self):
            return self.at[0], 0

    with pytest.raises(rk.InputError, match="state_key"):
        proposal.propose(Forgetful)


def test_it_says_when_it_found_nothing(monkeypatch, capsys):
    monkeypatch.setattr(learning, "_LIVE_RUN_STEPS", 1)
    result = rk.tune_env(lambda: gym.wrappers.TimeLimit(Idle(), 2), trials=3, workers=0)
    assert not result.improved
    assert "No searched reward beat the baseline" in capsys.readouterr().out


def test_the_folders_study_file_is_the_same_study(tmp_path):
    options = {"trials": 8, "workers": 0, "out": tmp_path, "quiet": True}
    result = rk.tune_env("CliffWalking-v1", **options)
    study = read_study(tmp_path / "study.toml")
    assert study == proposal.propose("CliffWalking-v1", trials=8)[0]
    assert result.steps["search"] > study.reward.explored > 2000
    (tmp_path / "study.toml").write_text("# Edited.")
    assert rk.tune_env("CliffWalking-v1", **options).best.params == result.best.params
    assert (tmp_path / "study.toml").read_text() == "# Edited."


@pytest.mark.parametrize("env", ["CliffWalking-v1", lambda: gym.make("CliffWalking-v1")])
def test_a_study_goes_on_after_a_release_changes_the_proposal(env, tmp_path, monkeypatch):
    options = {"workers": 0, "out": tmp_path, "quiet": True}
    first = rk.tune_env(env, trials=8, **options)
    monkeypatch.setattr(learning, "_COMPILED_RUN_STEPS", 10_000)
    assert proposal.propose(env)[0].learner.episodes != first.best.learner.episodes
    assert rk.tune_env(env, **options).best.params == first.best.params
    with pytest.raises(rk.InputError, match="holds a different study"):
        rk.tune_env(env, seed=1, **options)


def test_a_study_whose_runs_grow_goes_on_without_exploring_again(tmp_path, monkeypatch):
    def interrupted(field, number, step):
        budgets.append((field.search.study.time, field.search.study.trials))
        raise KeyboardInterrupt

    budgets, options = [], {"workers": 0, "out": tmp_path, "quiet": True}
    monkeypatch.setattr(learning, "_FIRST_STEPS", 1)
    monkeypatch.setattr(Field, "train", interrupted)
    for budget in ({"time": "1h", "trials": 2}, {"time": "2h"}, {}):
        with pytest.raises(KeyboardInterrupt):
            rk.tune_env("CartPole-v1", **budget, **options)
        monkeypatch.setattr(proposal, "explore", None)
    assert budgets == [(3600, 2), (7200, None), (600, None)]


def test_a_deep_study_grows_its_runs_within_ten_minutes_and_is_a_study_file(tmp_path):
    study, choices = proposal.propose(partial(Room, "box", "box"))
    assert (study.schedule, study.time, study.trials) == (rk.Growing(), 600, None)
    assert proposal.propose(Chase, time=60)[0].time == 60
    study, choices = proposal.propose("MountainCar-v0")
    (tmp_path / "study.toml").write_text(proposal.study_text(study, choices), "utf-8")
    assert read_study(tmp_path / "study.toml") == study


@pytest.mark.filterwarnings("ignore:.*reward returned by")
def test_one_hot_inputs_are_tried_only_for_a_few_whole_numbers():
    learner = proposal.propose("lbforaging:Foraging-8x8-3p-2f-v3")[0].learner
    assert learner.one_hot == rk.Choice([0, 9])  # Coordinates up to 7, and −1 for eaten food.
    assert proposal.propose(Chase)[0].learner.one_hot == 0


def test_the_command_needs_no_extra_and_finds_a_sooner_reward(tmp_path):
    script = (
        "import sys; sys.modules.update(stable_baselines3=None, distributed=None)\n"
        "from reward_kernels.cli import main; main()"
    )
    options = ["--env", "Taxi-v4", "--out", tmp_path, "--trials", "32", "--workers", "0"]
    done = subprocess.run([sys.executable, "-c", script, "tune", *options], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"Learner: tabular Q" in done.stdout and b"Budget: 32 trials" in done.stdout
    result = json.loads((tmp_path / "result.json").read_text())
    best, baseline = (result[side]["scores"] for side in ("best", "baseline"))
    assert best["mean_return"]["low"] > baseline["mean_return"]["high"]
    assert best["final_return"]["high"] >= baseline["final_return"]["low"] - 1
    assert result["best"]["audit"]["ok"]


def test_a_study_file_may_name_standardise_by_its_old_path(tmp_path):
    study, _ = proposal.propose(Chase)
    layer = {"features_extractor_class": Standardise}
    study = study.replace(
        learner=study.learner.replace(frames=1).to_sb3().replace(policy_kwargs=layer)
    )
    text = proposal.study_text(study)
    old = text.replace("learners.sb3.standardise:", "suggesting.scaling:")
    assert "reward_kernels.suggesting.scaling:Standardise" in old
    (tmp_path / "study.toml").write_text(old, "utf-8")
    read = read_study(tmp_path / "study.toml")
    assert read.learner == study.learner
    # A stored fingerprint holds the class by its bare name.
    assert "Standardise" in settings(read).values()
