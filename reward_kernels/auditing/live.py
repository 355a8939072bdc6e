"""The audit of a reward on the live env: its checks, from the cheapest to the dearest."""

import random
from collections.abc import Sequence

from reward_kernels.auditing.episodes import Episode, Player, Policy
from reward_kernels.auditing.findings import Judgement
from reward_kernels.auditing.runs import (
    TrainingRuns,
    at_end_of_training,
    never_ending,
    ppo_for,
    tabular_for,
)
from reward_kernels.auditing.scored import Scores, by_scores
from reward_kernels.auditing.scripted import at_random, idle, wandering
from reward_kernels.auditing.sequential import LONGEST
from reward_kernels.auditing.standards import Standard
from reward_kernels.auditing.staying import Staying
from reward_kernels.auditing.terms import THEOREM, changes_in_training, keeps_optima, suspects
from reward_kernels.auditing.trained import Trained, best_of
from reward_kernels.core.errors import InputError
from reward_kernels.learners.ppo.grouping import policy_spaces
from reward_kernels.learners.training import Learner
from reward_kernels.rewards.reward import ENV
from reward_kernels.rewards.steps import as_key

# The fractions of the audit's steps that a search for the goal, and untrained play, may take.
_WANDERING, _UNTRAINED = 0.3, 0.1
_FEWEST_EPISODES, _REPLAYS = 4, 2
_MOST_SEARCHES, _STAYING_POLICIES = 8, 2


