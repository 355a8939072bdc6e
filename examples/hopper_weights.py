"""Hopper's own reward weights, tuned for distance against energy under a limit on falls.

Hopper's reward is already a weighted sum: speed, a bonus for staying upright and a cost of control.
Each candidate trains with its own weights, and is scored on the stock env. It needs `mujoco`.
"""

import argparse

import reward_kernels as rk

EPISODE_STEPS = 200
STOCK_CTRL_COST_WEIGHT = 1e-3


def energy(run: rk.Run) -> float:
    """The squared torques of an episode, from the stock env's cost of control."""
    return -run.evaluation.metric("reward_ctrl", over="sum").mean() / STOCK_CTRL_COST_WEIGHT


def falls(run: rk.Run) -> float:
    """The fraction of episodes that end before the time limit."""
    return (run.evaluation.lengths < EPISODE_STEPS).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for a few seconds only")
    parser.add_argument("--out", help="a folder for the study, its report and its policy")
    options = parser.parse_args()

    weights = {
        "ctrl_cost_weight": rk.Range(1e-3, 1, log=True),
        "healthy_reward": rk.Range(0.5, 5, log=True),
    }
    budget = {"trials": 24, "evaluation": rk.Evaluation(episodes=10)}
    if options.quick:
        budget = {"trials": 2, "evaluation": rk.Evaluation(episodes=1), "finalists": 1}
        budget |= {"seeds": {"search": 1, "race": 2, "report": 2}, "workers": 0}
    result = rk.tune(
        rk.Env("Hopper-v5", {"max_episode_steps": EPISODE_STEPS, **weights}),
        rk.Reward(),
        rk.PPO(
            steps=128 if options.quick else 100_000,
            copies=2 if options.quick else 8,
            n_steps=64 if options.quick else 256,
            normalize=True,
        ),
        objectives=[rk.Metric("x_position"), rk.Objective(energy, direction="minimize")],
        constraints=[rk.Limit(falls, at_most=0.2)],
        out=options.out,
        **budget,
    )

    print("\nThe front of distance against energy:")
    for candidate in result.front:
        scores = ", ".join(f"{name} {score}" for name, score in candidate.scores.items())
        print(f"  {candidate.env_options or 'the stock weights'}: {scores}")


if __name__ == "__main__":
    main()
