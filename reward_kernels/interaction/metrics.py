"""How the values that infos report become an episode's metrics."""

from typing import Any

import numpy as np

SUCCESS_KEYS = ("is_success", "success")


def is_flag(name: str, value: Any) -> bool:
    """Whether a metric's value, or array of values, is a flag. A flag counts once an episode."""
    return type(value) is bool or name in SUCCESS_KEYS or getattr(value, "dtype", None) == np.bool_


def reported_mean(values: np.ndarray) -> np.ndarray:
    """The mean over the last axis, which is the agents', of the values that are not NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=-1) / np.sum(~np.isnan(values), axis=-1)
