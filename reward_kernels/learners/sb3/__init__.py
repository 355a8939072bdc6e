"""Stable-Baselines3 on our wrappers. `bridge` and `learner` import it only on use."""
