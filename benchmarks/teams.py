"""PPO with several agents: every installed env, opposed sides, self-play, speed, and MAPPO.

python -m benchmarks teams [envs] [rock] [tictactoe] [speed] [speaker]
"""

import pkgutil
import time
from collections import Counter
from functools import partial

import gymnasium as gym
import mpe2
import numpy as np
import pettingzoo
import stable_baselines3
import torch
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from pettingzoo.env_registry.exceptions import PettingZooRegistryError
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper
from stable_baselines3.common.logger import Logger

import reward_kernels as rk
from benchmarks.harness.options import add_parts
from benchmarks.harness.stepping import through_supersuit
from benchmarks.harness.tables import interval, print_header, print_row
from examples import speaker_listener
from reward_kernels.interaction.task import Task

QUICK = {"rounds": 1, "seeds": 2}
FORAGING = "lbforaging:Foraging-8x8-2p-2f-v3"
TICTACTOE = rk.PPO(
    steps=200_000,
    copies=32,
    n_steps=32,
    batch_size=256,
    n_epochs=4,
    learning_rate=rk.Annealed(3e-3, to=0.1),
    ent_coef=0.15,
    policy_kwargs={"activation_fn": "relu"},
)
MAPPO = speaker_listener.LEARNER.replace(policies="each")
SPEED_ENVS = {
    "simple_spread": simple_spread_v4.parallel_env,
    "Dilemma, 16 agents": rk.Env("reward_kernels/Dilemma-v0"),
}
SPEED_SETTINGS = [
    {"copies": 1, "n_steps": 128, "batch_size": 64, "n_epochs": 10},
    {"copies": 4, "n_steps": 64, "batch_size": 256, "n_epochs": 4},
]


def arguments(parser):
    add_parts(parser, PARTS)
    parser.add_argument(
        "--rounds", type=int, default=3, help="timings, of which the fastest counts"
    )
    parser.add_argument("--seeds", type=int, default=5, help="training runs for each result")
    parser.add_argument(
        "--first-seed", type=int, default=100, help="lower seeds were used for tuning"
    )


def seeds_of(options):
    return range(options.first_seed, options.first_seed + options.seeds)


class Referee(BaseWrapper):
    """Counts the moves of an AEC env by whether their space and their mask allow them."""

    def __init__(self, make, moves):
        super().__init__(make())
        self.moves = moves

    def step(self, action):
        if action is not None:
            obs, *_, info = self.env.last()
            mask = obs["action_mask"] if isinstance(obs, dict) else info.get("action_mask")
            in_space = self.action_space(self.agent_selection).contains(action)
            self.moves[bool(in_space and (mask is None or mask[action]))] += 1
        super().step(action)


class ForagingReferee(gym.Wrapper):
    """The same for lbforaging, which has no masks."""

    def __init__(self, moves):
        super().__init__(gym.make(FORAGING, disable_env_checker=True))
        self.moves = moves

    def step(self, actions):
        self.moves.update(map(gym.spaces.Discrete.contains, self.action_space, actions))
        return super().step(actions)


def envs(options):
    makers = {
        name: partial(pettingzoo.make, "aec", name)
        for name in pettingzoo.aec_registry
        if name.startswith(("classic/", "sisl/"))
    }
    for module in pkgutil.iter_modules(mpe2.__path__):
        if "_v" in module.name:
            makers[f"mpe2/{module.name}"] = rk.Env(f"mpe2.{module.name}:env")
    refereed = {name: partial(Referee, make) for name, make in makers.items()}
    refereed[FORAGING] = ForagingReferee
    print_header("Env | Agents | Policies | Moves | Illegal")
    for name, make in list(refereed.items())[-2 if options.quick else 0 :]:
        moves = Counter()
        try:
            make(moves).close()
        except (ImportError, PettingZooRegistryError):
            print_row(name, "not installed", "", "", "")
            continue
        learner, env = rk.PPO(steps=128, n_steps=64), partial(make, moves)
        policy = rk.train(
            env, None, learner, options.first_seed, evaluation=rk.Evaluation(1)
        ).policy
        policies = list(getattr(policy, "policies", {"": policy}).values())
        agents = sum(len(one.spaces.agents) for one in policies)
        print_row(name, agents, len(policies), f"{moves.total():,}", moves[False])


def games(name, players, count):
    """Each game's return by agent, and how often each agent took each action."""
    env, returns, actions = pettingzoo.make("aec", name), [], Counter()
    for game in range(count):
        env.reset(seed=game)
        returns.append(Counter())
        for agent in env.agent_iter():
            obs, reward, terminated, truncated, info = env.last()
            returns[-1][agent] += reward
            action = None if terminated or truncated else players[agent](obs, info, agent)
            actions[agent, action] += action is not None
            env.step(action)
    return returns, actions


