"""The manual's code runs, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import reward_kernels as rk

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
RUNNABLE = [page for page in PAGES if re.search("^```(python|sh)$", page.read_text("utf-8"), re.M)]


def named(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", RUNNABLE, ids=named)
def test_a_pages_code_runs(page, tmp_path):
    script = ["import pathlib, subprocess, importlib"]
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if file := re.match(r"# file: (\S+)\n", code):
            script += [f"pathlib.Path({file[1]!r}).write_text({code[file.end() :]!r}, 'utf-8')"]
            script += ["importlib.invalidate_caches()"]
        elif language == "sh":
            script += [f"subprocess.run(['sh', '-ec', {code!r}], check=True)"]
        elif language == "python":
            script += [code]
    (tmp_path / "page.py").write_text("\n".join(script), "utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall("^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_a_pages_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", BLOCK.sub("", page.read_text("utf-8"))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text("utf-8")))
    assert set(rk.__all__) <= listed
