"""The `SB3` learner: a value that names an algorithm and its hyperparameters."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

from reward_kernels.core.errors import InputError, require_sb3
from reward_kernels.core.parameters import (
    Range,
    Tunable,
    check_count,
    check_flag,
    check_number,
    extremes,
)
from reward_kernels.core.values import Value
from reward_kernels.interaction.sides import sides_of
from reward_kernels.interaction.task import Task
from reward_kernels.learners.sb3.algorithms import check_algorithm, has_standard_loop, standard_form
from reward_kernels.learners.training import Training, formula_for
from reward_kernels.rewards.reward import Reward

# The hyperparameters that SB3 takes as whole numbers, with the least that each may be.
_WHOLE = {
    "batch_size": 1,
    "buffer_size": 1,
    "gradient_steps": -1,
    "learning_starts": 0,
    "n_epochs": 1,
    "n_steps": 1,
    "sde_sample_freq": -1,
    "target_update_interval": 1,
    "train_freq": 1,
}
_NOT_SETTINGS = {
    "env": "pass the env to train, evaluate or tune",
    "seed": "pass the seed to train, evaluate or tune",
    "total_timesteps": "give the budget as steps",
    "n_envs": "give the number of envs as copies",
}


class SB3(Value):
    """A learner that trains a Stable-Baselines3 algorithm, with one policy shared by all agents.

    Args:
        algorithm: The name of an algorithm of SB3 or sb3-contrib, such as "PPO", "TD3" or
            "MaskablePPO"; or any class with SB3's interface, or its import path.
        steps: The number of env steps in a training run, over all copies. It is rounded up to whole
            rollouts.
        copies: The number of copies of the env that step together.
        gamma: The discount factor, which potential-based terms also use.
        max_length: The step at which episodes are truncated, for an env that has no time limit.
        normalize: Whether to train under `VecNormalize`, which scales the shaped rewards and each
            Box of the observation, except images that go through a CNN.
        callback: An SB3 callback, of which each training run gets its own copy; a function of no
            arguments that builds one; or a list of those.
        **settings: Hyperparameters, which are passed to the algorithm's constructor. Any may be a
            `Range` or a `Choice`.

    Raises:
        InputError: If the algorithm is unknown, or an argument is invalid.

    Examples:
        >>> SB3("PPO", steps=50_000, n_steps=Range(32, 512, log=True)).parameters("learner")
        {'learner.n_steps': Range(32, 512, log=True, integer=True)}
    """

    algorithm: str | type
    steps: int = dataclasses.field(kw_only=True)
    copies: int = 1
    gamma: Tunable = 0.99
    max_length: int | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __init__(
        self,
        algorithm: str | type,
        *,
        steps: int,
        copies: int = 1,
        gamma: Tunable = 0.99,
        max_length: int | None = None,
        normalize: Tunable = False,
        callback: Any = None,
        **settings: Any,
    ) -> None:
        if normalize is not False:
            settings["normalize"] = normalize
        if callback is not None:
            settings["callback"] = callback
        settings = {name: _whole(name, settings[name]) for name in sorted(settings)}
        algorithm = standard_form(algorithm)
        vars(self).update(algorithm=algorithm, steps=steps, copies=copies, gamma=gamma)
        vars(self).update(max_length=max_length, settings=settings)
        self.__post_init__()

    @property
    def normalize(self) -> Tunable:
        """Whether training is under `VecNormalize`. It is stored among the `settings`."""
        return self.settings.get("normalize", False)

    @property
    def can_pause(self) -> bool:
        """Whether a run can pause, which it cannot if the algorithm has a `learn` of its own."""
        return has_standard_loop(self.algorithm)

    def check(self) -> None:
        for option in extremes(self.normalize):
            check_flag("normalize", option)
        check_algorithm(self.algorithm)
        check_count("steps", self.steps)
        check_count("copies", self.copies)
        check_number("gamma", self.gamma, low=0, high=1)
        if self.max_length is not None:
            check_count("max_length", self.max_length)
        for name, setting in self.settings.items():
            if name in _NOT_SETTINGS:
                raise InputError(f"SB3 takes no {name}: {_NOT_SETTINGS[name]}.")
            if name in _WHOLE and not (name == "train_freq" and isinstance(setting, tuple)):
                check_number(name, setting, low=_WHOLE[name], integer=True)

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        settings = arguments.pop("settings")
        return {**arguments, **settings}

    def start(self, task: Task, reward: Reward, seed: int) -> Training:
        """Starts a training run.

        Args:
            task: The env and the scored agents.
            reward: The reward to train on.
            seed: The seed from which all randomness follows.

        Returns:
            The training run, which pauses between rollouts.

        Raises:
            InputError: If the algorithm cannot train on this env, or opposing sides get different
                rewards.
            ImportError: If Stable-Baselines3 is not installed.
        """
        _check_sides(task, reward)
        require_sb3("The SB3 learner")
        from reward_kernels.learners.sb3.training import SB3Training

        return SB3Training(self, task, reward, seed)


def _check_sides(task: Task, reward: Reward) -> None:
    """Refuse a reward that differs between sides, since the one policy would learn it for both."""
    if not reward.per_agent:
        return
    for side, other in itertools.combinations(sides_of(task), 2):
        for agent, rival in itertools.product(side, other):
            if formula_for(reward, agent) != formula_for(reward, rival):
                raise InputError(
                    f"The opponents {agent!r} and {rival!r} get different rewards, but SB3 trains "
                    "one policy for all agents, so one side's shaping would teach the other too. "
                    "Use the PPO learner, which gives each side its own policy: PPO(steps=...)."
                )


def _whole(name: str, setting: Any) -> Any:
    """`setting`, in whole numbers where SB3 counts in them: 1e5 is 100000."""
    if name in _WHOLE and isinstance(setting, Range):
        low, high = _whole(name, setting.low), _whole(name, setting.high)
        return Range(low, high, setting.log, integer=True)
    if name in _WHOLE and isinstance(setting, float) and setting.is_integer():
        return int(setting)
    return setting
