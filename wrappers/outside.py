"""Finding the wrappers around a shaping wrapper, and following a frame skip among them."""

import sys
from collections.abc import Hashable, Iterable
from typing import Any

from pettingzoo import AECEnv

from reward_kernels.core.errors import InputError
from reward_kernels.wrappers import foreign
from reward_kernels.wrappers.info_keys import InfoDict

_FRAMES_BETWEEN = 4


def resetting(depth: int) -> list[Any]:
    """The envs whose `reset` led to the call `depth` frames above this one, innermost first.

    No library tells an env what wraps it, but every wrapper's `reset` calls that of its env.
    """
    envs: list[Any] = []
    frame, between = sys._getframe(depth + 1).f_back, 0
    # A decorator or a helper method may lie between two resets. A step is the end of the chain.
    while frame and between <= _FRAMES_BETWEEN and not frame.f_code.co_name.startswith("step"):
        between = 0 if frame.f_code.co_name == "reset" else between + 1
        env = None if between else frame.f_locals.get("self")
        if env is not None and not (envs and env is envs[-1]):
            envs.append(env)
        frame = frame.f_back
    return envs


def check_keeps_potential(outside: Iterable[Any], term: str) -> None:
    """Refuse a wrapper under which the potential `term` would change the optimal policy."""
    for layer in outside:
        if foreign.clips(layer):
            effect = "clips the shaped reward"
        elif foreign.is_nonlinear(layer):
            effect = "applies a nonlinear function to the shaped reward"
        elif foreign.moves_episode_ends(layer):
            effect = "changes where episodes end"
        else:
            continue
        raise InputError(
            f"{type(layer).__name__} {effect}, so the potential {term!r} would change the optimal "
            "policy. Apply that wrapper first, and shape the result."
        )


class WatchedStep:
    """Replaces a wrapper's `step`, to detect which inner steps repeat one action.

    Attributes:
        reported: Each agent's latest info from beneath, in the step that is running.
    """

    def __init__(self, wrapper: Any) -> None:
        self._wrapper, self._kinds = wrapper, foreign.kinds(wrapper)
        self._step = vars(wrapper).get("step")
        self._running = False
        self.reported: dict[Hashable, InfoDict] = {}
        self._asked: dict[Hashable, set[Hashable]] = {}

    @classmethod
    def of_outermost(cls, wrappers: Iterable[Any]) -> "WatchedStep | None":
        """The watched step of the last of `wrappers` that may repeat actions, if any may."""
        found = [wrapper for wrapper in wrappers if foreign.may_repeat_actions(wrapper)]
        if not found:
            return None
        if not isinstance(vars(found[-1]).get("step"), cls):
            found[-1].step = cls(found[-1])
        return found[-1].step

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        wrapper = self._wrapper
        if isinstance(wrapper, AECEnv):
            self._asked.pop(wrapper.agent_selection, None)
        else:
            self._asked.clear()
        self._running, self.reported = True, {}
        try:
            if self._step:
                return self._step(*args, **kwargs)
            return type(wrapper).step(wrapper, *args, **kwargs)
        finally:
            self._running = False
            if "frame_skip_aec" in self._kinds:
                # It retires agents without reading their last infos, and shows older ones instead.
                for agent in self.reported.keys() & wrapper.infos.keys():
                    wrapper.infos[agent] = {**wrapper.infos[agent], **self.reported[agent]}

    def repeats(self, agent: Hashable, asker: Hashable) -> bool:
        """Whether `asker` has already asked since the learner chose this agent's action."""
        asked = self._asked.setdefault(agent, set())
        again = self._running and asker in asked
        asked.add(asker)
        return again
