"""What all our wrappers share, and the checks on a stack of them."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from reward_kernels.errors import InputError
from reward_kernels.params import Parameter, check_number
from reward_kernels.rewards.reward import Reward, as_reward
from reward_kernels.values import check_concrete
from reward_kernels.wrappers.account import repeated_name


class Shaped:
    """A wrapper of ours, on any interface.

    Attributes:
        shaping: The reward that this wrapper pays.
        shaping_gamma: The discount of its potentials, if one was given.
    """

    shaping: Reward
    shaping_gamma: float | None

    def _adopt(
        self, env: Any, reward: Reward, gamma: float | None, agents: Iterable[Hashable] | None
    ) -> None:
        """Check `reward` against the env and the wrappers below, and keep it."""
        reward = as_reward(reward)
        check_concrete(reward)
        if agents is not None:
            reward.check_agents(agents)
        _check_gamma(reward, gamma)
        names = {name for name, _ in reward.all_terms()}
        for below in shaped_layers(env):
            for name, _ in below.shaping.all_terms():
                if name in names:
                    raise repeated_name(name)
            if None not in (gamma, below.shaping_gamma) and gamma != below.shaping_gamma:
                raise InputError(
                    f"gamma is {gamma} here and {below.shaping_gamma} in a wrapper below. "
                    "Both must be the learner's."
                )
        self.shaping, self.shaping_gamma = reward, gamma


def layers(env: Any) -> Iterator[Any]:
    """`env` and everything that it wraps, outermost first."""
    while env is not None:
        yield env
        held = getattr(env, "__dict__", {})
        env = next((held[name] for name in ("env", "aec_env", "venv") if name in held), None)


def shaped_layers(env: Any) -> list[Shaped]:
    """Our wrappers in `env`, outermost first."""
    return [layer for layer in layers(env) if isinstance(layer, Shaped)]


def is_wrapped(env: Any, kind: type) -> bool:
    """Whether some layer of `env` is a `kind`."""
    return any(isinstance(layer, kind) for layer in layers(env))


def get_attribute(env: Any, name: str, *default: Any) -> Any:
    """The attribute of the outermost layer that has it."""
    return getattr(next((x for x in layers(env) if hasattr(x, name)), env), name, *default)


def set_attribute(env: Any, name: str, value: Any) -> None:
    """Set an attribute on each layer that holds it itself or, if none does, on the outermost."""
    holders = [x for x in layers(env) if name in vars(x) or hasattr(type(x), name)]
    for layer in holders or [env]:
        setattr(layer, name, value)


def call_method(env: Any, name: str, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
    """Call the method of the outermost layer that has it."""
    return get_attribute(env, name)(*args, **kwargs)


def _check_gamma(reward: Reward, gamma: float | None) -> None:
    if isinstance(gamma, Parameter):
        raise InputError(f"gamma must be a number, got {gamma!r}.")
    if gamma is not None:
        check_number("gamma", gamma, low=0, high=1)
    elif needy := [name for name, term in reward.all_terms() if term.needs_gamma]:
        raise InputError(
            f"The potential {needy[0]!r} needs gamma: pass the learner's discount, as in "
            "shape(env, reward, gamma=0.99)."
        )
