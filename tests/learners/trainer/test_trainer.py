"""`Trainer` records what a training function does, without the function's help."""

import multiprocessing
import random

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest

import reward_kernels as rk
from reward_kernels.core.serialization import decode, encode
from reward_kernels.interaction.task import Task
from reward_kernels.testing import check_learner

ALIVE = rk.Reward({"alive": rk.Feature(rk.Constant(), 0.5)})
FIELDS = "returns", "lengths", "terminated", "ends", "incentive"


def play(env, steps, seed=None):
    """Random play. Returns the length of each finished episode."""
    lengths, length = [], 0
    env.reset(seed=seed)
    for _ in range(steps):
        length += 1
        if any(env.step(env.action_space.sample())[2:4]):
            lengths.append(length)
            length = 0
            env.reset()
    return lengths


def q_learning(make_env, seed, gamma, steps=600, alpha=0.5):
    env = make_env()
    q = np.zeros((env.observation_space.n, env.action_space.n))
    obs, _ = env.reset()
    for _ in range(steps):
        action = env.action_space.sample() if random.random() < 0.3 else q[obs].argmax()
        new, reward, terminated, truncated, _ = env.step(action)
        q[obs, action] += alpha * (
            reward + gamma * q[new].max() * (not terminated) - q[obs, action]
        )
        obs = env.reset()[0] if terminated or truncated else new
    return lambda obs: q[obs].argmax()


def without_policy(make_env, seed, gamma, steps=300):
    q_learning(make_env, seed, gamma, steps)


def in_vector_env(make_env, seed, gamma, context=None, steps=100):
    if context:
        envs = gym.vector.AsyncVectorEnv([make_env] * 2, context=context)
    else:
        envs = gym.vector.SyncVectorEnv([make_env] * 2)
    envs.reset(seed=seed)
    for actions in np.random.default_rng(seed).integers(2, size=(steps, 2)):
        envs.step(actions)


def train(fn, env="CartPole-v1", reward=ALIVE, evaluation=None, **settings):
    return rk.train(env, reward, rk.Trainer(fn, **settings), evaluation=evaluation)


def assert_same(one, other):
    assert one.steps == other.steps and len(one.returns)
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


@pytest.mark.parametrize("fn", [q_learning, without_policy])
def test_it_meets_the_contract(fn):
    check_learner(rk.Trainer(fn))


def test_scores_are_the_envs_own_under_the_scripts_wrappers():
    lengths = []

    def fn(make_env, seed, gamma):
        env = gym.wrappers.NormalizeReward(gym.wrappers.RecordEpisodeStatistics(make_env()))
        lengths.extend(play(env, 200, seed))

    run = train(fn)
    assert run.returns.tolist() == run.lengths.tolist() == lengths
    assert run.terms["alive"].tolist() == [length / 2 for length in lengths]
    assert run.ends.tolist() == np.cumsum(lengths).tolist()
    assert (run.steps, run.budget_unit, run.policy) == (200, "steps", None)


def test_a_frame_skip_outside_counts_each_frame_once():
    def fn(make_env, seed, gamma):
        play(gym.wrappers.MaxAndSkipObservation(make_env(), 3), 50)

    run = train(fn)
    assert len(run.returns) and run.returns.tolist() == run.lengths.tolist()


def test_episodes_that_the_script_cuts_count_as_truncated():
    run = train(lambda make_env, seed, gamma: play(gym.wrappers.TimeLimit(make_env(), 4), 12))
    assert run.lengths.tolist() == [4, 4, 4] and not run.terminated.any()


@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_other_processes_give_the_same_episodes_and_are_ended(context):
    before = set(multiprocessing.active_children())
    gym.register("OnlyHere-v0", "gymnasium.envs.classic_control:CartPoleEnv")
    try:
        run = train(in_vector_env, "OnlyHere-v0", context=context)
    finally:
        del gym.registry["OnlyHere-v0"]
    assert_same(run, train(in_vector_env))
    assert set(multiprocessing.active_children()) == before


@pytest.mark.parametrize("context", [None, "fork"])
def test_an_endless_function_is_stopped(context, recwarn):
    learner = rk.Trainer(in_vector_env, context=context, steps=10**6)
    training = learner.start(Task("CartPole-v1"), ALIVE, 0)
    short, longer = training.advance(max_steps=80), training.advance(max_steps=160)
    training.close()
    assert (short.steps, longer.steps) == (80, 160) and longer.progress < 1
    assert 0 < len(short.returns) < len(longer.returns)
    assert short.ends.tolist() == [end for end in longer.ends if end <= 80]
    assert not recwarn.list


