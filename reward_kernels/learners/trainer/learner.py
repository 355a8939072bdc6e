"""The `Trainer` learner: a value that names a training function and its hyperparameters."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import Choice, Tunable, check_number
from reward_kernels.core.serialization import imported
from reward_kernels.core.values import FUNCTION, Value
from reward_kernels.interaction.task import Task
from reward_kernels.learners.trainer.training import FunctionTraining
from reward_kernels.learners.training import Training
from reward_kernels.rewards.reward import Reward


class Trainer(Value):
    """A learner made of your own training function, which needs no logging code.

    Episodes are recorded from the envs that `make_env` builds, in whichever process they run.

    Args:
        fn: ``fn(make_env, seed, gamma=..., **settings)``, or its import path. It trains on envs
            from ``make_env()``, and may return a policy: a function of the observation, an SB3
            model or anything with `predict`. Without one, a study's objectives are those of
            training.
        gamma: The discount factor, which `fn` receives and potential-based terms use.
        **settings: Hyperparameters, which are passed to `fn` as keywords. Any may be a `Range` or a
            `Choice`.

    Raises:
        InputError: If `fn` cannot be called with these arguments.

    Examples:
        >>> from reward_kernels import train
        >>> def push_left(make_env, seed, gamma, episodes):
        ...     env = make_env()
        ...     for episode in range(episodes):
        ...         env.reset(seed=seed + episode)
        ...         while not env.step(0)[2]:
        ...             pass
        >>> train("CartPole-v1", None, Trainer(push_left, episodes=3)).returns.tolist()
        [11.0, 10.0, 9.0]
    """

    fn: Callable[..., Any] = dataclasses.field(metadata=FUNCTION)
    gamma: Tunable = 0.99
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    can_pause = False

    def __init__(
        self, fn: Callable[..., Any] | str, gamma: Tunable = 0.99, **settings: Any
    ) -> None:
        fn = imported(fn) if isinstance(fn, str) else fn
        vars(self).update(fn=fn, gamma=gamma, settings=dict(sorted(settings.items())))
        self.__post_init__()

    def check(self) -> None:
        check_number("gamma", self.gamma, low=0, high=1)
        for name in self.settings.keys() & {"make_env", "seed"}:
            raise InputError(f"Trainer takes no {name}: train, evaluate or tune provides it.")
        for fn in self.fn.options if isinstance(self.fn, Choice) else [self.fn]:
            _check_signature(fn, self.settings)

    def arguments(self) -> dict[str, Any]:
        return {"fn": self.fn, "gamma": self.gamma, **self.settings}

    def start(self, task: Task, reward: Reward, seed: int) -> Training:
        """Starts a training run, which calls the function when it is first advanced.

        Args:
            task: The env and the scored agents.
            reward: The reward to train on.
            seed: The seed that the function receives.

        Returns:
            The training run, which can be stopped but cannot pause.
        """
        keywords = {"gamma": self.gamma, **self.settings}
        return FunctionTraining(self.fn, keywords, task, reward, seed)


def _check_signature(fn: object, settings: Mapping[str, Any]) -> None:
    form = "fn(make_env, seed, gamma=..., **settings)"
    if not callable(fn):
        raise InputError(f"Trainer needs a function {form} or its import path, got {fn!r}.")
    signature, name = inspect.signature(fn), getattr(fn, "__name__", "fn")
    names = list(signature.parameters)
    try:
        if names[:1] == ["seed"] or names[1:2] == ["make_env"]:
            raise TypeError("make_env must come first, and seed second")
        signature.bind_partial(None, 0, gamma=1)
        if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
            for setting in settings.keys() - names:
                raise unknown(f"hyperparameter of {name}", setting, names[2:])
        signature.bind(None, 0, gamma=1, **settings)
    except InputError:
        raise
    except TypeError as error:
        raise InputError(
            f"Trainer calls {form}, which does not fit {name}{signature}: {error}. Change the "
            "function's parameters, or give Trainer the hyperparameters that it needs."
        ) from None
