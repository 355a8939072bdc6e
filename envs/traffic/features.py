"""The features of Grunitzki (2018), tables 5.13 and 5.15, and that thesis's two baseline rewards.

Each describes the link or route just taken. A route's value is the sum over its links.
"""

from typing import Any, ClassVar

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_flag
from reward_kernels.rewards.feature import Difference
from reward_kernels.rewards.readers import Reader
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.steps import Transition


class _InfoEntry(Reader, stored_as="traffic._Figure"):
    key: ClassVar[str]

    def __call__(self, t: Transition) -> Any:
        return t.info[self.key]


class TravelTime(_InfoEntry, stored_as="traffic.TravelTime"):
    """The travel time of the link or route: j6 of table 5.15, and the scale of equation 5.12.

    Examples:
        >>> TravelTime()(Transition(0, 0, 0.0, 0, False, False, {"travel_time": 6.5}))
        6.5
    """

    key = "travel_time"


class FreeFlowTime(_InfoEntry, stored_as="traffic.FreeFlowTime"):
    """The travel time of the link or route on empty roads: j4 of table 5.15.

    Examples:
        >>> FreeFlowTime()(Transition(0, 0, 0.0, 0, False, False, {"free_flow_time": 5.0}))
        5.0
    """

    key = "free_flow_time"


class Distance(_InfoEntry, stored_as="traffic.Distance"):
    """The length of the link or route: j3 of table 5.15.

    In a network without lengths, it is the free-flow time.

    Examples:
        >>> Distance()(Transition(0, 0, 0.0, 0, False, False, {"distance": 2.0}))
        2.0
    """

    key = "distance"


class Flow(_InfoEntry, stored_as="traffic.Flow"):
    """The number of trips on the link, or summed over the route's links: j5 of table 5.15.

    Examples:
        >>> Flow()(Transition(0, 0, 0.0, 0, False, False, {"flow": 300.0}))
        300.0
    """

    key = "flow"


class MarginalCost(Reader, stored_as="traffic.MarginalCost"):
    """The driver's contribution to the average travel time: minus its difference reward.

    It is the other scale of equation 5.12. It needs global information, which no real driver has.

    Examples:
        >>> info = {"global_reward": -67.5, "counterfactual_reward": -67.0}
        >>> MarginalCost()(Transition(0, 0, 0.0, 0, False, False, info))
        0.5
    """

    def __call__(self, t: Transition) -> Any:
        return t.info["counterfactual_reward"] - t.info["global_reward"]


class _Situation(Reader, stored_as="traffic._Situation"):
    key: ClassVar[str]

    timed: bool = False

    def check(self) -> None:
        check_flag("timed", self.timed)

    def __call__(self, t: Transition) -> Any:
        if self.key not in t.info:
            raise InputError(f"{type(self).__name__} needs the traffic env with mode='edge'.")
        return t.info[self.key] * t.info["travel_time"] if self.timed else t.info[self.key]


class ReachesDestination(_Situation, stored_as="traffic.ReachesDestination"):
    """Whether the link ends at the driver's destination (table 5.13).

    Args:
        timed: Whether to return the link's travel time in place of 1, as table 5.15 does.

    Raises:
        InputError: When it is called, unless the env has ``mode="edge"``.

    Examples:
        >>> info = {"reaches_destination": True, "travel_time": 6.5}
        >>> ReachesDestination(timed=True)(Transition(0, 0, 0.0, 0, False, False, info))
        6.5
    """

    key = "reaches_destination"


class ReturnsToOrigin(_Situation, stored_as="traffic.ReturnsToOrigin"):
    """Whether the link ends at the driver's origin (table 5.13).

    Args:
        timed: Whether to return the link's travel time in place of 1, as table 5.15 does.

    Raises:
        InputError: When it is called, unless the env has ``mode="edge"``.

    Examples:
        >>> info = {"returns_to_origin": False}
        >>> ReturnsToOrigin()(Transition(0, 0, 0.0, 0, False, False, info))
        False
    """

    key = "returns_to_origin"


class RepeatsLink(_Situation, stored_as="traffic.RepeatsLink"):
    """Whether the driver has taken the link before in this episode (table 5.13).

    Args:
        timed: Whether to return the link's travel time in place of 1, as table 5.15 does.

    Raises:
        InputError: When it is called, unless the env has ``mode="edge"``.

    Examples:
        >>> RepeatsLink()(Transition(0, 0, 0.0, 0, False, False, {"repeats_link": True}))
        True
    """

    key = "repeats_link"


def expert_reward() -> Reward:
    """Builds the thesis's expert reward: minus the travel time (equations 5.9 and 5.10).

    Returns:
        A reward with no terms, since this is the env's own reward.

    Examples:
        >>> expert_reward()
        Reward()
    """
    return Reward()


def difference_reward() -> Reward:
    """Builds the difference reward of equation 5.11.

    Returns:
        A reward of minus the driver's contribution to the average travel time.

    Examples:
        >>> difference_reward()
        Reward(terms={'difference': Difference()}, env_weight=0.0)
    """
    return Reward({"difference": Difference()}, env_weight=0.0)


def effort(run: Any) -> float:
    """Measures learning effort, f2 of table 5.14. Use it as an objective to minimise.

    Args:
        run: A `Run` on the env with ``mode="edge"``.

    Returns:
        The hops per driver, summed over the training run. A partial run is scaled to its full
        length.

    Examples:
        >>> import numpy as np
        >>> from types import SimpleNamespace
        >>> effort(SimpleNamespace(metrics={"hops": np.array([9.0, 5.0, 4.0])}, progress=1.0))
        18.0
    """
    return float(run.metrics["hops"].sum() / run.progress)
