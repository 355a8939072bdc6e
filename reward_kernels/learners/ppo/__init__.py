"""Stable-Baselines3's PPO, compiled with Numba. `learner` alone can be imported without Numba.

The algorithm reads in this order: `network`, `distributions`, `model`, `policy`, `rollout`,
`advantages`, `loss`, `update`. `training` runs it on the envs that a `collecting.Collector` steps.
"""
