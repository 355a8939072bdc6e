"""What an audit returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

FAULTS = ("non_finite", "farmable_loop", "policy_changed")

_SHOWN_CHARACTERS = 60


class Move(NamedTuple):
    """One step of a witness. Where several agents are judged as a team, the action is joint.

    Attributes:
        paid: What the env's own reward, under "env", and each term paid for it.
    """

    obs: Any
    action: Any
    paid: dict[str, float]

    def __str__(self) -> str:
        return f"{shown(self.obs)} -({shown(self.action)})->"


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a reward.

    Attributes:
        kind: A fault ("non_finite", "farmable_loop" or "policy_changed") or a warning
            ("dead_term" or "dominant_term").
        terms: The terms at fault, where "env" is the env's own reward or its `env_weight`.
        witness: The cycle, the episode or the step that shows it, where there is one.
    """

    kind: str
    terms: tuple[str, ...]
    message: str
    witness: tuple[Move, ...] = field(default=(), repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.kind} ({', '.join(self.terms)}): {self.message}"


@dataclass(frozen=True)
class Audit:
    """The outcome of `audit`.

    Attributes:
        exact: Whether the env's table was solved. If not, the audit is evidence, not proof.
        basis: What the findings rest on, in words.
    """

    findings: tuple[Finding, ...]
    exact: bool
    basis: str

    @property
    def ok(self) -> bool:
        """Whether no finding is a fault. There may be warnings."""
        return not any(finding.kind in FAULTS for finding in self.findings)

    def as_data(self) -> dict[str, Any]:
        """The audit for JSON."""
        findings = [
            {"kind": one.kind, "terms": list(one.terms), "message": one.message}
            for one in self.findings
        ]
        return {"ok": self.ok, "exact": self.exact, "basis": self.basis, "findings": findings}

    def __str__(self) -> str:
        verdict = "found no way to game the reward" if self.ok else "refuses the reward"
        strength = "exact" if self.exact else "evidence, not proof"
        lines = [f"The audit {verdict}. This is {strength}: {self.basis}."]
        return "\n".join([*lines, *(f"- {finding}" for finding in self.findings)])


def joined(audits: Sequence[Audit]) -> Audit:
    """One audit of a reward, from its audit on each of a study's envs."""
    if len(audits) == 1:
        return audits[0]
    findings = [
        replace(finding, message=f"On env {number}: {finding.message}")
        for number, one in enumerate(audits)
        for finding in one.findings
    ]
    basis = "; ".join(f"on env {number} {one.basis}" for number, one in enumerate(audits))
    return Audit(tuple(findings), all(one.exact for one in audits), basis)


def shown(item: Any) -> str:
    """An observation or an action, short enough for a sentence."""
    if isinstance(item, dict):
        text = "{" + ", ".join(f"{key}: {shown(part)}" for key, part in item.items()) + "}"
    elif isinstance(item, np.ndarray) and item.size > _SHOWN_CHARACTERS // 2:
        text = f"<{'×'.join(map(str, item.shape))}>"
    elif isinstance(item, tuple | list) or np.ndim(item):
        text = "[" + " ".join(map(shown, item)) + "]"
    else:
        text = f"{item:.3g}" if isinstance(item, float | np.floating) else str(item)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
