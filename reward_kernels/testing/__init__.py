"""Contract suites that check your own extensions, with or without pytest."""

from reward_kernels.testing.learners import check_learner

__all__ = ["check_learner"]
