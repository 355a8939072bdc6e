"""The info keys that explain a shaped reward, in their nested and their flat form."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

InfoDict = dict[str, Any]
InfoForm = Literal["nested", "flat"]

KEYS = ("env_reward", "reward_terms")
FLAT = "reward_terms/"


def is_ours(key: Any) -> bool:
    """Whether a shaping wrapper writes this key, in either form."""
    return key in KEYS or (isinstance(key, str) and key.startswith(FLAT))


def set_aside(info: InfoDict, keys: Iterable[str] = KEYS) -> InfoDict:
    """`info` with the env's own entries under `keys`, and their masks, moved to ``own_KEY``."""
    names = {
        f"{mask}{key}": f"{mask}own_{key}" for key in keys if key in info for mask in ("", "_")
    }
    return {names.get(key, key): value for key, value in info.items()} if names else info


def terms_of(info: Mapping[str, Any]) -> dict[str, float]:
    """A new dict of the terms that one agent's shaped info reports, in either form."""
    if "reward_terms" in info:
        return {**info["reward_terms"]}
    return {key[len(FLAT) :]: info[key] for key in info if key not in KEYS and is_ours(key)}


def reported_rewards(infos: Iterable[InfoDict], received: np.ndarray) -> np.ndarray:
    """The env's own reward for each copy, where an inner shaping wrapper has reported it."""
    pairs = zip(infos, received.tolist(), strict=True)
    return np.array([info.get("env_reward", reward) for info, reward in pairs], float)


def without_ours(info: InfoDict) -> InfoDict:
    """`info` without the keys that a shaping wrapper wrote, or their masks."""
    return {
        key: value
        for key, value in info.items()
        if not is_ours(key.removeprefix("_") if isinstance(key, str) else key)
    }


def flattened(info: InfoDict, names: Iterable[str]) -> InfoDict:
    """One agent's `info` with a float for each of `names`, which is 0 where it reports none."""
    terms = info.get("reward_terms", {})
    flat = {FLAT + name: float(terms.get(name, 0.0)) for name in names}
    rest = {key: value for key, value in set_aside(info, flat).items() if key not in KEYS}
    return {**rest, "env_reward": float(info.get("env_reward", 0.0)), **flat}


def summed(earlier: InfoDict, info: InfoDict) -> InfoDict:
    """`info`, with the rewards that an `earlier` one reports added to its own."""
    terms = {**earlier["reward_terms"]}
    for name, amount in info["reward_terms"].items():
        terms[name] = terms.get(name, 0.0) + amount
    return {**info, "env_reward": earlier["env_reward"] + info["env_reward"], "reward_terms": terms}
