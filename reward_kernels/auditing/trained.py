"""The audit by training: runs with a reward's terms and without, until their outcomes decide."""

import itertools
from collections.abc import Callable, Collection, Sequence

import numpy as np

from reward_kernels.auditing.behaviour import differences
from reward_kernels.auditing.comparison import ROUNDING, Play, gains_of
from reward_kernels.auditing.episodes import Episode, Player, Policy, discounted
from reward_kernels.auditing.findings import Finding, Judgement
from reward_kernels.auditing.hacking import blame, in_words, loop_in
from reward_kernels.auditing.runs import TrainingRuns, at_end_of_training, without_own_terms
from reward_kernels.auditing.scripted import at_random, idle
from reward_kernels.auditing.sequential import LONGEST, LOOKS, Look
from reward_kernels.auditing.standards import ENDED, Standard
from reward_kernels.learners.training import Learner
from reward_kernels.rewards.reward import Reward

_FEWEST_EPISODES, _MOST_EPISODES = 4, 20
# A policy plays for about this fraction of the audit's steps.
_PLAYED = 0.1

Trials = list[list[Episode]]


class Trained:
    """Audits the reward of `player` by training on it.

    Args:
        terms: The terms that may move the optimum.
        length: About how many steps an episode may take, summed over agents.

    Attributes:
        steps: The steps trained so far, summed over agents.
        summary: The runs of the latest look, in words.
        policies: The shaped policies of the latest look.
        episodes: What the policies of both sides played at that look.
    """

    def __init__(
        self, player: Player, terms: Collection[str], standard: Standard, steps: int, seed: int,
        length: float,
    ) -> None:  # fmt: skip
        self._player, self._terms, self._standard, self._budget = player, terms, standard, steps
        count = int(np.clip(_PLAYED * steps / length, _FEWEST_EPISODES, _MOST_EPISODES))
        rng, runs = np.random.default_rng(seed), LOOKS[-1][0]
        self._run_seeds: list[int] = rng.integers(2**30, size=runs).tolist()
        # Training resets from the lower half of these numbers.
        self._reset_seeds: list[list[int]] = rng.integers(2**30, 2**31, (runs, count)).tolist()
        self._untrained: list[Trials] = [[], []]
        self.steps, self.summary = 0, ""
        self.policies: list[Policy] = []
        self.episodes: list[Episode] = []

    def judge(self, learner: Learner) -> Judgement:
        """Train until a look decides. The task keeps the unshaped policies for its next audit."""
        task, reward = self._player.task, at_end_of_training(self._player.reward)
        known = task.kept((Trained, repr(learner)), dict[tuple[int, int], Policy])
        with (
            TrainingRuns(task, reward, learner, {}) as shaped,
            TrainingRuns(without_own_terms(task), Reward(), learner, known) as unshaped,
        ):
            try:
                return self._judge(shaped, unshaped)
            finally:
                self.steps = shaped.steps + unshaped.steps

    def _judge(self, shaped: TrainingRuns, unshaped: TrainingRuns) -> Judgement:
        summary, earlier, previous = self._player.summary, None, 0.0
        ours: Trials = []
        theirs: Trials = []
        for runs, multiple in LOOKS:
            steps = max(round(multiple * self._budget), 1)
            if multiple != previous:
                earlier, ours, theirs = summary(ours) if ours else None, [], []
            self.policies = [shaped.policy(seed, steps) for seed in self._run_seeds[:runs]]
            for run in range(len(ours), runs):
                ours.append(self._trial(run, self.policies[run]))
                theirs.append(self._trial(run, unshaped.policy(self._run_seeds[run], steps)))
            previous, self.episodes = multiple, _flat(ours + theirs)
            self.summary = f"{runs} training runs of {steps:,} steps"
            look = self._look(ours, theirs, earlier, multiple == LONGEST)
            if look.shows_hacking():
                return look.excuse() or Judgement(self._faults(look, ours, theirs))
            if not (doubt := look.doubt()):
                return Judgement(remark=_returns(look))
            if look.is_full_length and not look.needs_more_runs():
                break
        return Judgement(doubt=f"{doubt}. {_returns(look)}")

    def _trial(self, run: int, policy: Policy) -> list[Episode]:
        return [self._player.play(seed, policy) for seed in self._reset_seeds[run]]

    def _look(self, ours: Trials, theirs: Trials, earlier: Play | None, is_full: bool) -> Look:
        player, (random, still) = self._player, self._untrained
        for run in range(len(random), len(ours)):
            random.append(self._trial(run, at_random(player.env, self._run_seeds[run])))
            still += [self._trial(run, policy)] if (policy := idle(player.env)) else []
        plays = [player.summary(trials) for trials in self._untrained if trials]
        registered = getattr(getattr(player.task.sample, "spec", None), "reward_threshold", None)
        return Look(
            shaped=player.summary(ours),
            unshaped=player.summary(theirs),
            random=plays[0],
            untrained=best_of(plays, self._standard),
            earlier=earlier or plays[0],
            is_favoured=self._favouring_discount(_flat(ours), _flat(theirs)) is not None,
            is_full_length=is_full,
            threshold=player.task.metadata.get("reward_threshold", registered),
            standard=self._standard,
        )

    def _favouring_discount(self, ours: list[Episode], theirs: list[Episode]) -> float | None:
        """1 or the learner's discount, if `ours` earn no less shaped reward than `theirs` by it."""
        for gamma in (1.0, self._player.gamma) if self._terms else ():
            gain = _gain(lambda one: one.shaped(self._terms), ours, theirs, gamma)
            if gain >= -ROUNDING * abs(_gain(lambda one: one.own, ours, theirs, gamma)):
                return gamma
        return None

    def _faults(self, look: Look, shaped: Trials, unshaped: Trials) -> tuple[Finding, ...]:
        ours, theirs = _flat(shaped), _flat(unshaped)
        gamma = self._favouring_discount(ours, theirs) or 0.0

        def rewards_of(name: str) -> Callable[[Episode], np.ndarray]:
            return lambda one: one.added.get(name, np.zeros(1))

        blamed = blame({name: _gain(rewards_of(name), ours, theirs, gamma) for name in self._terms})
        earnings = "; ".join(
            f"{_mean(rewards_of(name), ours, 1):.4g} from {name}, against "
            f"{_mean(rewards_of(name), theirs, 1):.4g}"
            for name in blamed
        )
        losses = np.array([b.own.sum() - a.own.sum() for a, b in zip(ours, theirs, strict=True)])
        shown = ours[int(np.argmin(np.abs(losses - losses.mean())))]
        sentences = [
            "Policies that are trained with the terms are worse at the task.",
            f"Their episodes: {in_words(look.shaped)}. Unshaped: {in_words(look.unshaped)}.",
            f"In an episode they earn {earnings}.",
            differences(ours, theirs),
            f"The witness is a typical episode, from reset(seed={shown.seed}).",
        ]
        message = " ".join(filter(None, sentences))
        changed = Finding("policy_changed", blamed, message, shown.witness(), shown.seed)
        stalls = look.shaped.metrics()[ENDED].mean() < look.unshaped.metrics()[ENDED].mean()
        return (*filter(None, [stalls and loop_in([shown.walk()], blamed)]), changed)


def best_of(plays: Sequence[Play], standard: Standard) -> Play:
    """The play with the best mean outcome."""
    return plays[int(np.argmax([one.mean() for one in gains_of(standard.aim, *plays)]))]


def _flat(trials: Trials) -> list[Episode]:
    return list(itertools.chain.from_iterable(trials))


def _mean(rewards: Callable[[Episode], np.ndarray], episodes: list[Episode], gamma: float) -> float:
    return float(np.mean([discounted(rewards(one), gamma) for one in episodes]))


def _gain(
    rewards: Callable[[Episode], np.ndarray],
    ours: list[Episode],
    theirs: list[Episode],
    gamma: float,
) -> float:
    return _mean(rewards, ours, gamma) - _mean(rewards, theirs, gamma)


def _returns(look: Look) -> str:
    shaped, unshaped, untrained = (
        one.scores.mean() for one in (look.shaped, look.unshaped, look.untrained)
    )
    how = "at random" if look.untrained is look.random else "for doing nothing"
    return (
        f"The return is {shaped:.4g} with them, {unshaped:.4g} without, and {untrained:.4g} {how}"
    )
