"""`to_sb3`, which imports Stable-Baselines3 only when it is called."""

from typing import TYPE_CHECKING

from reward_kernels.core.errors import require_sb3
from reward_kernels.core.parameters import check_count, check_function
from reward_kernels.envs.making import EnvFactory
from reward_kernels.interaction.copies import Copies
from reward_kernels.interaction.slots import Others

if TYPE_CHECKING:
    from reward_kernels.learners.sb3.vec_env import AgentVecEnv


def to_sb3(
    env_factory: EnvFactory, copies: int = 1, *, processes: int = 1, others: Others | None = None
) -> "AgentVecEnv":
    """Builds a seedable SB3 `VecEnv` from a PettingZoo or Gymnasium env, with a slot per agent.

    One policy plays all the agents, and their spaces are padded where they differ. The slot of an
    absent agent idles, with ``info["idle"]`` set; `SkipIdle` keeps such steps out of training.

    Args:
        env_factory: An env id, or a function of no arguments that builds the env, shaped or not.
        copies: The number of copies of the env that step together.
        processes: The number of processes that run the copies. With 1, they run in this process.
        others: A function from an observation to an action, which a turn-based env needs. Each slot
            then has a game of its own, in which `others` plays every agent but the slot's. If it
            has a parameter `action_masks`, it also receives the legal actions.

    Returns:
        The vector env. Its ``policy(model)`` turns a model trained on it into a policy for the
        original env.

    Raises:
        InputError: If an argument cannot be used, or SB3 cannot take the env's spaces.

    Examples:
        >>> env = to_sb3("mpe2:simple_spread_v4.parallel_env", copies=2)
        >>> env.reset().shape
        (6, 18)
    """
    check_count("copies", copies)
    check_count("processes", processes)
    if others is not None:
        check_function("others", others)
    require_sb3("to_sb3")
    from reward_kernels.interaction.processes import CopiesInProcesses
    from reward_kernels.learners.sb3.vec_env import AgentVecEnv

    if processes == 1:
        return AgentVecEnv(Copies(env_factory, copies, others))
    return AgentVecEnv(CopiesInProcesses(env_factory, copies, others, processes))
