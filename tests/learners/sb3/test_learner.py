import pickle
import random
import tomllib
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

import reward_kernels as rk
from reward_kernels.core import serialization
from reward_kernels.interaction.task import Task
from tests.wrappers.interfaces import ALL, foraging, pole, spread_in_turns, taxi, tictactoe
from tests.wrappers.playing import POTENTIAL, REWARD
from tests.wrappers.stubs import Forgetful, Pair, Relay, Visitors

pendulum = rk.Env("Pendulum-v1", {"max_episode_steps": 10})
SMALL = {"policy_kwargs": {"net_arch": [8]}}
NOISE = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.ones(1))
CASES = {
    "PPO": (pole, {"n_steps": 8, "n_epochs": 2, "learning_rate": lambda left: 0.01 * left}),
    "A2C": (Visitors, {"n_steps": 4}),
    "DQN": (pole, {"learning_starts": 16, "exploration_fraction": 0.9}),
    "SAC": (pendulum, {"learning_starts": 40, "batch_size": 8, "action_noise": NOISE}),
}


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters())


@pytest.mark.parametrize("algorithm", CASES)
def test_pausing_and_interleaving_change_nothing(algorithm):
    make, settings = CASES[algorithm]
    learner = rk.SB3(algorithm, steps=64, copies=2, **SMALL, **settings)
    whole = rk.train(make, REWARD, learner, seed=1)
    paused, other = (learner.start(Task(make), REWARD, seed) for seed in (1, 2))
    assert 10 <= paused.advance(max_steps=10).steps <= 16
    other.advance(0.5), np.random.random(), torch.rand(1), random.random()
    assert paused.advance(0.75).progress == 0.75
    different, run = other.advance(), paused.advance()
    assert (run.steps, run.step_budget, run.progress) == (64, 64, 1)
    assert torch.equal(weights(run.policy.model), weights(whole.policy.model))
    assert not torch.equal(weights(run.policy.model), weights(different.policy.model))
    for field in ("returns", "lengths", "ends", "incentive"):
        assert getattr(run, field).tolist() == getattr(whole, field).tolist() != []


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
@pytest.mark.parametrize("algorithm", CASES)
def test_it_trains_as_sb3s_own_learn_does(algorithm):
    make, settings = CASES[algorithm]
    run = rk.train(make, REWARD, rk.SB3(algorithm, steps=64, copies=2, gamma=0.8, **settings), 3)
    env = rk.to_sb3(lambda: rk.shape(make(), REWARD, gamma=0.8), 2)
    stock = getattr(stable_baselines3, algorithm)("MlpPolicy", env, gamma=0.8, seed=3, **settings)
    stock.learn(32 * env.num_envs, rk.SkipIdle())
    assert torch.allclose(weights(run.policy.model), weights(stock), atol=1e-4)


def test_it_leaves_the_callers_globals_alone(capfd, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)

    def state():
        checks = torch.distributions.Distribution._validate_args
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()
        return pickle.dumps(generators), torch.get_num_threads(), checks

    threads, before = [], state()
    reward = rk.Reward({"spy": rk.Feature(lambda t: threads.append(torch.get_num_threads()) or 0)})
    rk.train(pole, reward, rk.SB3("A2C", steps=5))
    assert state() == before and set(threads) == {1} and capfd.readouterr() == ("", "")


def test_episodes_are_recorded_in_the_envs_own_reward():
    reward = rk.Reward({"more": rk.Feature(rk.Constant(), -2)})
    learner = rk.SB3("A2C", steps=23, copies=2, n_steps=3)
    run = rk.train(Visitors, reward, learner)
    assert (run.steps, run.ends.tolist(), run.lengths.tolist()) == (24, [12, 12, 24, 24], [6] * 4)
    assert run.returns == pytest.approx([13 / 3] * 4) and not run.terminated.any()
    assert run.terms["more"] == pytest.approx(-2 * run.returns)
    assert rk.train(Visitors, reward, learner, agents=["late"]).returns.tolist() == [3] * 4


def test_it_learns_a_turn_based_game_by_self_play():
    learner = rk.SB3("PPO", steps=360, n_steps=30, batch_size=60, learning_rate=0.02, **SMALL)
    run = rk.train(Relay, rk.Reward({"height": POTENTIAL}), learner)
    assert run.returns[-10:].mean() > 3.1 and set(run.lengths) == {3} and run.terminated.all()
    assert [run.policy(t, agent=agent) for t, agent in enumerate("aababb")] == [1] * 6


def test_it_learns_for_each_agent_of_a_list_env():
    learner = rk.SB3("PPO", steps=180, n_steps=30, batch_size=60, learning_rate=0.02, **SMALL)
    run = rk.train(Pair, None, learner)
    assert (run.policy(0, agent=0), run.policy(10, agent=1)) == (1, 0)


@pytest.mark.parametrize("make", [taxi, foraging, spread_in_turns, ALL["speaker and listener"]])
def test_it_runs_on_third_party_envs(make):
    run = rk.train(make, REWARD, rk.SB3("DQN", steps=52))
    assert run.lengths.sum() == run.ends[-1]
    assert run.terms["env"] == pytest.approx(run.returns / 2)


