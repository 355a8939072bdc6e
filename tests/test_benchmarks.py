"""The benchmarks' command. `make benchmarks` runs the entries themselves."""

import re
import sys
from pathlib import Path

import pytest

import benchmarks
from benchmarks import __main__ as command

ENTRY = '''"""Counts."""
QUICK = {"size": 1}
def arguments(parser):
    parser.add_argument("--size", type=int, default=100)
def main(options):
    print("size", options.size)
'''


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "FOLDER", tmp_path)
    monkeypatch.setattr(command, "optional_modules", lambda: {"absent"})
    monkeypatch.setattr(benchmarks, "__path__", [str(tmp_path)])
    (tmp_path / "counting.py").write_text(ENTRY)
    yield tmp_path
    sys.modules.pop("benchmarks.counting", None)


def test_one_new_file_is_listed_and_run(folder, capsys):
    command.main([])
    assert re.search(r"counting +Counts\.", capsys.readouterr().out)
    for words, size in ([], 100), (["--quick"], 1), (["--quick", "--size", "7"], 7):
        command.main(["counting", *words])
        assert capsys.readouterr().out == f"size {size}\n"


def test_only_a_missing_package_of_the_extra_is_skipped(folder, capsys):
    (folder / "broken.py").write_text("import misspelled_module")
    (folder / "optional.py").write_text("import absent")
    with pytest.raises(SystemExit, match=r"failed: broken\.$"):
        command.main(["--quick"])
    shown = capsys.readouterr().out
    assert "size 1" in shown
    assert "Skipped optional, which needs absent" in shown


def test_the_docs_name_only_entries_that_exist():
    pages = (Path(__file__).parents[1] / "docs").rglob("*.md")
    text = "\n".join(page.read_text() for page in pages)
    named = set(re.findall(r"python -m benchmarks (\w+)", text))
    assert named
    assert named <= command.entries().keys()
    assert "python benchmarks/" not in text
