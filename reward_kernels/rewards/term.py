"""The base class of reward terms: one formula, the memory that it declares, and its traits."""

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from reward_kernels.core.parameters import Tunable, check_flag, check_function, check_number
from reward_kernels.core.values import FUNCTION, Value
from reward_kernels.rewards.clock import Gate, ScheduleClock
from reward_kernels.rewards.steps import State, Transition

Function = Callable[[Any], Any]
# A number for one step, or an array with an entry for each of many steps.
Numbers = Any


class NeedsLiveEnv(BaseException):
    """Raised where a table or a batch cannot stand in for the live env. The argument says why.

    It does not derive from `Exception`, so that a user's ``except Exception`` cannot hide it.
    """


class Memory(NamedTuple):
    """Declares the number that a term remembers for each agent in each copy of the env.

    Args:
        initial: The value of the memory at the start.
        per_episode: Whether the memory is reset to `initial` at the start of each episode.
        place: A function of the state reached. If given, the term remembers a separate number for
            each value that it returns.
        values: The number of values that the memory can take, if it is always a whole number from 0
            to ``values - 1``. Declaring it keeps tabular Q-learning on the compiled backend.

    Examples:
        >>> Memory(values=2)  # A flag that is cleared in each episode.
        Memory(initial=0.0, per_episode=True, place=None, values=2)
    """

    initial: float = 0.0
    per_episode: bool = True
    place: Function | None = None
    values: int | None = None


class Inputs(Protocol):
    """The argument of `Term.formula`, which stands for one step or for many.

    Attributes:
        memory: The term's memory. The formula updates it by assigning to this attribute.
        clock: The agent's steps and episodes so far, for a term that sets `reads_clock`.
    """

    memory: Numbers
    clock: ScheduleClock

    def read(self, fn: Function) -> Numbers:
        """Evaluates a function on the transition, or on the state reached if the term `reads` it.

        Args:
            fn: A function of a `Transition` or a `State`.

        Returns:
            The function's value: a number for one step, or an array for many.
        """

    def read_where(self, needed: Numbers, fn: Function) -> Numbers:
        """Evaluates a function that may fail on the steps where its value is not needed.

        Args:
            needed: Whether the value is needed, for each step.
            fn: A function of a `Transition` or a `State`.

        Returns:
            The function's value where it is needed, and an arbitrary number elsewhere.
        """

    def compare(self, comparison: Any) -> Numbers:
        """Compares the agent's env reward with the other agents', for a term that `compares`.

        Args:
            comparison: A `PeerComparison`, which names the rule and the team.

        Returns:
            The rule's value for the agent.
        """


class Payer:
    """Computes one term for one agent, one step at a time, in arbitrary Python code.

    Subclass it and set `Term.payer` for logic that cannot be written as a formula. Each training
    run creates a new instance for each agent in each copy of the env.

    Args:
        term: The term. It may be replaced between steps, as `set_weights` does.
        gamma: The learner's discount factor.

    Examples:
        >>> class StepCounter(Payer):
        ...     def begin(self, state):
        ...         self.steps = 0
        ...     def pay(self, transition, reached, terminated):
        ...         self.steps += 1
        ...         return -0.5 * self.steps
        >>> counter = StepCounter(term=None, gamma=0.99)
        >>> counter.begin(State(obs=0, info={}))
        >>> [counter.pay(None, None, False) for _ in range(2)]
        [-0.5, -1.0]
    """

    def __init__(self, term: Any, gamma: Any) -> None:
        self.term = term
        self.gamma = gamma

    def begin(self, state: State) -> None:
        """Starts an episode.

        Args:
            state: The agent's first state.
        """

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        """Computes the term's reward for one step.

        Args:
            transition: The step. It may be None if the term `reads` states.
            reached: The state after the step. It may be None if the term `reads` transitions.
            terminated: Whether the step ended the episode, other than by a time limit.

        Returns:
            The shaping reward.
        """
        raise NotImplementedError


