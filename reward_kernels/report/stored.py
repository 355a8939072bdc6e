"""A study as its folder holds it, finished or not. Reading it imports none of the user's code."""

from pathlib import Path
from typing import Any

from reward_kernels.core import files, serialization
from reward_kernels.core.errors import InputError
from reward_kernels.search import result
from reward_kernels.search.storage import folder as storage
from reward_kernels.search.storage.journal import Journal


class StoredStudy:
    """Reads a folder without changing it, so its study may be running.

    Attributes:
        setup: The content of ``study.json``.
        result: The content of ``result.json``, or None if there is none yet.
        trials: The search's trials.
        scored: Those of them that were trained to the end.
        choices: The names of the parameters that are choices.
        finished: Whether there is a result, and no larger budget was asked for since.
        has_policy: Whether the best policy is saved.
        gif: The video, if there is one.
    """

    def __init__(self, folder: Path) -> None:
        if not (folder / storage.SETUP).is_file():
            raise InputError(
                f"{folder} holds no study: it has no {storage.SETUP}. Give the folder that was "
                "tune's --out, once that study has printed its objectives."
            )
        self.setup = storage.read_setup(folder)
        self.directions: dict[str, str] = self.setup["directions"]
        self.result: Any = None
        if (folder / storage.RESULT).exists():
            self.result = files.read_json(folder / storage.RESULT, result.FORMAT)
            if not {"best", "baseline", "front", "budget"} <= self.result.keys():
                raise InputError(
                    f"{folder / storage.RESULT} is damaged. Run the study again to rewrite it."
                )
        search, tuning = (
            Journal(folder / name, self.directions, read_only=True)
            for name in (storage.JOURNAL, storage.BASELINE_JOURNAL)
        )
        self.trials, self.baseline_trials = search.trials, tuning.trials
        self.choices = search.choices()
        self.scored = [trial for trial in self.trials if trial.is_whole]
        self.finished = bool(self.result) and self.result["budget"] == self.setup["budget"]
        # Until a study has saved its policy, these files may be an earlier result's.
        policy_is_current = bool(self.result and self.result["best"].get("policy_seed"))
        self.has_policy = policy_is_current and (folder / storage.POLICY).exists()
        video = folder / storage.VIDEO
        self.gif = video.read_bytes() if policy_is_current and video.exists() else None


class StandIn:
    """Takes the place of a user's function or object, under its name."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *args: Any) -> Any:
        raise InputError(f"It would have to run {self.__name__}, and a report runs no user's code.")

    def __repr__(self) -> str:
        return self.__name__


def decoded(data: Any) -> Any:
    """What `data` encodes, with stand-ins for all that is not this package's; else None."""
    try:
        return serialization.decode(_with_stand_ins(data))
    except InputError:
        return None


def _with_stand_ins(data: Any) -> Any:
    match data:
        case {"import": str(name)} | {"unbound": str(name)}:
            return StandIn(name)
        case {"type": str(name)} if ":" in name:
            return StandIn(name)
        case dict():
            parts = {key: _with_stand_ins(part) for key, part in data.items()}
            if data.get("type") == "Reward":
                # Nothing can stand in for a user's own kind of term.
                terms = parts["terms"].items()
                parts["terms"] = {name: one for name, one in terms if not isinstance(one, StandIn)}
            return parts
        case list():
            return [_with_stand_ins(part) for part in data]
    return data
