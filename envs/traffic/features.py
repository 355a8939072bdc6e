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
    """The time that the way took: j6 of table 5.15, and the scale of equation 5.12.

    >>> from reward_kernels import Feature
    >>> Feature(TravelTime(), weight=-1)
    Feature(TravelTime(), weight=-1)
    """

    key = "travel_time"


class FreeFlowTime(_InfoEntry, stored_as="traffic.FreeFlowTime"):
    """The time that the way takes on empty roads: j4 of table 5.15."""

    key = "free_flow_time"


class Distance(_InfoEntry, stored_as="traffic.Distance"):
    """The way's length, or its free-flow time in a network without lengths: j3 of table 5.15."""

    key = "distance"


class Flow(_InfoEntry, stored_as="traffic.Flow"):
    """The trips on the way's links: j5 of table 5.15."""

    key = "flow"


class MarginalCost(Reader, stored_as="traffic.MarginalCost"):
    """What the driver added to the average travel time: minus its difference reward.

    It is the other scale of equation 5.12. No driver could know it alone.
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
        timed: Give the link's travel time in place of 1, as table 5.15 does.

    >>> ReachesDestination(timed=True)
    ReachesDestination(timed=True)
    """

    key = "reaches_destination"


class ReturnsToOrigin(_Situation, stored_as="traffic.ReturnsToOrigin"):
    """Whether the link ends at the driver's origin. See `ReachesDestination`."""

    key = "returns_to_origin"


class RepeatsLink(_Situation, stored_as="traffic.RepeatsLink"):
    """Whether the driver took the link before in this episode. See `ReachesDestination`."""

    key = "repeats_link"


def expert_reward() -> Reward:
    """Minus the travel time (equations 5.9 and 5.10), which is the env's own reward."""
    return Reward()


def difference_reward() -> Reward:
    """Minus what the driver added to the average travel time (equation 5.11).

    >>> difference_reward()
    Reward(terms={'difference': Difference()}, env_weight=0.0)
    """
    return Reward({"difference": Difference()}, env_weight=0.0)


def effort(run: Any) -> float:
    """The hops per driver over a whole edge-based `Run`: f2 of table 5.14, to be minimised."""
    return float(run.metrics["hops"].sum() / run.progress)
