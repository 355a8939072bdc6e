"""The ten reward features of Grunitzki (2018, table 5.2). Each step gives each agent one event."""

from collections.abc import Mapping

from reward_kernels.core.errors import unknown
from reward_kernels.core.parameters import Range
from reward_kernels.rewards.feature import Feature, FirstActive
from reward_kernels.rewards.readers import Event
from reward_kernels.rewards.reward import Reward

EVENTS = (
    HOME := "home",  # j0: the object reached home
    GRASPED := "grasped",  # j1
    HIT_WALL := "hit_wall",  # j2
    PULLED_ALONE := "pulled_alone",  # j3: it holds the object, and the other does not
    HIT_AGENT := "hit_agent",  # j4
    HIT_OBJECT := "hit_object",  # j5
    SAME_CELL := "same_cell",  # j6: both tried to enter one cell
    UNCOORDINATED := "uncoordinated",  # j7: both hold the object and chose differently
    STAYED := "stayed",  # j8
    MOVED := "moved",  # j9: otherwise
)

# The thesis's reward space of 19 variables: a switch and a weight for nine events, and `otherwise`.
_WEIGHT = Range(-1, 1)
_SWITCHED = {name: Feature(Event(name), _WEIGHT, optional=True) for name in EVENTS[:-1]}
EVENT_SPACE = Reward({"events": FirstActive(_SWITCHED, _WEIGHT)}, env_weight=0.0)


def event_reward(weights: Mapping[str, float], *, otherwise: float = 0.0) -> Reward:
    """Builds a reward with one weight for each event, which replaces the env's own reward.

    Args:
        weights: The reward for each event, by its name in `EVENTS`.
        otherwise: The reward for any event that `weights` does not list.

    Returns:
        The reward.

    Raises:
        InputError: If an event is unknown.

    Examples:
        >>> event_reward({"grasped": 0.73}, otherwise=-0.1).terms["events"]
        FirstActive({'grasped': Feature(Event('grasped'), weight=0.73)}, otherwise=-0.1)
    """
    for name in weights:
        if name not in EVENTS:
            raise unknown("event", name, EVENTS)
    features = {name: Feature(Event(name), weight) for name, weight in weights.items()}
    return Reward({"events": FirstActive(features, otherwise)}, env_weight=0.0)