def test_the_policy_acts_in_each_agents_own_space_and_pickles():
    env = ALL["speaker and listener"]()
    run = rk.train(ALL["speaker and listener"], None, rk.SB3("A2C", steps=5))
    policy = pickle.loads(pickle.dumps(run)).policy
    for agent, obs in env.reset(seed=0)[0].items():
        assert run.policy(obs, None, agent) == policy(obs, None, agent) in env.action_space(agent)
    with pytest.raises(rk.InputError, match="Unknown agent None"):
        policy(obs)


def test_a_study_searches_its_hyperparameters_with_the_reward():
    space = rk.Reward({"height": POTENTIAL.replace(weight=rk.Range(0, 1))})
    learner = rk.SB3("A2C", steps=48, n_steps=rk.Range(12, 24), **SMALL)
    seeds = {"search": 1, "race": 2, "report": 2}
    result = rk.tune(pole, space, learner, trials=2, seeds=seeds, workers=0, quiet=True)
    assert result.study.trials[-1].params.keys() >= {"height.weight", "learner.n_steps"}
    assert result.best.learner.settings["n_steps"] == result.best.params["learner.n_steps"]


def test_hyperparameters_are_flat_parameters_and_whole_where_sb3_counts():
    table = """
        type = "SB3"
        algorithm = "PPO"
        steps = 100
        n_steps = {low = 8, high = 64, log = true}
        learning_rate = {low = 1e-4, high = 1e-2}
        policy_kwargs = {net_arch = {choice = [[8], [8, 8]]}}
    """
    learner = serialization.decode(tomllib.loads(table))
    assert learner.parameters("learner") == {
        "learner.learning_rate": rk.Range(1e-4, 1e-2),
        "learner.n_steps": rk.Range(8, 64, log=True, integer=True),
        "learner.policy_kwargs.net_arch": rk.Choice([[8], [8, 8]]),
    }
    assert (
        serialization.decode(serialization.encode(learner))
        == learner
        == pickle.loads(pickle.dumps(learner))
    )
    assert rk.SB3("dqn", steps=1, buffer_size=1e5) == rk.SB3("DQN", steps=1, buffer_size=100_000)


@pytest.mark.filterwarnings("error")
def test_a_batch_size_that_does_not_fit_the_rollout_does_not_warn():
    assert rk.train(pole, None, rk.SB3("PPO", steps=7, n_steps=7, batch_size=5)).steps == 7


@pytest.mark.parametrize(
    ("make", "build", "message"),
    [
        (tictactoe, partial(rk.SB3, "PPO"), "action_mask in its observations.*QLearning"),
        (partial(Forgetful, {"action_mask": 1}), partial(rk.SB3, "DQN"), "mask in its infos"),
        (pole, partial(rk.SB3, "SAC"), "only supports.*Box"),
        (pole, partial(rk.SB3, "IMPALA"), "Unknown algorithm 'IMPALA'"),
        (pole, partial(rk.SB3, "PPO", learnig_rate=1), "Did you mean 'learning_rate'"),
        (pole, partial(rk.SB3, "PPO", seed=1), "takes no seed"),
        (pole, partial(rk.SB3, "PPO", n_steps=2.5), "n_steps must be a whole number"),
        (pole, partial(rk.SB3, "PPO", copies=rk.Range(1, 4)), "copies is never searched"),
        (pole, partial(rk.SB3, "PPO", gamma=2), "gamma must be at most 1"),
        (Visitors, partial(rk.SB3, "DQN", train_freq=(1, "episode")), "must count steps"),
    ],
)
def test_bad_input_is_refused(make, build, message):
    with pytest.raises(rk.InputError, match=message):
        rk.train(make, None, build(steps=8))


def test_an_annealed_rate_is_searched_saved_and_reaches_the_optimiser():
    rate = rk.Annealed(rk.Range(0.01, 0.1), to=0.2, over=0.5)
    space = rk.SB3("PPO", steps=64, n_steps=16, batch_size=16, learning_rate=rate, **SMALL)
    learner = serialization.decode(serialization.encode(space.resolve(lambda path, _: 0.05)))
    assert list(space.parameters()) == ["learning_rate.start"]
    training = learner.start(Task(pole), rk.Reward(), 0)
    rates = [
        training.advance(until).policy.model.policy.optimizer.param_groups[0]["lr"]
        for until in (0.25, 0.5, 1)
    ]
    assert rates == pytest.approx([0.03, 0.01, 0.01])


@pytest.mark.parametrize("in_dict", [False, True])
def test_normalised_whole_numbers_are_stored_as_they_were_acted_on(in_dict):
    box = gym.spaces.Box(0, 9, (2,), np.int64)

    def build():
        def shown(state):
            cell = np.array(divmod(state, 4))
            return {"cell": cell} if in_dict else cell

        space = gym.spaces.Dict(cell=box) if in_dict else box
        return gym.wrappers.TransformObservation(gym.make("FrozenLake-v1"), shown, space)

    learner = rk.SB3("PPO", steps=64, n_steps=64, normalize=True)
    policy = rk.train(build, None, learner, evaluation=rk.Evaluation(1)).policy
    space = policy.model.observation_space
    assert (space["cell"] if in_dict else space).dtype == np.float32
