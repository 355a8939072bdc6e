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
COMMANDS = re.compile(r"(reward-kernels [\w ./:-]+\n)+")
RUNNABLE = [page for page in PAGES if re.search("^```(python|sh)$", page.read_text("utf-8"), re.M)]


def named(page):
    return str(page.relative_to(ROOT))


def script(text):
    """A page's blocks as one program. Our command runs in its process, where budgets are small."""
    lines = ["import importlib, pathlib, subprocess", "from reward_kernels.cli import app as _app"]
    for language, code in BLOCK.findall(text):
        if file := re.match(r"# file: (\S+)\n", code):
            lines += [f"pathlib.Path({file[1]!r}).write_text({code[file.end() :]!r}, 'utf-8')"]
            lines += ["importlib.invalidate_caches()"]
        elif language == "sh" and COMMANDS.fullmatch(code):
            for command in code.splitlines():
                lines += [f"assert not _app({command.split()[1:]!r}, standalone_mode=False)"]
        elif language == "sh":
            lines += [f"subprocess.run(['sh', '-ec', {code!r}], check=True)"]
        elif language == "python":
            lines += [code]
    return "\n".join(lines)


@pytest.fixture(scope="module")
def run_page(tmp_path_factory):
    """A function that runs a page's text in an empty folder, and gives its status and output."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("page_runner.py")],
        env={**os.environ, "PATH": path, "OMP_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as runner:

        def run(text):
            folder = tmp_path_factory.mktemp("page")
            (folder / "page.py").write_text(script(text), "utf-8")
            print(folder, file=runner.stdin, flush=True)
            return int(runner.stdout.readline()), (folder / "output.txt").read_text("utf-8")

        yield run


@pytest.mark.parametrize("page", RUNNABLE, ids=named)
def test_a_pages_code_runs(page, run_page):
    status, output = run_page(page.read_text("utf-8"))
    assert status == 0, output


@pytest.mark.parametrize(
    "block", ["python\nimport misspelled", "sh\nreward-kernels tune --misspelled", "sh\nmisspelled"]
)
def test_a_broken_block_fails_its_page(block, run_page):
    status, output = run_page(f"```{block}\n```")
    assert status != 0
    assert "misspelled" in output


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


def test_the_contents_list_every_page():
    for folder in ROOT / "docs", ROOT / "docs/results":
        rows = re.findall(r"^\| \[.*?\]\((.*?)\)", (folder / "README.md").read_text("utf-8"), re.M)
        pages = {*folder.glob("*.md"), *folder.glob("envs/*.md")} - {folder / "README.md"}
        assert pages <= {folder / row for row in rows}