def test_probing_and_a_final_evaluation_are_left_out():
    lengths = []

    def fn(make_env, seed, gamma):
        make_env().close()
        play(make_env(), 30)
        lengths.extend(play(make_env(), 400))
        play(make_env(), 100)

    run = train(fn)
    assert (run.lengths.tolist(), run.steps) == (lengths, 400)


def test_evaluations_during_training_are_left_out_however_long():
    def fn(make_env, seed, gamma):
        held_out, env = make_env(), gym.wrappers.TimeLimit(make_env(), 5)
        env.reset()
        for step in range(20):
            if step % 7 == 0:
                play(held_out, 100)
            if env.step(step % 2)[3]:
                env.reset()

    run = train(fn)
    assert (run.lengths.tolist(), run.steps) == ([5] * 4, 20)


def test_a_new_env_for_each_round_is_all_training():
    lengths = []

    def fn(make_env, seed, gamma):
        for steps in (60, 200, 100, 90):
            lengths.extend(play(make_env(), steps))

    run = train(fn)
    assert (run.lengths.tolist(), run.steps) == (lengths, 450)


def test_the_script_can_say_which_envs_train():
    def fn(make_env, seed, gamma):
        play(make_env(training=True), 50)
        play(make_env(), 900)
        unshaped = make_env(training=False)
        unshaped.reset()
        assert unshaped.step(0)[1] == 1

    assert train(fn).steps == 50


def test_global_seeding_does_not_leak():
    random.seed(5)
    expected = random.getstate()
    train(lambda make_env, seed, gamma: (random.seed(seed), play(make_env(), 30)))
    assert random.getstate() == expected


def test_a_parallel_env_is_scored_by_its_agents_mean():
    totals = []

    def fn(make_env, seed, gamma):
        env = make_env()
        for _ in range(2):
            env.reset()
            totals.append(0)
            while env.agents:
                rewards = env.step({a: env.action_space(a).sample() for a in env.agents})[1]
                totals[-1] += np.mean(list(rewards.values())) - 0.5

    run = train(fn, rk.Env("mpe2:simple_spread_v4", {"max_cycles": 5}))
    assert run.returns == pytest.approx(totals) and run.ends.tolist() == [5, 10]


@pytest.mark.parametrize("steps_out", [True, False])
def test_a_turn_based_game_is_recorded(steps_out):
    def fn(make_env, seed, gamma):
        env = make_env()
        for _ in range(2):
            env.reset()
            for move in [0, 3, 1, 4, 2] + [None, None] * steps_out:
                env.step(move)

    def game():
        return pettingzoo.make("aec", "classic/tictactoe_v3")

    run = rk.train(game, ALIVE, rk.Trainer(fn), agents=["player_2"])
    assert (run.returns.tolist(), run.lengths.tolist(), run.steps) == ([-1, -1], [3, 3], 10)
    assert run.terminated.all()


class Recurrent:
    def predict(self, obs, state=None, deterministic=False):
        return np.array([0 if state else 1]), "seen"


def returning(policy):
    return lambda make_env, seed, gamma: (play(make_env(), 100), policy)[1]


def test_a_model_keeps_its_state_until_reset():
    policy = train(returning(Recurrent())).policy
    actions = [policy(None), policy(None), policy.reset(), policy(None)]
    assert actions == [1, 0, None, 1]


def test_a_plain_function_is_evaluated():
    balance = returning(lambda obs: obs[2] + obs[3] > 0)
    assert train(balance, evaluation=rk.Evaluation(2)).evaluation.returns.min() > 150


@pytest.mark.parametrize("vector", [False, True])
def test_the_policy_acts_through_the_scripts_wrappers(vector):
    seen, kept = [], []

    def fn(make_env, seed, gamma):
        wrappers = gym.wrappers.vector if vector else gym.wrappers
        env = gym.vector.SyncVectorEnv([make_env] * 2) if vector else make_env()
        env = wrappers.NormalizeObservation(wrappers.RescaleAction(env, np.float32(0), 1))
        env.reset()
        for _ in range(20):
            env.step(env.action_space.sample())
        kept.extend([env.obs_rms.mean.copy(), env.obs_rms.var.copy()])
        return lambda obs: seen.append(obs) or [0.75]

    policy, obs = train(fn, "Pendulum-v1").policy, np.ones(3, np.float32)
    assert [policy(obs).tolist() for _ in range(2)] == [[1.0]] * 2
    np.testing.assert_allclose(seen, [(obs - kept[0]) / np.sqrt(kept[1] + 1e-8)] * 2, rtol=1e-4)


