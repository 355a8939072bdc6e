"""What identifies a study, so that a folder is only ever resumed by the same one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from optuna.samplers import BaseSampler

from reward_kernels.interaction.task import Task
from reward_kernels.search.evidence.code_hash import changed_code, code_hash, is_digest
from reward_kernels.search.evidence.replay import ENV_SIGNALS, Evidence, Replayer, in_words
from reward_kernels.search.evidence.settings import changed_settings, leaves, named_files, settings
from reward_kernels.search.study import Study
from reward_kernels.wrappers.layering import layers

_ENV, _OTHERS = "env", "objectives and learner"


class Fingerprint:
    """A study's settings, named files, code hashes and recorded episodes.

    Envs and terms are compared by replay. Their code hashes count only where that does not repeat.

    Attributes:
        is_stateful: Whether running the user's code has been seen to change values that it names.
    """

    def __init__(self, study: Study, tasks: Sequence[Task], replayer: Replayer) -> None:
        self.evidence, self._replayer = Evidence(), replayer
        self._fixed = {"settings": settings(study), "files": named_files(study)}
        self._owners: dict[str, dict[str, Any]] = {_ENV: {}, _OTHERS: {}}
        for path, item in leaves(study):
            field = path.partition(".")[0]
            if field != "reward" and not isinstance(item, BaseSampler):
                self._owners[_ENV if field == _ENV else _OTHERS][path] = item
        kinds = [type(layer) for task in tasks for layer in layers(task.sample)]
        self._owners[_ENV] |= {f"env > {kind.__name__}": kind for kind in kinds}
        self._owners |= {name: {name: term} for name, term in replayer.probe.all_terms()}
        self._code = self._hashes()
        self.is_stateful = False

    @property
    def is_unrepeatable(self) -> bool:
        """Whether a run may give other values the next time, with no edit."""
        return self.is_stateful or bool(self.evidence.unrepeatable)

    def as_data(self) -> dict[str, Any]:
        """The fingerprint for JSON."""
        return {**self._fixed, "code": self._code, "evidence": asdict(self.evidence)}

    def resume(self, stored: Mapping[str, Any]) -> list[str]:
        """Take over a stored fingerprint's evidence, and say in words what differs from it."""
        self.evidence = evidence = Evidence.from_data(stored["evidence"])
        changed = in_words(self._replayer.changes(evidence), "has changed")
        self.forget_state()
        unproved = (_ENV if name in ENV_SIGNALS else name for name in evidence.unrepeatable)
        for owner in dict.fromkeys([_OTHERS, *unproved]):
            changed += changed_code(stored["code"].get(owner, {}), self._code.get(owner, {}))
        for owner, entries in stored["code"].items():
            now = self._code.get(owner, {})
            self._code[owner] = {k: v for k, v in now.items() if k in entries or is_digest(k)}
        return changed

    def forget_state(self) -> None:
        """Leave out values that running the code has changed, such as caches."""
        before, now = self._code, self._hashes()
        self._code = {
            owner: {k: v for k, v in entries.items() if is_digest(k) or now[owner].get(k, ...) == v}
            for owner, entries in before.items()
        }
        self.is_stateful |= self._code != before

    def _hashes(self) -> dict[str, dict[str, Any]]:
        return {owner: code_hash(items) for owner, items in self._owners.items()}


def changed_inputs(setup: Mapping[str, Any], study: Study) -> list[str]:
    """The settings and named files that differ from those in a ``study.json``, in words."""
    stored, now = setup["fingerprint"], settings(study)
    if setup["format"] == 1:
        # It left defaults out, and a tolerance's was 0.
        for path in now.keys() - stored["settings"].keys():
            if path.endswith(".tolerance") and now[path] == 0:
                del now[path]
    changed = changed_settings(stored["settings"], now)
    return changed + changed_code(stored["files"], named_files(study))
