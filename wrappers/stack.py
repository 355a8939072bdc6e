"""The base class of the shaping wrappers, and the checks on a stack of them."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import takewhile
from typing import Any, ClassVar, NamedTuple, TypeVar, get_args

import gymnasium as gym
from gymnasium.vector import VectorEnv

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import Parameter, check_number
from reward_kernels.core.values import check_concrete
from reward_kernels.rewards.arguments import may_read_rewards
from reward_kernels.rewards.reward import ENV, FOREIGN, Reward, as_reward
from reward_kernels.wrappers.computer import RewardComputer, repeated_name
from reward_kernels.wrappers.info_keys import (
    InfoDict,
    InfoForm,
    flattened,
    set_aside,
    summed,
    without_ours,
)
from reward_kernels.wrappers.inside import expose_own_reward
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.outside import WatchedStep, check_keeps_potential, resetting
from reward_kernels.wrappers.time_limit import unlimited

T = TypeVar("T")


class Shaped:
    """The base class of the shaping wrappers for every interface.

    Attributes:
        shaping: The reward that this wrapper applies.
        shaping_gamma: The discount of its potentials, if one was given.
    """

    _interface: ClassVar[type]  # The class of the envs that this kind of wrapper takes.
    shaping: Reward
    shaping_gamma: float | None

    def set_weights(self, weights: Mapping[str, float]) -> None:
        """Changes the weights of terms in this wrapper and in the shaping wrappers inside it.

        Args:
            weights: New weights by name, as the function `set_weights` takes them.

        Raises:
            InputError: If a name is unknown, or a weight is not a finite number.
        """
        set_weights(self, weights)

    def visit_shaped(self, function: Callable[["Shaped"], T]) -> list[T]:
        """Applies a function to this wrapper and to the shaping wrappers inside it.

        Vector envs call this method by name, to reach their copies in other processes.

        Args:
            function: A function of one shaping wrapper.

        Returns:
            Its result for each wrapper, outermost first.
        """
        return visit(self, function)

    def _adopt(
        self,
        env: Any,
        reward: Reward | None,
        gamma: float | None,
        agents: Iterable[Hashable] | None,
        info: InfoForm,
    ) -> None:
        """Check `reward` against the env and the wrappers below, and keep it."""
        reward = as_reward(reward)
        check_concrete(reward)
        if agents is not None:
            reward.check_agents(agents)
        _check_gamma(reward, gamma)
        if info not in get_args(InfoForm):
            raise unknown("form of info", info, get_args(InfoForm))
        if not visit(env, summarise):
            expose_own_reward(env, _reporting)
        names, stack = set(reward.names()), visit(env, summarise)
        for below in stack:
            for name in names.intersection(below.terms):
                raise repeated_name(name)
            if None not in (gamma, below.gamma) and gamma != below.gamma:
                raise InputError(
                    f"gamma is {gamma} here and {below.gamma} in a wrapper below. "
                    "Both must be the learner's."
                )
        reward = reward.mapped(lambda _, term: term.for_run(is_shared=False))
        self.shaping, self.shaping_gamma = reward, None if gamma is None else float(gamma)
        self._computers: dict[Hashable, RewardComputer] = {}
        self._stacked = bool(stack)
        self._shows_rewards = any(may_read_rewards(term) for _, term in reward.all_terms())
        inherited = [name for below in reversed(stack) for name in below.terms]
        reported = [ENV, *inherited, *([FOREIGN] if inherited else []), *reward.names()]
        self._flat_names = list(dict.fromkeys(reported)) if info == "flat" else None
        self._outermost: int | None = None
        # Frame skips outside: the one that the learner steps, and the one that returns the infos.
        self._learners_step: WatchedStep | None = None
        self._reported_step: WatchedStep | None = None
        self._reported: dict[RewardComputer, InfoDict] = {}
        self._earlier_frames: dict[RewardComputer, InfoDict | None] = {}
        # Whether a computer's infos go out as they are, with no need of `_begin_step` or `_report`.
        self._direct = info == "nested"

    def _computer(
        self, key: Hashable, agent: Hashable, env: Any, given: Any = None
    ) -> RewardComputer:
        """The computer under `key`, which lasts from one episode to the next."""
        if key not in self._computers:
            # A learner's `max_length` must not hide the user's env from the terms.
            self._computers[key] = RewardComputer(
                self.shaping, self.shaping_gamma, agent, unlimited(env), given
            )
            self._computers[key].stacked = self._stacked
        return self._computers[key]

    def _look_outside(self) -> None:
        """Called by `reset`, to fit this wrapper to those that are now around it."""
        self._earlier_frames.clear()
        outside = resetting(depth=1)
        if outside and id(outside[-1]) != self._outermost:
            self._fit(outside)
            self._outermost = id(outside[-1])

    def _fit(self, outside: list[Any]) -> None:
        for name, term in self.shaping.all_terms():
            if term.needs_gamma:
                check_keeps_potential(outside, name)
        for layer in outside:
            # It may not have found this one, if an adapter between them hides what it wraps.
            if isinstance(layer, Shaped) and not layer._stacked:
                layer._stacked = True
                for computer in layer._computers.values():
                    computer.stacked = True
        around = [layer for layer in outside if any(one is self for one in layers(layer))]
        nearest = takewhile(lambda layer: not isinstance(layer, Shaped), around)
        self._learners_step = WatchedStep.of_outermost(around)
        self._reported_step = WatchedStep.of_outermost(nearest)
        self._direct = not (self._flat_names or self._learners_step)

    def _begin_step(self, computer: RewardComputer) -> None:
        """Before an agent's step, join it to the last if a frame skip is repeating its action."""
        if self._learners_step and self._learners_step.repeats(computer.agent, (computer, "gamma")):
            computer.continue_step()
        if self._reported_step:
            again = self._reported_step.repeats(computer.agent, (computer, "info"))
            self._earlier_frames[computer] = self._reported.get(computer) if again else None

    def _report(self, computer: RewardComputer, info: InfoDict) -> InfoDict:
        """A computer's `info` as it goes out: over all frames of an action, in the chosen form."""
        if self._reported_step:
            if earlier := self._earlier_frames.get(computer):
                info = summed(earlier, info)
            self._reported[computer] = info
        if self._flat_names:
            info = flattened(info, self._flat_names)
        if self._reported_step:
            self._reported_step.reported[computer.agent] = info
        return info

    def _report_reset(self, info: InfoDict) -> InfoDict:
        """One agent's `info` from a reset as it goes out."""
        info = without_ours(info) if self._stacked else set_aside(info)
        return flattened(info, self._flat_names) if self._flat_names else info


