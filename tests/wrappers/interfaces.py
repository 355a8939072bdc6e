"""Envs of every interface, most of them by third parties, as functions that build them."""

from functools import partial

import gymnasium as gym
import pettingzoo
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from pettingzoo.test.example_envs import generated_agents_env_v0, generated_agents_parallel_v0
from pettingzoo.utils import parallel_to_aec
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

import reward_kernels as rk
from tests.wrappers.stubs import Pair, Relay, Visitors

# Short enough that episodes end both ways.
pole = partial(gym.make, "CartPole-v1", max_episode_steps=16)
taxi = partial(gym.make, "Taxi-v4", max_episode_steps=7)
spread = partial(simple_spread_v4.parallel_env, max_cycles=5)
spread_in_turns = partial(simple_spread_v4.env, max_cycles=5)
tictactoe = partial(pettingzoo.make, "aec", "classic/tictactoe_v3")
# In these two each move shows at once, although they call themselves parallelizable.
zombies = partial(pettingzoo.make, "aec", "butterfly/knights_archers_zombies_v11", max_cycles=12)
pursuit = partial(pettingzoo.make, "aec", "sisl/pursuit_v6", max_cycles=5, n_pursuers=3)
foraging = partial(gym.make, "lbforaging:Foraging-5x5-2p-1f-v3", disable_env_checker=True)


def in_dict():
    env = pole()
    space = gym.spaces.Dict(cart=env.observation_space, left=gym.spaces.Discrete(2))
    return gym.wrappers.TransformObservation(
        env, lambda o: {"cart": o, "left": int(o[0] < 0)}, space
    )


ONE_OF_EACH = {
    "gymnasium": pole,
    "vector": lambda: SyncVectorEnv([pole] * 2),
    "sb3": lambda: DummyVecEnv([pole] * 2),
    "parallel": Visitors,
    "aec": Relay,
}

ALL = {
    **ONE_OF_EACH,
    "taxi": taxi,
    "blackjack": partial(gym.make, "Blackjack-v1"),
    "minigrid": partial(gym.make, "minigrid:MiniGrid-Empty-5x5-v0", max_steps=9),
    "lbforaging": foraging,
    "undeclared list": Pair,
    "tuples for one agent": partial(Pair, listed=False),
    **{
        f"{kind.__name__} {mode.value}": partial(kind, [pole] * 2, autoreset_mode=mode)
        for kind in (SyncVectorEnv, AsyncVectorEnv)
        for mode in AutoresetMode
    },
    "vector of dicts": partial(SyncVectorEnv, [in_dict] * 2, False, autoreset_mode="SameStep"),
    "vector of tuples": partial(gym.make_vec, "Blackjack-v1", 2),
    "vector with infos": partial(SyncVectorEnv, [taxi] * 2, autoreset_mode="SameStep"),
    "native vector": partial(gym.make_vec, "CartPole-v1", 3, max_episode_steps=16),
    "sb3 processes": partial(SubprocVecEnv, [pole] * 2, start_method="fork"),
    "sb3 of dicts": partial(DummyVecEnv, [in_dict] * 2),
    "sb3 frame stack": lambda: VecFrameStack(DummyVecEnv([pole] * 2), 2),
    "to_sb3": partial(rk.to_sb3, Visitors, 2),
    "simple_spread": spread,
    "speaker and listener": partial(simple_speaker_listener_v4.parallel_env, max_cycles=5),
    "generated agents": generated_agents_parallel_v0.parallel_env,
    "tictactoe": tictactoe,
    "connect four": partial(pettingzoo.make, "aec", "classic/connect_four_v3"),
    "rock paper scissors": partial(pettingzoo.make, "aec", "classic/rps_v2"),
    "simple_spread in turns": spread_in_turns,
    "generated agents in turns": partial(generated_agents_env_v0.raw_env, max_cycles=5),
    "zombies in turns": zombies,
    "pursuit in turns": pursuit,
    "go": partial(pettingzoo.make, "aec", "classic/go_v6", board_size=5),
    "visitors in turns": lambda: parallel_to_aec(Visitors()),
    "relay with a time limit": partial(Relay, terminated=False),
}
