"""The audit of a study's finalists, and the command."""

import json

import pytest
from typer.testing import CliRunner

import reward_kernels as rk
from reward_kernels.auditing.auditor import Auditor
from reward_kernels.cli import app
from reward_kernels.interaction.task import Task
from reward_kernels.search.ranking import Score

LAKE = rk.Env("FrozenLake-v1", {"is_slippery": False})
ALIVE = rk.Reward({"alive": rk.Feature(rk.Constant(), 0.1)})


def study(env=LAKE, corner=0.02, trials=4, **options):
    """The guide makes learners quick, and they stop before they find the loop in the corner."""
    terms = {
        "guide": rk.Potential(lambda s: sum(divmod(s.obs, 4)) / 6, rk.Range(0.5, 1)),
        "corner": rk.Feature(lambda t: t.obs == 3 and t.action == 3, corner),
    }
    learner = rk.QLearning(alpha=0.5, epsilon=0.1, episodes=30)
    seeds = {"search": 4, "race": 30, "report": 10}
    return rk.tune(env, rk.Reward(terms), learner, trials=trials, seeds=seeds, workers=0, **options)


def test_a_reward_that_the_audit_refuses_cannot_win(tmp_path, capsys):
    result = study(out=tmp_path)
    assert not result.improved and result.decision.challenger is None
    assert "refused 4 of the finalists" in capsys.readouterr().out
    assert rk.Reward.load(tmp_path / "best.json") == rk.Reward()
    for one in json.loads((tmp_path / "result.json").read_text())["front"]:
        assert (one["audit"]["verdict"], one["audit"]["exact"]) == ("refused", True)
        assert one["audit"]["findings"][0]["terms"] == ["corner"]
    assert "Going round" in (tmp_path / "report.html").read_text()


def test_the_next_finalist_takes_the_place_of_one_that_is_refused():
    result = study(corner=rk.Choice([0.02, 0.0]), sampler="random", trials=8, quiet=True)
    assert result.improved and result.best.params["corner.weight"] == 0 and result.best.audit.ok


def test_a_study_of_several_envs_audits_on_each():
    findings = study([LAKE, LAKE], quiet=True).front[0].audit.findings
    assert [one.message[:9] for one in findings] == ["On env 0:"] * 2 + ["On env 1:"] * 2


def test_an_audit_that_fails_loses_no_study(tmp_path, monkeypatch):
    monkeypatch.setattr(Auditor, "audit", lambda *args: 1 / 0)
    result = study(out=tmp_path, quiet=True)
    assert result.improved and result.best.audit is None and (tmp_path / "best.json").exists()
    assert "The audit of trial" in result.notes[-1] and "ZeroDivisionError" in result.notes[-1]


@pytest.mark.parametrize(
    ("welfare", "verdict"), [(3.0, "passed"), (0.9, "inconclusive"), (0.5, "refused")]
)
def test_a_population_is_judged_by_the_study_s_scores(welfare, verdict):
    auditor = Auditor(Task("reward_kernels/Dilemma-v0"), [rk.Objective("welfare")])
    scores = tuple({"welfare": Score(mean, mean - 0.1, mean + 0.1)} for mean in (welfare, 1.0))
    assert auditor.audit(ALIVE, 0.9, 2000, scores).verdict == verdict


def run(*arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments)])


def test_the_command_audits_a_saved_reward(tmp_path):
    ALIVE.save(saved := tmp_path / "alive.json")
    refused = run("--env", "FrozenLake-v1", "--reward", saved, "--gamma", 0.99)
    assert refused.exit_code == 1 and "farmable_loop (alive)" in refused.output
    passed = run("--env", "CliffWalking-v1", "--reward", saved, "--gamma", 0.99)
    assert passed.exit_code == 0 and "no way to hack" in passed.output
    assert "give --gamma" in str(run("--env", "FrozenLake-v1", "--reward", saved).exception)
    assert "Give either" in str(run("--env", "FrozenLake-v1").exception)


def test_the_command_audits_a_study_file_with_its_learner_s_discount(tmp_path):
    text = """
    env = {{ id = "FrozenLake-v1", is_slippery = false }}
    learner = {{ gamma = {gamma}, alpha = {{ low = 0.1, high = 1 }} }}
    reward.terms.alive = {{ type = "Feature", fn = {{ type = "Constant" }}, weight = {weight} }}
    """

    def audited(*arguments, **fields):
        (tmp_path / "study.toml").write_text(text.format(**fields))
        return run(tmp_path / "study.toml", *arguments)

    assert "refuses" in audited(gamma=0.99, weight=0.02).output
    assert audited(gamma=0.9, weight=0.02).exit_code == 0
    assert audited("--gamma", 0.9, gamma=0.99, weight=0.02).exit_code == 0
    assert "still to be searched" in str(audited(gamma=0.9, weight="{low=0,high=1}").exception)
