"""mpe2's speaker and listener, with a policy each and a central critic (MAPPO). It needs mpe2.

Only the speaker sees which landmark is the goal, and only the listener can move. To show that they
have agreed on words, the trained pair plays again with the speaker's words withheld.
"""

import argparse

import numpy as np
from mpe2 import simple_speaker_listener_v4

import reward_kernels as rk

WORDS = slice(-3, None)  # In the listener's observation.
LEARNER = rk.PPO(
    steps=80_000,
    policies={"speaker": "speaker_*", "listener": "listener_*"},
    critic="state",
    copies=10,
    n_steps=100,
    batch_size=250,
    n_epochs=15,
    learning_rate=3e-3,
    clip_range=0.3,
    gamma=0.85,
    gae_lambda=0.6,
    policy_kwargs={"activation_fn": "relu"},
    normalize=True,
)


def mean_return(run: rk.Run, episodes: int, silent: bool) -> float:
    """The pair's mean return in the unshaped env."""
    env, total = simple_speaker_listener_v4.parallel_env(), 0.0
    for seed in range(episodes):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            if silent:
                observations["listener_0"][WORDS] = 0
            actions = {
                agent: run.policy(obs, agent=agent, deterministic=True)
                for agent, obs in observations.items()
            }
            observations, rewards, *_ = env.step(actions)
            total += np.mean(list(rewards.values()))
    return total / episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for a few seconds only")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    steps, episodes = (1_000, 2) if options.quick else (LEARNER.steps, 100)

    learner = LEARNER.replace(steps=steps)
    run = rk.train(simple_speaker_listener_v4.parallel_env, None, learner, seed=options.seed)
    heard, silent = (mean_return(run, episodes, silent) for silent in (False, True))
    print(f"After {run.steps:,} steps: {heard:.1f}, or {silent:.1f} if the speaker is not heard.")


if __name__ == "__main__":
    main()
