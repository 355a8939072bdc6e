"""Terms that pay for what happens in a transition."""

from collections.abc import Mapping
from dataclasses import field

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Tunable, check_function, check_number
from reward_kernels.core.values import FUNCTION, NAMED
from reward_kernels.rewards.readers import Info
from reward_kernels.rewards.steps import State, Transition, read
from reward_kernels.rewards.term import Batch, Function, Payer, Term


class _FeaturePayer(Payer):
    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        term = self.term
        return term.weight * read(term.fn, transition) + 0.0  # Never -0.0, which prints oddly.


class Feature(Term):
    """Pays ``weight * fn(transition)``, where `fn` is binary or real-valued.

    A sum of optional features is the reward space of Grunitzki (2018), equations 4.6 and 5.13.

    >>> def fell(t):
    ...     return t.terminated and t.reward == 0
    >>> Feature(fell, weight=-0.1)
    Feature(fell, weight=-0.1)
    """

    payer = _FeaturePayer

    fn: Function = field(metadata=FUNCTION)
    weight: Tunable = 1.0

    def check(self) -> None:
        super().check()
        check_function("fn", self.fn)
        check_number("weight", self.weight)

    def pay_batch(self, batch: Batch, gamma: float) -> np.ndarray:
        return self.weight * batch.during(self.fn)


class _FirstActivePayer(Payer):
    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        term = self.term
        amount = float(term.otherwise)
        for feature in term.features.values():
            if active := read(feature.fn, transition):
                amount = feature.weight * active
                break
        return amount * read(term.scale, transition) if term.scale else amount


class FirstActive(Term):
    """The first feature that is not 0 pays, and no other (Grunitzki 2018, equation 5.12).

    Args:
        features: Features by name, in order of precedence.
        otherwise: What is paid when none is active, as for the event of a feature switched off.
        scale: A function of the transition that multiplies the payment.

    >>> from reward_kernels import Event
    >>> FirstActive({"home": Feature(Event("home"))}, otherwise=-0.1)
    FirstActive({'home': Feature(Event('home'))}, otherwise=-0.1)
    """

    payer = _FirstActivePayer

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
        if self.scale is not None:
            check_function("scale", self.scale)

    def pay_batch(self, batch: Batch, gamma: float) -> np.ndarray:
        amounts = np.full(len(batch.terminated), float(self.otherwise))
        for feature in reversed(list(self.features.values())):
            active = batch.during(feature.fn)
            np.multiply(feature.weight, active, out=amounts, where=active != 0)
        return amounts * batch.during(self.scale) if self.scale else amounts

    def size(self) -> int:
        return len(self.features) + 1


class _DifferencePayer(Payer):
    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        term = self.term
        return term.formula(read(term.total, transition), read(term.without, transition))


class Difference(Term):
    """Pays an agent what it added to the whole: ``weight * (G(z) − G(z without the agent))``.

    This is the difference reward of Wolpert and Tumer (Grunitzki 2018, equation 5.11).

    Args:
        total: G(z), as a function of the transition. By default the env supplies it, in each
            agent's ``info["global_reward"]``.
        without: G without `t.agent`. By default, that agent's ``info["counterfactual_reward"]``.

    >>> def helpers(t):
    ...     return sum(t.actions.values())
    >>> def other_helpers(t):
    ...     return helpers(t) - t.action
    >>> Difference(helpers, other_helpers)
    Difference(total=helpers, without=other_helpers)
    """

    payer = _DifferencePayer

    total: Function = field(default=Info("global_reward"), metadata=FUNCTION)
    without: Function = field(default=Info("counterfactual_reward"), metadata=FUNCTION)
    weight: Tunable = 1.0

    def check(self) -> None:
        super().check()
        check_function("total", self.total)
        check_function("without", self.without)
        check_number("weight", self.weight)

    def formula(self, total: Tunable, without: Tunable) -> Tunable:
        """The payment, for one row or a batch."""
        return self.weight * (total - without)

    def pay_batch(self, batch: Batch, gamma: float) -> np.ndarray:
        return self.formula(batch.during(self.total), batch.during(self.without))
