"""Studies written in TOML."""

import sys
import tomllib
from pathlib import Path
from typing import Any

from reward_kernels.core import files, serialization
from reward_kernels.core.errors import InputError

# The schedules are imported so that a file can name them.
from reward_kernels.search.schedulers.growing.schedule import Growing  # noqa: F401
from reward_kernels.search.schedulers.hyperband.rounds import Hyperband  # noqa: F401
from reward_kernels.search.study import Study

FORMAT = 1


def read_study(path: files.StrPath) -> Study:
    """The study in a file. This imports the modules that it names, also from its own folder."""
    try:
        data = tomllib.loads(files.read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a study file.") from None
    files.check_format(path, data.pop("format", FORMAT), FORMAT)
    folder = Path(path).resolve().parent
    sys.path += [str(place) for place in (folder, Path.cwd()) if str(place) not in sys.path]
    if "env" in data:
        data["env"] = _env(data["env"], folder)
    if "reward" in data:
        data["reward"] = _reward(data["reward"])
    if isinstance(data.get("learner"), dict):
        data["learner"].setdefault("type", "QLearning")
    try:
        return serialization.decode({**data, "type": "Study"})
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__


def _env(data: Any, folder: Path) -> Any:
    """An id, or a table of `id` and the env's options, in the codec's notation."""
    if isinstance(data, list):
        return [_env(one, folder) for one in data]
    if not isinstance(data, dict):
        return {"type": "Env", "id": data}
    options = {key: _beside(value, folder) for key, value in data.items() if key != "id"}
    return {"type": "Env", "options": options, **({"id": data["id"]} if "id" in data else {})}


def _beside(option: Any, folder: Path) -> Any:
    """``{file = "name"}`` stands for the path of a file, counted from the study file's folder."""
    match option:
        case {"file": str(name)} if len(option) == 1:
            return str(folder / name)
        case dict():
            return {key: _beside(value, folder) for key, value in option.items()}
        case list():
            return [_beside(value, folder) for value in option]
    return option


def _reward(data: Any) -> Any:
    """A reward's table, with the types that go without saying."""
    if not isinstance(data, dict) or "import" in data:
        return data
    if isinstance(groups := data.get("per_agent"), dict):
        data = {**data, "per_agent": {name: _reward(group) for name, group in groups.items()}}
    return {"type": "Reward", **data}