def test_a_function_is_saved_with_its_wrappers(tmp_path):
    def fn(make_env, seed, gamma):
        play(gym.wrappers.NormalizeObservation(gym.wrappers.FlattenObservation(make_env())), 20)
        return lambda obs: obs[:1]

    policy, obs = train(fn, "Pendulum-v1").policy, np.ones(3, np.float32)
    policy.save(tmp_path)
    assert rk.load_policy(tmp_path)(obs) == policy(obs) != 1


def test_an_sb3_script_with_subprocesses_gives_its_normalized_model(tmp_path):
    from stable_baselines3 import A2C
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

    def fn(make_env, seed, gamma):
        forked = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
        envs = VecNormalize(make_vec_env(make_env, 2, seed, **forked))
        held_out = EvalCallback(VecNormalize(make_vec_env(make_env)), eval_freq=6, verbose=0)
        return A2C("MlpPolicy", envs, gamma=gamma, seed=seed).learn(40, held_out)

    run = train(fn, rk.Env("Pendulum-v1", {"max_episode_steps": 10}))
    assert (run.steps, run.ends.tolist()) == (40, [20, 20, 40, 40])
    model, obs = run.policy.model, np.ones(3, np.float32)
    expected, _ = model.predict(model.env.normalize_obs(obs), deterministic=True)
    run.policy.save(tmp_path)
    assert run.policy(obs) == rk.load_policy(tmp_path)(obs) == expected


def test_a_factory_of_vector_envs_is_refused():
    with pytest.raises(rk.InputError, match="factory of single envs"):
        train(in_vector_env, lambda: gym.make_vec("CartPole-v1", 2))


def test_a_wrapper_that_cannot_be_applied_is_named():
    def fn(make_env, seed, gamma, policy):
        play(gym.wrappers.FrameStackObservation(make_env(), 2), 50)
        return policy

    with pytest.raises(rk.InputError, match="trained under FrameStackObservation"):
        train(fn, policy=lambda obs: 0, evaluation=rk.Evaluation(1))
    assert train(fn, policy=lambda obs, info, agent: 1).policy(None) == 1


def test_action_values_are_not_taken_for_an_action():
    with pytest.raises(rk.InputError, match="not an action in Discrete"):
        train(returning(lambda obs: np.zeros(2)), evaluation=rk.Evaluation(1))


@pytest.mark.parametrize(
    ("fn", "settings", "message"),
    [
        (lambda make_env, seed, gamma: None, {}, "never called make_env"),
        (lambda make_env, seed, gamma: play(gym.make("CartPole-v1"), 9), {}, "in place of gym"),
        (lambda make_env, seed, gamma: make_env(), {}, "never stepped"),
        (lambda env: None, {}, "does not fit"),
        (lambda make_env, seed: None, {}, "argument 'gamma'"),
        (lambda seed, make_env, gamma: None, {}, "make_env must come first"),
        (lambda make_env, seed, gamma, rate: None, {}, "missing a required argument: 'rate'"),
        (q_learning, {"alpah": 1}, "alpha"),
        (3, {}, "needs a function"),
    ],
)
def test_bad_functions_get_a_clear_message(fn, settings, message):
    with pytest.raises(rk.InputError, match=message):
        train(fn, **settings)


def test_it_has_a_form_in_files(tmp_path, monkeypatch):
    (tmp_path / "own_loop.py").write_text("def fit(make_env, seed, gamma, rate): pass")
    monkeypatch.syspath_prepend(tmp_path)
    learner = decode({"type": "Trainer", "fn": "own_loop:fit", "rate": {"low": 0.1, "high": 1.0}})
    assert learner == rk.Trainer("own_loop:fit", rate=rk.Range(0.1, 1.0))
    assert decode(encode(learner)) == learner


def tune(learner, **options):
    space = rk.Reward({"step": rk.Feature(rk.Constant(), rk.Range(-0.1, 0.0))})
    seeds = {"search": 1, "race": 2, "report": 2}
    options = {"trials": 4, "finalists": 1, "workers": 0, "seeds": seeds, "quiet": True} | options
    return rk.tune("CartPole-v1", space, learner, **options)


def test_objectives_follow_from_whether_there_is_a_policy():
    assert list(tune(rk.Trainer(in_vector_env)).best.scores) == ["final_return", "mean_return"]
    with_policy = rk.Trainer(returning(lambda obs: np.random.randint(2)))
    assert list(tune(with_policy).best.scores) == ["eval_return", "mean_return"]


def test_hyperband_never_pauses_it():
    with pytest.raises(rk.InputError, match=r"Hyperband\(rungs=1, growth=1\)"):
        tune(rk.Trainer(in_vector_env), schedule=rk.Hyperband(), trials=20)
    result = tune(rk.Trainer(in_vector_env), schedule=rk.Hyperband(rungs=1, growth=1))
    assert len(result.study.trials) == 4
