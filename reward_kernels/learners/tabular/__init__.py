"""Tabular Q-learning: one rule, run on live envs, over tables, or on populations as arrays."""
