"""Build the wheel from the sdist, compare it with the tree, and run the main job with no extras."""

import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
ABSENT = (
    "import importlib.util as u; assert not any(map(u.find_spec, ['torch', 'wrappers', 'envs']))"
)


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(scratch):
    tracked = run("git", "ls-files", cwd=ROOT).splitlines()
    tracked = [name for name in tracked if not (ROOT / name).is_dir()]
    for name in tracked:
        (scratch / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, scratch / "tree" / name)
    run(sys.executable, "-m", "build", "--quiet", "--outdir", "dist", "tree", cwd=scratch)
    (wheel,) = scratch.glob("dist/*.whl")

    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    expected = {name for name in tracked if name.startswith("reward_kernels/")}
    expected |= {f"reward_kernels/{n}" for n in tracked if n.startswith(("wrappers/", "envs/"))}
    if shipped != expected:
        sys.exit(f"The wheel lacks {expected - shipped}, and has {shipped - expected} besides.")

    venv.create(scratch / "venv", with_pip=True)
    tools, lock = scratch / "venv/bin", ROOT / "requirements.lock"
    run(tools / "pip", "install", "-qq", "--no-compile", "--constraint", lock, wheel, cwd=scratch)
    run(tools / "python", "-c", ABSENT, cwd=scratch)
    tune = "tune", "--env", "FrozenLake8x8-v1", "--out", "run", "--trials", "30"
    print(run(tools / "reward-kernels", *tune, cwd=scratch))
    if not (scratch / "run/report.html").exists():
        sys.exit("The study wrote no report.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
