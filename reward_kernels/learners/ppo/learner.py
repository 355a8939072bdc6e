"""The `PPO` learner: a value that holds the hyperparameters."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any, ClassVar

from reward_kernels.core.errors import InputError, require_sb3, unknown
from reward_kernels.core.parameters import (
    Range,
    Tunable,
    check_count,
    check_flag,
    check_number,
    extremes,
)
from reward_kernels.core.values import Value
from reward_kernels.interaction.task import Task
from reward_kernels.learners.ppo.policy_options import (
    ACTIVATIONS,
    activation_name,
    check_policy_kwargs,
    each_option,
    not_implemented,
    with_changed,
)
from reward_kernels.learners.sb3.learner import _NOT_SETTINGS, SB3
from reward_kernels.learners.training import Training
from reward_kernels.rewards.reward import Reward

_COUNTS = ("frames", "n_steps", "batch_size", "n_epochs")
_CRITICS = ("local", "state")

# SB3's other arguments, with the values at which they ask for nothing that PPO lacks.
_FIXED = {
    "device": ("auto", "cpu"),
    "policy": ("MlpPolicy", "MultiInputPolicy"),
    "rollout_buffer_class": (None,),
    "rollout_buffer_kwargs": (None,),
    "sde_sample_freq": (-1,),
    "stats_window_size": (100,),
    "tensorboard_log": (None,),
    "use_sde": (False,),
    "verbose": (0,),
}


class PPO(Value, kw_only=True):
    """Stable-Baselines3's PPO with its MLP policy, compiled. It needs neither SB3 nor torch.

    Names and defaults are SB3's. Every argument from `normalize` on may be a `Range` or a `Choice`.

    Args:
        steps: The number of env steps in a training run, over all copies. It is rounded up to whole
            rollouts.
        copies: The number of copies of the env that step together. A vector env brings its own.
        max_length: The step at which episodes are truncated, for an env that has no time limit.
        normalize: Whether to normalise observations and shaped rewards, as `VecNormalize` does.
        one_hot: Unless 0, each entry of a Box is rounded, and read as one of this many classes.
            That suits grids of object codes. Larger numbers wrap around.
        frames: How many of an agent's latest observations the network reads, as with
            `VecFrameStack`. Call the policy's `reset` before each episode.
        policies: Which agents share a policy: all ("shared"), none ("each"), or a dict from a
            policy's name to its agents, as a pattern such as ``"adversary_*"`` or a list of names
            and patterns. By default, those that have the same spaces, side and reward.
        critic: What an agent's critic reads: its observation ("local") or, as in MAPPO, also the
            env's `state()` ("state"). For an env with none, that is all agents' observations.
        learning_rate: Adam's step size: a number, an `Annealed`, or a function of the fraction of
            training that remains.
        n_steps: The steps of each copy between two updates.
        batch_size: The size of a minibatch. The last one of an epoch may be shorter.
        n_epochs: How many times an update passes over its rollout.
        gamma: The discount factor, which potential-based terms also use.
        gae_lambda: The λ of generalised advantage estimation.
        clip_range: How far the probability ratio may move from 1. It may be a schedule.
        clip_range_vf: How far a value may move in one update, or None for no limit. It may be a
            schedule.
        normalize_advantage: Whether to standardise the advantages of each minibatch.
        ent_coef: The weight of the entropy bonus in the loss.
        vf_coef: The weight of the value loss.
        max_grad_norm: The norm to which the gradient is clipped.
        target_kl: An update stops once the approximate KL divergence exceeds 1.5 times this.
        policy_kwargs: Any of `net_arch` (a list of widths, or a dict of them under "pi" and "vf"),
            `activation_fn` ("tanh", "relu" or their torch classes), `ortho_init`, `log_std_init`
            and `optimizer_kwargs` (Adam's `eps`, `betas` and `weight_decay`).

    Raises:
        InputError: If an argument is invalid, or needs the `SB3` learner, as gSDE and CNNs do.

    Examples:
        >>> PPO(steps=50_000, n_steps=Range(32, 512, log=True)).parameters("learner")
        {'learner.n_steps': Range(32, 512, log=True, integer=True)}
    """

    takes_vector_envs: ClassVar[bool] = True
    can_lengthen: ClassVar[bool] = True

    steps: int
    copies: int = 1
    max_length: int | None = None
    normalize: Tunable = False
    one_hot: Tunable = 0
    frames: Tunable = 1
    policies: Tunable = None
    critic: Tunable = "local"
    learning_rate: Tunable = 3e-4
    n_steps: Tunable = 2048
    batch_size: Tunable = 64
    n_epochs: Tunable = 10
    gamma: Tunable = 0.99
    gae_lambda: Tunable = 0.95
    clip_range: Tunable = 0.2
    clip_range_vf: Tunable = None
    normalize_advantage: Tunable = True
    ent_coef: Tunable = 0.0
    vf_coef: Tunable = 0.5
    max_grad_norm: Tunable = 0.5
    target_kl: Tunable = None
    policy_kwargs: Tunable = None

    def __init__(self, *, steps: int, **hyperparameters: Any) -> None:
        arguments = {field.name: field.default for field in dataclasses.fields(self)}
        for name, given in hyperparameters.items():
            if name in arguments:
                arguments[name] = _whole(given) if name in (*_COUNTS, "one_hot") else given
            elif name in _NOT_SETTINGS:
                raise InputError(f"PPO takes no {name}: {_NOT_SETTINGS[name]}.")
            elif name not in _FIXED and difflib.get_close_matches(name, arguments):
                raise unknown("PPO argument", name, arguments)
            elif given not in _FIXED.get(name, ()):
                raise not_implemented(name, given)
        policy_kwargs = with_changed(arguments["policy_kwargs"], "net_arch", _whole)
        vars(self).update(arguments, steps=steps, policy_kwargs=policy_kwargs)
        self.__post_init__()

    def check(self) -> None:
        check_count("steps", self.steps)
        check_count("copies", self.copies)
        if self.max_length is not None:
            check_count("max_length", self.max_length)
        for name in _COUNTS:
            check_number(name, getattr(self, name), low=1, integer=True)
        for name in ("gamma", "gae_lambda"):
            check_number(name, getattr(self, name), low=0, high=1)
        check_number("ent_coef", self.ent_coef)
        check_number("vf_coef", self.vf_coef, low=0)
        check_number("max_grad_norm", self.max_grad_norm, above=0)
        for name in ("normalize", "normalize_advantage"):
            for option in extremes(getattr(self, name)):
                check_flag(name, option)
        for name in ("learning_rate", "clip_range"):
            for option in extremes(getattr(self, name)):
                if not callable(option):
                    check_number(name, option, low=0)
        for name in ("clip_range_vf", "target_kl"):
            for option in extremes(getattr(self, name)):
                if option is not None and not (name == "clip_range_vf" and callable(option)):
                    check_number(name, option, above=0)
        check_number("one_hot", self.one_hot, low=0, integer=True)
        if 1 in extremes(self.one_hot):
            raise InputError(
                "one_hot is the number of classes, and with 1 all observations would look alike. "
                "Give the largest entry plus 1, or 0 for none."
            )
        check_policy_kwargs(self.policy_kwargs)
        for option in extremes(self.policies):
            _check_policies(option)
        for option in extremes(self.critic):
            if option not in _CRITICS:
                raise unknown("critic", option, _CRITICS)
        smallest = min(*extremes(self.batch_size), min(extremes(self.n_steps)) * self.copies)
        if smallest < 2 and any(extremes(self.normalize_advantage)):
            raise InputError(
                "Advantages cannot be normalised in a batch of one step. Make batch_size and "
                "n_steps × copies at least 2, or pass normalize_advantage=False."
            )

    def start(self, task: Task, reward: Reward, seed: int) -> Training:
        """Starts a training run.

        Args:
            task: The env and the scored agents.
            reward: The reward to train on.
            seed: The seed from which all randomness follows.

        Returns:
            The training run, which pauses between rollouts.

        Raises:
            InputError: If PPO cannot train on this env.
        """
        from reward_kernels.learners.ppo.training import PPOTraining

        return PPOTraining(self, task, reward, seed)

    def to_sb3(self) -> SB3:
        """Builds the learner that runs stock Stable-Baselines3 with the same hyperparameters.

        Returns:
            An `SB3` learner. Ranges and choices stay as they are.

        Raises:
            InputError: If the learner asks for several policies or for a central critic.

        Examples:
            >>> PPO(steps=50_000, n_steps=128).to_sb3()
            SB3('PPO', steps=50000, n_steps=128)
        """
        given = self.given()
        if given.pop("policies", "shared") != "shared" or "critic" in given:
            raise InputError(
                "Stable-Baselines3 has one policy for all agents, and no central critic. "
                "Leave out policies and critic."
            )
        if "one_hot" in given or "frames" in given:
            raise InputError(
                "Stable-Baselines3 leaves one-hot inputs and stacked frames to wrappers. "
                "Call replace(one_hot=0, frames=1) first, and wrap the env if it needs them."
            )
        if "policy_kwargs" in given:
            given["policy_kwargs"] = with_changed(self.policy_kwargs, "activation_fn", _torch_class)
        return SB3("PPO", **given)


def _check_policies(policies: Any) -> None:
    is_named = isinstance(policies, Mapping) and all(isinstance(name, str) for name in policies)
    if not (is_named and policies) and policies not in (None, "shared", "each"):
        raise InputError(
            'policies must be "shared", "each", or a dict from names to patterns of agents, as in '
            f'{{"hunters": "adversary_*", "prey": "agent_0"}}, got {policies!r}.'
        )


def _whole(item: Any) -> Any:
    """A count, or a list or dict of counts, in whole numbers: 1e3 is 1000, in ranges too."""

    def whole(option: Any) -> Any:
        if isinstance(option, Range):
            return Range(whole(option.low), whole(option.high), option.log, integer=True)
        if isinstance(option, Mapping):
            return {key: _whole(part) for key, part in option.items()}
        if isinstance(option, tuple | list):
            return type(option)(map(_whole, option))
        return int(option) if isinstance(option, float) and option.is_integer() else option

    return each_option(item, whole)


def _torch_class(activation: Any) -> type:
    require_sb3("PPO.to_sb3")
    import torch

    return getattr(torch.nn, ACTIVATIONS[activation_name(activation)])