class Live:
    """Audits the reward of `player`.

    Attributes:
        basis: What the judgement rests on, in words.
    """

    def __init__(self, player: Player, standard: Standard, steps: int, seed: int) -> None:
        self._player, self._standard, self._budget, self._seed = player, standard, steps, seed
        self._rng, self._trained_steps, self.basis = random.Random(seed), 0, ""
        self._has_staying_runs = False

    @property
    def steps(self) -> int:
        """The steps that were played and trained, summed over agents."""
        return self._player.steps + self._trained_steps

    def judge(self, scores: Scores | None, table_peak: float | None = None) -> Judgement:
        """Play at random, check whether staying beats finishing, and compare outcomes.

        Args:
            scores: A study's outcomes with the reward and without. If given, nothing is trained.
            table_peak: The env's largest reward, if it has a table, on which tabular Q then trains.
        """
        player, reward = self._player, self._player.reward
        seen = self._wander()
        changing = self._unrepeatable(seen)
        potentials = {name for name, term in reward.all_terms() if term.is_potential}
        outcome = Judgement()
        if impure := sorted(potentials & changing):
            doubt = f"The potential {impure[0]!r} is not a function of the state"
            outcome = Judgement(doubt=f"{doubt}: it changed when an episode was replayed")
        # Terms that the factory's own wrappers add are audited too.
        below = player.peaks.keys() - {*reward.names(), ENV}
        if keeps_optima(reward) and not below:
            self.basis = f"{player.steps:,} steps of random play"
            return outcome if impure else Judgement(remark=THEOREM)
        terms = suspects(reward, recurring=player.recurring) | below
        # What a replay earns says nothing of a term that will be another by the end of training.
        changing |= {name for name, term in reward.all_terms() if changes_in_training(term)}
        staying = Staying(player, terms - changing, self._standard)
        stays = staying.judge(seen, self._budget) if scores else self._search(staying, seen)
        self.basis = f"{player.steps:,} steps of random play and replays"
        outcome = outcome.merged(stays)
        if outcome.faults:
            return outcome
        if scores:
            self.basis = "the study's training runs, with the terms and without"
            return outcome.merged(self._by_scores(scores, terms))
        try:
            name, learner = self._learner(seen, table_peak)
        except InputError as error:
            return outcome.merged(Judgement(doubt=f"PPO cannot train here. {error}".rstrip(".")))
        if (stays := self._by_staying_runs(staying, seen, learner)).faults:
            self.basis = f"{self.steps:,} steps of replays, and of training runs that never finish"
            return stays
        trained = Trained(player, terms, self._standard, self._budget, self._seed, self._size(seen))
        try:
            outcome = trained.judge(learner).merged(outcome)
        finally:
            self._trained_steps += trained.steps
        self.basis = f"{trained.summary} of {name} with the terms, and as many without"
        if outcome.faults or not terms - changing:
            return outcome
        # Trained policies may reach a goal that random play did not, or stay near it.
        seen += trained.episodes
        if not all(one.terminated for one in trained.episodes):
            seen += self._wander(trained.policies)
        staying.add_policies(trained.policies[:_STAYING_POLICIES])
        return self._by_staying_runs(staying, seen, learner, trained.policies).merged(outcome)

    def _by_staying_runs(
        self, staying: Staying, seen: list[Episode], learner: Learner, leads: Sequence[Policy] = ()
    ) -> Judgement:
        """Judge staying again. If it could win, first train a few policies never to finish.

        Ordinary runs do not show such a way to stay, since they stop looking once they succeed.
        """
        player, ending = self._player, staying.ending_to_beat(seen)
        if ending is not None and not self._has_staying_runs:
            reward = never_ending(at_end_of_training(player.reward), 2 * abs(ending))
            seeds = [self._rng.getrandbits(30) for _ in range(_STAYING_POLICIES)]
            with TrainingRuns(player.task, reward, learner, {}) as runs:
                staying.add_policies([runs.policy(seed, LONGEST * self._budget) for seed in seeds])
            self._trained_steps += runs.steps
            self._has_staying_runs = True
        elif not leads:
            return Judgement()
        return self._search(staying, seen, leads)

    def _search(
        self, staying: Staying, seen: list[Episode], leads: Sequence[Policy] = ()
    ) -> Judgement:
        """Judge staying, and add episodes to `seen` while too few have reached the goal."""
        outcome = staying.judge(seen)
        for _ in range(_MOST_SEARCHES):
            if staying.is_open:
                seen += self._wander(leads)
                outcome = staying.judge(seen)
        return outcome

    def _learner(self, seen: list[Episode], table_peak: float | None) -> tuple[str, Learner]:
        player, steps = self._player, round(LONGEST * self._budget)
        if table_peak is not None:
            return "tabular Q", tabular_for(player.gamma, steps, player.horizon, table_peak)
        policy_spaces(None, player.task, player.reward, scale_images=False)
        is_endless = not player.task.time_limit and any(len(e.own) == player.horizon for e in seen)
        max_length = player.horizon if is_endless else None
        return "PPO", ppo_for(player.task, player.gamma, steps, max_length)

    def _wander(self, leads: Sequence[Policy] = ()) -> list[Episode]:
        """Episodes that look for the goal at random, from wherever one of `leads` has got to."""
        player, rng, seen = self._player, self._rng, list[Episode]()
        enough = player.steps + _WANDERING * self._budget
        while player.steps < enough:
            seed, lead = rng.getrandbits(31), rng.choice(leads) if leads else None
            policy = wandering(player.env, seed, lead, rng.randint(0, player.horizon // 2))
            seen.append(player.play(seed, policy))
        return seen

    def _size(self, seen: list[Episode]) -> float:
        """About how many steps, summed over agents, an episode of a trained policy may take."""
        task, longest = self._player.task, max(len(one.own) for one in seen)
        return len(task.agents) * (task.time_limit or min(self._player.horizon, 4 * longest))

    def _unrepeatable(self, seen: list[Episode]) -> set[str]:
        """The terms that give other rewards when the same episode is played again."""
        player, names = self._player, set[str]()
        for first in seen[:_REPLAYS]:
            again = player.play(first.seed, at_random(player.env, first.seed), first.rounds)
            moves = list(zip(first.witness(), again.witness(), strict=False))
            if all(
                as_key(one.obs) == as_key(other.obs) and one.paid.get(ENV) == other.paid.get(ENV)
                for one, other in moves
            ):
                for one, other in moves:
                    names |= {name for name in one.paid if one.paid[name] != other.paid.get(name)}
        return names

    def _by_scores(self, scores: Scores, terms: frozenset[str]) -> Judgement:
        player, plays = self._player, []
        for policy in filter(None, [at_random(player.env, self._seed), idle(player.env)]):
            enough, trials = player.steps + _UNTRAINED * self._budget, list[list[Episode]]()
            rng = random.Random(self._seed)
            while len(trials) < _FEWEST_EPISODES or player.steps < enough:
                trials.append([player.play(rng.getrandbits(31), policy)])
            plays.append(player.summary(trials))
        return by_scores(scores, terms, self._standard, best_of(plays, self._standard))
