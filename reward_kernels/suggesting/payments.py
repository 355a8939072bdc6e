"""Candidates that pay for what happens. Those that can change the best policy are optional."""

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
from reward_kernels.suggesting.evidence import Evidence, correlation
from reward_kernels.suggesting.idea import Idea, rounded, sizes, span
from reward_kernels.suggesting.readers import Agreed, Failed, Region, Risk, Unmoved

_MOST_EVENTS = 6
_MOST_LABELS = 12
_MOST_AXES = 6
# What a step is worth, as a share of the stake.
_STEP = 0.01


def step_cost(seen: Evidence) -> Iterator[Idea]:
    """A cost per step. Where no episode ever terminates, it only moves the rewards' mean to 0."""
    if seen.dense and not seen.ended.any() and (mean := seen.reward[seen.random].mean()):
        weight = span(-mean, 0.5, 1)
        yield Idea("step", Feature(Constant(), weight), "each step, to centre the rewards on 0")
    else:
        # Where episodes can fail, a cost would pay for failing, so a wage is tried too.
        weight = span(seen.stake * _STEP, -1, int(seen.failed.any()))
        yield Idea("step", Feature(Constant(), weight, optional=True), "each step")


def novelty(seen: Evidence) -> Iterator[Idea]:
    """A bonus for places that training has seldom visited."""
    place = None
    if not seen.seen.whole:
        if not 0 < len(axes := seen.varied) <= _MOST_AXES:
            return
        x = seen.x[:, axes]
        centre, sides = x.mean(axis=0), np.ptp(x, axis=0) / 10
        indices = tuple(seen.columns[i] for i in axes)
        place = Region(indices, tuple(map(rounded, centre)), tuple(map(rounded, sides)))
    weight = sizes(seen.stake * _STEP, 0.1, 10)
    term = Novelty(Constant(), weight, Range(0.5, 0.99), place=place, optional=True)
    yield Idea("novelty", term, "a place seldom visited, less at each visit")


def mishaps(seen: Evidence) -> Iterator[Idea]:
    """Ending badly, and steps that change nothing."""
    if seen.failed.any():
        worst = float(seen.reward[seen.failed].max())
        if not (seen.paid & seen.terminated & (seen.reward <= worst)).any():
            term = Feature(Failed(worst), span(seen.stake, -1, 0), optional=True)
            yield Idea("failed", term, "an episode that ends without pay")
    if 0.01 < np.mean((seen.before == seen.after) & ~seen.terminated) < 0.99:
        term = Feature(Unmoved(), span(seen.stake * _STEP, -5, 0), optional=True)
        yield Idea("unmoved", term, "a step that leaves the observation as it was")


def risks(seen: Evidence) -> Iterator[Idea]:
    """Where chance decides, a cost at every try teaches sooner than one at the unlucky tries."""
    wrong = seen.failed | (seen.reward < seen.usual)
    if not seen.seen.recurring or seen.dense or not wrong.any() or not seen.chancy:
        return
    # Replays of one seed meet the same luck, so they count as one try.
    tries = {
        (step.seed, step.length, Risk.move(seen.seen.names[step.before], step.action)): went_wrong
        for step, went_wrong in zip(seen.steps, wrong, strict=True)
    }
    names, index = np.unique([move for *_, move in tries], return_inverse=True)
    tenths = np.round(10 * np.bincount(index, list(tries.values())) / np.bincount(index))
    reader = Risk(tuple(" ".join(names[tenths == n]) for n in range(1, int(tenths.max()) + 1)))
    if reader.tenths:
        why = "a move, by how often it was seen to go wrong"
        yield Idea("risky", Feature(reader, span(seen.stake, -10, 0), optional=True), why)


def events(seen: Evidence) -> Iterator[Idea]:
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
        # What happens on many steps must pay less, or it would drown the env's own reward.
        size = seen.stake * min(1.0, _STEP * len(seen.steps) / counts[key, label])
        term = Feature(Event(label, key), span(size, -1, 1), optional=True)
        name = _identifier(key if label is True else f"{key}_{label}")
        yield Idea(f"on_{name}", term, f"a step whose info has {key!r} = {label!r}")


def team(seen: Evidence) -> Iterator[Idea]:
    """What the infos tell of the whole team's reward, where that is not the agent's own."""
    if np.allclose(seen.team_reward, seen.reward):
        return
    keys = [key for key in seen.steps[0].info if all(_has_number(s.info, key) for s in seen.steps)]
    if {"global_reward", "counterfactual_reward"} <= set(keys):
        term = Difference(weight=Range(0.1, 10.0, log=True), optional=True)
        yield Idea("contribution", term, "what the agent added to the team's reward")
    if keys:
        told = np.array([[step.info[key] for key in keys] for step in seen.steps], float)
        links = correlation(told, seen.team_reward)
        best = int(np.abs(links).argmax())
        if abs(links[best]) > 0.9:
            unit = np.sign(links[best]) * seen.team_reward.std() / told[:, best].std()
            weight = span(unit, 0, 4)
            why = f"the info's {keys[best]!r}, which follows the team's reward"
            yield Idea("team", Feature(Info(keys[best]), weight, optional=True), why)


def joint_actions(seen: Evidence) -> Iterator[Idea]:
    """The action that goes most with the team's reward, and acting alike."""
    if len(seen.seen.columns) < 2 or len(np.unique(seen.clock)) == len(seen.clock):
        return
    if not all(isinstance(step.action, Integral) for step in seen.steps):
        return
    actions = np.array([step.action for step in seen.steps])[seen.random]
    options = np.unique(actions)[:_MOST_LABELS]
    links = correlation((actions[:, None] == options).astype(float), seen.team_reward[seen.random])
    unit = max(seen.stake * _STEP, float(seen.reward.std()))
    if links.max() * np.sqrt(len(actions)) > 4:
        action = int(options[links.argmax()])
        term = Feature(JointLinear(Cooperators(action)), span(unit, 0, 4), optional=True)
        yield Idea("together", term, f"the share of the team that takes action {action}")
        term = Feature(Played(action), span(unit, 0, 4), optional=True)
        yield Idea("own_part", term, f"taking action {action}, which goes with the team's reward")
    term = Feature(Agreed(), span(seen.stake * _STEP, -1, 1), optional=True)
    yield Idea("agreed", term, "a step on which all agents take the same action")


def _has_number(info: dict[str, Any], key: str) -> bool:
    return not isinstance(info.get(key, ""), str) and math.isfinite(info[key])


def _identifier(text: str) -> str:
    return re.sub(r"\W+", "_", text)[:40]
