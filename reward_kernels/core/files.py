"""Reading and atomically replacing files, and checking their format versions."""

import json
import os
from pathlib import Path
from typing import Any

from reward_kernels.core.errors import InputError

StrPath = str | os.PathLike[str]


def read_text(path: StrPath) -> str:
    """The text of a UTF-8 file."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def write_text(path: StrPath, text: str) -> None:
    """Replace a file with UTF-8 text."""
    write_bytes(path, text.encode())


def write_bytes(path: StrPath, content: bytes) -> None:
    """Replace a file in one step, so that a crash leaves the old content or the new."""
    draft = Path(path).with_name(f".{Path(path).name}.draft")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_json(path: StrPath, data: Any) -> None:
    """Replace a file with `data` as JSON."""
    write_text(path, json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: StrPath, newest: int) -> dict[str, Any]:
    """Reads one of this package's JSON files, whose format must be at most `newest`."""
    try:
        data = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a reward-kernels file.") from None
    check_format(path, data.get("format") if isinstance(data, dict) else None, newest)
    return data


def check_format(path: StrPath, version: object, newest: int) -> None:
    """Refuse a file that has no format version, or a later one than this release reads."""
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is not a reward-kernels file: its format is {version!r}.")
    if version > newest:
        raise InputError(
            f"{path} has the newer format {version}, and this release reads up to {newest}. "
            "Upgrade reward-kernels."
        )
