"""Recording episodes that reach a study's rewards, and replaying them to see what has changed."""

import contextlib
import hashlib
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from reward_kernels.core.errors import TermError, message_of
from reward_kernels.interaction.playing import Turn
from reward_kernels.interaction.random_policy import RandomPolicy
from reward_kernels.interaction.sides import for_scored
from reward_kernels.interaction.task import Task
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.evidence import episodes
from reward_kernels.search.evidence.episodes import Actor, Episode
from reward_kernels.search.evidence.probes import probe_reward
from reward_kernels.search.evidence.settings import leaves
from reward_kernels.search.study import Study
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent

# A replay gives one digest for each signal: these parts of the env, and each term by its path.
ENV_SIGNALS = ("spaces", "observations", "rewards", "episode ends", "infos")
# Where one of these does not repeat, any other signal repeats only by chance.
_TRAJECTORY = {"observations", "episode ends"}

# Limits on one recording, in actions. Episodes that show no new event fill it up to the second.
_ACTIONS, _PLAIN_ACTIONS = 1500, 300
# With many agents, an episode may go past that limit, up to this many actions for each.
_ACTIONS_PER_AGENT = 20
_SECONDS = 2.0
_POLICY_EPISODES = 4
_MOST_AGENTS = 5000
_REPEATS = 4
_GAMMA = 0.9


@dataclass
class Recording:
    """Episodes on one new copy of an env, and what they gave.

    Attributes:
        env: Which of the study's envs.
        events: What happened in them: each size of env reward, each sign of a term, each ending.
        digests: A hash of each signal.
    """

    env: int
    episodes: list[Episode]
    events: list[str]
    digests: dict[str, str] = field(default_factory=dict)


@dataclass
class Evidence:
    """Recordings, and the signals that prove nothing because they are noisy, stateful or fail."""

    recordings: list[Recording] = field(default_factory=list)
    unrepeatable: list[str] = field(default_factory=list)

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> "Evidence":
        """The inverse of `dataclasses.asdict`."""
        return Evidence([Recording(**one) for one in data["recordings"]], data["unrepeatable"])

    def events(self) -> set[str]:
        """What happened in any of the recordings."""
        return {event for recording in self.recordings for event in recording.events}

    def add(self, other: "Evidence") -> None:
        """Take in more evidence."""
        self.recordings += other.recordings
        self.distrust(set(other.unrepeatable))

    def distrust(self, signals: Set[str]) -> None:
        """Count these signals as unrepeatable, with all that follow from them."""
        if signals & _TRAJECTORY:
            signals |= {name for one in self.recordings for name in one.digests} - {"spaces"}
        self.unrepeatable = sorted({*self.unrepeatable, *signals})


