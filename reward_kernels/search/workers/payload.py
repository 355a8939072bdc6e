"""A study packed for another process, with the user's modules and registered envs."""

import importlib.abc
import importlib.machinery
import importlib.util
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from reward_kernels.core.code import is_users
from reward_kernels.core.errors import InputError, describe
from reward_kernels.envs.making import Registrations
from reward_kernels.search.study import Study
from reward_kernels.search.workers import module_state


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
    return pickle.dumps((_release(), _sources(), module_state.capture(), Registrations(), pickled))


def unpack(payload: bytes) -> tuple[Study, Registrations]:
    """The study, in a worker process. From here on, modules are imported as the caller has them."""
    release, sources, states, registrations, pickled = pickle.loads(payload)
    if release != _release():
        raise InputError(f"It has {_release()}, and the study has {release}. Install the same.")
    importer = _Importer(sources, states)
    sys.meta_path.insert(0, importer)
    importer.restore_imported()
    study = pickle.loads(pickled)
    registrations.restore()
    return study, registrations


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


class _Importer(importlib.abc.MetaPathFinder):
    """Imports the user's modules from a payload, and restores the state that the caller's had."""

    def __init__(self, sources: dict[str, _Source], states: dict[str, module_state.State]) -> None:
        self._sources, self._states = sources, states
        self._importing = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name not in self._sources and name not in self._states:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (other.find_spec(name, path) for other in others)), None)
        if name in self._sources:
            spec = _spec(name, self._sources[name], spec)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader.exec_module = self._restoring(spec.loader.exec_module)  # type: ignore[method-assign,assignment]
        return spec

    def restore_imported(self) -> None:
        """Restore the state of each module that has been imported by now."""
        while name := next((name for name in self._states if name in sys.modules), None):
            module_state.restore(sys.modules[name], self._states.pop(name))

    def _restoring(self, execute: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
        def exec_module(module: ModuleType) -> None:
            self._importing += 1
            try:
                execute(module)
            finally:
                self._importing -= 1
            # A state may refer to a module that imports this one, and is not complete before.
            if not self._importing:
                self.restore_imported()

        return exec_module


def _spec(name: str, source: _Source, copy: Any) -> Any:
    """How to import `source`. On another machine, a `copy` there tells where its data files are."""
    file, code, folders = source
    if copy and not (file and Path(file).exists()):
        if not file:
            return copy
        file = copy.origin or file
        if folders is not None:
            folders = [*(copy.submodule_search_locations or ()), *folders]
    loader = _Loader(name, file, code) if file else None
    spec = importlib.machinery.ModuleSpec(name, loader, origin=file)
    spec.has_location, spec.submodule_search_locations = file is not None, folders
    return spec


class _Loader(importlib.machinery.SourceFileLoader):
    """Runs the code that was sent, so that a file edited during a study changes nothing."""

    def __init__(self, name: str, file: str, code: bytes) -> None:
        super().__init__(name, file)
        self._code = code

    def get_code(self, name: str) -> CodeType:
        return compile(self._code, self.path, "exec")

    def get_source(self, name: str) -> str:
        return importlib.util.decode_source(self._code)
