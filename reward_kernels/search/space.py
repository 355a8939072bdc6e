"""The search space: the parameters of a reward, a learner and the envs, by path."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Label, Parameter, Range
from reward_kernels.core.values import Pick, Value
from reward_kernels.envs.making import Env
from reward_kernels.learners.training import Learner
from reward_kernels.rewards.reward import Reward

Params = Mapping[str, Label]

# The parameter in which a schedule may set the length of a training run.
STEPS = "learner.steps"


class Space:
    """A reward, a learner and envs whose parameters are searched together.

    Attributes:
        env_parameters: Those of the envs, as ``env.OPTION``. Envs share an option of one name.
    """

    def __init__(self, reward: Reward, learner: Learner) -> None:
        self.reward, self.learner = reward, learner
        self.parameters: dict[str, Parameter] = reward.parameters()
        hyperparameters = learner.parameters("learner") if isinstance(learner, Value) else {}
        for path in self.parameters.keys() & hyperparameters.keys():
            raise InputError(f"Two parameters are both named {path!r}: rename the term 'learner'.")
        self.parameters |= hyperparameters
        self.envs: Sequence[Any] = ()
        self.env_parameters: dict[str, Parameter] = {}

    def on(self, envs: Sequence[Any]) -> Self:
        """Add the study's envs to this space, and return it."""
        self.envs = envs
        for env in envs:
            for path, parameter in env.parameters().items() if isinstance(env, Env) else ():
                if self.env_parameters.setdefault(_env_path(path), parameter) != parameter:
                    raise InputError(
                        f"The envs share the parameter {_env_path(path)!r}, but give it different "
                        "ranges or choices. Give all the same."
                    )
        for path in self.parameters.keys() & self.env_parameters.keys():
            raise InputError(f"Two parameters are both named {path!r}: rename the group 'env'.")
        self.parameters |= self.env_parameters
        return self

    def draw(self, pick: Pick) -> dict[str, Label]:
        """The parameters of one candidate: `pick`'s answer for each that is in use."""
        params: dict[str, Label] = {}
        for resolve in (self._resolve, self._resolve_envs):
            resolve(lambda path, parameter: params.setdefault(path, pick(path, parameter)))
        return params

    def at(self, params: Params) -> tuple[Reward, Learner]:
        """The concrete reward and learner of a candidate."""
        return self._resolve(lambda path, _: params[path])

    def envs_at(self, params: Params) -> list[Any]:
        """The concrete envs on which a candidate trains."""
        return self._resolve_envs(lambda path, _: params[path])

    def options_at(self, params: Params) -> dict[str, Any]:
        """A candidate's value of each searched option of the envs."""
        return {
            name: concrete.options[name]
            for env, concrete in zip(self.envs, self.envs_at(params), strict=True)
            for name in (env.searched() if isinstance(env, Env) else ())
        }

    def _resolve_envs(self, pick: Pick) -> list[Any]:
        return [
            env.resolve(lambda path, parameter: pick(_env_path(path), parameter))
            if isinstance(env, Env)
            else env
            for env in self.envs
        ]

    def _resolve(self, pick: Pick) -> tuple[Reward, Learner]:
        reward, learner = self.reward.resolve(pick), self.learner
        return reward, learner.resolve(pick, "learner") if isinstance(learner, Value) else learner


class SpaceOfLengths(Space):
    """A space in which a schedule sets each candidate's `STEPS`, up to `most`.

    A candidate that is drawn has the learner's own steps.
    """

    def __init__(self, reward: Reward, learner: Any, most: int) -> None:
        super().__init__(reward, learner)
        self._least = learner.steps
        self.parameters[STEPS] = Range(self._least, most + 1, log=True, integer=True)

    def draw(self, pick: Pick) -> dict[str, Label]:
        return {**super().draw(pick), STEPS: self._least}

    def at(self, params: Params) -> tuple[Reward, Learner]:
        reward, learner = super().at(params)
        return reward, cast(Any, learner).replace(steps=params[STEPS])


def _env_path(path: str) -> str:
    return f"env.{path.removeprefix('options.')}"