class Replayer:
    """Records and replays episodes of a study's envs, under every term of its search space."""

    def __init__(self, study: Study, tasks: Sequence[Task]) -> None:
        self.probe, self._tasks = probe_reward(study.reward), tasks
        self._terms = set(self.probe.names())
        # Other info keys cannot change a result, and may hold a time or a process id.
        named = (item for _, item in leaves(study) if isinstance(item, str))
        declared = (name for task in tasks for name in task.metrics)
        self._info_keys = {"action_mask", "is_success", "success", *named, *declared}

    def record(
        self, policies: Sequence[Callable[..., Any]] | None = None, known: Set[str] = frozenset()
    ) -> Evidence:
        """Play a policy on each env, by default a random one, and keep what shows new events."""
        evidence = Evidence()
        for number, task in enumerate(self._tasks):
            found = Recording(number, [], [])
            if len(task.agents) <= _MOST_AGENTS:
                policy = policies[number % len(policies)] if policies else None
                found = self._explore(number, policy, known)
            if found.episodes:
                found.digests, failures = self._replay(found)
                again, _ = self._replay(found)
                evidence.recordings.append(found)
                evidence.distrust({*failures, *_differing(found.digests, again)})
            elif not policies:
                evidence.distrust({*ENV_SIGNALS, *self._terms})
        return evidence

    def changes(self, evidence: Evidence) -> dict[str, str]:
        """The signals that differ here from `evidence`, each with its error if it now fails.

        A signal that turns out to vary between replays is added to the unrepeatable ones instead.
        """
        changed: dict[str, str] = {}
        for recording in evidence.recordings:
            digests, failures = self._replay(recording)
            suspects = _differing(recording.digests, digests)
            for _ in range(_REPEATS):
                if suspects.difference(evidence.unrepeatable):
                    evidence.distrust(_differing(digests, self._replay(recording)[0], both=True))
            changed |= {name: failures.get(name, "") for name in sorted(suspects)}
        return {name: why for name, why in changed.items() if name not in evidence.unrepeatable}

    def drifted(self, evidence: Evidence) -> set[str]:
        """The signals that no longer give `evidence`, in a process in which they did."""
        first = evidence.recordings[: len(self._tasks)]
        return {name for one in first for name in _differing(one.digests, self._replay(one)[0])}

    def _explore(self, number: int, policy: Any, known: Set[str]) -> Recording:
        def explore(env: Any) -> Recording:
            found, seen = Recording(number, [], []), set(known)
            deadline, spent = time.monotonic() + _SECONDS, 0
            longest = max(_ACTIONS, _ACTIONS_PER_AGENT * len(self._tasks[number].agents))
            choose = policy or RandomPolicy(env)

            def act(turns: list[Turn]) -> list[Any] | None:
                if len(taken) >= longest or (taken and time.monotonic() > deadline):
                    return None
                return [choose(turn.obs, turn.info, turn.agent) for turn in turns]

            for seed in range(_POLICY_EPISODES) if policy else itertools.count():
                taken: list[Any] = []
                events: set[str] = set()
                try:
                    getattr(policy, "reset", lambda: None)()
                    for turn in episodes.play(env, seed, act, taken):
                        events.update(self._events(number, turn))
                except TermError:
                    raise
                except Exception:
                    pass  # The steps before it still count. Training will report a real fault.
                if taken and (events - seen or (not policy and spent < _PLAIN_ACTIONS)):
                    found.episodes.append(episodes.stored(seed, taken))
                    found.events += sorted(events - seen)
                    seen |= events
                spent += len(taken) or _PLAIN_ACTIONS
                if spent >= _ACTIONS or time.monotonic() > deadline:
                    break
            return found

        return self._with_env(number, explore)[0] or Recording(number, [], [])

    def _events(self, number: int, turn: Turn) -> Iterator[str]:
        for name, amount in (turn.info or {}).get("reward_terms", {}).items():
            size = int(amount > 0) - int(amount < 0) if name in self._terms else f"{amount:.0e}"
            yield f"{number} {name} {size}{' at the end' * bool(turn.terminated)}"

    def _replay(self, recording: Recording) -> tuple[dict[str, str], dict[str, str]]:
        """The digest of each signal, and the error of each that failed."""
        task = self._tasks[recording.env]

        def replay(env: Any) -> dict[str, str]:
            signals: dict[str, list[Any]] = defaultdict(list, {name: [] for name in ENV_SIGNALS})
            signals["spaces"] += [task.time_limit, task.metrics]
            for agent in task.agents:
                spaces = env.observation_space(agent), env.action_space(agent)
                signals["spaces"].append(_plain([str(agent), spaces]))
            for seed, actions in recording.episodes:
                actor: Actor = episodes.repeating(actions)
                for turn in episodes.play(env, seed, actor, []):
                    self._note(turn, signals)
            return {name: _hashed(repr(seen).encode()) for name, seen in signals.items()}

        digests, failures = self._with_env(recording.env, replay)
        return digests or {}, failures

    def _note(self, turn: Turn, signals: dict[str, list[Any]]) -> None:
        info = turn.info or {}
        signals["observations"].append(_plain(turn.obs))
        signals["episode ends"].append((str(turn.agent), bool(turn.terminated), bool(turn.over)))
        signals["infos"].append(_plain({key: info[key] for key in self._info_keys & info.keys()}))
        for name, amount in info.get("reward_terms", {}).items():
            signals[name if name in self._terms else "rewards"].append(_plain(amount))

    def _with_env(self, number: int, use: Callable[[Any], Any]) -> tuple[Any, dict[str, str]]:
        """What `use` makes of a new, shaped env. If a term fails, it starts again without it."""
        reward: Reward = self.probe
        failures: dict[str, str] = {}
        while True:
            try:
                with _seeded_env(self._tasks[number], reward) as env:
                    return use(env), failures
            except Exception as error:
                cause = message_of(error)
                if not (isinstance(error, TermError) and error.term in reward.names()):
                    return None, dict.fromkeys([*ENV_SIGNALS, *self._terms], "") | {"spaces": cause}
                failures[error.term] = cause
                reward = reward.mapped(lambda name, term: None if name in failures else term)


@contextlib.contextmanager
def _seeded_env(task: Task, reward: Reward) -> Iterator[Any]:
    """A new env under `reward`, seen agent by agent, with the global generators seeded."""
    with GlobalGenerators(0).swapped_in(), contextlib.closing(task.make()) as env:
        yield by_agent(shape(env, for_scored(reward, task), gamma=_GAMMA))


def in_words(changes: Mapping[str, str], verb: str) -> list[str]:
    """`Replayer.changes` for a message. Terms are left out if their inputs differ."""
    if parts := [name for name in ENV_SIGNALS if name in changes]:
        failure = next(filter(None, map(changes.get, parts)), None)
        how = f"it fails with {failure}" if failure else f"its {', '.join(parts)}"
        return [f"the env's behaviour {verb}: {how}"]
    return [f"the term {name} {verb}{why and f'. {why}'}" for name, why in changes.items()]


def _differing(old: Mapping[str, str], new: Mapping[str, str], *, both: bool = False) -> set[str]:
    """The signals of `old`, or of both, whose digests differ."""
    return {name for name in ({**old, **new} if both else old) if old.get(name) != new.get(name)}


def _plain(item: Any) -> Any:
    """A copy whose `repr` is the same in every process. Machines differ in a float's last bits."""
    if item is None or type(item) is str:
        return item
    if isinstance(item, int | float | np.number | np.bool_):
        return f"{item + 0.0:.6g}" if item % 1 else int(item)  # type: ignore[operator]
    if isinstance(item, Mapping):
        return sorted(((str(key), _plain(part)) for key, part in item.items()), key=lambda x: x[0])
    if isinstance(item, tuple | list | gym.spaces.Tuple):
        return [_plain(part) for part in item]
    if isinstance(item, gym.Space):
        return [_plain(getattr(item, name, None)) for name in ("n", "nvec", "start", "low", "high")]
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return item.shape, _hashed((item.astype(np.float32) + 0).tobytes())
    return type(item).__name__


def _hashed(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
