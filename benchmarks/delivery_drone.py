"""The drone: the search of examples/drone.toml, then whole runs of its leader at each size."""

from hyperband_search import interval, searched, unused_seeds
from studies import example

import reward_kernels as rk
from reward_kernels.envs.delivery.rules import PAY

SIZES, SEEDS = (5, 3), 5


def resized(reward, size):
    """The reward's kernels over a grid of another size."""

    def over_box(kernel):
        if hasattr(kernel, "parts"):
            return kernel.replace(parts=[over_box(p) if callable(p) else p for p in kernel.parts])
        return kernel.replace(position=kernel.position.replace(high=[size - 1] * 3))

    return rk.Reward({name: one.replace(fn=over_box(one.fn)) for name, one in reward.terms.items()})


def row(study, reward, learner, size):
    env = study.env.replace(options={**study.env.options, "size": size})
    runs = rk.evaluate(env, resized(reward, size), learner, unused_seeds(study.seed, SEEDS))
    final = [rk.Objective("final_return", last=100)(run) / PAY for run in runs]
    t90 = [rk.Objective("steps_to_threshold", threshold=0.9 * PAY)(run) for run in runs]
    return f"| {size} | {interval(final)} | {interval(t90, 0)} |"


def main():
    study = example("drone")
    reward, learner, steps = searched(study)
    print(f"The search took {steps:,} env steps.", reward, learner, sep="\n")
    print("| n | Final success | t90 |\n|---|---|---|")
    for size in SIZES:
        print(row(study, reward, learner, size), flush=True)


if __name__ == "__main__":
    main()
