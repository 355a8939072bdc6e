"""Stable-Baselines3 on our wrappers. Only `callbacks`, `lifetime` and `vec_env` import it."""
