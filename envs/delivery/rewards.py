"""Positions for kernels on the delivery tasks, and the two rewards of the GOV-REK paper."""

from typing import Any

from reward_kernels.core.errors import unknown
from reward_kernels.envs.delivery.setting import Setting
from reward_kernels.kernels import Linear, Position, SquaredExponential
from reward_kernels.kernels.spatial import Spatial
from reward_kernels.rewards.fading import Bonus
from reward_kernels.rewards.feature import Feature
from reward_kernels.rewards.readers import Info
from reward_kernels.rewards.reward import Reward

PICKUP = 0.62
_CELLS = ("position", "mover", "agent_1", "agent_2", "package", "start", "goal")


def position(key: str = "position", **options: Any) -> Position:
    """Builds a kernel's `Position` that reads a cell from the delivery env's info.

    Args:
        key: ``"position"`` (the agent's own cell), ``"mover"``, ``"agent_1"``, ``"agent_2"``,
            ``"package"``, ``"start"`` or ``"goal"``.
        **options: The env's options, which set the size of the box.

    Returns:
        The position.

    Raises:
        InputError: If the key is unknown, or an option is invalid.

    Examples:
        >>> position("package", size=10)
        Position(Info('package'), (9, 9))
    """
    if key not in _CELLS:
        raise unknown("cell of the delivery info", key, _CELLS)
    setting = Setting(**options)
    return Position(Info(key), [setting.size - 1] * setting.dims)


def mors(*, decay: float = 0.0, **options: Any) -> Reward:
    """Builds GOV-REK's multi-objective baseline: a gradient to the goal, and 0.62 for a pickup.

    The gradient is an arrival bonus that sums to 1 over the grid.

    Args:
        decay: The fraction of a cell's bonus that is left after a visit, as in `Bonus`.
        **options: The env's options, as `Setting` takes them.

    Returns:
        The reward.

    Raises:
        InputError: If an option is invalid.

    Examples:
        >>> list(mors(size=5).terms)
        ['gradient', 'pickup']
    """
    gradient = _bonus(Linear(position(**options), Info("goal")), 1.0, decay, Setting(**options))
    return Reward({"gradient": gradient, "pickup": Feature(Info("pickup"), PICKUP)})


def paper_bonus(*, decay: float = 0.0, **options: Any) -> Reward:
    """Builds the kernel bonuses of GOV-REK's code, with 0.62 for a pickup.

    One squared exponential is the agent's own, at its start, and one is shared, at the goal. Both
    are arrival bonuses, and together they sum to 1 over the grid.

    Args:
        decay: The fraction of a cell's bonus that is left after a visit, as in `Bonus`.
        **options: The env's options, as `Setting` takes them.

    Returns:
        The reward.

    Raises:
        InputError: If an option is invalid.

    Examples:
        >>> list(paper_bonus(size=5).terms)
        ['start', 'goal', 'pickup']
    """
    where, setting = position(**options), Setting(**options)
    hills = {
        key: _bonus(SquaredExponential(where, Info(key)), 0.5, decay, setting)
        for key in ("start", "goal")
    }
    return Reward({**hills, "pickup": Feature(Info("pickup"), PICKUP)})


def _bonus(kernel: Spatial, total: float, decay: float, setting: Setting) -> Bonus:
    """A bonus whose values sum to `total` over the grid, while its anchor is in a corner."""
    corner = {kernel.anchor: (0,) * setting.dims}
    return Bonus(
        kernel, total / float(kernel.over(setting.rules.cells(), held=corner).sum()), decay
    )
