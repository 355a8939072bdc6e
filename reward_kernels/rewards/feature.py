"""Terms that reward what happens in a transition."""

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from typing import Self

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Tunable, check_function, check_number
from reward_kernels.core.values import FUNCTION, NAMED
from reward_kernels.rewards.arguments import of_transitions
from reward_kernels.rewards.readers import Info
from reward_kernels.rewards.term import Function, Inputs, Numbers, Term, Weighted


class Feature(Weighted):
    """Adds ``weight * fn(transition)``, where `fn` is binary or real-valued.

    A sum of optional features is the reward space of Grunitzki (2018), equations 4.6 and 5.13.

    Args:
        fn: A function of the `Transition`. A function of a `State` is given the state reached.
        weight: The weight of the feature. A negative weight makes it a penalty.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If `fn` is not a function, or `weight` is not a finite number or a range.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Reward, shape
        >>> def fell(t):
        ...     return t.terminated and t.reward == 0
        >>> reward = Reward({"fell": Feature(fell, weight=-0.1)})
        >>> env = shape(gym.make("FrozenLake-v1", is_slippery=False), reward)
        >>> _ = env.reset(seed=0)
        >>> [env.step(action)[1] for action in (2, 1)]  # Right, then down into a hole.
        [0.0, -0.1]
    """

    @cached_property
    def _fn(self) -> Function:
        return of_transitions(self.fn)

    def formula(self, inputs: Inputs) -> Numbers:
        return self.weight * inputs.read(self._fn)


class FirstActive(Term):
    """Adds the reward of only the first feature that is not 0 (Grunitzki 2018, equation 5.12).

    Args:
        features: Features by name, in order of precedence.
        otherwise: The reward when no feature is active. It also applies to the event of a feature
            that a study has switched off.
        scale: A function of the transition that multiplies the reward.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If `features` does not map names to `Feature` terms.

    Examples:
        >>> from reward_kernels import Event
        >>> FirstActive({"home": Feature(Event("home"))}, otherwise=-0.1)
        FirstActive({'home': Feature(Event('home'))}, otherwise=-0.1)
    """

    features: Mapping[str, Feature] = field(metadata=NAMED)
    otherwise: Tunable = 0.0
    scale: Function | None = field(default=None, metadata=FUNCTION)

    def check(self) -> None:
        super().check()
        if isinstance(self.features, tuple):
            numbered = {str(i): feature for i, feature in enumerate(self.features)}
            object.__setattr__(self, "features", self.replace(features=numbered).features)
        if not isinstance(self.features, Mapping) or not all(
            isinstance(name, str) and isinstance(feature, Feature)
            for name, feature in self.features.items()
        ):
            raise InputError(f"features must map names to Features, got {self.features!r}.")
        check_number("otherwise", self.otherwise)
        check_function("scale", self.scale, optional=True)

    @cached_property
    def _scale(self) -> Function | None:
        return self.scale and of_transitions(self.scale)

    def formula(self, inputs: Inputs) -> Numbers:
        amount, none_active = 0.0, True
        for feature in self.features.values():
            active = inputs.read_where(none_active, feature._fn)
            amount = amount + feature.weight * active * none_active
            none_active = none_active & (active == 0)
            if none_active is False:
                break
        amount = amount + self.otherwise * none_active
        return amount * inputs.read(self._scale) if self._scale else amount

    def weights(self, name: str) -> list[str]:
        return [f"{name}.{feature}" for feature in self.features]

    def reweighed(self, name: str, weights: Mapping[str, float]) -> Self:
        features = {k: one.reweighed(f"{name}.{k}", weights) for k, one in self.features.items()}
        return self.replace(features=features)

    def size(self) -> int:
        return len(self.features) + 1


class Difference(Term):
    """Rewards an agent's contribution to the team: ``weight * (G(z) − G(z without the agent))``.

    This is the difference reward of Wolpert and Tumer (Grunitzki 2018, equation 5.11).

    Args:
        total: G(z), as a function of the transition. By default the env supplies it, in each
            agent's ``info["global_reward"]``.
        without: G without `t.agent`. By default, that agent's ``info["counterfactual_reward"]``.
        weight: The weight of the difference.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If `total` or `without` is not a function.

    Examples:
        >>> def helpers(t):
        ...     return sum(t.actions.values())
        >>> def other_helpers(t):
        ...     return helpers(t) - t.action
        >>> Difference(helpers, other_helpers)
        Difference(total=helpers, without=other_helpers)
    """

    total: Function = field(default=Info("global_reward"), metadata=FUNCTION)
    without: Function = field(default=Info("counterfactual_reward"), metadata=FUNCTION)
    weight: Tunable = 1.0

    def check(self) -> None:
        super().check()
        check_function("total", self.total)
        check_function("without", self.without)
        check_number("weight", self.weight)

    @cached_property
    def _functions(self) -> tuple[Function, Function]:
        return of_transitions(self.total), of_transitions(self.without)

    def formula(self, inputs: Inputs) -> Numbers:
        total, without = self._functions
        return self.weight * (inputs.read(total) - inputs.read(without))
