"""Checking a user's own `pay_batch` against the term's payer, for a few agents of a population."""

import numpy as np

from reward_kernels.core.errors import term_failed
from reward_kernels.learners.tabular.arrays.batch import start_as_step
from reward_kernels.learners.tabular.arrays.views import Scene, States, Transitions
from reward_kernels.mdp.purity import check_amount
from reward_kernels.rewards.term import NeedsLiveEnv, Term

_AGENTS = 4
_STEPS = 100


class PayerCheck:
    """Follows a few of `members`, which are agents' numbers, through a run's first steps."""

    def __init__(self, name: str, term: Term, gamma: float, members: np.ndarray) -> None:
        self.name = name
        followed = members[:: max(len(members) // _AGENTS, 1)][:_AGENTS].tolist()
        self.payers = {agent: term.payer(term, gamma) for agent in followed}
        self.left = _STEPS

    def step(self, scene: Scene, amounts: np.ndarray, places: np.ndarray) -> None:
        """Raise `NeedsLiveEnv` unless the payers give `amounts`, at each acting agent's place."""
        if not self.left:
            return
        self.left -= 1
        for agent, payer in self.payers.items():
            if not len(who := np.flatnonzero(scene.agents == agent)):
                continue
            step = Transitions(scene, scene.step, scene.rows[who], who).first()
            reached = States(scene, scene.step, scene.rows[who], who).first()
            try:
                if isinstance(scene.previous, tuple):
                    start = start_as_step(*scene.previous)
                    rows = who if start.rows is None else start.rows[who]
                    payer.begin(States(scene, start, rows, who).first())
                check_amount(payer.pay(step, reached, step.terminated), amounts[places[who[0]]])
            except NeedsLiveEnv as reason:
                raise NeedsLiveEnv(f"the term {self.name!r} {reason}") from None
            except Exception as error:
                raise term_failed(self.name, step.agent, error) from error
