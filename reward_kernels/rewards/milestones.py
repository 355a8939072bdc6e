"""Terms for what an agent achieves in the course of an episode."""

from collections.abc import Mapping
from dataclasses import field

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import Tunable, check_function, check_number
from reward_kernels.core.values import FUNCTION
from reward_kernels.rewards.steps import State
from reward_kernels.rewards.term import Function, Inputs, Memory, Numbers, Term, Weighted


class Once(Weighted):
    """Adds `weight` on the first step of an episode that reaches a state where `fn` holds.

    It can change the optimal policy, but an agent cannot collect it twice.

    Args:
        fn: A function of the `State`. Any value but 0 or False counts as true.
        weight: The size of the reward.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If `fn` is not a function, or `weight` is not a finite number or a range.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Reward, shape
        >>> reward = Reward({"left_home": Once(lambda s: s.obs != 0, weight=5)})
        >>> env = shape(gym.make("FrozenLake-v1", is_slippery=False), reward)
        >>> _ = env.reset(seed=0)
        >>> [env.step(action)[1] for action in (2, 0, 2)]
        [5.0, 0.0, 0.0]
    """

    reads = State
    memory = Memory(values=2)

    def formula(self, inputs: Inputs) -> Numbers:
        is_first = (inputs.read(self.fn) != 0) & (inputs.memory == 0)
        inputs.memory = inputs.memory + is_first
        return self.weight * is_first


class Stages(Term):
    """A potential over the stages that have been reached, in order, in this episode.

    With k stages reached, Φ = ``weight * (k + progress)``, where `progress` measures the way to the
    next stage. A stage counts only after all earlier stages, and then for the rest of the episode.
    Like any potential-based term, it preserves optimal policies.

    Args:
        stages: For each stage in order, a function of the `State` that holds once it is reached.
        weight: The amount that each stage adds to Φ.
        progress: For some of the stages, a function of the `State` that rises from 0 to 1 on the
            way to that stage. Values outside that range are clipped.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If there is no stage, or `progress` names an unknown one.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Reward, shape
        >>> task = Stages({"right": lambda s: s.obs == 2, "down": lambda s: s.obs == 6})
        >>> lake = gym.make("FrozenLake-v1", is_slippery=False)
        >>> env = shape(lake, Reward({"task": task}), gamma=1)
        >>> _ = env.reset(seed=0)
        >>> [env.step(action)[1] for action in (2, 2, 1)]
        [0.0, 1.0, 1.0]
    """

    reads = State
    is_potential = True

    stages: Mapping[str, Function] = field(metadata=FUNCTION)
    weight: Tunable = 1.0
    progress: Mapping[str, Function] | None = field(default=None, metadata=FUNCTION)

    def check(self) -> None:
        super().check()
        if not (isinstance(self.stages, Mapping) and self.stages):
            raise InputError(
                "Stages needs at least one stage, as a dict from names to functions, got "
                f"{self.stages!r}."
            )
        if not isinstance(self.progress, Mapping | None):
            raise InputError(f"progress must map stages to functions, got {self.progress!r}.")
        for name, fn in self.stages.items():
            if not isinstance(name, str):
                raise InputError(f"The names of stages must be strings, got {name!r}.")
            check_function(f"The stage {name!r}", fn)
        for name, fn in (self.progress or {}).items():
            if name not in self.stages:
                raise unknown("stage in progress", name, self.stages)
            check_function(f"The progress of {name!r}", fn)
        check_number("weight", self.weight)

    @property
    def memory(self) -> Memory:  # type: ignore[override]
        """The number of stages reached."""
        return Memory(values=len(self.stages) + 1)

    def formula(self, inputs: Inputs) -> Numbers:
        reached, ahead = inputs.memory, 0.0
        for number, (name, fn) in enumerate(self.stages.items()):
            if (is_next := reached == number) is False:
                continue
            reached = reached + (is_next & (inputs.read_where(is_next, fn) != 0))
            if self.progress and name in self.progress:
                answer = inputs.read_where(reached == number, self.progress[name])
                clipped = answer * (answer > 0) * (answer < 1) + (answer >= 1)
                ahead = ahead + clipped * (reached == number)
        inputs.memory = reached
        return self.weight * (reached + ahead)
