"""A finite decision process, solved by policy iteration (Howard 1960)."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

# With γ = 1 a policy that never finishes has no value, so the limit from below is taken.
HIGHEST_GAMMA = 1 - 1e-6

_ROUNDING = 8 * np.finfo(float).eps


class DecisionProcess:
    """Transitions between numbered states. A state that none leaves ends the episode.

    A choice is a state with one of its actions. A policy holds a choice for each state in `acting`.

    Attributes:
        choices: The choice that each transition follows.
        actions, owners: Each choice's action, and the place of its state in `acting`.
        spread: For each choice, the probability of each transition.
        moves: For each choice, the probability of reaching each state in `acting`.
    """

    def __init__(
        self,
        sources: np.ndarray,
        actions: np.ndarray,
        probabilities: np.ndarray,
        targets: np.ndarray,
        gamma: float,
    ) -> None:
        self.gamma, self._targets = min(gamma, HIGHEST_GAMMA), targets
        width, rows = int(actions.max()) + 1, np.arange(len(sources))
        pairs, self.choices = np.unique(sources * width + actions, return_inverse=True)
        states, self.actions = np.divmod(pairs, width)
        self.acting, self._firsts, self.owners = np.unique(
            states, return_index=True, return_inverse=True
        )
        self.spread = sparse.csr_array((probabilities, (self.choices, rows)))
        shape = len(pairs), max(states[-1], targets.max()) + 1
        self.moves = sparse.csr_array((probabilities, (self.choices, targets)), shape)[
            :, self.acting
        ]

    def values(self, policy: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """The discounted sum from each state, for each column of `rewards`, which is by choice."""
        step = sparse.eye_array(len(policy), format="csr") - self.gamma * self.moves[policy]
        # The matrix is diagonally dominant, and without pivoting small values stay accurate.
        return splu(step.T, diag_pivot_thresh=0).solve(rewards[policy], "T")

    def best(
        self,
        rewards: np.ndarray,
        allowed: np.ndarray | None = None,
        start: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """An optimal policy among the `allowed` choices, and all the choices that tie with it."""
        barred = 0.0 if allowed is None else np.where(allowed, 0.0, -np.inf)
        policy = self._greedy(rewards + barred) if start is None else start
        sized, tried = np.column_stack([rewards, np.abs(rewards)]), set()
        while True:
            q, size = (sized + self.gamma * (self.moves @ self.values(policy, sized))).T
            held = policy[self.owners]
            noise = _ROUNDING / (1 - self.gamma) * (size + size[held])
            gain = q + barred - q[held]
            greedy = self._greedy(gain - noise)
            better = np.where(gain[greedy] > noise[greedy], greedy, policy)
            tried.add(hash(policy.tobytes()))
            if hash(better.tobytes()) in tried:
                return policy, gain >= -noise
            policy = better

    def episode(
        self, policy: np.ndarray, starts: np.ndarray, steps: int, stop: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """How often `policy` makes each transition in an episode of at most `steps`.

        Args:
            stop: For each transition, whether to count nothing after it.

        Returns:
            The expected counts, and the probability that each transition is the last.
        """
        spread, arrives = self.spread[policy], self._arrives
        if stop is not None:
            arrives = sparse.diags_array(1.0 - stop) @ arrives
        onward, visits = (spread @ arrives).T, np.zeros(len(policy))
        latest = here = starts
        for _ in range(steps):
            visits += here
            latest, here = here, onward @ here
            if here.sum() < 1e-12:
                break
        made = visits @ spread
        return made, np.where(arrives.sum(axis=1) > 0, latest @ spread, made)

    @cached_property
    def _arrives(self) -> sparse.csr_array:
        """For each transition, the state in `acting` that it reaches, if any."""
        rows = np.flatnonzero(np.isin(self._targets, self.acting))
        owners = self.acting.searchsorted(self._targets[rows])
        shape = len(self._targets), len(self.acting)
        return sparse.csr_array((np.ones(len(rows)), (rows, owners)), shape)

    def _greedy(self, q: np.ndarray) -> np.ndarray:
        tops = np.flatnonzero(q == np.maximum.reduceat(q, self._firsts)[self.owners])
        return tops[np.diff(self.owners[tops], prepend=-1) > 0]
