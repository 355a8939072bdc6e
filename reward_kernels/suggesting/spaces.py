"""Which spaces an exploration can read, and which of them suit a table."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

from reward_kernels.core.errors import InputError
from reward_kernels.interaction.task import Task
from reward_kernels.wrappers.views import by_agent

_NUMERIC = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


def spaces_of(task: Task, kind: str) -> list[Any]:
    """Each agent's space of this kind: "observation" or "action"."""
    env = by_agent(task.sample)
    try:
        return [getattr(env, f"{kind}_space")(agent) for agent in task.agents]
    except (AttributeError, KeyError) as error:
        raise InputError(f"The env must declare its {kind}_space, and has none: {error}.") from None


def leaves(space: Any) -> Iterator[Any]:
    """The spaces inside any nesting of Tuples and Dicts."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from leaves(part)
    else:
        yield space


def is_numeric(space: Any) -> bool:
    """Whether `space` holds a fixed count of numbers, and nothing else."""
    return all(isinstance(leaf, _NUMERIC) for leaf in leaves(space))


def check_spaces(task: Task) -> None:
    """Refuse an env whose observations or actions are not a fixed count of numbers.

    An observation may hold texts beside its numbers, as a mission.
    """
    if not task.agents:
        raise InputError("The env lists no possible_agents: list every agent that may appear.")
    for kind in ("observation", "action"):
        for space in spaces_of(task, kind):
            others = [leaf for leaf in leaves(space) if not is_numeric(leaf)]
            has_numbers = any(map(is_numeric, leaves(space)))
            if not has_numbers or (others and (kind == "action" or not all(map(_is_text, others)))):
                raise InputError(
                    f"The {kind} space {space} is not supported. Wrap the env so that it is a "
                    "Discrete, MultiDiscrete, MultiBinary or Box, or a Tuple or Dict of those, "
                    f"as gymnasium.wrappers.Transform{kind.title()} can."
                )


def _is_text(space: Any) -> bool:
    return getattr(getattr(space, "dtype", None), "kind", None) == "U"
