"""Looking through the wrappers around an env, whichever library they come from."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

# Where Gymnasium, PettingZoo, SB3 and SuperSuit keep what they wrap.
_INNER = ("env", "aec_env", "venv", "par_env")


def layers(env: Any) -> Iterator[Any]:
    """`env` and everything that it wraps, outermost first."""
    while env is not None:
        yield env
        held = getattr(env, "__dict__", {})
        env = next((held[name] for name in _INNER if name in held), None)


def forwarded(name: str) -> Any:
    """A property for an attribute of the wrapped env: far quicker than `__getattr__`."""
    return property(attrgetter(f"env.{name}"), lambda layer, value: setattr(layer.env, name, value))


def is_wrapped(env: Any, kind: type) -> bool:
    """Whether some layer of `env` is a `kind`."""
    return any(isinstance(layer, kind) for layer in layers(env))


def get_attribute(env: Any, name: str, *default: Any) -> Any:
    """The attribute of the outermost layer that has it."""
    return getattr(next((x for x in layers(env) if hasattr(x, name)), env), name, *default)


def set_attribute(env: Any, name: str, value: Any) -> None:
    """Set an attribute on each layer that holds it itself or, if none does, on the outermost."""
    holders = [x for x in layers(env) if name in vars(x) or hasattr(type(x), name)]
    for layer in holders or [env]:
        setattr(layer, name, value)


def call_method(env: Any, name: str, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
    """Call the method of the outermost layer that has it."""
    return get_attribute(env, name)(*args, **kwargs)
