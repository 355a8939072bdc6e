"""Terms that make an agent's reward depend on the other agents' rewards."""

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from typing import Self

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Tunable, check_number, extremes
from reward_kernels.rewards.peers import PeerComparison
from reward_kernels.rewards.term import Inputs, Numbers, Term


class Social(Term):
    """The base of the terms that compare an agent's env reward with those of its `team`."""

    compares = True

    team: str | None = field(default=None, kw_only=True)

    def check(self) -> None:
        super().check()
        if not all(isinstance(team, str | None) for team in extremes(self.team)):
            raise InputError(
                "team must be an agent's name, a pattern such as 'adversary_*', or several of "
                f"those joined by '|', got {self.team!r}."
            )

    def teams(self) -> list[str]:
        return [team for team in extremes(self.team) if team is not None]


class TeamReward(Social):
    """Mixes the team's mean env reward into an agent's own: it adds ``weight * (mean − own)``.

    The agent then gets ``(1 − weight) * own + weight * mean``. The team's total stays the same, but
    each agent's best policy, and so the equilibria, can change.

    Args:
        weight: 0 leaves each agent its own reward, and 1 gives them all the mean.
        team: The agents that share rewards, as a name, a pattern or several joined by ``|``. Any
            other agent gets 0 from this term. The default is all agents that take part in the step.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If `weight` is not a finite number or a range, or `team` is not a string.

    Examples:
        >>> from reward_kernels import Reward, envs, shape
        >>> env = shape(envs.dilemma.parallel_env(agents=2), Reward({"team": TeamReward(0.5)}))
        >>> _ = env.reset()
        >>> env.step({"agent_0": 1, "agent_1": 0})[1]  # The env gives 0.5 and 3.
        {'agent_0': 1.125, 'agent_1': 2.375}
    """

    weight: Tunable = 1.0

    def check(self) -> None:
        super().check()
        check_number("weight", self.weight)

    @cached_property
    def _below_mean(self) -> PeerComparison:
        return PeerComparison("below_mean", self.team)

    def formula(self, inputs: Inputs) -> Numbers:
        return self.weight * inputs.compare(self._below_mean)


class Inequity(Social):
    """Inequity aversion (Hughes et al. 2018): a penalty for getting less or more than the others.

    Among n agents it adds, for agent i::

        − envy / (n − 1) * Σⱼ max(eⱼ − eᵢ, 0) − guilt / (n − 1) * Σⱼ max(eᵢ − eⱼ, 0)

    where ``eⱼ = smoothing * eⱼ + rⱼ`` is a trace of agent j's env rewards, which starts at 0 with
    i's episode. It can change each agent's best policy, and so the equilibria.

    Args:
        envy: The paper's α, the weight of being behind.
        guilt: The paper's β, the weight of being ahead.
        smoothing: The paper's γλ, from 0 to 1. With 0, each step's rewards are compared. Raise it
            where rewards are sparse, so that agents who take turns at a reward count as equal.
        team: The agents that are compared, as a name, a pattern or several joined by ``|``. Any
            other agent gets 0 from this term. By default, all that take part in the step.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If `smoothing` is not between 0 and 1, or `team` is not a string.

    Examples:
        >>> from reward_kernels import Reward, envs, shape
        >>> fair = Reward({"fair": Inequity(envy=1, guilt=0.5)})
        >>> env = shape(envs.dilemma.parallel_env(agents=2), fair)
        >>> _ = env.reset()
        >>> env.step({"agent_0": 1, "agent_1": 0})[1]  # The env gives 0.5 and 3.
        {'agent_0': -2.0, 'agent_1': 1.75}
    """

    envy: Tunable = 0.0
    guilt: Tunable = 0.0
    smoothing: Tunable = 0.0

    def check(self) -> None:
        super().check()
        check_number("envy", self.envy)
        check_number("guilt", self.guilt)
        check_number("smoothing", self.smoothing, low=0, high=1)

    @cached_property
    def _gaps(self) -> list[PeerComparison]:
        return [PeerComparison(rule, self.team, self.smoothing) for rule in ("behind", "ahead")]

    def formula(self, inputs: Inputs) -> Numbers:
        behind, ahead = self._gaps
        return -self.envy * inputs.compare(behind) - self.guilt * inputs.compare(ahead)

    def weights(self, name: str) -> list[str]:
        return [f"{name}.envy", f"{name}.guilt"]

    def reweighed(self, name: str, weights: Mapping[str, float]) -> Self:
        own = {key.rpartition(".")[2]: weights[key] for key in self.weights(name) if key in weights}
        return self.replace(**own) if own else self
