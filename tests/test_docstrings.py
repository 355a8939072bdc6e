"""Every name in the API reference has a docstring that lists exactly its parameters."""

import dataclasses
import inspect
import re
import runpy
from functools import cached_property
from pathlib import Path

import pytest

from reward_kernels.core.code import is_ours

SITE_BUILDER = Path(__file__).parents[1] / ".ci/site/build.py"


def entries(docstring, section):
    """The names that a section of a Google-style docstring lists."""
    body = re.search(rf"^{section}:\n((?: .*\n?)+)", docstring, re.MULTILINE)
    return set(re.findall(r"^    \**(\w+): +\S", body[1], re.MULTILINE)) if body else set()


def parameters(item):
    """The names that a caller can pass. A constructor from another library has none to list."""
    if inspect.isclass(item) and not (is_ours(item.__init__) or hasattr(item, "_fields")):
        return set()
    taken = inspect.signature(item).parameters
    fields = (
        {one.name for one in dataclasses.fields(item)} if dataclasses.is_dataclass(item) else set()
    )
    # A dataclass may take all its fields as keywords, through one `**` parameter.
    if fields and any(p.kind is p.VAR_KEYWORD and p.name not in fields for p in taken.values()):
        return fields
    return set(taken) - {"self", "cls"}


def documented_members(cls):
    """Each public method and property, where this package writes or should write its docstring."""
    for name in (name for name in dir(cls) if not name.startswith("_")):
        owners = [base for base in cls.__mro__ if name in vars(base)]
        member = vars(owners[-1])[name] if owners else None
        kinds = staticmethod | classmethod | property | cached_property
        if not (inspect.isfunction(member) or isinstance(member, kinds)):
            continue
        # An override with no docstring has that of its base class, which may be Gymnasium's.
        written = [base for base in owners if getattr(base, name).__doc__]
        owner = written[0] if written else owners[-1]
        if is_ours(owner):
            yield f"{owner.__name__}.{name}", getattr(owner, name)


def faults(name, item):
    """Yield what is wrong with the docstrings of a function, or of a class and its members."""
    members = documented_members(item) if inspect.isclass(item) else ()
    for label, one in [(name, item), *members]:
        docstring = inspect.cleandoc(one.__doc__ or "")
        # A dataclass or a named tuple with no docstring is given its signature as one.
        if not docstring or docstring.startswith(f"{label}("):
            yield f"{label} has no docstring"
        elif callable(one):
            taken, listed = parameters(one), entries(docstring, "Args")
            for missing in sorted(taken - listed - entries(docstring, "Attributes")):
                yield f"{label} has no entry for {missing}"
            for extra in sorted(listed - taken):
                yield f"{label} has no parameter {extra}"
            returns = inspect.isroutine(one) and one.__annotations__.get("return")
            if returns and not re.search(r"^(Returns|Yields)\b", docstring, re.MULTILINE):
                yield f"{label} does not say what it returns"


def test_every_public_parameter_is_documented():
    modules = runpy.run_path(str(SITE_BUILDER))["public_names"]()
    found = {
        (module, name): list(faults(name, item))
        for module, members in modules.items()
        for name, item in members.items()
        if inspect.isclass(item) or inspect.isfunction(item)
    }
    assert {("reward_kernels", "shape"), ("reward_kernels.envs.traffic", "load")} <= set(found)
    wrong = {fault for own in found.values() for fault in own}
    assert not wrong, "\n".join(sorted(wrong))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", []),
        ("rate: The rate.", "", ["Sample.scale has no entry for rate"]),
        ("rate: The rate.", "rate:", ["Sample.scale has no entry for rate"]),
        ("size: The size.", "size: A.\n    width: B.", ["Sample has no parameter width"]),
        ("Returns:", "Note:", ["Sample.scale does not say what it returns"]),
    ],
)
def test_a_wrong_docstring_is_found(old, new, expected):
    class Sample:
        def __init__(self, size): ...

        def scale(self, rate) -> float: ...

    Sample.__module__ = Sample.__init__.__module__ = "reward_kernels.sample"
    Sample.__doc__ = "A sample.\n\nArgs:\n    size: The size.".replace(old, new)
    scale = "Scales it.\n\nArgs:\n    rate: The rate.\n\nReturns:\n    The size."
    Sample.scale.__doc__ = scale.replace(old, new)
    assert list(faults("Sample", Sample)) == expected
