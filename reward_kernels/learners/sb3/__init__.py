"""Stable-Baselines3 on shaped envs. `bridge` and `learner` import it only on use."""
