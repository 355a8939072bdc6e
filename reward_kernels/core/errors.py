"""The errors that name a user's mistake. The command prints them without a traceback."""

import difflib
import importlib.util
import traceback
from collections.abc import Hashable, Iterable
from pathlib import Path


class InputError(ValueError):
    """Raised for an argument, file or env that cannot be used. The message says how to fix it.

    Examples:
        >>> from reward_kernels import Range
        >>> try:
        ...     Range(1, 0)
        ... except InputError as error:
        ...     print(error)
        Range(1, 0) is empty: low must be less than high.
    """


class TermError(InputError):
    """Raised when a term's function raises, or returns anything but one finite number.

    Attributes:
        term: The name of the term.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Feature, Info, Reward, shape
        >>> env = shape(gym.make("CartPole-v1"), Reward({"fast": Feature(Info("speed"))}))
        >>> _ = env.reset(seed=0)
        >>> try:
        ...     env.step(0)
        ... except TermError as error:
        ...     print(error.term)
        fast
    """

    term = ""


class NotFiniteError(InputError):
    """A function returned NaN or an infinity."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one."""
    names = [str(option) for option in known]
    spelled = {one.casefold(): one for one in names}
    close = difflib.get_close_matches(str(name).casefold(), spelled, n=1)
    hint = f" Did you mean {spelled[close[0]]!r}?" if close else ""
    listing = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return InputError(f"Unknown {kind} {name!r}.{hint} Known: {listing or 'none'}.")


def missing_extra(extra: str, needed_by: str) -> MissingExtraError:
    """The error for a feature whose extra is not installed."""
    return MissingExtraError(
        f"{needed_by} needs the {extra!r} extra. In a clone of reward-kernels, run: "
        f'pip install ".[{extra}]" (or, from an index: pip install "reward-kernels[{extra}]")'
    )


def require_sb3(needed_by: str) -> None:
    """Say how to install Stable-Baselines3, if it is missing."""
    if importlib.util.find_spec("stable_baselines3") is None:
        raise missing_extra("sb3", needed_by)


def term_failed(name: str, agent: Hashable, error: Exception) -> TermError:
    """The error for a term that could not compute the reward of `agent`."""
    who = "the agent" if agent is None else f"agent {agent!r}"
    failure = TermError(f"Term {name!r} failed for {who}: {message_of(error)}")
    failure.term, failure.__cause__ = name, error
    return failure


def message_of(error: Exception) -> str:
    """An `InputError`'s own message, and `describe` for any other error."""
    return str(error) if isinstance(error, InputError) else describe(error)


def describe(error: BaseException) -> str:
    """Formats an exception, with the traceback frames below this package's last frame."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [i for i, frame in enumerate(frames) if _is_ours(frame.filename)]
    theirs = frames[ours[-1] + 1 :] if ours else frames
    lines = traceback.format_list(theirs or frames[-1:])
    return f"{type(error).__name__}: {error}\n{''.join(lines)}".rstrip()


def _is_ours(filename: str) -> bool:
    return Path(filename).is_relative_to(Path(__file__).parents[1])
