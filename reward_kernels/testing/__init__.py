"""Contract suites that check your own extensions, with or without pytest."""

from reward_kernels.testing.learners import check_learner
from reward_kernels.testing.terms import check_term

__all__ = ["check_learner", "check_term"]
