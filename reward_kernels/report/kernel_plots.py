"""Plots of the best reward's kernels, and of its ancestors under Hyperband."""

from collections.abc import Iterator
from typing import NamedTuple

from reward_kernels.core.errors import InputError
from reward_kernels.kernels import Kernel, PerAgent
from reward_kernels.learners.tabular.q_learning import QLearning
from reward_kernels.report import charts
from reward_kernels.report.stored import StoredStudy, decoded
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.schedulers.hyperband.superposing import Superposable
from reward_kernels.search.trials import Trial

_MOST_KERNELS = 8
_MOST_ANCESTORS = 9


class KernelPlot(NamedTuple):
    """A kernel's term name, its formula, and its image if it can be drawn."""

    name: str
    formula: str
    image: str | None


class Ancestor(NamedTuple):
    """An ancestor of the best trial, with the plot of its first kernel."""

    trial: Trial
    picture: KernelPlot | None


def kernels(reward: object, most: int = _MOST_KERNELS) -> list[KernelPlot]:
    """The first kernels of a reward."""
    found = list(_kernels_of(reward))[:most] if isinstance(reward, Reward) else []
    return [KernelPlot(name, repr(kernel), _image(kernel)) for name, kernel in found]


def ancestors_of_best(stored: StoredStudy) -> list[Ancestor]:
    """The best trial and its nearest ancestors, oldest first. Empty if it was not bred."""
    line = [stored.result["best"]["trial"]]
    for number in line:
        if number in range(len(stored.trials)) and (lineage := stored.trials[number].lineage):
            line += [parent for parent in lineage.parents if parent not in line]
    if len(line) == 1:
        return []
    reward = decoded(stored.setup["reward"])
    space = Superposable(reward, QLearning()) if isinstance(reward, Reward) else None
    ancestors = []
    for trial in map(stored.trials.__getitem__, sorted(line[:_MOST_ANCESTORS])):
        pictures = kernels(space.at(trial.params)[0], 1) if space else []
        ancestors.append(Ancestor(trial, pictures[0] if pictures else None))
    return ancestors


def _kernels_of(reward: Reward) -> Iterator[tuple[str, Kernel]]:
    for name, term in reward.all_terms():
        kernel = getattr(getattr(term, "term", term), "fn", None)
        if isinstance(kernel, PerAgent):
            yield from ((f"{name}, for {agent}", own) for agent, own in kernel.kernels.items())
        elif isinstance(kernel, Kernel):
            yield name, kernel


def _image(kernel: Kernel) -> str | None:
    try:
        return charts.kernel(kernel)
    except InputError:
        return None
