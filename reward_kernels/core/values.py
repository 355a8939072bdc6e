"""Immutable values whose fields may hold ranges: the base of rewards, kernels and learners."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, cast, dataclass_transform

import numpy as np

from reward_kernels.core.code import display_name
from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Choice, Label, Parameter, Range

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

# Field metadata. The entries of a NAMED mapping give their names to parameters, without the
# field's own. A FUNCTION field takes an import path in a file.
NAMED = {"named": True}
FUNCTION = {"function": True}

_SWITCH = Choice([True, False])

Pick = Callable[[str, Parameter], Label]


class FrozenMap(dict[str, Any]):
    """A dict that cannot change, can be hashed, and whose order counts."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("This value is immutable: make a changed copy with its replace method.")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and list(self.items()) == list(other.items())

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Value:
    """The base class of immutable objects that print readably, save to JSON and can be searched.

    A subclass is a frozen dataclass: it declares fields, and validates them in `check`. Any field
    may hold a `Range` or a `Choice`. Lists, arrays and dicts are converted to tuples and frozen
    maps. Built-in classes are saved under `stored_as`, which defaults to the class's name, and your
    own classes are saved by import path.

    Examples:
        >>> class Beyond(Value):
        ...     cell: float
        ...     def __call__(self, s):
        ...         return s.obs > self.cell
        >>> Beyond(Range(0, 15)).parameters()
        {'cell': Range(0, 15)}
    """

    stored: ClassVar[dict[str, type["Value"]]] = {}
    stored_as: ClassVar[str | None]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, stored_as: str | None = None, kw_only: bool = False) -> None:
        init = "__init__" not in vars(cls)
        dataclasses.dataclass(cls, init=init, frozen=True, repr=False, kw_only=kw_only)
        cls.stored_as = None
        if cls.__module__.startswith("reward_kernels."):
            cls.stored_as = stored_as or cls.__name__
            if Value.stored.setdefault(cls.stored_as, cls) is not cls:
                raise TypeError(f"Two classes are stored as {cls.stored_as!r}.")

    def __post_init__(self) -> None:
        for name, item in vars(self).items():
            object.__setattr__(self, name, _frozen(item))
        self.check()

    def check(self) -> None:
        """Validates the fields. The constructor calls it, and a subclass overrides it.

        Raises:
            InputError: If a field is invalid.
        """

    def arguments(self) -> dict[str, Any]:
        """Returns the keyword arguments that would build an equal value."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def given(self) -> dict[str, Any]:
        """Returns the `arguments` that differ from their defaults."""
        declared = self.__dataclass_fields__
        return {
            name: item
            for name, item in self.arguments().items()
            if name not in declared or item != _default(declared[name])
        }

    def replace(self, **changes: Any) -> Self:
        """Makes a copy with some arguments changed.

        Args:
            **changes: New values for arguments of the constructor.

        Returns:
            The copy.

        Raises:
            InputError: If a new value is invalid.
        """
        return type(self)(**{**self.arguments(), **changes})

    def parameters(self, prefix: str = "") -> dict[str, Parameter]:
        """Lists everything that a study may vary in this value.

        Args:
            prefix: A prefix for each name, such as ``"learner"``.

        Returns:
            Each `Range` and `Choice` by its dotted name, such as ``"closer.weight"``. An optional
            term adds a choice named ``"NAME.used"``. The dict is empty for a concrete value.

        Raises:
            InputError: If two parameters have the same name.
        """
        found: dict[str, Parameter] = {}
        for path, item in walk(self, prefix):
            if isinstance(item, Value) and getattr(item, "optional", False):
                path, item = join(path, "used"), _SWITCH
            if isinstance(item, Parameter):
                if path in found:
                    raise InputError(f"Two parameters are both named {path!r}: rename a term.")
                found[path] = item
        return found

    def resolve(self, pick: Pick, prefix: str = "") -> Self:
        """Replaces each parameter with a value of your choice.

        Args:
            pick: A function of a parameter's name and its `Range` or `Choice`. It returns a number
                or a choice's label, and is not called for the parameters of an unused term or
                option.
            prefix: A prefix for each name.

        Returns:
            A concrete value.
        """
        return _resolve(self, prefix, pick)

    def sample(self, trial: "BaseTrial", prefix: str = "") -> Self:
        """Replaces each parameter with the value that an Optuna trial suggests.

        Args:
            trial: The Optuna trial.
            prefix: A prefix for each parameter's name in the trial.

        Returns:
            A concrete value.
        """
        return self.resolve(suggested_by(trial), prefix)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        declared = self.__dataclass_fields__
        shown = []
        for name, item in self.given().items():
            field = declared.get(name)
            positional = field and _default(field) is dataclasses.MISSING and not field.kw_only
            shown.append(_show(item) if positional else f"{name}={_show(item)}")
        return f"{type(self).__name__}({', '.join(shown)})"


def suggested_by(trial: "BaseTrial") -> Pick:
    """A `pick` that asks an Optuna trial."""

    def pick(path: str, parameter: Parameter) -> Label:
        if isinstance(parameter, Choice):
            return trial.suggest_categorical(path, parameter.labels)
        if (sizes := parameter.for_optuna()) is not parameter:
            # A trial of one of this package's studies holds the negative value itself.
            known = trial.params.get(path, 0)
            return known if known < 0 else -abs(cast(float, pick(path, sizes)))
        if parameter.integer:
            low, high = int(parameter.low), int(parameter.high)
            return trial.suggest_int(path, low, high, log=parameter.log)
        return trial.suggest_float(path, parameter.low, parameter.high, log=parameter.log)

    return pick


def centre(path: str, parameter: Parameter) -> Label:
    """A `pick` of each range's middle and each choice's first option."""
    return parameter.at(0.5) if isinstance(parameter, Range) else parameter.labels[0]


def check_concrete(value: Value) -> None:
    """Refuse a value that still holds something to search."""
    if paths := list(value.parameters()):
        raise InputError(
            f"This {type(value).__name__} is a search space, over {', '.join(paths)}. "
            "Pass it to tune, draw one with its sample method, or give fixed values."
        )


def join(path: str, name: object) -> str:
    """The path of `name` under `path`."""
    return f"{path}.{name}" if path else str(name)


def field_path(cls: type[Value], path: str, name: str) -> str:
    """The path of an argument of a `cls` that lies at `path`."""
    field = cls.__dataclass_fields__.get(name)
    return path if field and field.metadata.get("named") else join(path, name)


def walk(item: Any, path: str) -> Iterator[tuple[str, Any]]:
    """`item` and everything within it, each with its path."""
    yield path, item
    if isinstance(item, Value):
        for name, child in item.arguments().items():
            yield from walk(child, field_path(type(item), path, name))
    elif isinstance(item, Choice):
        for label, option in zip(item.labels, item.options, strict=True):
            yield from walk(option, join(path, label))
    elif isinstance(item, dict | tuple | list):
        for key, child in item.items() if isinstance(item, dict) else enumerate(item):
            yield from walk(child, join(path, key))


_OFF = object()


def _resolve(item: Any, path: str, pick: Pick) -> Any:
    """Make `item` concrete. An optional value that is switched off drops out of its container."""
    if isinstance(item, Range):
        return pick(path, item)
    if isinstance(item, Choice):
        label = pick(path, item)
        return _resolve(item[label], join(path, label), pick)
    if isinstance(item, Value):
        given = item.arguments()
        changes = {name: False for name in ("optional",) if given.get(name)}
        if changes and not pick(join(path, "used"), _SWITCH):
            return _OFF
        for name, child in given.items():
            new = _resolve(child, field_path(type(item), path, name), pick)
            if new is not child:
                changes[name] = new
        return item.replace(**changes) if changes else item
    if isinstance(item, dict | tuple | list):
        entries = item if isinstance(item, dict) else dict(enumerate(item))
        news = {key: _resolve(child, join(path, key), pick) for key, child in entries.items()}
        if all(news[key] is child for key, child in entries.items()):
            return item
        kept = {key: new for key, new in news.items() if new is not _OFF}
        return kept if isinstance(item, dict) else tuple(kept.values())
    return item


def _frozen(item: Any) -> Any:
    if isinstance(item, np.ndarray | np.generic):
        item = item.tolist()
    if type(item) in (list, tuple):
        return tuple(_frozen(child) for child in item)
    if isinstance(item, dict):
        return FrozenMap({key: _frozen(child) for key, child in item.items()})
    return item


def thawed(item: Any) -> Any:
    """A field as other code expects it: its own copy, in dicts and lists that it may change."""
    if isinstance(item, Mapping):
        return {key: thawed(child) for key, child in item.items()}
    return [thawed(child) for child in item] if type(item) is tuple else copy.deepcopy(item)


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default_factory() if callable(field.default_factory) else field.default


def _show(item: Any) -> str:
    if isinstance(item, dict):
        return "{" + ", ".join(f"{key!r}: {_show(child)}" for key, child in item.items()) + "}"
    return display_name(item)