class Term(Value):
    """The base class of reward terms. A subclass defines `formula`, or else sets `payer`.

    A formula is arithmetic that works on numbers and arrays alike, so the same code runs on one
    step, on a batch and on a table. A `Payer` is arbitrary Python code, and runs one step at a
    time.

    Args:
        optional: Whether a study may switch the term off.

    Attributes:
        reads: Whether the term's functions take the `Transition` or the `State` reached.
        payer: A subclass of `Payer` that computes the term in place of the formula.
        memory: What the formula remembers between steps, if anything.
        reads_clock: Whether the formula reads ``inputs.clock``.
        compares: Whether the formula calls ``inputs.compare``.
        counts_over_run: Whether it keeps counts for all copies in a training run: see `for_run`.
        batch_computer: With a payer, a class that computes the term for a vector env's copies.
        gate: The success rate that the term's clock waits for before it starts, if any.
        is_potential: Whether the formula gives Φ of a state, so that the reward is γΦ(s') − Φ(s).

    Examples:
        >>> from reward_kernels import Constant, QLearning, Reward, train
        >>> class Impatience(Term):
        ...     memory = Memory()
        ...     def formula(self, inputs):
        ...         inputs.memory = inputs.memory + inputs.read(Constant())
        ...         return -inputs.memory
        >>> learner = QLearning(episodes=1, max_length=3)
        >>> run = train("CliffWalking-v1", Reward({"wait": Impatience()}), learner)
        >>> run.terms["wait"].tolist()
        [-6.0]
    """

    reads: ClassVar[type[State] | type[Transition]] = Transition
    payer: ClassVar[type[Payer] | None] = None
    batch_computer: ClassVar[Any] = None
    memory: ClassVar[Memory | None] = None
    reads_clock: ClassVar[bool] = False
    compares: ClassVar[bool] = False
    counts_over_run: ClassVar[bool] = False
    gate: ClassVar[Gate | None] = None
    is_potential: ClassVar[bool] = False

    optional: bool = field(default=False, kw_only=True)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A Payer computes the whole reward, so the only trait that still applies is needing γ.
        if isinstance(cls.payer, type):
            if cls.is_potential:
                cls.needs_gamma = True  # type: ignore[assignment, method-assign]
            cls.is_potential, cls.memory = False, None

    def check(self) -> None:
        check_flag("optional", self.optional)

    def formula(self, inputs: Inputs) -> Numbers:
        """Computes the term's reward or, for a potential, Φ.

        Args:
            inputs: Gives access to the step, the term's memory and its clock.

        Returns:
            A number for one step, or an array with an entry for each step of a batch.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a formula or a payer.")

    @property
    def needs_gamma(self) -> bool:
        """Whether `shape` must be given the learner's discount factor."""
        return self.is_potential

    def lasting_weight(self, recurring: bool = True) -> float:
        """Returns the factor by which the term affects the optimal policy at the end of training.

        Args:
            recurring: Whether the env's states are visited repeatedly, so that a novelty bonus
                fades.

        Returns:
            0 for a potential or a term that fades out, and 1 for a term that stays at full weight.
        """
        return float(not self.is_potential)

    def over_training(self, unit: str, length: float) -> Self:
        """Converts a schedule's `fraction` of training into steps or episodes.

        Args:
            unit: ``"steps"`` or ``"episodes"``.
            length: The length of training in that unit, for each agent in each copy of the env.

        Returns:
            The converted term, or this term if it has no such schedule.
        """
        return self

    def for_run(self, *, is_shared: bool) -> Self:
        """Gives the term new counts, if it keeps any for all the copies in a training run.

        Args:
            is_shared: Whether several wrappers will share them. If not, shared counts are kept.

        Returns:
            An equal term.
        """
        return self

    def unscheduled(self) -> "Term":
        """Returns the term at its full weight, with no schedule."""
        return self

    def offsets(self) -> list[float]:
        """Returns the extremes of a searched constant in Φ, which acts like an initial Q-value."""
        return []

    def teams(self) -> list[str]:
        """Returns the agent patterns that the term names, each of which must match some agent."""
        return []

    def weights(self, name: str) -> list[str]:
        """Lists the weights of this term that `set_weights` can change.

        Args:
            name: The term's name in its `Reward`.

        Returns:
            The names of the weights, as `reweighed` takes them.
        """
        return [name] if hasattr(self, "weight") else []

    def reweighed(self, name: str, weights: Mapping[str, float]) -> Self:
        """Changes the weights of this term.

        Args:
            name: The term's name in its `Reward`.
            weights: New weights by name. Those of other terms are ignored.

        Returns:
            A term with the new weights.
        """
        return self.replace(weight=weights[name]) if name in weights else self

    def size(self) -> int:
        """Returns the number of features that this term counts as in the objective ``terms``."""
        return 1

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        arguments["optional"] = arguments.pop("optional")
        return arguments


class Weighted(Term):
    """The base class of the terms that multiply one function by a weight."""

    fn: Function = field(metadata=FUNCTION)
    weight: Tunable = 1.0

    def check(self) -> None:
        super().check()
        check_function("fn", self.fn)
        check_number("weight", self.weight)


def shaping(before: Numbers, after: Numbers, gamma: float) -> Numbers:
    """Returns F = γΦ(s') − Φ(s) (Ng, Harada and Russell 1999). Φ(s') is 0 after termination."""
    return gamma * after - before
