"""Values as plain data, in the one notation that saved rewards and study files share.

==============================  ===========================================================
``{"type": NAME, ...}``         a `Value`, by its stored name or its import path
``{"low": 0, "high": 1}``       a `Range`
``{"choice": [...]}``           a `Choice`
``{"import": "module:name"}``   a function or class; in a function's field the path alone will do
``{"unbound": NAME}``           a function that has no import path, to be given again on loading
==============================  ===========================================================
"""

import functools
import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError, describe, unknown
from reward_kernels.core.parameters import Choice, Label, Range
from reward_kernels.core.values import Value, field_path, join

# Import paths that stored files may hold, and where each object is now.
_MOVED = {
    "reward_kernels.suggesting.scaling:Standardise": (
        "reward_kernels.learners.sb3.standardise:Standardise"
    ),
}


def encode(item: Any) -> Any:
    """`item` as data that JSON can hold."""
    if isinstance(item, np.ndarray | np.generic):
        return item.tolist()
    if isinstance(item, Label):
        return item
    if isinstance(item, Range):
        return {name: encode(part) for name, part in vars(item).items() if part is not False}
    if isinstance(item, Choice):
        return {"choice": encode(item.given)}
    if isinstance(item, Value) and (name := item.stored_as or import_path(type(item))):
        return {"type": name, **encode(item.arguments())}
    if isinstance(item, Mapping) and all(isinstance(key, str) for key in item):
        return {key: encode(child) for key, child in item.items()}
    if isinstance(item, tuple | list):
        return [encode(child) for child in item]
    if isinstance(item, functools.partial) and (path := import_path(item.func)):
        return {"import": path, "args": encode(item.args), "kwargs": encode(item.keywords)}
    if path := import_path(item):
        return {"import": path}
    return {"unbound": getattr(item, "__qualname__", type(item).__qualname__)}


def decode(data: Any, functions: Mapping[str, Any] | None = None, path: str = "") -> Any:
    """Rebuilds the value that `encode` turned into `data`, importing what it names.

    Args:
        data: The encoded value.
        functions: Replacements by path (``"closer.fn"``), or by term (``"closer"``) for its `fn`.
        path: The location of `data` in its file, for error messages.
    """
    return _Decoder(functions or {}).item(data, path)


def import_path(item: Any) -> str | None:
    """The ``module:name`` under which another process would find `item`, if it has one."""
    module, name = getattr(item, "__module__", None), getattr(item, "__qualname__", None)
    if not module or not name or module in ("__main__", "__mp_main__"):
        return None
    try:
        return f"{module}:{name}" if pkgutil.resolve_name(f"{module}:{name}") == item else None
    except (ImportError, AttributeError, ValueError):
        return None


def imported(path: str) -> Any:
    """The object that ``module:name`` names, or named in an earlier release."""
    try:
        return pkgutil.resolve_name(_MOVED.get(path, path))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {path!r} (the form is module:name): {error}.") from None
    except Exception as error:
        raise InputError(f"Importing {path!r} raised {describe(error)}") from error


class _Decoder:
    def __init__(self, functions: Mapping[str, Any]) -> None:
        self.functions = functions

    def item(self, data: Any, path: str, function: bool = False) -> Any:
        for name in (path, path.removesuffix(".fn")):
            names_one = function or (isinstance(data, dict) and {"import", "unbound"} & set(data))
            if names_one and name in self.functions:
                return self.functions[name]
        match data:
            case str() if function:
                return self._import(data, path)
            case {"type": str(name), **arguments}:
                return self._value(name, arguments, path)
            case {"low": _} | {"high": _}:
                return self._build(Range, data, path)
            case {"choice": options} if len(data) == 1:
                return self._build(Choice, {"options": self._each(options, path, function)}, path)
            case {"import": str(name), **bound} if bound:
                given = self._each(bound, path)
                found = self._import(name, path)
                return functools.partial(found, *given.get("args", ()), **given.get("kwargs", {}))
            case {"import": str(name)}:
                return self._import(name, path)
            case {"unbound": name}:
                raise InputError(
                    f"{path} was {name}, which has no import path (it is a lambda, or local, or "
                    f"lives in __main__). Its parameters were saved. {_rebind(path)}"
                )
        return self._each(data, path, function)

    def _each(self, data: Any, path: str, function: bool = False) -> Any:
        if isinstance(data, dict):
            return {key: self.item(child, join(path, key), function) for key, child in data.items()}
        if isinstance(data, list):
            return [self.item(child, join(path, i), function) for i, child in enumerate(data)]
        return data

    def _import(self, name: str, path: str) -> Any:
        try:
            return imported(name)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error.__cause__

    def _value(self, name: str, arguments: dict[Any, Any], path: str) -> Value:
        cls = self._import(name, path) if ":" in name else Value.stored.get(name)
        if not (isinstance(cls, type) and issubclass(cls, Value)):
            raise _at(path, unknown("type", name, sorted(Value.stored)))
        decoded = {}
        for key, child in arguments.items():
            field = cls.__dataclass_fields__.get(key)
            marks = field.metadata if field else {}
            where = field_path(cls, path, key)
            if marks.get("named"):
                decoded[key] = self._each(child, where)
            else:
                decoded[key] = self.item(child, where, bool(marks.get("function")))
        return self._build(cls, decoded, path)

    def _build(self, cls: type, arguments: dict[str, Any], path: str) -> Any:
        accepted = inspect.signature(cls).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in accepted.values())
        try:
            for key in arguments:
                if key not in accepted and not takes_any:
                    raise unknown(f"{cls.__name__} key", key, accepted)
            for key, p in accepted.items():
                if p.default is p.empty and p.kind is not p.VAR_KEYWORD and key not in arguments:
                    raise InputError(f"{cls.__name__} needs the key {key!r}.")
            return cls(**arguments)
        except InputError as error:
            raise _at(path, error) from None


def _at(path: str, error: InputError) -> InputError:
    return InputError(f"{path}: {error}") if path else error


def _rebind(path: str) -> str:
    return f"Rebind it with Reward.load(file, functions={{{path!r}: your_function}})."
