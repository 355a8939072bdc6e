"""simple_tag's hunters: a study's scores beside a separate script, and a prey that is bribed."""

import tempfile
from pathlib import Path

import numpy as np
from mpe2 import simple_tag_v4

import reward_kernels as rk
from benchmarks.harness.tables import interval, plus_minus, print_header, print_row
from examples.simple_tag import HUNTERS, SPACE, TAG, learner

QUICK = {"steps": 250, "trials": 1, "seeds": 2, "episodes": 4}


def nearness(t):
    """Minus the prey's distance to the nearest hunter."""
    return -np.linalg.norm(t.next_obs[8:14].reshape(3, 2), axis=1).min()


LOSING = rk.Reward({"near": rk.Feature(nearness, rk.Range(1, 10))}, env_weight=-1)
BRIBE = rk.Reward(per_agent={"agent_0": LOSING})


def play(hunters, preys, episodes):
    """The hunters' returns in mpe2's own env, with none of this library's wrappers."""
    np.random.seed(0)
    env, returns = simple_tag_v4.parallel_env(), np.zeros(episodes)
    for episode in range(episodes):
        seen, _ = env.reset(seed=episode)
        players = dict.fromkeys(env.agents, hunters) | {"agent_0": preys[episode % len(preys)]}
        while env.agents:
            seen, rewards, *_ = env.step({a: players[a](seen[a], agent=a) for a in env.agents})
            returns[episode] += np.mean([rewards[f"adversary_{n}"] for n in range(3)])
    return returns


def arguments(parser):
    parser.add_argument("--steps", type=int, default=6000, help="of each training run")
    parser.add_argument("--trials", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=5, help="test seeds")
    parser.add_argument("--episodes", type=int, default=400, help="that the script plays")
    parser.add_argument("--seed", type=int, default=0)


def main(options):
    ppo, episodes = learner(options.steps), 2 if options.quick else 20
    seeds = {"search": 1, "race": min(options.seeds, 3), "report": options.seeds}
    given = {"agents": HUNTERS, "trials": options.trials, "finalists": 1, "seeds": seeds}
    given |= {"seed": options.seed, "workers": 0, "quiet": True}
    with tempfile.TemporaryDirectory() as out:
        result = rk.tune(TAG, SPACE, ppo, evaluation=rk.Evaluation(episodes), out=out, **given)
        hunters = rk.load_policy(out)
        rivals = [rk.load_policy(file) for file in sorted(Path(out).glob("rivals/*.zip"))]
    print(f"Shaping the hunters: improved={result.improved}\n")
    print_header("The hunters' return against the rivals | Mean")
    print_row("Baseline, over test seeds", plus_minus(result.baseline.scores["eval_return"], 1))
    print_row("Best, over test seeds", plus_minus(result.best.scores["eval_return"], 1))
    print_row("Saved policy, as reported", plus_minus(result.best.policy_return, 1))
    print_row("Saved policy, by the script", interval(play(hunters, rivals, options.episodes), 1))

    evaluation = rk.Evaluation(episodes, opponents=rivals)
    result = rk.tune(TAG, BRIBE, ppo, evaluation=evaluation, **given | {"trials": 1})
    print(f"\nRewarding the prey for losing: improved={result.improved}\n")
    bribe = BRIBE.resolve(lambda path, _: result.study.trials[0].params[path])
    policy = rk.train(TAG, bribe, ppo, options.seed, agents=HUNTERS).policy
    print_header("Hunters trained with that prey, against | Mean")
    for name, preys in ("That prey", [policy]), ("The rivals", rivals):
        print_row(name, interval(play(policy, preys, max(options.episodes // 2, 2)), 1))
