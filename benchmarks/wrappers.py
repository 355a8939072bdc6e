"""What a shaped step costs, beside SuperSuit's reward wrapper and beside hand-written wrappers."""

from functools import partial

import by_hand
import gymnasium as gym
import numpy as np
import pettingzoo
import supersuit
from stepping import COPIES, STEPS, step_parallel, step_single, step_turns, step_vector
from idle_envs import IdleEnv, IdleParallel, IdleTurns, least_times
from stable_baselines3.common.vec_env import DummyVecEnv

import reward_kernels as rk



def against_supersuit():
    print("| Agents | SuperSuit, µs a step | Ours, µs a step | Ours, µs an agent | Times cheaper |")
    print("|---:|---:|---:|---:|---:|")
    reward = rk.Reward({"double": rk.Feature(lambda t: t.reward)})
    for agents, steps in ((2, (90, 90)), (16, (20, 90)), (1000, (1, 90))):
        theirs = supersuit.reward_lambda_v0(IdleParallel(agents), lambda r: 2 * r)
        ours = rk.shape(IdleParallel(agents), reward)
        jobs = [partial(step_parallel, *job) for job in zip((theirs, ours), steps, strict=True)]
        slow, fast = 1e6 * np.array(least_times(jobs, 3)) / steps
        print(f"| {agents:,} | {slow:,.1f} | {fast:,.1f} | {fast / agents:.2f} |", end="")
        print(f" {slow / fast:,.1f} |")


def first(obs):
    return float(obs[0])


def centre(obs):
    return float(obs["observation"][1, 1, 0])


def against_hand_written():
    print("| Interface | Env | Bare, µs a step | By hand | Ours | Ours ÷ by hand |")
    print("|---|---|---:|---:|---:|---:|")
    pole = partial(gym.make, "CartPole-v1")
    game = partial(pettingzoo.make, "aec", "classic/tictactoe_v3")
    rows = []
    for name, make in (("no-op", IdleEnv), ("CartPole", pole)):
        vector, vec = (
            partial(kind, [make] * COPIES) for kind in (gym.vector.SyncVectorEnv, DummyVecEnv)
        )
        rows += [
            ("Gymnasium", name, make, by_hand.Single, step_single),
            (f"Gymnasium vector of {COPIES}", name, vector, by_hand.Vector, step_vector),
            (f"SB3 VecEnv of {COPIES}", name, vec, by_hand.Vec, step_vector),
        ]
    rows += [
        ("AEC", "no-op", partial(IdleTurns, 2), by_hand.Turns, step_turns),
        ("AEC", "tic-tac-toe", game, by_hand.Turns, step_turns),
    ]
    for interface, name, make, wrapper, step in sorted(rows, key=lambda row: row[0]):
        if name == "tic-tac-toe":
            phi, term = centre, rk.Potential(lambda s: float(s.obs["observation"][1, 1, 0]))
        else:
            phi, term = first, rk.Potential(lambda s: float(s.obs[0]))
        shaped = rk.shape(make(), rk.Reward({"phi": term}), gamma=by_hand.GAMMA)
        jobs = [partial(step, env) for env in (make(), wrapper(make(), phi), shaped)]
        np.testing.assert_allclose(jobs[1](), jobs[2](), rtol=1e-5)
        bare, hand, ours = (1e6 * seconds / STEPS for seconds in least_times(jobs, 1.5))
        print(
            f"| {interface} | {name} | {bare:.2f} | {hand:.2f} | {ours:.2f} | {ours / hand:.2f} |"
        )


if __name__ == "__main__":
    against_supersuit()
    print()
    against_hand_written()
