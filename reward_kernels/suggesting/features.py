"""Candidate terms that reward events. Those that can change the best policy are optional."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np

from reward_kernels.core.parameters import Range
from reward_kernels.kernels import Cooperators, JointLinear, Played
from reward_kernels.rewards.fading import Novelty
from reward_kernels.rewards.feature import Difference, Feature
from reward_kernels.rewards.readers import Constant, Event, Info
from reward_kernels.suggesting.candidate_term import CandidateTerm, rounded, sizes, span
from reward_kernels.suggesting.profile import RewardProfile, correlation
from reward_kernels.suggesting.readers import Agreed, Failed, Region, Risk, Unmoved

_MOST_EVENTS = 6
_MOST_LABELS = 12
_MOST_AXES = 6
# What a step is worth, as a fraction of the reward scale.
_STEP = 0.01


def step_cost(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """A cost per step. Where no episode ever terminates, it only moves the rewards' mean to 0."""
    if seen.dense and not seen.ended.any() and (mean := seen.reward[seen.random].mean()):
        weight = span(-mean, 0.5, 1)
        yield CandidateTerm(
            "step", Feature(Constant(), weight), "A constant that centres the rewards on 0."
        )
    else:
        # Where episodes can fail, a cost would reward failing, so a bonus is tried too.
        weight = span(seen.reward_scale * _STEP, -1, int(seen.failed.any()))
        yield CandidateTerm(
            "step", Feature(Constant(), weight, optional=True), "A cost or a bonus for each step."
        )


def novelty(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """A bonus for places that training has seldom visited."""
    place = None
    if not seen.exploration.whole:
        if not 0 < len(axes := seen.varied) <= _MOST_AXES:
            return
        x = seen.x[:, axes]
        centre, sides = x.mean(axis=0), np.ptp(x, axis=0) / 10
        indices = tuple(seen.columns[i] for i in axes)
        place = Region(indices, tuple(map(rounded, centre)), tuple(map(rounded, sides)))
    weight = sizes(seen.reward_scale * _STEP, 0.1, 10)
    term = Novelty(Constant(), weight, Range(0.5, 0.99), place=place, optional=True)
    yield CandidateTerm(
        "novelty", term, "A bonus for seldom-visited states, which decays with each visit."
    )


def mishaps(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """Ending badly, and steps that change nothing."""
    if seen.failed.any():
        worst = float(seen.reward[seen.failed].max())
        if not (seen.rewarded & seen.terminated & (seen.reward <= worst)).any():
            term = Feature(Failed(worst), span(seen.reward_scale, -1, 0), optional=True)
            yield CandidateTerm("failed", term, "A penalty for an episode that ends in failure.")
    if 0.01 < np.mean((seen.before == seen.after) & ~seen.terminated) < 0.99:
        term = Feature(Unmoved(), span(seen.reward_scale * _STEP, -5, 0), optional=True)
        yield CandidateTerm(
            "unmoved", term, "A penalty for a step that leaves the observation unchanged."
        )


def risks(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """In a stochastic env, a cost at every try teaches sooner than one at the unlucky tries."""
    wrong = seen.failed | (seen.reward < seen.usual)
    if not seen.exploration.recurring or seen.dense or not wrong.any() or not seen.stochastic:
        return
    moves = [Risk.move(seen.exploration.names[step.obs], step.action) for step in seen.steps]
    names, index = np.unique(moves, return_inverse=True)
    tenths = np.round(10 * np.bincount(index, wrong) / np.bincount(index))
    reader = Risk(tuple(" ".join(names[tenths == n]) for n in range(1, int(tenths.max()) + 1)))
    if reader.tenths:
        why = "A penalty for an action, by how often it went wrong in that state."
        yield CandidateTerm(
            "risky", Feature(reader, span(seen.reward_scale, -10, 0), optional=True), why
        )


def events(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """The rarest flags and labels in the infos."""
    counts = Counter(pair for step in seen.steps for pair in step.info.items())
    common = Counter(
        pair for step in compress(seen.steps, seen.random) for pair in step.info.items()
    )
    labels = Counter(key for key, _ in counts)
    numbers = {key for key, item in counts if not isinstance(item, str) and item not in (0, 1)}
    found = [
        (key, str(label) if isinstance(label, str) else True)
        for (key, label), _ in reversed(counts.most_common())
        if label and key not in numbers
        if labels[key] <= _MOST_LABELS and common[key, label] < seen.random.sum() / 2
    ]
    for key, label in found[:_MOST_EVENTS]:
        # What happens on many steps gets a smaller weight, or it would drown the env's reward.
        size = seen.reward_scale * min(1.0, _STEP * len(seen.steps) / counts[key, label])
        term = Feature(Event(label, key), span(size, -1, 1), optional=True)
        name = _identifier(key if label is True else f"{key}_{label}")
        yield CandidateTerm(
            f"on_{name}", term, f"A reward for a step whose info has {key!r} = {label!r}."
        )


def team(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """What the infos tell of the whole team's reward, where that is not the agent's own."""
    if np.allclose(seen.team_reward, seen.reward):
        return
    keys = [key for key in seen.steps[0].info if all(_has_number(s.info, key) for s in seen.steps)]
    if {"global_reward", "counterfactual_reward"} <= set(keys):
        term = Difference(weight=Range(0.1, 10.0, log=True), optional=True)
        yield CandidateTerm("contribution", term, "What the agent added to the team's reward.")
    if keys:
        told = np.array([[step.info[key] for key in keys] for step in seen.steps], float)
        links = correlation(told, seen.team_reward)
        best = int(np.abs(links).argmax())
        if abs(links[best]) > 0.9:
            unit = np.sign(links[best]) * seen.team_reward.std() / told[:, best].std()
            weight = span(unit, 0, 4)
            why = f"The info's {keys[best]!r}, which follows the team's reward."
            yield CandidateTerm("team", Feature(Info(keys[best]), weight, optional=True), why)


def joint_actions(seen: RewardProfile) -> Iterator[CandidateTerm]:
    """The action that goes most with the team's reward, and acting alike."""
    if len(seen.exploration.columns) < 2 or len(np.unique(seen.clock)) == len(seen.clock):
        return
    if not all(isinstance(step.action, Integral) for step in seen.steps):
        return
    actions = np.array([step.action for step in seen.steps])[seen.random]
    options = np.unique(actions)[:_MOST_LABELS]
    links = correlation((actions[:, None] == options).astype(float), seen.team_reward[seen.random])
    unit = max(seen.reward_scale * _STEP, float(seen.reward.std()))
    if links.max() * np.sqrt(len(actions)) > 4:
        action = int(options[links.argmax()])
        term = Feature(JointLinear(Cooperators(action)), span(unit, 0, 4), optional=True)
        yield CandidateTerm(
            "together", term, f"The fraction of the team that takes action {action}."
        )
        term = Feature(Played(action), span(unit, 0, 4), optional=True)
        yield CandidateTerm(
            "own_part", term, f"A bonus for action {action}, which goes with the team's reward."
        )
    term = Feature(Agreed(), span(seen.reward_scale * _STEP, -1, 1), optional=True)
    yield CandidateTerm(
        "agreed", term, "A reward for a step on which all agents take the same action."
    )


def _has_number(info: dict[str, Any], key: str) -> bool:
    return not isinstance(info.get(key, ""), str) and math.isfinite(info[key])


def _identifier(text: str) -> str:
    return re.sub(r"\W+", "_", text)[:40]
