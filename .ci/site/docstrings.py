"""A Griffe extension that reads this package's classes and docstrings as Python runs them."""

import re

import griffe

from reward_kernels import Value

DOCTEST = re.compile(r"^( *)>>> .*(?:\n\1.*\S.*)*", re.MULTILINE)


class AsTheyRun(griffe.Extension):
    def on_class_members(self, *, cls, **_):
        """A `Value` or a named tuple takes its fields as arguments, as a dataclass does."""
        values = {f"{kind.__module__}.{kind.__name__}" for kind in Value.stored.values()}
        if cls.path not in values and "NamedTuple" not in map(str, cls.bases):
            return
        kw_only = griffe.ExprKeyword("kw_only", cls.keywords.get("kw_only", "False"))
        call = griffe.ExprCall(griffe.ExprName("dataclasses.dataclass"), [kw_only])
        cls.decorators.append(griffe.Decorator(call, lineno=None, endlineno=None))
        if "kw_only" in cls.keywords and "__init__" in cls.members:
            del cls.members["__init__"]  # It only checks the names of the fields.

    def on_instance(self, *, obj, **_):
        """Show a doctest as code, in whichever section it stands."""
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"\1```pycon\n\g<0>\n\1```", obj.docstring.value)
