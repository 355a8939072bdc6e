"""Building an env from an id or an import path."""

import contextlib
import difflib
import importlib.util
import warnings
from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any

import cloudpickle
import gymnasium as gym
import pettingzoo
from pettingzoo.env_registry.exceptions import PettingZooRegistryError

from reward_kernels.core.errors import InputError, describe, unknown
from reward_kernels.core.serialization import imported
from reward_kernels.core.values import Value, check_concrete

EnvFactory = str | Callable[[], Any]

_REGISTRIES: tuple[Any, ...] = gym.registry, pettingzoo.parallel_registry, pettingzoo.aec_registry
# A study has a worker on each core already.
_POOL_OPTIONS = {"num_envs": 16, "num_threads": 1}


class Env(Value):
    """An env factory that can be saved: an id or an import path, with keyword arguments.

    An id is looked up in Gymnasium, then among PettingZoo's Parallel envs, then its AEC envs.
    ``module:Id`` imports the module first, and ``module:function`` calls the function.
    ``package:module`` calls that module's `parallel_env` or `env`, as in ``mpe2:simple_spread_v4``.
    ``envpool:Id`` is EnvPool's vector env, by default with 16 copies on one thread.

    Args:
        id: The env's id or import path.
        options: Its keyword arguments. `tune` searches those that hold a `Range` or a `Choice`, and
            scores every candidate on the env with those arguments left out.

    Raises:
        InputError: If `id` is not a string or `options` is not a dict. Calling the factory raises
            it if the id is unknown.

    Examples:
        >>> Env("FrozenLake-v1", {"is_slippery": False})().spec.kwargs["is_slippery"]
        False
    """

    id: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def check(self) -> None:
        if not isinstance(self.id, str) or not isinstance(self.options, Mapping):
            raise InputError(f"An env is an id and a table of options, got {self!r}.")

    def searched(self) -> list[str]:
        """Returns the names of the options that hold a `Range` or a `Choice`."""
        return [name for name, one in self.options.items() if Env("", {name: one}).parameters()]

    def without_searched(self) -> "Env":
        """Returns the env on which a study scores candidates, without the searched options."""
        searched = self.searched()
        return self.replace(options={k: v for k, v in self.options.items() if k not in searched})

    def __call__(self) -> Any:
        check_concrete(self)
        module, _, name = self.id.rpartition(":")
        if module == "envpool":
            return imported("envpool:make_gymnasium")(name, **{**_POOL_OPTIONS, **self.options})
        if module:
            found = imported(f"{module}:")
            if hasattr(found, name.partition(".")[0]):
                build = imported(self.id)
                makers = (getattr(build, maker, None) for maker in ("parallel_env", "env"))
                return next(filter(callable, makers), build)(**self.options)
        if name in gym.registry or any(spec.name == name for spec in gym.registry.values()):
            return gym.make(name, **self.options)
        if kind := _pettingzoo_kind(name):
            return pettingzoo.make(kind, name, **self.options)
        raise unknown("env id", self.id, _nearest_first(name))


def make(env_factory: EnvFactory) -> Any:
    """Build the env, and turn a failure into an error that names its cause."""
    if not isinstance(env_factory, str) and not callable(env_factory):
        raise InputError(
            "env_factory must be an env id or a function that builds the env, since each run "
            f"needs its own. Got {env_factory!r}."
        )
    try:
        return Env(env_factory)() if isinstance(env_factory, str) else env_factory()
    except InputError:
        raise
    except Exception as error:
        name = getattr(env_factory, "__name__", env_factory)
        raise InputError(f"Cannot build the env {name}: {describe(error)}") from error


def _pettingzoo_kind(name: str) -> Any:
    namespace, slash, _ = name.partition("/")
    if slash and namespace.isidentifier() and importlib.util.find_spec(namespace):
        importlib.import_module(namespace)
    for kind in ("parallel", "aec"):
        try:
            pettingzoo.spec(kind, name)
        except PettingZooRegistryError:
            continue
        return kind
    return None


def _nearest_first(name: str) -> list[str]:
    ids = [known for registry in _REGISTRIES for known in registry]
    return difflib.get_close_matches(name, dict.fromkeys(ids), n=8, cutoff=0)


class Registrations:
    """The env ids of this process, to be pickled and restored in another."""

    def __init__(self) -> None:
        # They are pickled one by one, so that one failure does not affect the others.
        self._pickles: dict[tuple[int, str], bytes] = {}
        self._specs: dict[tuple[int, str], Any] = {}
        for number, registry in enumerate(_REGISTRIES):
            for name, spec in registry.items():
                with contextlib.suppress(Exception):
                    self._pickles[number, name] = cloudpickle.dumps(spec)

    def restore(self) -> bool:
        """Restores each id's registration, and returns whether any had changed since."""
        # A package that is imported later registers its ids again, each with this warning.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        while self._pickles:
            key, pickled = self._pickles.popitem()
            with contextlib.suppress(Exception):
                self._specs[key] = cloudpickle.loads(pickled)
        replaced = False
        for (number, name), spec in reversed(self._specs.items()):
            replaced |= _REGISTRIES[number].get(name) is not spec
            _REGISTRIES[number][name] = spec
        return replaced
