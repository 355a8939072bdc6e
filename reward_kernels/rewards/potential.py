"""Potential-based shaping."""

from reward_kernels.core.parameters import (
    Parameter,
    Tunable,
    check_number,
    extremes,
)
from reward_kernels.rewards.steps import State
from reward_kernels.rewards.term import Inputs, Numbers, Weighted


class Potential(Weighted):
    """Potential-based shaping: adds γΦ(s') − Φ(s), where Φ = ``weight * fn(state) + offset``.

    It preserves optimal policies and Nash equilibria (Ng, Harada and Russell 1999). After
    termination Φ is 0 and `fn` is not called. At a time limit Φ is kept, because learners bootstrap
    through it. Keep Φ positive where an episode can end badly: early in training, a negative Φ
    rewards the agent for ending the episode.

    Args:
        fn: A function of the `State`.
        weight: The weight of `fn` in Φ.
        offset: A constant that is added to Φ. It acts like an initial Q-value (Wiewiora 2003).
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If `fn` is not a function, or `weight` or `offset` is not a finite number or a
            range.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Reward, shape
        >>> reward = Reward({"column": Potential(lambda s: s.obs % 4)})
        >>> env = shape(gym.make("FrozenLake-v1", is_slippery=False), reward, gamma=0.5)
        >>> _ = env.reset(seed=0)
        >>> [env.step(action)[1] for action in (2, 0)]  # Right, then back.
        [0.5, -1.0]
    """

    reads = State
    is_potential = True

    offset: Tunable = 0.0

    def check(self) -> None:
        super().check()
        check_number("offset", self.offset)

    def formula(self, inputs: Inputs) -> Numbers:
        return self.weight * inputs.read(self.fn) + self.offset

    def offsets(self) -> list[float]:
        return extremes(self.offset) if isinstance(self.offset, Parameter) else []
