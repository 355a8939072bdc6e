"""Lengths of time, as a person writes and reads them."""

import math
import re
from datetime import timedelta
from numbers import Real

from reward_kernels.core.errors import InputError

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?|\.\d+)\s*(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)\s*"


def as_seconds(time: object) -> float:
    """The seconds in a text such as "1h30m", in a `timedelta`, or in a number of seconds.

    >>> as_seconds("1h30m"), as_seconds("2.5 minutes"), as_seconds(45)
    (5400.0, 150.0, 45.0)
    """
    seconds = math.nan
    if isinstance(time, timedelta):
        seconds = time.total_seconds()
    elif isinstance(time, Real) and not isinstance(time, bool):
        seconds = float(time)
    elif isinstance(time, str) and re.fullmatch(f"({_PART})+", text := time.strip().lower()):
        seconds = sum(float(count) * _UNITS[unit[0]] for count, unit in re.findall(_PART, text))
    if not 0 < seconds < math.inf:
        raise InputError(
            'time must be a positive length of time with its unit, such as "90s", "30m", "2h" or '
            f'"1h30m", got {time!r}.'
        )
    return seconds


def as_text(seconds: float) -> str:
    """A length of time, rounded up, in a form that `as_seconds` reads.

    >>> [as_text(seconds) for seconds in (0.0123, 44.2, 130, 1790, 5400, 200_000)]
    ['0.013s', '45s', '2m10s', '30m', '1h30m', '2d8h']
    """
    if seconds < 10:
        places = 1 - math.floor(math.log10(max(seconds, 1e-3)))
        return f"{math.ceil(seconds * 10**places) / 10**places:g}s"
    step = 1 if seconds < 600 else 60 if seconds < _UNITS["d"] else 3600
    left, text = math.ceil(seconds / step) * step, ""
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        text += f"{count}{unit}" if count else ""
    return text
