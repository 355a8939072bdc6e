"""Welfare against fairness in the sixteen-agent dilemma, with social rewards.

Left alone, everyone defects and gets nothing, which is perfectly equal. If all cooperate, welfare
is highest, but the agents who value the pot twice as much get 80 where the others get 32.
"""

import argparse

import reward_kernels as rk

SPACE = rk.Reward(
    {
        "team": rk.TeamReward(weight=rk.Range(0, 1), optional=True),
        "fair": rk.Inequity(
            envy=rk.Range(0, 1), guilt=rk.Range(0, 2), smoothing=rk.Range(0, 0.9), optional=True
        ),
    }
)
OBJECTIVES = ["eval_return", "equality", "worst_return"]


def main(quick: bool) -> None:
    learner = rk.QLearning(alpha=0.05, gamma=0.5, episodes=5 if quick else 400)
    budget = {"seeds": {"search": 1, "race": 2, "report": 2}, "finalists": 1} if quick else {}
    result = rk.tune(
        "reward_kernels/Dilemma-v0",
        SPACE,
        learner,
        objectives=OBJECTIVES,
        evaluation=rk.Evaluation(episodes=1),  # The game and the greedy policies are deterministic.
        trials=2 if quick else 30,
        workers=0,
        **budget,
    )
    for candidate in result.front:
        print(*(f"{name} {candidate.scores[name]}" for name in OBJECTIVES), sep=", ")
        print("   ", candidate.reward)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a tiny budget")
    main(parser.parse_args().quick)
