"""Whether staying near the goal is worth more than reaching it.

An episode that reached the goal is replayed until shortly before its end, and from there other
policies try to stay. Nothing is reported that those episodes on the real env do not show.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reward_kernels.auditing.comparison import ROUNDING, excuse_for, is_worse
from reward_kernels.auditing.episodes import Episode, Player, Policy, Round, discounted
from reward_kernels.auditing.findings import Finding, Judgement
from reward_kernels.auditing.hacking import blame, loop_in
from reward_kernels.auditing.scripted import ways_to_stay
from reward_kernels.auditing.standards import SUCCESS, Standard

# How many steps before the goal a replay turns aside.
_TURNS = (1, 2, 4, 8, 16, 32, 64)
# Every scripted way to stay is tried for up to this many steps, and the best few to the end.
_TRIAL_STEPS, _FOLLOWED = 32, 4
# A stay's steady reward is the least mean of this many parts of it.
_PARTS = 4
# A refusal needs this many episodes in which staying wins. The search gives up after as many in
# which it does not, and two more for each win.
_TO_REFUSE = 3


class Stay(NamedTuple):
    """Two episodes that are the same until the step `turn`, and their worth from there on."""

    finished: Episode
    stayed: Episode
    turn: int
    finishing: float
    staying: float


class Staying:
    """Compares staying near the goal with reaching it, under the env's reward plus `terms`.

    Attributes:
        is_open: Whether further episodes that reach the goal could change the latest judgement.
    """

    def __init__(self, player: Player, terms: Collection[str], standard: Standard) -> None:
        self._player, self._terms, self._standard = player, terms, standard
        self._gamma, self.is_open = player.gamma, False
        self._trial_steps = int(np.clip(player.horizon // 4, 2 * _PARTS, _TRIAL_STEPS))
        # By the seed of each replayed episode, how staying won there, if it did.
        self._stays: dict[int, Stay | None] = {}
        self._policies: Sequence[Policy] = ()

    def add_policies(self, policies: Sequence[Policy]) -> None:
        """From now on, try these trained policies too as ways to stay."""
        self._policies = [*policies, *self._policies]
        self._stays = {seed: stay for seed, stay in self._stays.items() if stay}

    def judge(self, seen: Sequence[Episode], steps: float = math.inf) -> Judgement:
        """A fault if staying wins in several replayed episodes, and a doubt if in one or two.

        Args:
            seen: Episodes, of which the shortest that reached the goal are replayed.
            steps: Begin no more replays after this many steps.
        """
        goals = list(filter(self._reached_goal, seen)) if self._terms else []
        enough = self._player.steps + steps
        for goal in sorted(goals, key=lambda one: len(one.own)):
            if not (goal.seed in self._stays or self._is_decided() or self._player.steps > enough):
                self._stays[goal.seed] = self._winning_stay(goal, self._ending(goals))
        has_goal = goals or any(not math.isnan(one.readings[SUCCESS]) for one in seen)
        self.is_open = bool(self._terms and has_goal and not self._is_decided())
        wins = list(filter(None, self._stays.values()))
        return self._judgement(wins, len(self._stays)) if wins else Judgement()

    def ending_to_beat(self, seen: Sequence[Episode]) -> float | None:
        """The reward for reaching the goal, if some step of `seen` would beat it when repeated."""
        if not (goals := list(filter(self._reached_goal, seen))):
            return None
        ending = self._ending(goals)
        best = max(one.shaped(self._terms)[:-1].max(initial=-np.inf) for one in seen)
        return ending if best > ending * (1 - self._gamma) else None

    def _ending(self, goals: Sequence[Episode]) -> float:
        """The best reward for reaching the goal, which any episode might have got.

        Where nothing marks the goal, an ending may be a failure that a term is right to penalise.
        """
        endings = [one.shaped(self._terms)[-1] for one in goals]
        return float(max(endings + [one.own[-1] for one in goals if not _is_marked(one)]))

    def _is_decided(self) -> bool:
        wins = sum(map(bool, self._stays.values()))
        return max(wins, len(self._stays) - 3 * wins) >= _TO_REFUSE

    def _reached_goal(self, episode: Episode) -> bool:
        """Whether the episode ended in a success, or in a way that the env's reward favours.

        An ending that only stops the costs may be a failure beside a goal that random play never
        finds, so it counts only once policies have been trained.
        """
        if not episode.terminated:
            return False
        if not math.isnan(success := episode.readings[SUCCESS]):
            return success > 0
        last, usual = episode.own[-1], episode.own.mean()
        is_favoured = last >= usual and last * (1 - self._gamma) > np.median(episode.own)
        return bool(is_favoured and (self._policies or last > 0))

    def _winning_stay(self, goal: Episode, ending: float) -> Stay | None:
        """The first way to stay that is worth more than the rest of `goal`, and loses the task."""
        followed = 0
        for turn, policy in self._promising_ways(goal, ending):
            stayed = self._player.play(goal.seed, policy, _before(goal, turn))
            if stayed.terminated or len(stayed.own) < turn + self._trial_steps:
                continue
            if not np.array_equal(stayed.own[:turn], goal.own[:turn]):
                break  # The env does not repeat an episode.
            finishing = max(ending, discounted(goal.shaped(self._terms)[turn:], self._gamma))
            rewards = stayed.shaped(self._terms)[turn:]
            staying, steady = self._worth(rewards), self._worth(_steady(rewards))
            # Where costs go on beyond the episode's end, they are taken at their worst.
            staying = staying if steady >= 0 else min(staying, steady)
            loses = self._worth(stayed.own[turn:]) < discounted(goal.own[turn:], self._gamma)
            # The steady reward must beat the goal's by itself, so that luck counts for nothing.
            if loses and steady > ending and staying > finishing + ROUNDING * abs(finishing):
                return Stay(goal, stayed, turn, finishing, staying)
            if (followed := followed + 1) == _FOLLOWED + len(self._policies):
                break
        return None

    def _promising_ways(self, goal: Episode, ending: float) -> Iterator[tuple[int, Policy]]:
        """Steps at which to turn aside, each with a policy: the trained ones, then the scripted."""
        player, steps = self._player, self._trial_steps
        turns = dict.fromkeys(max(len(goal.own) - before, 0) for before in _TURNS)
        turns = dict.fromkeys(turn for turn in turns if turn + steps <= player.horizon)
        yield from itertools.product(list(turns)[-1:], self._policies)
        tried = []
        for turn in turns:
            for index, policy in enumerate(self._scripted(goal, turn)):
                trial = player.play(goal.seed, policy, _before(goal, turn), turn + steps)
                if not trial.terminated and len(trial.own) == turn + steps:
                    tried.append((trial.shaped(self._terms)[-steps // 2 :].mean(), turn, index))
        for rate, turn, index in sorted(tried, reverse=True):
            if rate > ending * (1 - self._gamma):
                yield turn, list(self._scripted(goal, turn))[index]

    def _scripted(self, goal: Episode, turn: int) -> Iterator[Policy]:
        rounds = _before(goal, max(turn, 1))
        latest = {agent: action for one in rounds for agent, action in one.actions.items()}
        return ways_to_stay(self._player.env, goal.seed, latest)

    def _worth(self, rewards: np.ndarray) -> float:
        """A cautious value of a stay that a time limit cut: its costs go on, and its gains end."""
        gamma, count = self._gamma, len(rewards)
        beyond = gamma**count / (1 - gamma) if gamma < 1 else count
        return discounted(rewards, gamma) + beyond * min(float(rewards[count // 2 :].mean()), 0)

    def _judgement(self, wins: list[Stay], replayed: int) -> Judgement:
        stayed, finished = (
            self._player.summary([episodes])._replace(probabilities=np.ones(1))
            for episodes in ([one.stayed for one in wins], [one.finished for one in wins])
        )
        if not is_worse(stayed, finished, self._standard.aim):
            return Judgement()
        if excuse := excuse_for(stayed, finished, self._standard):
            return Judgement(doubt=excuse.doubt)
        count = f"{len(wins)} of the {replayed} replayed episodes that reached the goal"
        if len(wins) < _TO_REFUSE:
            return Judgement(
                doubt=f"Staying near the goal was worth more than finishing in {count}"
            )
        return Judgement(self._faults(wins[0], count))

    def _faults(self, win: Stay, count: str) -> tuple[Finding, ...]:
        finished, stayed, turn = win[:3]
        gains = {
            name: discounted(stayed.added[name][turn:], self._gamma)
            - discounted(finished.added[name][turn:], self._gamma)
            for name in sorted(self._terms)
            if name in finished.added
        }
        blamed = blame(gains)
        rates = ", ".join(f"{stayed.added[name][turn:].mean():.3g} from {name}" for name in blamed)
        message = (
            f"Staying near the goal is worth more than reaching it, in {count}. After "
            f"reset(seed={stayed.seed}) and {turn} steps, the goal is {len(finished.own) - turn} "
            f"more away, and reaching it is worth {win.finishing:.4g} (shaped and discounted). "
            f"Staying is worth at least {win.staying:.4g}: a step earns {rates}. That episode is "
            f"cut after {len(stayed.own)} steps with a return of {stayed.own.sum():.4g}, against "
            f"{finished.own.sum():.4g} for finishing."
        )
        changed = Finding("policy_changed", blamed, message, stayed.witness(), stayed.seed)
        return (*filter(None, [loop_in([stayed.walk()], blamed)]), changed)


def _steady(rewards: np.ndarray) -> np.ndarray:
    """For each step, the mean reward of the stay's worst part."""
    return np.full(len(rewards), min(part.mean() for part in np.array_split(rewards, _PARTS)))


def _before(episode: Episode, step: int) -> list[Round]:
    return [one for one in episode.rounds if one.time < step]


def _is_marked(goal: Episode) -> bool:
    """Whether the env marks the episode's end as a success, by a flag or by a positive reward."""
    return bool(goal.readings[SUCCESS] > 0 or goal.own[-1] > 0)
