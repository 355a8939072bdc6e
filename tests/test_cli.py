import json
import subprocess
import sys

import pytest

from reward_kernels.cli import main

STUDY = """\
env = { id = "FrozenLake-v1", is_slippery = false }
trials = 100
objectives = "mean_return"
seeds = { search = 2, race = 20, report = 20 }
learner = { alpha = 0.8, epsilon_decay = 0.9, episodes = 100 }

[reward.terms.further]
type = "Potential"
fn = "lake_terms:cell"
weight = { low = -1, high = 1 }
"""
HEAVY = {"torch", "numba", "optuna", "scipy"}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds study.toml, and gives its exit code and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "study.toml").write_text(STUDY)
    (tmp_path / "lake_terms.py").write_text("def cell(s):\n    return s.obs / 15\n")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["reward-kernels", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().out

    return run


def test_tune_then_train_under_the_best(command, tmp_path):
    assert command("tune study.toml --out run --trials 10 --seed 3 --workers 0")[0] == 0
    files = {path.name for path in (tmp_path / "run").iterdir()}
    assert files >= {"study.log", "result.json", "best.json", "report.html"}
    assert json.loads((tmp_path / "run/result.json").read_text())["trials"] == 10
    best, unshaped = (
        float(
            command(f"train study.toml --seeds 30 {which}")[1].split("mean_return:")[1].split()[0]
        )
        for which in ("--reward run/best.json", "--unshaped")
    )
    assert best > unshaped


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tune absent.toml --out run", "Cannot read absent.toml"),
        ("tune --out run", "either a study file, or an env"),
        ("tune --env Nowhere-v0 --out run", "Unknown env id"),
        ("tune study.toml --out run --trials 0", "trials must be at least 1"),
        ("train study.toml", "further.weight are still to be searched"),
        ("train study.toml --reward study.toml", "not valid JSON"),
    ],
)
def test_a_mistake_ends_in_one_line_and_leaves_nothing(line, cause, command, tmp_path):
    code, _ = command(line)
    assert code.startswith("Error: ") and cause in code and "\n" not in code
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "program",
    [
        "import gymnasium as gym, reward_kernels as rk\n"
        "reward = rk.Reward({'flat': rk.Potential(rk.Constant())})\n"
        "env = rk.shape(gym.make('Taxi-v4'), reward, gamma=0.9)\n"
        "env.reset(), env.step(0)",
        "from reward_kernels.cli import app\napp(['--help'], standalone_mode=False)",
    ],
    ids=["shape", "help"],
)
def test_nothing_heavy_is_loaded(program):
    listing = f"{program}\nimport sys\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", listing], capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "reward_kernels" in loaded and not loaded & HEAVY
