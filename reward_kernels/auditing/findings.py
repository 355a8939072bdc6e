"""What an audit returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

FAULTS = ("non_finite", "farmable_loop", "policy_changed")

Verdict = Literal["passed", "refused", "inconclusive"]

_SAID = {
    "passed": "passes the reward, and found no way to hack it",
    "refused": "refuses the reward",
    "inconclusive": "is inconclusive",
}
_SHOWN_CHARACTERS = 60


class Move(NamedTuple):
    """One step of a witness.

    Attributes:
        obs: The observation before the step. On a live env with several agents, a dict by agent.
        action: The action. With several agents it is a dict by agent or, on a table, a tuple.
        paid: The reward of each term and, under "env", the env's own.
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
        message: What happens, with the numbers that show it.
        witness: The cycle, the episode or the step that shows it, where there is one.
        seed: If the witness is an episode on the live env, the seed of its reset. Its actions then
            repeat it.
    """

    kind: str
    terms: tuple[str, ...]
    message: str
    witness: tuple[Move, ...] = field(default=(), repr=False, compare=False)
    seed: int | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.kind} ({', '.join(self.terms)}): {self.message}"


class Judgement(NamedTuple):
    """What the judges found.

    Attributes:
        faults, warnings: The findings that refuse the reward, and those that do not.
        doubt: Why finding no fault does not pass the reward, if it does not.
        remark: Anything else that the verdict rests on.
    """

    faults: tuple[Finding, ...] = ()
    doubt: str = ""
    remark: str = ""
    warnings: tuple[Finding, ...] = ()

    def merged(self, other: "Judgement") -> "Judgement":
        """The faults of both, with the first doubt and the first remark."""
        faults = self.faults + other.faults
        return Judgement(faults, self.doubt or other.doubt, self.remark or other.remark)


@dataclass(frozen=True)
class Audit:
    """The outcome of `audit`.

    Attributes:
        findings: The faults and the warnings.
        exact: Whether the env's table was solved. If not, the audit is evidence, not proof.
        basis: What the verdict rests on, in words, and why it is inconclusive if it is.
        conclusive: Whether finding no fault is enough to pass the reward.

    Examples:
        >>> from reward_kernels import Reward, audit
        >>> found = audit("FrozenLake-v1", Reward(), gamma=0.99)
        >>> found.verdict, found.ok, found.exact, found.findings
        ('passed', True, True, ())
    """

    findings: tuple[Finding, ...]
    exact: bool
    basis: str
    conclusive: bool = field(kw_only=True)

    @property
    def verdict(self) -> Verdict:
        """One of "passed", "refused" (a finding is a fault) and "inconclusive"."""
        if any(finding.kind in FAULTS for finding in self.findings):
            return "refused"
        return "passed" if self.conclusive else "inconclusive"

    @property
    def ok(self) -> bool:
        """Whether the reward passed. There may be warnings."""
        return self.verdict == "passed"

    def as_data(self) -> dict[str, Any]:
        """The audit for JSON.

        Returns:
            A dict of the verdict, `ok`, `exact`, `basis`, and the findings without their witnesses.

        Examples:
            >>> Audit((), True, "it solved the table", conclusive=True).as_data()["verdict"]
            'passed'
        """
        findings = [
            {"kind": one.kind, "terms": list(one.terms), "message": one.message}
            for one in self.findings
        ]
        head = {"verdict": self.verdict, "ok": self.ok, "exact": self.exact, "basis": self.basis}
        return {**head, "findings": findings}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Audit":
        """The audit that `as_data` described.

        Version 1 of a study's result has no verdict, and never checked that a policy was competent.
        Such an audit passes only if it was exact.

        Args:
            data: What `as_data` returned, or an ``audit`` in a study's ``result.json``.

        Returns:
            The audit, without witnesses.

        Raises:
            KeyError: If `data` lacks one of those keys.

        Examples:
            >>> found = Audit((), True, "it solved the table", conclusive=True)
            >>> Audit.from_data(found.as_data()) == found
            True
        """
        findings = tuple(
            Finding(one["kind"], tuple(one["terms"]), one["message"]) for one in data["findings"]
        )
        passed = data["verdict"] == "passed" if "verdict" in data else data["ok"] and data["exact"]
        return cls(findings, data["exact"], data["basis"], conclusive=passed)

    def __str__(self) -> str:
        strength = "exact" if self.exact else "evidence, not proof"
        lines = [f"The audit {_SAID[self.verdict]}. This is {strength}: {self.basis}."]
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
    exact, passed = all(one.exact for one in audits), all(one.ok for one in audits)
    return Audit(tuple(findings), exact, basis, conclusive=passed)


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
