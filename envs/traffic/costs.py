"""How long a link takes, given its curve: the row (a, b, c, p) of ``a + b * (x / c) ** p``."""

import numpy as np

from reward_kernels.core.jit import jit


@jit(inline="always")
def travel_time(curves: np.ndarray, link: int, flow: float) -> float:
    """The time on one link (Grunitzki 2018, equations 5.2 and 5.5)."""
    load, power = flow / curves[link, 2], curves[link, 3]
    # The two usual powers are many times quicker by multiplication.
    if power == 4:
        load = (load * load) * (load * load)
    elif power != 1:
        load = load**power
    return curves[link, 0] + curves[link, 1] * load


@jit(inline="always")
def steepness(curves: np.ndarray, link: int, flow: float, time: float) -> float:
    """The derivative of `travel_time`, where that is `time`."""
    if flow < 1e-6:  # At 0 it is infinite for a power below 1.
        flow = 1e-6
        time = travel_time(curves, link, flow)
    return curves[link, 3] * (time - curves[link, 0]) / flow


@jit(inline="always")
def added_time(curves: np.ndarray, link: int, flow: float, time: float, trips: float) -> float:
    """What the last `trips` of `flow` add to everyone's time: x·c(x) − (x − w)·c(x − w)."""
    rest = max(flow - trips, 0.0)
    return flow * time - rest * travel_time(curves, link, rest)


@jit()
def travel_times(curves: np.ndarray, flows: np.ndarray) -> np.ndarray:
    """The time on every link."""
    times = np.empty(len(flows))
    for link in range(len(flows)):
        times[link] = travel_time(curves, link, flows[link])
    return times


@jit()
def total_time(flows: np.ndarray, times: np.ndarray) -> float:
    """Σ flow × time, to which a closed link adds nothing."""
    total = 0.0
    for link in range(len(flows)):
        if flows[link]:
            total += flows[link] * times[link]
    return total
