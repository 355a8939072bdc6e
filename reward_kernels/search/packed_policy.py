"""A trained policy as bytes, on its way from a worker to a file or to another worker."""

import contextlib
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from reward_kernels.core.errors import message_of
from reward_kernels.learners.policy_files import POLICY_FILE, load_policy


class PackedPolicy(NamedTuple):
    """A policy's saved file or, if it has none, its pickle, which is never stored.

    Attributes:
        data: None if the policy can be neither saved nor pickled.
        why_unsaved: Why `data` is not a saved file; empty if it is.
    """

    data: bytes | None
    why_unsaved: str = ""

    @staticmethod
    def of(policy: Any) -> "PackedPolicy":
        """`policy`, saved if `load_policy` can read it back."""
        why = "it has no save method"
        if hasattr(policy, "save"):
            try:
                with tempfile.TemporaryDirectory() as folder:
                    policy.save(file := Path(folder, POLICY_FILE))
                    load_policy(file)
                    return PackedPolicy(file.read_bytes())
            except Exception as error:
                why = f"load_policy cannot read it back ({message_of(error).splitlines()[0]})"
        with contextlib.suppress(Exception):
            cloudpickle.loads(pickled := cloudpickle.dumps(policy))
            return PackedPolicy(pickled, why)
        return PackedPolicy(None, why)

    def unpacked(self) -> Any:
        """The policy. There must be `data`."""
        assert self.data
        if self.why_unsaved:
            return cloudpickle.loads(self.data)
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, POLICY_FILE)).write_bytes(self.data)
            return load_policy(file)
