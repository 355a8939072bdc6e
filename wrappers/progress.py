"""Reading and restoring the progress of a shaped env's schedules, to resume a saved model."""

from collections import defaultdict
from functools import partial
from statistics import fmean
from typing import Any

from pettingzoo import AECEnv, ParallelEnv

from reward_kernels.core.errors import InputError
from reward_kernels.wrappers.stack import Shaped, visit

# By term and then by agent, the steps and the episodes completed. It is plain JSON.
Progress = dict[str, dict[str, list[int]]]


def read_progress(env: Any) -> Progress:
    """The progress of every schedule in `env`, as the mean over its copies."""
    counts = defaultdict(list)
    for found in visit(env, _counts):
        for name, agent, *count in found:
            counts[name, agent].append(count)
    progress: Progress = {}
    for (name, agent), copies in counts.items():
        means = [round(fmean(column)) for column in zip(*copies, strict=True)]
        progress.setdefault(name, {})[agent] = means
    return progress


def resume_progress(env: Any, progress: Progress | None, steps: int) -> None:
    """Move the schedules of `env` to `progress` and then on by `steps`, unless they are there.

    Raises:
        InputError: If no progress was recorded, and a schedule in a new env counts episodes.
    """
    for names in visit(env, partial(_resume, progress=progress, steps=steps)):
        for name in names:
            raise InputError(
                f"The schedule of {name!r} counts episodes, but this model was trained without "
                "ShapingCallback, so their number is unknown. Count steps in the schedule, or "
                "start it afresh with reset_num_timesteps=True."
            )


def _counts(layer: Shaped) -> list[tuple[str, str, int, int]]:
    return [
        (name, str(computer.agent), int(payer.clock.steps), max(int(payer.clock.episodes), 0))
        for computer in layer._computers.values()
        for name, payer in computer.schedules()
    ]


def _resume(layer: Shaped, progress: Progress | None, steps: int) -> list[str]:
    """Resumes one wrapper's schedules, and returns the names of those that cannot resume."""
    if isinstance(layer, AECEnv | ParallelEnv):
        # Agents that have yet to appear are given their computers now, to hold their progress.
        for agent in getattr(layer, "possible_agents", ()):
            layer._computer(agent, agent, layer.env)
    lost = []
    for computer in layer._computers.values():
        for name, payer in computer.schedules():
            if progress is None and getattr(payer.term, "episodes", None):
                lost += [] if payer.clock.steps else [name]
            elif progress is None or name in progress:  # A new term starts from its beginning.
                done, episodes = (progress or {}).get(name, {}).get(str(computer.agent), (0, 0))
                is_waiting = payer.term.gate and not done
                if payer.clock.steps != done + steps and not is_waiting:
                    payer.move_to(done + steps, episodes)
    return lost
