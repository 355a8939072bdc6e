"""What a term is: one formula, the memory that it declares, and its traits."""

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from reward_kernels.core.parameters import Tunable, check_flag, check_function, check_number
from reward_kernels.core.values import FUNCTION, Value
from reward_kernels.rewards.clock import Clock, Gate
from reward_kernels.rewards.steps import State, Transition

Function = Callable[[Any], Any]
# A number for one step, or an array with an entry for each of many steps.
Numbers = Any


class NeedsLiveEnv(BaseException):
    """A table or a batch cannot stand in for the live env; the argument says why.

    It is no `Exception`, so that a user's ``except Exception`` cannot hide it.
    """


class Memory(NamedTuple):
    """The number that a term remembers for each agent in each copy of the env.

    Args:
        initial: What it is at first.
        per_episode: Whether each episode starts from `initial` again.
        place: A function of the state reached. If given, each of its answers has its own number.
        values: If it is always a whole number from 0 to below this, tabular Q stays compiled.
    """

    initial: float = 0.0
    per_episode: bool = True
    place: Function | None = None
    values: int | None = None


class Inputs(Protocol):
    """What a formula is given, for one step or for many.

    Attributes:
        memory: What the term remembers. The formula assigns to it what it is to remember next.
        clock: How far training has come, for a term that `reads_clock`.
    """

    memory: Numbers
    clock: Clock

    def read(self, fn: Function) -> Numbers:
        """`fn` of the transition or of the state reached, whichever the term `reads`."""

    def read_where(self, needed: Numbers, fn: Function) -> Numbers:
        """`read`, for a function that may fail where it is not `needed`. There it is any number."""

    def compare(self, comparison: Any) -> Numbers:
        """A `Comparison` of the agent's env reward with the others', for a term that `compares`."""


class Payer:
    """Computes one term for one agent, step by step, and holds what the term remembers.

    Args:
        term: The term. It may be replaced between steps; what is remembered stays.
        gamma: The learner's discount.
    """

    def __init__(self, term: Any, gamma: Any) -> None:
        self.term = term
        self.gamma = gamma

    def begin(self, state: State) -> None:
        """Start an episode in `state`."""

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        """The reward for one step. Only what the term `reads` is given; the other may be None."""
        raise NotImplementedError


class Term(Value):
    """One named part of a reward. A subclass writes `formula`, or else names a `payer`.

    A formula is arithmetic that serves a number and an array alike, so the same code runs on one
    step, on a batch and on a table. A payer is any Python code, and runs one step at a time.

    Args:
        optional: Let a study switch the term off.

    Attributes:
        reads: Whether its functions take the `Transition` or the `State` reached.
        payer: A subclass of `Payer`, which then takes the place of the formula.
        memory: What the formula remembers between steps, if anything.
        reads_clock: Whether the formula reads ``inputs.clock``.
        compares: Whether the formula calls ``inputs.compare``.
        gate: The success that its clock waits for, if any.
        is_potential: Whether the formula gives Φ of a state, so that the reward is γΦ(s') − Φ(s).

    >>> from reward_kernels import Constant, QLearning, Reward, train
    >>> class Impatience(Term):
    ...     memory = Memory()
    ...     def formula(self, inputs):
    ...         inputs.memory = inputs.memory + inputs.read(Constant())
    ...         return -inputs.memory
    >>> learner = QLearning(episodes=1, max_length=3)
    >>> train("CliffWalking-v1", Reward({"wait": Impatience()}), learner).terms["wait"].tolist()
    [-6.0]
    """

    reads: ClassVar[type[State] | type[Transition]] = Transition
    payer: ClassVar[type[Payer] | None] = None
    memory: ClassVar[Memory | None] = None
    reads_clock: ClassVar[bool] = False
    compares: ClassVar[bool] = False
    gate: ClassVar[Gate | None] = None
    is_potential: ClassVar[bool] = False

    optional: bool = field(default=False, kw_only=True)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A payer computes the whole reward, so nothing is known of it but that it may need γ.
        if isinstance(cls.payer, type):
            if cls.is_potential:
                cls.needs_gamma = True  # type: ignore[assignment, method-assign]
            cls.is_potential, cls.memory = False, None

    def check(self) -> None:
        check_flag("optional", self.optional)

    def formula(self, inputs: Inputs) -> Numbers:
        """The reward or, for a potential, Φ."""
        raise NotImplementedError(f"{type(self).__name__} needs a formula or a payer.")

    @property
    def needs_gamma(self) -> bool:
        """Whether `shape` must be given the learner's discount."""
        return self.is_potential

    def lasting_weight(self, recurring: bool = True) -> float:
        """The factor by which the term counts towards the optimal policy at the end of training.

        Args:
            recurring: Whether the env's states are met again and again.
        """
        return float(not self.is_potential)

    def over_training(self, unit: str, length: float) -> Self:
        """This term in a training of `length` "steps" or "episodes" for each agent and copy."""
        return self

    def unscheduled(self) -> "Term":
        """The term at its full weight, with no schedule."""
        return self

    def offsets(self) -> list[float]:
        """The extremes of a searched constant in Φ, which acts like an initial Q value."""
        return []

    def teams(self) -> list[str]:
        """The patterns of agents that the term names, each of which must match some agent."""
        return []

    def weights(self, name: str) -> list[str]:
        """The names under which `reweighed` takes the weights of this term, which has `name`."""
        return [name] if hasattr(self, "weight") else []

    def reweighed(self, name: str, weights: Mapping[str, float]) -> Self:
        """This term, which has `name`, with those of `weights` that are its own."""
        return self.replace(weight=weights[name]) if name in weights else self

    def size(self) -> int:
        """How many features this term counts as, for the objective `terms`."""
        return 1

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        arguments["optional"] = arguments.pop("optional")
        return arguments


class Weighted(Term):
    """The base of the terms that multiply one function by a weight."""

    fn: Function = field(metadata=FUNCTION)
    weight: Tunable = 1.0

    def check(self) -> None:
        super().check()
        check_function("fn", self.fn)
        check_number("weight", self.weight)


def shaping(before: Numbers, after: Numbers, gamma: float) -> Numbers:
    """F = γΦ(s') − Φ(s) (Ng, Harada and Russell 1999), where Φ(s') is 0 after termination."""
    return gamma * after - before
