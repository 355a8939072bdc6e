"""Connect four by self-play with PPO, which honours the action masks. It needs pygame-ce.

Each player sees the board from its own side, so one policy can play both and learn from every move.
Many games are played at once, and the network chooses a move for all of them in one batch.
"""

import argparse

import numpy as np
import pettingzoo

import reward_kernels as rk

GAME = "classic/connect_four_v3"


def against_random(run: rk.Run, games: int) -> list[float]:
    """The learned policy's outcomes, in each seat in turn, against random legal moves."""
    env, rng, outcomes = pettingzoo.make("aec", GAME), np.random.default_rng(0), []
    for game in range(games):
        env.reset(seed=game)
        learned = env.possible_agents[game % 2]
        for agent in env.agent_iter():
            obs, reward, terminated, truncated, info = env.last()
            if terminated or truncated:
                outcomes += [reward] if agent == learned else []
                env.step(None)
            elif agent == learned:
                env.step(run.policy(obs, info, agent, deterministic=True))
            else:
                env.step(rng.choice(np.flatnonzero(obs["action_mask"])))
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for a few seconds only")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    moves, games = (1_024, 10) if options.quick else (100_000, 400)

    learner = rk.PPO(
        steps=moves,
        policies="shared",
        copies=16,
        n_steps=64,
        batch_size=256,
        n_epochs=4,
        learning_rate=rk.Annealed(2e-3, to=0.1),
        ent_coef=0.03,
    )
    outcomes = against_random(rk.train(GAME, None, learner, seed=options.seed), games)
    won, drawn, lost = (outcomes.count(outcome) for outcome in (1, 0, -1))
    print(f"Won {won}, drew {drawn} and lost {lost} against a random player.")


if __name__ == "__main__":
    main()
