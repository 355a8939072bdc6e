"""The search space: the parameters of a reward and of a learner, by path."""

from collections.abc import Mapping

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Label, Parameter
from reward_kernels.core.values import Pick, Value
from reward_kernels.learners.training import Learner
from reward_kernels.rewards.reward import Reward

Params = Mapping[str, Label]


class Space:
    """A reward and a learner whose parameters are searched together."""

    def __init__(self, reward: Reward, learner: Learner) -> None:
        self.reward, self.learner = reward, learner
        self.parameters: dict[str, Parameter] = reward.parameters()
        hyperparameters = learner.parameters("learner") if isinstance(learner, Value) else {}
        for path in self.parameters.keys() & hyperparameters.keys():
            raise InputError(f"Two parameters are both named {path!r}: rename the term 'learner'.")
        self.parameters |= hyperparameters

    def draw(self, pick: Pick) -> dict[str, Label]:
        """The parameters of one candidate: `pick`'s answer for each that is in use."""
        params: dict[str, Label] = {}
        self._resolve(lambda path, parameter: params.setdefault(path, pick(path, parameter)))
        return params

    def at(self, params: Params) -> tuple[Reward, Learner]:
        """The concrete reward and learner of a candidate."""
        return self._resolve(lambda path, _: params[path])

    def _resolve(self, pick: Pick) -> tuple[Reward, Learner]:
        reward, learner = self.reward.resolve(pick), self.learner
        return reward, learner.resolve(pick, "learner") if isinstance(learner, Value) else learner
