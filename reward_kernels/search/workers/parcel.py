"""A study packed for another process, with the user's modules and registered envs."""

import importlib.abc
import importlib.machinery
import importlib.util
import pickle
import site
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle

from reward_kernels.envs.making import register_again, registrations
from reward_kernels.errors import InputError, describe
from reward_kernels.search.study import Study

_LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


class _Source(NamedTuple):
    """A module's file (None for a namespace package), its code, and its folders if a package."""

    file: str | None
    code: bytes
    folders: list[str] | None


def pack(study: Study) -> bytes:
    """The study as `unpack` takes it. Its sampler stays behind, since not all can be pickled."""
    try:
        pickled = cloudpickle.dumps(study.replace(sampler=None))
    except Exception as error:
        raise InputError(
            f"The study cannot be sent to workers: {describe(error)}\n"
            "Build what cannot be pickled inside the env factory, or pass workers=0."
        ) from error
    return pickle.dumps((_release(), _sources(), registrations(), pickled))


def unpack(parcel: bytes) -> Study:
    """The study, in a worker process. From here on, the parcel's modules can be imported."""
    release, sources, registered, pickled = pickle.loads(parcel)
    if release != _release():
        raise InputError(f"It has {_release()}, and the study has {release}. Install the same.")
    sys.meta_path.insert(0, _Importer(sources))
    study = pickle.loads(pickled)
    register_again(registered)
    return study


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is the user's own: neither this package's, nor Python's, nor installed."""
    about = getattr(module, "__dict__", {})
    name, place = about.get("__name__", ""), about.get("__file__")
    if name == "__main__" and not place:
        return True
    place = place or next(iter(about.get("__path__") or ()), None)
    ours = name.partition(".")[0] == "reward_kernels"
    return isinstance(place, str) and not ours and not _is_library(place)


@cache
def _is_library(place: str) -> bool:
    parts = Path(place).parts
    return "site-packages" in parts or any(map(Path(place).is_relative_to, _LIBRARY_FOLDERS))


def _release() -> str:
    from importlib.metadata import version

    python = ".".join(map(str, sys.version_info[:2]))
    return f"reward-kernels {version('reward-kernels')} on Python {python}"


def _sources() -> dict[str, _Source]:
    """The user's modules that this process has imported, as they are on disk now."""
    found = {}
    for name, module in sys.modules.copy().items():
        if name.startswith("__") or not is_users(module) or module.__name__ != name:
            continue
        file, folders = vars(module).get("__file__"), vars(module).get("__path__")
        if file is None or (file.endswith(".py") and Path(file).is_file()):
            code = Path(file).read_bytes() if file else b""
            found[name] = _Source(file, code, None if folders is None else list(folders))
    for name in list(found):
        while (name := name.rpartition(".")[0]) and name not in sys.modules:
            found[name] = _Source(None, b"", [])
    return found


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports modules from a parcel, so that a file edited during a study changes nothing."""

    def __init__(self, sources: dict[str, _Source]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name not in self._sources:
            return None
        file, _, folders = self._sources[name]
        if not (file and Path(file).exists()):
            # On another machine, a copy that lies there tells where the package's other files are.
            others = (finder for finder in sys.meta_path if finder is not self)
            if copy := next(filter(None, (other.find_spec(name, path) for other in others)), None):
                file = file and (copy.origin or file)
                if folders is not None:
                    folders = [*(copy.submodule_search_locations or ()), *folders]
        spec = importlib.machinery.ModuleSpec(name, self, origin=file)
        spec.has_location, spec.submodule_search_locations = file is not None, folders
        return spec

    def exec_module(self, module: ModuleType) -> None:
        file = getattr(module, "__file__", None) or module.__name__
        exec(compile(self._sources[module.__name__].code, file, "exec"), vars(module))

    def get_source(self, name: str) -> str:
        """For tracebacks."""
        return importlib.util.decode_source(self._sources[name].code)