def rock(options):
    likes_rock = rk.Reward({"rock": rk.Feature(lambda t: float(t.action == 0), 5.0)})
    reward = rk.Reward(per_agent={"player_0": likes_rock})
    print_header("Policies | The rewarded player's rock, % | The other's paper, %")
    for policies in None, "shared":
        steps = 256 if options.quick else 4096
        learner = rk.PPO(steps=steps, n_steps=256, learning_rate=3e-3, policies=policies)
        fractions = []
        for run in rk.evaluate("classic/rps_v2", reward, learner, seeds_of(options)):
            np.random.seed(0)  # The policy samples with this generator.
            players = dict.fromkeys(("player_0", "player_1"), run.policy)
            _, actions = games("classic/rps_v2", players, 20)
            fractions.append([actions["player_0", 0], actions["player_1", 1]])
            fractions[-1] = 200 * np.array(fractions[-1]) / actions.total()
        print_row(policies or "default", *(interval(one, 1) for one in np.transpose(fractions)))


def tictactoe(options):
    name, seats = "classic/tictactoe_v3", ("player_1", "player_2")
    learner = TICTACTOE.replace(steps=1024) if options.quick else TICTACTOE
    count, rng = 5 if options.quick else 500, np.random.default_rng(0)

    def at_random(obs, info, agent):
        return rng.choice(np.flatnonzero(obs["action_mask"]))

    def lost(policy, seat):
        returns, _ = games(name, dict.fromkeys(seats, at_random) | {seat: policy}, count)
        return 100 * np.mean([one[seat] < 0 for one in returns])

    print_header("Seed | CPU seconds | Lost as first, % | As second | In all | In all, sampling")
    for seed in seeds_of(options):
        started = time.process_time()
        policy = rk.train(name, None, learner, seed).policy
        seconds = time.process_time() - started
        greedy = [lost(partial(policy, deterministic=True), seat) for seat in seats]
        np.random.seed(seed)  # The policy samples with this generator.
        sampling = np.mean([lost(policy, seat) for seat in seats])
        print_row(seed, *(f"{one:.1f}" for one in (seconds, *greedy, np.mean(greedy), sampling)))


class Timed(BaseParallelWrapper):
    """Adds up the CPU time that all bare envs take, inside whatever trains on them."""

    seconds = 0.0

    def reset(self, seed=None, options=None):
        return self._timed(self.env.reset, seed, options)

    def step(self, actions):
        return self._timed(self.env.step, actions)

    def _timed(self, method, *given):
        started = time.process_time()
        result = method(*given)
        Timed.seconds += time.process_time() - started
        return result


def cost(job, steps):
    """The CPU microseconds for each of the env steps of `job`: in all, and outside the env."""
    started, Timed.seconds = time.process_time(), 0.0
    job()
    whole = time.process_time() - started
    return 1e6 * whole / steps, 1e6 * (whole - Timed.seconds) / steps


def speed(options):
    print_header(
        "Env | Copies, n_steps, batch, epochs | Ours, µs a step | SuperSuit and SB3 | Ratio | "
        "Ours less the env | Theirs less the env | Ratio"
    )
    cases = [(name, given) for name in SPEED_ENVS for given in SPEED_SETTINGS]
    for name, given in cases[1:2] if options.quick else cases:
        task = Task(lambda name=name: Timed(SPEED_ENVS[name]()))
        rollout, stock = given["copies"] * given["n_steps"], dict(given)
        env = through_supersuit(task.make(), stock.pop("copies"))
        model = stable_baselines3.PPO("MlpPolicy", env, device="cpu", **stock)
        model.set_logger(Logger(None, []))
        theirs = partial(model.learn, rollout * len(task.agents), reset_num_timesteps=False)
        training = rk.PPO(steps=10**9, **given).start(task, rk.Reward(), options.first_seed)
        rounds = []
        for number in range(1, options.rounds + 2):  # The first warms both up.
            ours = partial(training.advance, max_steps=4 * rollout * number)
            rounds.append([cost(ours, 4 * rollout), cost(theirs, rollout)])
        training.close()
        cells = []
        for fast, slow in np.min(rounds[1:], axis=0).T:
            cells += [f"{fast:,.0f}", f"{slow:,.0f}", f"{slow / fast:.1f}"]
        print_row(name, ", ".join(map(str, given.values())), *cells)


class Silenced(BaseParallelWrapper):
    """The speaker always says the same word."""

    def step(self, actions):
        return self.env.step({**actions, "speaker_0": 0})


def speaker(options):
    learner = MAPPO.replace(steps=1000) if options.quick else MAPPO
    evaluation, talking = rk.Evaluation(2 if options.quick else 100), simple_speaker_listener_v4
    print_header("Speaker | Steps | Return")
    for name, env in (
        ("Heard", talking.parallel_env),
        ("Silent", lambda: Silenced(talking.parallel_env())),
    ):
        runs = rk.evaluate(env, None, learner, seeds_of(options), evaluation=evaluation)
        returns = [run.evaluation.returns.mean() for run in runs]
        print_row(name, f"{learner.steps:,}", interval(returns, 1))


PARTS = {"envs": envs, "rock": rock, "tictactoe": tictactoe, "speed": speed, "speaker": speaker}


def main(options):
    torch.set_num_threads(1)
    for part in options.parts:
        PARTS[part](options)
        print()
