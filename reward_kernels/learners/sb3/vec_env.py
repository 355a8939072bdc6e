"""The SB3 `VecEnv` that `to_sb3` returns."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from reward_kernels.envs.making import EnvFactory
from reward_kernels.learners.sb3.copies import Local, Remote
from reward_kernels.learners.sb3.policy import SB3Policy
from reward_kernels.learners.sb3.slots import Others, Seating
from reward_kernels.wrappers.layering import (
    call_method,
    get_attribute,
    is_wrapped,
    layers,
    set_attribute,
)


class AgentVecEnv(VecEnv):
    """Copies of an env, with one slot for each agent of each. See `to_sb3`.

    `get_attr`, `set_attr` and `env_method` reach through wrappers. They act once on each env that
    `indices` touches, and answer once for each slot.

    Attributes:
        slot_agents: The agent in each slot.
        slot_envs: The number of the env that each slot belongs to.
    """

    def __init__(
        self, env_factory: EnvFactory, copies: int, processes: int, others: Others | None
    ) -> None:
        shares = [len(share) for share in np.array_split(range(copies), min(processes, copies))]
        kind = Local if processes == 1 else Remote
        self._groups: list[Any] = [kind(env_factory, share, others) for share in shares]
        try:
            layouts = self._ask("layout", [()] * len(shares))
        except BaseException:
            self.close()
            raise
        games = [agents for layout in layouts for agents in layout[2]]
        self.slot_agents = [agent for agents in games for agent in agents]
        self.slot_envs = [game for game, agents in enumerate(games) for _ in agents]
        self._width = len(games[0])
        edges = [0, *itertools.accumulate(len(layout[2]) for layout in layouts)]
        self._games = [range(*edge) for edge in itertools.pairwise(edges)]
        self._slots = [slice(g.start * self._width, g.stop * self._width) for g in self._games]
        super().__init__(len(self.slot_agents), *layouts[0][:2])

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next `reset`. Each env gets a hash of `seed` and its own number."""
        drawn = np.random.SeedSequence(seed).generate_state(self._games[-1].stop).tolist()
        # Some envs take only signed 32-bit seeds, and evaluations use the upper half of those.
        self._seeds = [drawn[game] % 2**30 for game in self.slot_envs]
        return self._seeds

    def reset(self) -> Any:
        pairs = zip(self._seeds, self._options, strict=True)
        starts = [(seed, options or None) for seed, options in pairs]
        answers = self._ask("reset", [(starts[slots][:: self._width],) for slots in self._slots])
        self._reset_seeds()
        self._reset_options()
        observations, self.reset_infos = map(_joined, zip(*answers, strict=True))
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        actions = np.asarray(actions)
        for group, slots in zip(self._groups, self._slots, strict=True):
            group.send("step", actions[slots])

    def step_wait(self) -> Any:
        answers = self._answers()
        for answer, slots in zip(answers, self._slots, strict=True):
            if answer[4]:
                self.reset_infos[slots] = answer[4]
        if len(answers) == 1:
            return answers[0][:4]
        return tuple(_joined([answer[part] for answer in answers]) for part in range(4))

    def close(self) -> None:
        while self._groups:
            self._groups.pop().close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        # SB3 asks for the render mode, which a PettingZoo env need not have.
        default = (None,) if attr_name == "render_mode" else ()
        return self.apply(lambda env: get_attribute(env, attr_name, *default), indices)

    def has_attr(self, attr_name: str) -> bool:
        return all(self.apply(lambda env: any(hasattr(x, attr_name) for x in layers(env))))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.apply(partial(set_attribute, name=attr_name, value=value), indices)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return self.apply(partial(call_method, name=method_name, args=args, kwargs=kwargs), indices)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return self.apply(partial(is_wrapped, kind=wrapper_class), indices)

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.env_method("render")[:: self._width]

    def policy(self, model: Any) -> SB3Policy:
        """`model`, trained here, as ``policy(obs, agent=agent)`` for the env's own spaces."""
        return SB3Policy(model, self.apply(Seating, 0)[0])

    def apply(self, function: Callable[[Any], Any], indices: VecEnvIndices = None) -> list[Any]:
        """`function` of each slot's env, called once for each env, in the process that has it."""
        games = [self.slot_envs[slot] for slot in self._get_indices(indices)]
        wanted = sorted(set(games))
        calls = [(function, [g - own.start for g in wanted if g in own]) for own in self._games]
        answers = dict(zip(wanted, _joined(self._ask("apply", calls)), strict=True))
        return [answers[game] for game in games]

    def _ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        for group, own in zip(self._groups, arguments, strict=True):
            group.send(method, *own)
        return self._answers()

    def _answers(self) -> list[Any]:
        """Every group's answer. All are read before an error is raised, to stay in step."""
        answers, errors = [], []
        for group in self._groups:
            try:
                answers.append(group.receive())
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return answers


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    if isinstance(parts[0], list):
        return [item for part in parts for item in part]
    return np.concatenate(parts)
