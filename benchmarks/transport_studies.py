"""A transport study of examples/, with its winner and its baseline on unused seeds."""

import argparse

from studies import costed, example


def cells(candidate):
    return ", ".join(f"{s.mean:.2f} ± {s.high - s.mean:.2f}" for s in candidate.scores.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="transport, transport_joint, transport_fewest, ...")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="one study for each")
    parser.add_argument("--sampler", help="in place of the default")
    parser.add_argument("--trials", type=int, help="in place of the file's")
    parser.add_argument("--lifetimes", type=int, help="seeds a trial, in place of the default")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--front", action="store_true", help="print the front too")
    options = parser.parse_args()
    study = example(options.name)
    study = study.replace(
        sampler=options.sampler or study.sampler,
        trials=options.trials or study.trials,
        seeds={"search": options.lifetimes} if options.lifetimes else study.seeds,
    )
    print("| Study seed | Best | Baseline | Cost |\n|---|---|---|---|")
    for seed in options.seeds:
        result, cost = costed(study.replace(seed=seed), options.workers)
        print(f"| {seed} | {cells(result.best)} | {cells(result.baseline)} | {cost} |", flush=True)
        for candidate in result.front if options.front else ():
            print(f"| front | {cells(candidate)} | | |")


if __name__ == "__main__":
    main()
