"""Whether a study's kernels have the dimensions of the positions that its env gives."""

from reward_kernels.core.errors import TermError
from reward_kernels.core.values import centre
from reward_kernels.interaction.sides import for_scored
from reward_kernels.interaction.task import Task
from reward_kernels.kernels import Kernel
from reward_kernels.kernels.spatial import DimensionError
from reward_kernels.rewards.potential import Potential
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.space import Space
from reward_kernels.wrappers.shaping import shape


def check_dimensions(space: Space, task: Task) -> None:
    """Read one candidate's kernels at a reset. Any other fault is left to the trials."""
    reward, learner = space.at(space.draw(centre))
    probe = _as_potentials(for_scored(reward, task))
    if not probe.names():
        return
    env = shape(task.make(), probe, gamma=learner.gamma)
    try:
        env.reset(seed=0)
    except TermError as error:
        if isinstance(error.__cause__, DimensionError):
            raise
    finally:
        env.close()


def _as_potentials(reward: Reward) -> Reward:
    """The kernels over states alone, as terms that read the first state."""
    kernels = {name: getattr(term, "fn", None) for name, term in reward.terms.items()}
    terms = {
        name: Potential(kernel)
        for name, kernel in kernels.items()
        if isinstance(kernel, Kernel) and any(role == "position" for role, *_ in kernel.readers())
    }
    groups = {name: _as_potentials(group) for name, group in reward.per_agent.items()}
    return Reward(terms, per_agent=groups)