class Summary(NamedTuple):
    """A shaping wrapper's description as plain data, which can be sent between processes."""

    terms: list[str]
    weights: list[str]
    gamma: float | None


def summarise(layer: Shaped) -> Summary:
    """The names of a wrapper's terms and weights, and its gamma."""
    return Summary(layer.shaping.names(), layer.shaping.weights(), layer.shaping_gamma)


def shaped_layers(env: Any) -> list[Shaped]:
    """Returns the shaping wrappers in `env`, outermost first."""
    return [layer for layer in layers(env) if isinstance(layer, Shaped)]


def visit(env: Any, function: Callable[[Shaped], T], only: int | None = None) -> list[T]:
    """Applies `function` to each shaping wrapper in `env`, including a vector env's copies.

    If `only` is given, just that copy of an SB3 `VecEnv` is visited.
    """
    *_, core = layers(env)
    method = Shaped.visit_shaped.__name__
    copies: Iterable[list[T]] = ()
    if hasattr(type(core), "env_method"):
        copies = core.env_method(method, function, indices=only) if core.has_attr(method) else ()
    elif isinstance(core, VectorEnv) and hasattr(core, "call"):
        copies = core.call(method, function) if all(core.call("has_wrapper_attr", method)) else ()
    elif isinstance(core, VectorEnv):  # SuperSuit's, which has neither way to call a method.
        copies = [visit(copy, function) for copy in getattr(core, "vec_envs", ())]
    return [*map(function, shaped_layers(env)), *(answer for copy in copies for answer in copy)]


def set_weights(env: Any, weights: Mapping[str, float]) -> None:
    """Changes the weights of terms in every shaping wrapper and every copy of an env.

    Terms keep their memory, and a potential keeps the Φ that it last computed, so the weights may
    change in the middle of an episode.

    Args:
        env: A shaped env, a wrapper around one, or a vector env whose copies are shaped.
        weights: New weights by term name. A feature of a `FirstActive` is named ``"term.feature"``,
            and the weights of an `Inequity` are ``"term.envy"`` and ``"term.guilt"``.

    Raises:
        InputError: If `env` is not shaped, a name is unknown, or a weight is not a finite number.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Constant, Feature, shape
        >>> env = shape(gym.make("CartPole-v1"), Reward({"alive": Feature(Constant())}))
        >>> set_weights(env, {"alive": 0.5})
        >>> env.shaping.terms["alive"]
        Feature(Constant(), weight=0.5)
    """
    if not isinstance(weights, Mapping):
        raise InputError(f"weights must be a dict from term names to numbers, got {weights!r}.")
    found = visit(env, summarise)
    if not found:
        raise InputError(
            "No shaped env can be reached in this one. Wrap it, or every copy of it, with shape; "
            "over SuperSuit's vector env, keep the copies in one process or use to_sb3."
        )
    known = dict.fromkeys(name for summary in found for name in summary.weights)
    for name, weight in weights.items():
        if name not in known:
            raise unknown("weight", name, known)
        _check_fixed(f"The weight of {name!r}", weight)
    fixed = {name: float(weights[name]) for name in weights}
    visit(env, partial(_change, change=partial(Reward.reweighed, weights=fixed)))


def set_training_length(env: Any, steps: float) -> None:
    """Tell the schedules in `env` how many steps each copy will take in the whole training."""
    visit(env, partial(_change, change=partial(Reward.over_training, steps=steps)))


def _change(layer: Shaped, change: Callable[[Reward], Reward]) -> None:
    layer.shaping = change(layer.shaping)
    for computer in layer._computers.values():
        computer.reweigh(layer.shaping)


def _check_fixed(name: str, number: Any, **bounds: Any) -> None:
    if isinstance(number, Parameter):
        raise InputError(f"{name} must be a number, got {number!r}.")
    check_number(name, number, **bounds)


def wrapper_for(env: Any) -> Any:
    """Returns the shaping wrapper class for `env`, among those imported so far, or None."""
    kinds = [kind for kind in Shaped.__subclasses__() if isinstance(env, kind._interface)]
    # An EnvPool is a `gym.Env` as well as a vector env.
    return min(kinds, key=lambda kind: kind._interface is gym.Env, default=None)


def _reporting(env: Any) -> Any:
    return wrapper_for(env)(env, None)


def _check_gamma(reward: Reward, gamma: float | None) -> None:
    if gamma is not None:
        _check_fixed("gamma", gamma, low=0, high=1)
    elif needy := [name for name, term in reward.all_terms() if term.needs_gamma]:
        raise InputError(
            f"The potential {needy[0]!r} needs gamma: pass the learner's discount, as in "
            "shape(env, reward, gamma=0.99)."
        )
