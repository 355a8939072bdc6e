"""A turn-based game: tic-tac-toe by self-play, with and without a potential. It needs pygame-ce.

A transition runs from a player's turn to its next, so the potential is read after the opponent's
reply and gamma applies once. Tabular Q honours the game's action masks.
"""

import argparse

import numpy as np
import pettingzoo

import reward_kernels as rk

SQUARES = np.arange(9).reshape(3, 3)
LINES = np.vstack([SQUARES, SQUARES.T, SQUARES.diagonal(), np.fliplr(SQUARES).diagonal()])


def make_env() -> pettingzoo.AECEnv:
    return pettingzoo.make("aec", "classic/tictactoe_v3")


def prospects(s: rk.State) -> float:
    """1 if the player can win with this move, −1 if it faces two threats, and else 0."""
    mine, theirs = s.obs["observation"].reshape(9, 2)[LINES].sum(axis=1).T
    if np.any((mine == 2) & (theirs == 0)):
        return 1.0
    return -1.0 if np.sum((theirs == 2) & (mine == 0)) > 1 else 0.0


def against_random(run: rk.Run, games: int) -> list[float]:
    """The learned policy's outcomes, in each seat in turn, against random legal moves."""
    env, rng, outcomes = make_env(), np.random.default_rng(0), []
    for game in range(games):
        env.reset(seed=game)
        learned = env.possible_agents[game % 2]
        for agent in env.agent_iter():
            obs, reward, terminated, truncated, info = env.last()
            if terminated or truncated:
                outcomes += [reward] if agent == learned else []
                env.step(None)
            elif agent == learned:
                env.step(run.policy(obs, info, agent))
            else:
                env.step(rng.choice(np.flatnonzero(obs["action_mask"])))
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for a few seconds only")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    episodes, games = (200, 50) if options.quick else (10_000, 1_000)

    learner = rk.QLearning(alpha=0.5, epsilon_decay=1 - 1 / episodes, episodes=episodes)
    shaped = rk.Reward({"prospects": rk.Potential(prospects)})
    for name, reward in (("unshaped", None), ("shaped", shaped)):
        outcomes = against_random(rk.train(make_env, reward, learner, seed=options.seed), games)
        won, drawn, lost = (outcomes.count(outcome) for outcome in (1, 0, -1))
        print(f"{name:>8}: won {won}, drew {drawn} and lost {lost} against a random player")


if __name__ == "__main__":
    main()
