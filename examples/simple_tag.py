"""The hunters of mpe2's simple_tag, shaped and scored against fixed rivals. It needs mpe2.

Three slow hunters earn 10 whenever one touches the quick prey. Only they are shaped. Every
candidate plays the same four prey, which were trained without shaping.
"""

import argparse

import numpy as np

import reward_kernels as rk

TAG = rk.Env("mpe2:simple_tag_v4")
HUNTERS = ["adversary_*"]


def closeness(s: rk.State) -> float:
    """Minus a hunter's distance to the prey."""
    return -float(np.hypot(*s.obs[12:14]))


SPACE = rk.Reward({"closer": rk.Potential(closeness, weight=rk.Range(3, 100, log=True))})


def learner(steps: int) -> rk.PPO:
    return rk.PPO(steps=steps, gamma=0.9, n_steps=250, batch_size=250, learning_rate=2e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for a few seconds only")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", help="a folder for the study, its rivals and its report")
    options = parser.parse_args()

    if options.quick:
        tiny = rk.PPO(steps=16, n_steps=16, batch_size=16, n_epochs=1)
        study = rk.Env(TAG.id, {"max_cycles": 4}), SPACE, tiny
        budget = {"trials": 1, "finalists": 1, "workers": 0, "evaluation": rk.Evaluation(2)}
        budget["seeds"] = {"search": 1, "race": 2, "report": 2}
    else:
        study, budget = (TAG, SPACE, learner(20_000)), {"trials": 8}
    result = rk.tune(*study, agents=HUNTERS, seed=options.seed, out=options.out, **budget)

    print("\nThe hunters' return against")
    for opponent, score in result.best.crossplay.items():
        print(f"  {opponent}: {score}")


if __name__ == "__main__":
    main()
