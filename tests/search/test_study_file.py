import sys

import pytest

import reward_kernels as rk
from reward_kernels.envs import transport
from reward_kernels.search.study_file import read_study

STUDY = """\
env = { id = "reward_kernels/SoloTransport-v0", map = { file = "hall.txt" } }
trials = 7
objectives = ["mean_length", { name = "own_terms:longest", direction = "minimize" }]

[learner]
alpha = { low = 0.1, high = 1, log = true }

[reward.terms.row]
type = "Potential"
fn = "own_terms:row"
weight = { choice = [1, 2] }
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "own_terms", raising=False)
    folder = tmp_path / "mes études"
    folder.mkdir()
    (folder / "own_terms.py").write_text("def row(s): ...\ndef longest(run): ...\n")
    (folder / "hall.txt").write_text("1.O\n..H\n")
    return folder / "study.toml"


@pytest.mark.parametrize("saved", [STUDY, "\ufeff" + STUDY.replace("\n", "\r\n")])
def test_a_file_names_a_users_own_functions_and_files(saved, path):
    path.write_text(saved, encoding="utf-8", newline="")
    study = read_study(path)
    own = sys.modules["own_terms"]
    assert study.reward == rk.Reward({"row": rk.Potential(own.row, rk.Choice([1, 2]))})
    assert study.learner == rk.QLearning(alpha=rk.Range(0.1, 1, log=True))
    assert study.objectives[1] == rk.Objective(own.longest, direction="minimize")
    assert study.env().observation_space.nvec[:2].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("trials = 7", "trails = 7", "Did you mean 'trials'"),
        ("trials = 7", "trials = 0", "trials must be at least 1"),
        ("trials = 7", "trials = ", "not valid TOML.*line 2"),
        ("trials = 7", "format = 2", "newer format"),
        ("trials = 7", "trials = " + "[" * 5000, "nested too deeply"),
        ("env = ", "# ", "needs the key 'env'"),
        ("alpha", "alfa", "learner: Unknown QLearning key 'alfa'"),
        ("high = 1,", "high = 0.1,", r"learner\.alpha: .*empty"),
        ("high = 1,", "", "Range needs the key 'high'"),
        ("own_terms:row", "own_terms:column", r"row\.fn: Cannot import"),
        ('type = "Potential"', "", r"row.*type"),
    ],
    ids=range(11),
)
def test_a_mistake_names_the_file_the_place_and_the_cause(old, new, cause, path):
    path.write_text(STUDY.replace(old, new))
    with pytest.raises(rk.InputError, match=cause) as caught:
        read_study(path)
    assert str(path) in str(caught.value)


def test_the_main_example_is_the_thesis_space(request):
    study = read_study(request.config.rootpath / "examples/transport.toml")
    assert study.reward == transport.EVENT_SPACE
    assert len(study.space().parameters) == 19
