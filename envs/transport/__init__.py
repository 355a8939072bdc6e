"""Object transport: agents grasp an object and carry it home (Grunitzki 2018, section 5.1)."""

from reward_kernels.envs.transport.environment import TransportEnv, env, gym_env, parallel_env
from reward_kernels.envs.transport.events import EVENTS, event_reward, event_space
from reward_kernels.envs.transport.grid import DEFAULT_MAP

__all__ = [
    "DEFAULT_MAP",
    "EVENTS",
    "TransportEnv",
    "env",
    "event_reward",
    "event_space",
    "gym_env",
    "parallel_env",
]
