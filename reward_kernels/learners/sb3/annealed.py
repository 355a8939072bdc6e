"""A schedule for SB3's hyperparameters that a study can search and save."""

from reward_kernels.core.parameters import Tunable, check_number
from reward_kernels.core.values import Value


class Annealed(Value):
    """A `learning_rate` or `clip_range` that falls linearly from `start`, and then stays constant.

    `PPO` and SB3 call it with the progress remaining, which runs from 1 to 0.

    Args:
        start: The value at the start of training.
        to: The fraction of `start` that is left at the end.
        over: The fraction of the training run over which the value falls.

    Raises:
        InputError: If `start` is not positive, or `to` or `over` is not a fraction.

    Examples:
        >>> rate = Annealed(8.0, to=0.25, over=0.5)
        >>> [rate(remaining) for remaining in (1, 0.75, 0.5, 0)]
        [8.0, 5.0, 2.0, 2.0]
    """

    start: Tunable
    to: Tunable = 0.0
    over: Tunable = 1.0

    def check(self) -> None:
        check_number("start", self.start, above=0)
        check_number("to", self.to, low=0, high=1)
        check_number("over", self.over, above=0, high=1)

    def __call__(self, remaining: float) -> float:
        fallen = min((1 - remaining) / self.over, 1.0)
        return self.start * (1 - fallen * (1 - self.to))
