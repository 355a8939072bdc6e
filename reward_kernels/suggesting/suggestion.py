"""The reward space that `suggest` gives."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from reward_kernels.core.parameters import check_count
from reward_kernels.core.values import Pick
from reward_kernels.rewards.reward import Reward


class Suggestion(Reward):
    """A `Reward` of ranges that was proposed from an exploration. It prints as a study file has it.

    Args:
        terms: The proposed terms, by name.
        env_weight: What multiplies the env's own reward.
        per_agent: The terms of agents whose observations differ from the others'.
        explored: The env steps that the exploration took. A study adds them to its search's.
        reasons: What each term is, in words, by its path.

    Examples:
        >>> from reward_kernels import Constant, Feature
        >>> terms, reasons = {"step": Feature(Constant())}, {"step": "A reward for each step."}
        >>> print(Suggestion(terms, explored=9, reasons=reasons))
        [reward]
        type = "Suggestion"
        explored = 9
        <BLANKLINE>
        [reward.terms.step]
        # A reward for each step.
        type = "Feature"
        fn = {type = "Constant"}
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
        from reward_kernels.suggesting.notation import reward_text  # tomlkit loads on first use.

        return reward_text(self, self.reasons)
