"""Package delivery, by road or by drone (Rana, Oesterle and Brinkmann 2024)."""

from reward_kernels.envs.delivery.environment import (
    CentralisedDelivery,
    ParallelDelivery,
    TurnBasedDelivery,
    env,
    gym_env,
    parallel_env,
)
from reward_kernels.envs.delivery.rewards import mors, paper_bonus, position
from reward_kernels.envs.delivery.setting import Setting
from reward_kernels.envs.delivery.solving import shortest_delivery

__all__ = [
    "CentralisedDelivery",
    "ParallelDelivery",
    "Setting",
    "TurnBasedDelivery",
    "env",
    "gym_env",
    "mors",
    "paper_bonus",
    "parallel_env",
    "position",
    "shortest_delivery",
]
