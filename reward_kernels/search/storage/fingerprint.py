"""What identifies a study, so that a folder is only ever resumed by the same one."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from optuna.samplers import BaseSampler
from pettingzoo import AECEnv

from reward_kernels.envs.making import Env
from reward_kernels.learners.task import Task
from reward_kernels.params import Choice, Label, Range
from reward_kernels.search.storage.ingredients import Ingredients, digest, is_data, portable, shown
from reward_kernels.search.study import Study
from reward_kernels.values import Value, field_path, join
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.views import as_parallel

# These may change between two runs on one folder.
_FREE = ("trials", "baseline_trials", "trial_timeout")
_STEPS = 300

# "settings" must all be equal. "evidence" is what code, files and the env turned out to hold,
# which cannot always be found: an entry counts only where both sides have it.
Fingerprint = dict[str, dict[str, Any]]


def fingerprint(study: Study, task: Task) -> Fingerprint:
    """The study's settings, its functions' code and its env's behaviour, as flat data."""
    given = {name: item for name, item in study.arguments().items() if name not in _FREE}
    given["env"] = Env(study.env) if isinstance(study.env, str) else study.env
    ingredients, files = Ingredients(), {}
    settings: dict[str, Label] = {}
    for path, item in _leaves({name: item for name, item in given.items() if item is not None}, ""):
        if isinstance(item, BaseSampler):
            settings[path] = type(item).__name__
            continue
        settings[path] = shown(item)
        ingredients.add(item, path)
        if isinstance(item, str | Path) and portable(item) != str(item):
            with contextlib.suppress(OSError), Path(item).open("rb") as file:
                files[f"the file {path}"] = hashlib.file_digest(file, "sha256").hexdigest()[:12]
    tasks = [task, *(Task(env, study.agents) for env in study.envs[1:])]
    for layer in (layer for one in tasks for layer in layers(one.sample)):
        ingredients.add(type(layer), "env")
    evidence = {**ingredients.found(), **files}
    for number, one in enumerate(tasks):
        if (played := _played(one)) and played == _played(one):
            evidence[f"env {number}'s behaviour" if number else "the env's behaviour"] = played
    return {"settings": settings, "evidence": evidence}


def differences(old: Fingerprint, new: Fingerprint) -> list[str]:
    """What differs between two fingerprints, in words."""
    was, now = old["settings"], new["settings"]
    changed = [
        f"{path} was {was.get(path, 'not given')}, and is now {now.get(path, 'not given')}"
        for path in {**was, **now}
        if was.get(path, ...) != now.get(path, ...)
    ]
    for name, before in old["evidence"].items():
        if (after := new["evidence"].get(name, before)) != before:
            is_digest = name.startswith("the ")
            changed.append(
                f"{name} has changed" if is_digest else f"{name} was {before}, and is now {after}"
            )
    return changed


def _leaves(item: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Every setting by path. Defaults are left out, so that a later release can add settings."""
    if isinstance(item, Value):
        yield path, type(item)
        for name, child in item.given().items():
            yield from _leaves(child, field_path(type(item), path, name))
    elif isinstance(item, Range):
        yield path, repr(replace(item, low=_plain(item.low), high=_plain(item.high)))
    elif isinstance(item, Choice):
        yield path, f"one of {list(item.labels)}"
        for label, option in zip(item.labels, item.options, strict=True):
            yield from () if isinstance(option, Label) else _leaves(option, join(path, label))
    elif isinstance(item, dict) or (isinstance(item, tuple | list) and not is_data(item)):
        entries = item if isinstance(item, dict) else dict(enumerate(item))
        if (
            isinstance(item, dict)
            and item
            and path
            and all(isinstance(v, Value | Choice) for v in item.values())
        ):
            yield f"the order in {path}", ", ".join(map(str, item))
        for key, child in entries.items():
            yield from _leaves(child, join(path, key))
    else:
        yield path, item


def _plain(number: float) -> float:
    """1 for 1.0, since a study means the same by both."""
    return int(number) if number == int(number) else float(number)


def _played(task: Task) -> str | None:
    """A digest of the first steps of seeded random play. None if the env does not allow that."""
    try:
        with contextlib.closing(task.make()) as env:
            seen = list(_turns(env) if isinstance(env, AECEnv) else _steps(as_parallel(env)))
    except Exception:
        return None
    return digest([len(task.agents), task.time_limit, seen])


def _steps(env: Any) -> Iterator[Any]:
    played = 0
    while played < _STEPS:
        observations, infos = env.reset(seed=played)
        if not 0 < len(env.agents) <= _STEPS:
            return
        while env.agents and played < _STEPS:
            agents = sorted(env.agents, key=str)
            played += len(agents)
            actions = {
                agent: _action(env.action_space(agent), observations[agent], infos.get(agent), seed)
                for seed, agent in enumerate(agents, played)
            }
            observations, *rest, infos = env.step(actions)
            yield _rounded([actions, observations, *rest])


def _turns(env: Any) -> Iterator[Any]:
    for turn in range(_STEPS):
        if turn == 0 or not env.agents:
            env.reset(seed=turn)
        observation, reward, terminated, truncated, info = env.last()
        space = env.action_space(env.agent_selection)
        action = None if terminated or truncated else _action(space, observation, info, turn)
        yield _rounded([observation, reward, terminated, truncated, action])
        env.step(action)


def _action(space: gym.Space[Any], observation: Any, info: Any, seed: int) -> Any:
    """A random action, among the legal ones where a mask tells which."""
    space.seed(seed)
    for holder in (observation, info):
        if isinstance(holder, Mapping) and "action_mask" in holder:
            return space.sample(np.asarray(holder["action_mask"], dtype=np.int8))
    return space.sample()


def _rounded(item: Any) -> Any:
    """Numbers in few digits, since machines differ in the last ones; other objects by type."""
    if isinstance(item, Mapping):
        return sorted((str(key), _rounded(part)) for key, part in item.items())
    if isinstance(item, tuple | list):
        return [_rounded(part) for part in item]
    if isinstance(item, int | float):
        return f"{round(item, 8) + 0.0:.4g}" if item % 1 else str(int(item))
    numbers = np.asarray(item)
    if numbers.dtype.kind not in "biuf":
        return item if isinstance(item, str) else type(item).__name__
    mantissas, exponents = np.frexp(numbers.astype(float).round(8))
    return digest(np.ldexp((mantissas * 2**14).round(), exponents - 14) + 0.0)
