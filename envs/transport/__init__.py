"""Object transport: agents grasp an object and carry it home (Grunitzki 2018, section 5.1)."""

from reward_kernels.envs.transport.environment import TransportEnv, env, gym_env, parallel_env
from reward_kernels.envs.transport.events import EVENT_SPACE, EVENTS, event_reward
from reward_kernels.envs.transport.grid import DEFAULT_MAP

__all__ = [
    "DEFAULT_MAP",
    "EVENTS",
    "EVENT_SPACE",
    "TransportEnv",
    "env",
    "event_reward",
    "gym_env",
    "parallel_env",
]
