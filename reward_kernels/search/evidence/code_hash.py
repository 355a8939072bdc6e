"""A plain hash of users' functions and classes, and of the data that they name.

Annotations, comments, docstrings, layout and the folder in which a file lies do not count.
"""

import ast
import contextlib
import functools
import inspect
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from reward_kernels.core.code import filled_cells, is_users, is_users_definition, names_in, nested
from reward_kernels.core.values import Value
from reward_kernels.search.evidence.digests import digest, is_data, shown

# Code that has one of these names reads an object's attributes without naming them.
_READS_ALL = {"vars", "asdict", "__dict__"}


def code_hash(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A digest of each function that `settings` lead to, and each value, under names for people."""
    return _Walk(settings).found


def changed_code(was: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """What differs between two hashes, in words. An entry counts where both have it."""
    return [
        f"{name} has changed" if is_digest(name) else f"{name} was {old}, and is now {now[name]}"
        for name, old in was.items()
        if now.get(name, old) != old
    ]


def is_digest(name: str) -> bool:
    """Whether an entry stands for code or a file, and not for a value."""
    return name.startswith("the ")


class _Walk:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.found: dict[str, Any] = {}
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()
        # Attributes of modules and objects, which count once some code has their name.
        self._unnamed: list[tuple[str, str, Any]] = []
        for path, item in settings.items():
            self._follow(item, path, whole=True)
        while named := [one for one in self._unnamed if self._names & {one[0], *_READS_ALL}]:
            self._unnamed = [
                one for one in self._unnamed if not self._names & {one[0], *_READS_ALL}
            ]
            for name, where, value in named:
                self._read({name: value}, where)

    def _read(self, values: Mapping[Any, Any], where: str, *, whole: bool = False) -> None:
        for name, value in list(values.items()):
            with contextlib.suppress(RecursionError):
                if is_data(value):
                    self.found[f"{name} in {where}"] = shown(value)
                else:
                    self._follow(value, f"{where} > {name}", whole=whole)

    def _follow(self, item: Any, where: str, *, whole: bool = False) -> None:
        if id(item) in self._seen:
            return
        self._seen[id(item)] = item
        held = getattr(item, "__dict__", {})
        if isinstance(item, functools.partial):
            parts = {"function": item.func, "arguments": item.args, **item.keywords}
            self._read(parts, where, whole=whole)
        elif isinstance(item, MethodType):
            self._read({"function": item.__func__, "self": item.__self__}, where, whole=whole)
        elif isinstance(item, property):
            self._follow(item.fget, where)
        elif isinstance(item, Mapping | tuple | list):
            self._read(item if isinstance(item, Mapping) else dict(enumerate(item)), where)
        elif isinstance(item, FunctionType):
            if is_users_definition(item):
                self._function(item, where)
        elif isinstance(item, type):
            for base in filter(is_users_definition, item.__mro__):
                self._read(_members(base), f"{where}, class {base.__name__}")
        elif isinstance(item, Value):
            self._follow(type(item), where)
            self._read(item.given(), where, whole=whole)
        elif not isinstance(item, ModuleType) or is_users(item):
            self._follow(type(item), where)
            if whole and is_users_definition(type(item)):
                self._read(held, where)
            else:
                self._unnamed += [(n, where, v) for n, v in held.items() if not n.startswith("__")]
        # Caches, Numba and decorators keep the function that they wrap.
        if wrapped := held.get("__wrapped__"):
            self._follow(wrapped, f"{where} > wrapped")

    def _function(self, fn: FunctionType, where: str) -> None:
        codes = list(nested(fn.__code__))
        if source := _source(fn.__code__):
            self.found[f"the code of {where}"] = digest(source)
        else:
            compiled = [(c.co_code, c.co_names, list(filter(is_data, c.co_consts))) for c in codes]
            self.found[f"the {sys.implementation.cache_tag} code of {where}"] = digest(compiled)
        names = names_in(fn.__code__)
        self._names.update(names, (x for c in codes for x in c.co_consts if isinstance(x, str)))
        read = {name: fn.__globals__[name] for name in names if name in fn.__globals__}
        # A module that the function imports itself is not among its globals.
        read |= {name: sys.modules[name] for name in names if is_users(sys.modules.get(name))}
        read |= {name: cell.cell_contents for name, cell in filled_cells(fn)}
        defaults = {f"default {i}": value for i, value in enumerate(fn.__defaults__ or (), 1)}
        self._read({**read, **defaults, **(fn.__kwdefaults__ or {})}, where)


def _members(cls: type) -> dict[str, Any]:
    """A class's methods and constants, without `render` and what Python itself put there."""
    members = {name: getattr(value, "__func__", value) for name, value in vars(cls).items()}
    return {
        name: value
        for name, value in members.items()
        if not name.startswith(("__", "_abc_", "render"))
        or name in ("__call__", "__init__", "__post_init__", "__getitem__")
    }


def _source(code: CodeType) -> list[str]:
    """A function's source in a normal form; for a lambda, that of each lambda in its line."""
    try:
        definitions = _definitions("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return []
    return definitions.get((code.co_name, code.co_firstlineno), [])


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[str, int], list[str]]:
    """Each function of a file, by its name and first line."""
    found: dict[tuple[str, int], list[str]] = {}
    for node in ast.walk(_Bare().visit(ast.parse(text))):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])
            key = getattr(node, "name", "<lambda>"), first
            found.setdefault(key, []).append(ast.unparse(node))
    return found


class _Bare(ast.NodeTransformer):
    """Removes annotations and docstrings."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns, node.body = None, node.body[ast.get_docstring(node) is not None :]
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.Assign([node.target], self.visit(node.value), lineno=node.lineno)
