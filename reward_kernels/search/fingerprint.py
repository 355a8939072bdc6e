"""What identifies a study, so that a folder is only ever resumed by the same one."""

import hashlib
import inspect
from collections.abc import Iterator
from typing import Any

from pettingzoo import AECEnv

from reward_kernels import codec
from reward_kernels.learners.task import Task
from reward_kernels.params import Choice, Label
from reward_kernels.rewards.steps import as_key
from reward_kernels.search.study import Study
from reward_kernels.values import Value, join
from reward_kernels.wrappers.views import as_parallel

# These may change between two runs on one folder.
_FREE = ("trials", "trial_timeout")
_STEPS = 300


def fingerprint(study: Study, task: Task) -> dict[str, Any]:
    """The study's settings, its functions' code and its env's behaviour, as flat data."""
    settings = {name: item for name, item in study.arguments().items() if name not in _FREE}
    found = dict(_flattened(settings, ""))
    played = _played(task)
    found["the env's behaviour"] = played if played == _played(task) else "not repeatable"
    return found


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What differs between two fingerprints, in words."""
    found = [
        f"{path} was {old.get(path, 'not given')}, and is now {new.get(path, 'not given')}"
        for path in {**old, **new}
        if old.get(path) != new.get(path)
    ]
    return found or (["the order of terms"] if list(old) != list(new) else [])


def _flattened(item: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Every setting by path. Defaults are left out, so that a later release can add settings."""
    if isinstance(item, Value):
        yield path, type(item).__name__
        item = item.given()
    elif isinstance(item, Choice):
        item = {f"choice.{label}": item[label] for label in item.labels}
    if isinstance(item, dict | tuple | list):
        for key, child in item.items() if isinstance(item, dict) else enumerate(item):
            yield from _flattened(child, join(path, key))
    elif inspect.isfunction(item) and not item.__module__.startswith("reward_kernels."):
        yield path, f"{item.__qualname__} (code {_code(item)})"
    elif item is not None:
        yield path, codec.encode(item)


def _code(fn: Any) -> str:
    """A digest of a function's source, and of the plain values that it closes over."""
    try:
        source = inspect.getsource(fn) if fn.__name__ != "<lambda>" else ""
    except OSError:
        source = ""
    code = fn.__code__
    held = [*code.co_consts, *(cell.cell_contents for cell in fn.__closure__ or ())]
    plain = [value for value in (*held, *(fn.__defaults__ or ())) if isinstance(value, Label)]
    return _digest((source or code.co_code, code.co_names, plain))


def _played(task: Task) -> str:
    """A digest of the first steps of seeded random play."""
    env = task.make()
    turns = isinstance(env, AECEnv)
    env = env if turns else as_parallel(env)
    seen: list[Any] = [env.reset(seed=0) and None, len(task.agents), task.time_limit]
    spaces = {agent: env.action_space(agent) for agent in env.agents[:_STEPS]}
    for seed, (agent, space) in enumerate(spaces.items()):
        space.seed(seed)
        seen.append((str(space), str(env.observation_space(agent))))
    if not turns and len(spaces) == len(env.agents):
        for _ in range(_STEPS // len(spaces)):
            if not env.agents or not set(env.agents) <= set(spaces):
                env.reset(seed=len(seen))
            observations, rewards, *_ = env.step({a: spaces[a].sample() for a in env.agents})
            seen.append(_digest(as_key([*observations.values(), *rewards.values()])))
    env.close()
    return _digest(seen)


def _digest(item: Any) -> str:
    return hashlib.sha256(repr(item).encode()).hexdigest()[:12]
