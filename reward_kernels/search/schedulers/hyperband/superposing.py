"""A search space in which the kernels of several candidates can be laid over one another."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from reward_kernels.core.parameters import Choice, Label, Range
from reward_kernels.core.values import join
from reward_kernels.kernels import Kernel, Sum
from reward_kernels.learners.training import Learner
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.space import Params, Space

LAYERS = ("superposed.1", "superposed.2")
SHARE = Range(0.05, 0.95)


class Superposable(Space):
    """A `Space` whose candidates may hold more layers of kernels, as plain parameters.

    ``superposed.1.PATH`` is the first extra layer's value of a kernel's parameter, and
    ``superposed.1.share`` its fraction of the mixture with the layers below it.

    Attributes:
        plain: The space without layers.
        kernel_paths: The parameters that belong to kernels.
    """

    def __init__(self, reward: Reward, learner: Learner) -> None:
        super().__init__(reward, learner)
        self.plain = Space(reward, learner)
        slots = tuple(f"{slot}." for slot in _kernel_slots(reward, ""))
        self.kernel_paths = [path for path in self.parameters if f"{path}.".startswith(slots)]
        for layer in LAYERS if self.kernel_paths else ():
            self.parameters[join(layer, "share")] = SHARE
            self.parameters |= {join(layer, p): self.plain.parameters[p] for p in self.kernel_paths}

    def on(self, envs: Sequence[Any]) -> Self:
        self.plain.on(envs)
        return super().on(envs)

    def layer(self, params: Params, name: str) -> dict[str, Label]:
        """A layer's parameters under their plain paths; empty if the candidate lacks it."""
        paths = ("share", *self.kernel_paths)
        return {path: params[join(name, path)] for path in paths if join(name, path) in params}

    def at(self, params: Params) -> tuple[Reward, Learner]:
        reward, learner = self.plain.at(params)
        for name in LAYERS:
            if layer := self.layer(params, name):
                reward = _mixed(reward, self.plain.at({**params, **layer})[0], layer["share"])
        return reward, learner


def _kernel_slots(item: Any, path: str) -> Iterator[str]:
    """The path of each term's function that is a kernel, or a choice of kernels."""
    if isinstance(item, Choice):
        for label in item.labels:
            yield from _kernel_slots(item[label], join(path, label))
    elif isinstance(item, Reward):
        for name, part in (*item.terms.items(), *item.per_agent.items()):
            yield from _kernel_slots(part, join(path, name))
    elif fn := getattr(item, "fn", None):
        options = fn.options if isinstance(fn, Choice) else [fn]
        if all(isinstance(option, Kernel) for option in options):
            yield join(path, "fn")


def _mixed(below: Reward, above: Reward, share: Any) -> Reward:
    """`below`, with the fraction `share` of each kernel replaced by the kernel of the same term in
    `above`.
    """
    terms: dict[str, Any] = dict(below.terms)
    for name, term in terms.items():
        own, other = getattr(term, "fn", None), getattr(above.terms[name], "fn", None)
        if isinstance(own, Kernel) and isinstance(other, Kernel) and own != other:
            terms[name] = term.replace(fn=Sum(((1 - share) * own, share * other)))
    groups = {
        name: _mixed(one, above.per_agent[name], share) for name, one in below.per_agent.items()
    }
    return below.replace(terms=terms, per_agent=groups)
