import pytest

from reward_kernels.tuning import study_run
from tests.durability import studies


@pytest.fixture(autouse=True)
def quick(request, monkeypatch):
    """The report takes longer than the subject study."""
    if "with_report" not in request.fixturenames:
        monkeypatch.setattr(study_run, "_report", lambda folder: None)


@pytest.fixture
def with_report():
    pass


@pytest.fixture
def log(tmp_path, monkeypatch):
    """The file in which runs are counted."""
    monkeypatch.setenv("TRAINING_LOG", str(tmp_path / "training.log"))
    return tmp_path / "training.log"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def command(tmp_path, out):
    """Starts `reward-kernels tune` on `out`."""
    processes = []

    def start(*args, text=studies.STUDY_FILE, **environment):
        (file := tmp_path / "study.toml").write_text(text)
        processes.append(
            studies.started("reward-kernels", "tune", file, "--out", out, *args, **environment)
        )
        return processes[-1]

    yield start
    for process in processes:
        studies.kill(process)
