"""The file of a saved policy: a zip of JSON and NumPy arrays."""

import io
import json
import pkgutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError, MissingExtraError, describe, require_sb3
from reward_kernels.core.files import StrPath, check_format, write_bytes
from reward_kernels.core.spaces import is_text

FORMAT = 1
POLICY_FILE = "policy.zip"  # In a folder.
_HEADER = "policy.json"

# The class that reads each kind of file. Only the one that is needed is imported.
_KINDS = {
    "PPO": "ppo.trained:PPOPolicy",
    "SB3": "sb3.policy:SB3Policy",
    "Trainer": "trainer.policy:ReturnedPolicy",
    "joint PPO": "ppo.joint_policy:JointPolicy",
    "population": "tabular.policy:ArrayPolicy",
    "table": "tabular.policy:QPolicy",
}
# The arguments of each space's constructor, which are also its attributes.
_SPACES: dict[type, tuple[str, ...]] = {
    spaces.Box: ("low", "high", "shape", "dtype"),
    spaces.Dict: ("spaces",),
    spaces.Discrete: ("n", "start", "dtype"),
    spaces.MultiBinary: ("n",),
    spaces.MultiDiscrete: ("nvec", "start", "dtype"),
    spaces.OneOf: ("spaces",),
    spaces.Tuple: ("spaces",),
}
_INLINE = 64  # Arrays of whole numbers up to this size are written in the JSON.


class SavedPolicy:
    """The base class of the built-in policies, which `save` writes and `load_policy` reads.

    `copy.copy` gives one that shares the weights, and has its own memory of the episode.
    """

    kind: ClassVar[str]

    def reset(self) -> None:
        """Starts an episode. This does nothing, since the policy has no memory."""

    def save(self, path: StrPath) -> None:
        """Writes the policy to one file, which `load_policy` reads.

        Args:
            path: The file, usually a ``.zip``. If it is an existing folder, ``policy.zip`` is
                written there.

        Raises:
            InputError: If the file cannot be written, or an observation is not plain data.
        """
        arrays: list[np.ndarray] = []
        header = {"format": FORMAT, "kind": self.kind, "state": _packed(self._state(), arrays)}
        buffer = io.BytesIO()
        self._begin_file(buffer)
        with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(_HEADER, json.dumps(header))
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        try:
            (file := _file_at(path)).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(file, buffer.getvalue())
        except OSError as error:
            raise InputError(f"Cannot write the policy to {path}: {error.strerror}.") from None

    def _state(self) -> Mapping[str, Any]:
        """What `_restored` needs: numbers, strings, arrays and spaces, in tuples and dicts."""
        raise NotImplementedError

    def _begin_file(self, file: io.BytesIO) -> None:
        """Writes another library's zip file, to which the state is then added."""


def load_policy(path: StrPath) -> Any:
    """Loads a policy that ``policy.save(path)`` or a study wrote.

    Only the policies of `SB3` and `Trainer` hold pickles, of SB3's model or of what your function
    returned. Load such a file only if you trust it.

    Args:
        path: The file, or a folder that holds it as ``policy.zip``, such as a study's folder.

    Returns:
        The policy, as ``policy(obs, info=None, agent=None, deterministic=None)``.

    Raises:
        InputError: If the file is missing or damaged, or a later release wrote it.

    Examples:
        >>> import tempfile
        >>> from reward_kernels import QLearning, train
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     train("CliffWalking-v1", None, QLearning(alpha=0.5)).policy.save(folder)
        ...     load_policy(folder)(36)
        0
    """
    if not (file := _file_at(path)).is_file():
        raise InputError(f"There is no saved policy at {file}.")
    try:
        with zipfile.ZipFile(file) as archive:
            header = json.loads(archive.read(_HEADER))
            check_format(file, header.get("format"), FORMAT)
            if header["kind"] == "SB3":
                require_sb3(f"The policy in {file}")
            kind = pkgutil.resolve_name(f"{__package__}.{_KINDS[header['kind']]}")
            return kind._restored(file, **_unpacked(header["state"], archive))
    except MissingExtraError:
        raise
    except Exception as error:
        if isinstance(error, InputError) and str(file) in str(error):
            raise
        raise InputError(
            f"The policy file {file} is damaged, or policy.save did not write it: {describe(error)}"
        ) from error


def _file_at(path: StrPath) -> Path:
    path = Path(path).expanduser()
    return path / POLICY_FILE if path.is_dir() else path


def _packed(item: Any, arrays: list[np.ndarray]) -> Any:
    """`item` as JSON, in which a list is a tuple. Large arrays are added to `arrays`."""
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, int | float | str | None):
        return item
    if isinstance(item, tuple | list):
        return [_packed(part, arrays) for part in item]
    if isinstance(item, bytes):
        return {"bytes": item.hex()}
    if isinstance(item, np.dtype):
        return item.name
    if isinstance(item, np.ndarray):
        if item.dtype.kind in "biu" and 0 < item.size <= _INLINE:
            return {"numbers": item.tolist(), "dtype": item.dtype.name}
        arrays.append(item)
        return {"array": len(arrays) - 1}
    if isinstance(item, spaces.Space) and is_text(item):
        return {"space": "Text"}
    for kind, names in _SPACES.items():
        if isinstance(item, kind):
            arguments = {name: getattr(item, name) for name in names}
            return {"space": kind.__name__, "arguments": _packed(arguments, arrays)}
    if isinstance(item, Mapping):
        return {"pairs": _packed(list(item.items()), arrays)}
    if isinstance(item, frozenset):
        return {"set": _packed(list(item), arrays)}
    raise InputError(
        f"The policy cannot be saved, since it refers to {item!r}. Observations and agents' names "
        "must be numbers, strings or arrays, or tuples or dicts of those."
    )


def _unpacked(data: Any, archive: zipfile.ZipFile) -> Any:
    match data:
        case list():
            return tuple([_unpacked(part, archive) for part in data])
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"numbers": numbers, "dtype": dtype}:
            return np.array(numbers, dtype)
        case {"array": number}:
            return np.load(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)
        case {"space": "Text"}:
            return spaces.Text(1)  # Every text is encoded alike, whatever its space allows.
        case {"space": "Dict", "arguments": arguments}:  # Given pairs, it keeps their order.
            return spaces.Dict(list(_unpacked(arguments, archive)["spaces"].items()))
        case {"space": name, "arguments": arguments}:
            (kind,) = (kind for kind in _SPACES if kind.__name__ == name)
            return kind(**_unpacked(arguments, archive))
        case {"pairs": pairs}:
            return dict(_unpacked(pairs, archive))
        case {"set": members}:
            return frozenset(_unpacked(members, archive))
    return data
