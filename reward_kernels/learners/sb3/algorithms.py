"""Finding an algorithm's class from its name or import path, and what that class can do."""

import importlib.util
from typing import Any

from reward_kernels.core.errors import InputError, require_sb3, unknown
from reward_kernels.core.serialization import imported

_STOCK = ("PPO", "A2C", "DQN", "SAC", "TD3", "DDPG")
_CONTRIB = ("TQC", "QRDQN", "CrossQ", "TRPO", "RecurrentPPO", "MaskablePPO", "ARS")
_PACKAGES = dict.fromkeys(_STOCK, "stable_baselines3") | dict.fromkeys(_CONTRIB, "sb3_contrib")


def standard_form(algorithm: str | type) -> str | type:
    """Returns a known name in its standard spelling, or else the argument. It imports nothing."""
    spellings = {name.upper(): name for name in _PACKAGES}
    return spellings.get(algorithm.upper(), algorithm) if isinstance(algorithm, str) else algorithm


def check_algorithm(algorithm: object) -> None:
    """Refuses anything but a known name, an import path, or a class with SB3's interface."""
    if isinstance(algorithm, str):
        if ":" not in algorithm and algorithm not in _PACKAGES:
            raise unknown("algorithm", algorithm, _PACKAGES)
    elif not (isinstance(algorithm, type) and {"learn", "predict"} <= set(dir(algorithm))):
        raise InputError(
            "algorithm must be a name, a class with SB3's learn and predict, or its import path "
            f"as module:Class, got {algorithm!r}."
        )


def class_of(algorithm: str | type) -> Any:
    """The class that `algorithm` names."""
    require_sb3("The SB3 learner")
    if not isinstance(algorithm, str):
        return algorithm
    if algorithm in _CONTRIB and not importlib.util.find_spec("sb3_contrib"):
        raise InputError(f"{algorithm} is part of sb3-contrib: pip install sb3-contrib")
    found = imported(algorithm if ":" in algorithm else f"{_PACKAGES[algorithm]}:{algorithm}")
    check_algorithm(found)
    return found


def has_standard_loop(algorithm: str | type) -> bool:
    """Returns whether `learn` only alternates rollouts and updates, so training can pause."""
    if algorithm in _PACKAGES:
        return algorithm != "ARS"
    cls = class_of(algorithm)
    owners = {base.__module__.partition(".")[0] for base in cls.__mro__ if "learn" in vars(base)}
    return hasattr(cls, "collect_rollouts") and owners <= set(_PACKAGES.values())
