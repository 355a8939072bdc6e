"""`Growing`, as users give it. `GrowingBudget` trains its rounds."""

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_number
from reward_kernels.core.values import Value
from reward_kernels.search.space import Space, SpaceOfLengths
from reward_kernels.search.study import Study


class Growing(Value, kw_only=True):
    """A schedule for `tune`, for when it is not known how long a training run must be.

    A few candidates, spread over the space, train for the learner's `steps`. Their runs then double
    in length, as GOV-REK's rounds do, until the best has learned or the study's `time` allows no
    more. Once one is learning, only the better half trains on. The time that is left goes to
    mutations of the best, up to `trials` candidates in all (14 by default). The baseline gets the
    same rounds. The length is the parameter ``learner.steps``, so the best learner has it.

    A run is learning if its return in the last quarter exceeds that of its first episodes by more
    than one standard deviation of an episode's. It has learned once it has levelled off.

    Args:
        candidates: How many candidates there are at first.
        most_steps: The longest that a training run may grow.

    Raises:
        InputError: If an argument is not a positive whole number.

    Examples:
        >>> Growing(candidates=4, most_steps=1_000_000)
        Growing(candidates=4, most_steps=1000000)
    """

    candidates: int = 6
    most_steps: int = 20_000_000

    def check(self) -> None:
        if searched := self.parameters():
            raise InputError(f"A schedule is never searched, but {', '.join(searched)} would be.")
        check_number("candidates", self.candidates, low=1, high=1000, integer=True)
        check_number("most_steps", self.most_steps, low=1, integer=True)

    def check_study(self, study: Study) -> None:
        """Refuses, before any training, what this schedule cannot run.

        Args:
            study: The study that has this schedule.

        Raises:
            InputError: If it has a sampler, or its learner has no `steps` to lengthen.
        """
        if study.sampler is not None or study.baseline_trials is not None:
            raise InputError(
                "Growing draws its own candidates, and as many for the baseline. Leave out "
                "sampler and baseline_trials."
            )
        steps = getattr(study.learner, "steps", None)
        if not isinstance(study.learner, Value) or not isinstance(steps, int):
            raise InputError(
                f"Growing lengthens a learner's steps, which {study.learner!r} does not have. "
                "Use PPO or SB3, or leave out the schedule."
            )
        if steps > self.most_steps:
            raise InputError(f"most_steps is {self.most_steps}, less than the learner's {steps}.")

    def with_lengths(self, space: Space) -> Space:
        """Makes the length of a training run a parameter.

        Args:
            space: The study's space, or the baseline's.

        Returns:
            That space with ``learner.steps``.
        """
        return SpaceOfLengths(space.reward, space.learner, self.most_steps)
