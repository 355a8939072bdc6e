"""The cache of compiled code is used again exactly when nothing that it holds has changed."""

import importlib
import os
import subprocess
import sys

import pytest
from numba.core.caching import CacheImpl

FILES = {
    "__init__": "",
    "sizes": """
from typing import NamedTuple

import numpy as np

SCALE = 2
TABLE = np.array([100, 200])

class Pair(NamedTuple):
    left: int
    right: int
""",
    "rule": """
from numba import types
from numba.extending import intrinsic

from cached.sizes import SCALE
from reward_kernels.core.jit import jit

@jit(inline="always")
def scaled(x, by=1):
    return SCALE * x * by + offset()

@jit()
def offset():
    return 1

@intrinsic
def thousand(context):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 1000)
""",
    "loop": """
from cached import rule, sizes
from cached.rule import thousand
from reward_kernels.core.jit import jit

@jit()
def total(pair):
    return rule.scaled(pair.left) + sizes.TABLE[0] + thousand()

def result():
    return total(sizes.Pair(5, 7)), sum(total.stats.cache_misses.values())
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "cached"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return folder


def result(after_import=lambda: None):
    """The loop's value and how often it was compiled, from newly imported modules."""
    try:
        loop = importlib.import_module("cached.loop")
        after_import()
        return loop.result()
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "cached"]:
            del sys.modules[name]


def edit(package, name, old, new):
    (package / f"{name}.py").write_text(FILES[name].replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("rule", "by + offset()", "by - offset()", 1109),
        ("rule", "return 1\n", "return 4\n", 1114),
        ("rule", "by=1", "by=3", 1131),
        ("rule", "1000)", "2000)", 2111),
        ("sizes", "SCALE = 2", "SCALE = 4", 1121),
        ("sizes", "[100,", "[300,", 1311),
        ("sizes", "left: int\n    right", "right: int\n    left", 1115),
    ],
)
def test_an_edit_to_another_file_is_compiled(package, name, old, new, expected):
    assert result() == (1111, 1)
    edit(package, name, old, new)
    assert result() == (expected, 1)


def test_a_cache_that_names_a_renamed_class_is_replaced(package):
    assert result() == (1111, 1)
    for name in ("sizes", "loop"):
        edit(package, name, "Pair", "Couple")
    assert [result(), result()] == [(1111, 1), (1111, 0)]


def test_an_edit_after_the_import_is_not_cached_with_the_old_code(package):
    assert result(lambda: edit(package, "sizes", "SCALE = 2", "SCALE = 4")) == (1111, 1)
    assert result() == (1121, 1)


def test_a_second_process_compiles_nothing(package):
    assert result() == (1111, 1)
    script = "from cached.loop import result; print(*result())"
    variables = os.environ | {"PYTHONHASHSEED": "1"}
    command = [sys.executable, "-c", script]
    shown = subprocess.check_output(command, cwd=package.parent, env=variables, text=True)
    assert shown.split() == ["1111", "0"]


def test_code_runs_where_no_cache_can_be_written(package, monkeypatch):
    def refuse(self):
        raise PermissionError

    for locator in CacheImpl._locator_classes:
        monkeypatch.setattr(locator, "ensure_cache_path", refuse)
    assert result() == (1111, 1)
    assert not list(package.rglob("*.nbi"))
