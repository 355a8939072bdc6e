"""SB3's `policy_kwargs`: which of them PPO implements, and what they mean."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Choice, check_flag, check_number, extremes

ACTIVATIONS = {"tanh": "Tanh", "relu": "ReLU"}  # With their classes in `torch.nn`.
MAX_WIDTH = 32_768  # At this width, the observations of a default rollout take 256 MiB.

# The keys for which only SB3's default is implemented. Classes are given by name.
_FIXED = {
    "features_extractor_class": ("FlattenExtractor", "CombinedExtractor"),
    "features_extractor_kwargs": (None, {}),
    "full_std": (True,),
    "normalize_images": (True,),
    "optimizer_class": ("Adam",),
    "share_features_extractor": (True, False),  # Flattening has no weights to share.
    "squash_output": (False,),
    "use_expln": (False,),
}


class PolicyOptions(NamedTuple):
    """Concrete `policy_kwargs`, with SB3's defaults filled in."""

    pi: tuple[int, ...]
    vf: tuple[int, ...]
    activation: str
    ortho_init: bool
    log_std_init: float
    eps: float
    betas: tuple[float, ...]
    weight_decay: float

    @classmethod
    def of(cls, policy_kwargs: Mapping[str, Any] | None) -> Self:
        """Read `policy_kwargs` that `check_policy_kwargs` accepts and that hold no range."""
        given = {key: item for key, item in (policy_kwargs or {}).items() if item is not None}
        layers = given.get("net_arch", (64, 64))
        layers = layers if isinstance(layers, Mapping) else {"pi": layers, "vf": layers}
        # SB3 replaces torch's eps only if it is given no optimizer_kwargs at all.
        adam = given.get("optimizer_kwargs", {"eps": 1e-5})
        return cls(
            pi=tuple(layers.get("pi", ())),
            vf=tuple(layers.get("vf", ())),
            activation=activation_name(given.get("activation_fn", "tanh")),
            ortho_init=given.get("ortho_init", True),
            log_std_init=float(given.get("log_std_init", 0)),
            eps=float(adam.get("eps", 1e-8)),
            betas=tuple(map(float, adam.get("betas", (0.9, 0.999)))),
            weight_decay=float(adam.get("weight_decay", 0)),
        )


def not_implemented(name: str, value: Any) -> InputError:
    """The error for an argument that only SB3 itself can take."""
    return InputError(
        f"PPO does not implement {name}={value!r}. If Stable-Baselines3 does, use the SB3 "
        'learner, which takes all of its arguments: SB3("PPO", steps=..., ...).'
    )


def activation_name(activation: Any) -> str:
    """The key of `ACTIVATIONS` for a name or a torch class."""
    from_torch = getattr(activation, "__module__", "").startswith("torch.")
    name = str(getattr(activation, "__name__", "") if from_torch else activation).lower()
    if name not in ACTIVATIONS:
        raise not_implemented("activation_fn", activation)
    return name


def each_option(item: Any, change: Callable[[Any], Any]) -> Any:
    """`change(item)`, or for a choice, the same choice among its changed options."""
    if not isinstance(item, Choice):
        return change(item)
    options = [each_option(option, change) for option in item.options]
    named = isinstance(item.given, dict) or isinstance(item.labels[0], str)
    return Choice(dict(zip(item.labels, options, strict=True)) if named else options)


def with_changed(policy_kwargs: Any, key: str, change: Callable[[Any], Any]) -> Any:
    """`policy_kwargs`, or a choice of them, with `change` applied to every option for `key`."""

    def changed(given: Any) -> Any:
        if not isinstance(given, Mapping) or given.get(key) is None:
            return given
        return {**given, key: each_option(given[key], change)}

    return each_option(policy_kwargs, changed)


def check_policy_kwargs(policy_kwargs: Any) -> None:
    """Refuse `policy_kwargs` of which any option is invalid or not implemented."""
    for key, item in _entries("policy_kwargs", policy_kwargs):
        if key == "net_arch":
            _check_net_arch(item)
        elif key == "activation_fn":
            activation_name(item)
        elif key == "ortho_init":
            check_flag(key, item)
        elif key == "log_std_init":
            check_number(key, item)
        elif key == "optimizer_kwargs":
            _check_adam(item)
        elif getattr(item, "__name__", item) not in _FIXED.get(key, ()):
            raise not_implemented(f"policy_kwargs[{key!r}]", item)


def _entries(name: str, mapping: Any) -> list[tuple[str, Any]]:
    """Every key of a mapping, or of a choice of mappings, with each of its extreme values."""
    options = [option for option in extremes(mapping) if option is not None]
    if not all(isinstance(option, Mapping) for option in options):
        raise InputError(f"{name} must be a dict, got {mapping!r}.")
    return [(key, end) for one in options for key, item in one.items() for end in extremes(item)]


def _check_net_arch(net_arch: Any) -> None:
    both = {"pi": () if net_arch is None else net_arch}
    for key, widths in _entries("net_arch", net_arch if isinstance(net_arch, Mapping) else both):
        if key not in ("pi", "vf") or not isinstance(widths, tuple | list):
            raise InputError(
                "net_arch must be a list of layer widths, or a dict of such lists under 'pi' and "
                f"'vf', got {net_arch!r}."
            )
        for width in widths:
            check_number("A layer's width in net_arch", width, low=1, integer=True)


def _check_adam(optimizer_kwargs: Any) -> None:
    for key, item in _entries("optimizer_kwargs", optimizer_kwargs):
        if key == "eps":
            check_number(key, item, above=0)
        elif key == "weight_decay":
            check_number(key, item, low=0)
        elif key == "betas":
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise InputError(f"betas must be two numbers, got {item!r}.")
            for beta in item:
                check_number(key, beta, low=0, high=1)
                if 1 in extremes(beta):
                    raise InputError(f"betas must be below 1, got {item!r}.")
        else:
            raise not_implemented(f"optimizer_kwargs[{key!r}]", item)
