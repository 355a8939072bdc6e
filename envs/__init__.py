"""The built-in domains, and the protocols by which any env can be learned faster."""

import gymnasium
import pettingzoo

from reward_kernels.envs import delivery, dilemma, traffic, transport

__all__ = ["delivery", "dilemma", "traffic", "transport"]

gymnasium.register("reward_kernels/SoloTransport-v0", "reward_kernels.envs.transport:gym_env")
pettingzoo.register("parallel", "reward_kernels/Transport-v0", transport.parallel_env)
pettingzoo.register("aec", "reward_kernels/Transport-v0", transport.env)
pettingzoo.register("parallel", "reward_kernels/Traffic-v0", traffic.parallel_env)
pettingzoo.register("aec", "reward_kernels/Traffic-v0", traffic.env)
gymnasium.register("reward_kernels/Delivery-v0", "reward_kernels.envs.delivery:gym_env")
pettingzoo.register("parallel", "reward_kernels/DecentralisedDelivery-v0", delivery.parallel_env)
pettingzoo.register("aec", "reward_kernels/DecentralisedDelivery-v0", delivery.env)
pettingzoo.register("parallel", "reward_kernels/Dilemma-v0", dilemma.parallel_env)
pettingzoo.register("aec", "reward_kernels/Dilemma-v0", dilemma.env)
