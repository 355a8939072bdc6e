"""The reward space that `suggest` gives."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from reward_kernels.core.parameters import check_count
from reward_kernels.core.values import Pick, join
from reward_kernels.rewards.reward import Reward
from reward_kernels.suggesting.notation import fields, key, table


class Suggestion(Reward):
    """A `Reward` of ranges that was proposed from an exploration. It prints as a study file has it.

    Args:
        explored: The env steps that the exploration took. A study adds them to its search's.
        reasons: What each term pays for, in words, by its path.

    >>> from reward_kernels import Constant, Feature
    >>> print(Suggestion({"step": Feature(Constant())}, explored=9, reasons={"step": "each step"}))
    [reward]
    type = "Suggestion"
    explored = 9
    <BLANKLINE>
    # Pays for each step.
    [reward.terms.step]
    type = "Feature"
    fn = { type = "Constant" }
    """

    explored: int = field(default=0, kw_only=True)
    reasons: Mapping[str, str] = field(default_factory=dict, kw_only=True, compare=False)

    def check(self) -> None:
        super().check()
        check_count("explored", self.explored, low=0)

    def given(self) -> dict[str, Any]:
        return {name: item for name, item in super().given().items() if name != "reasons"}

    def resolve(self, pick: Pick, prefix: str = "") -> Any:
        return Reward(self.terms, self.env_weight, per_agent=self.per_agent).resolve(pick, prefix)

    def __str__(self) -> str:
        tables = []
        for group, reward in {"": self, **self.per_agent}.items():
            header = f"reward.per_agent.{key(group)}" if group else "reward"
            own = {k: v for k, v in fields(reward).items() if k not in ("terms", "per_agent")}
            tables.append(table(header, own))
            for name, term in reward.terms.items():
                why = self.reasons.get(join(group, name))
                why = f"Pays for {why}." if why else ""
                tables.append(table(f"{header}.terms.{key(name)}", fields(term), why))
        return "\n\n".join(tables)
