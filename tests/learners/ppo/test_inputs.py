"""PPO's one-hot and stacked inputs against wrappers that do the same, and lengthening a run."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation, TransformObservation

import reward_kernels as rk
from reward_kernels.envs import dilemma
from reward_kernels.interaction.task import Task

LEARNER = rk.PPO(steps=256, copies=2, n_steps=32, n_epochs=2)


def pole():
    return gym.make("CartPole-v1", max_episode_steps=14)


def stacked_pole():
    return FrameStackObservation(pole(), 3, padding_type="zero")


def codes():
    env = gym.make("FrozenLake-v1", max_episode_steps=9)
    return TransformObservation(
        env, lambda s: np.uint8(divmod(s, 4)), gym.spaces.Box(0, 255, (2,), np.uint8)
    )


def classes():
    return TransformObservation(codes(), np.int64, gym.spaces.MultiDiscrete([4, 4]))


def vector(build):
    return lambda: gym.vector.SyncVectorEnv([build] * 2)


@pytest.mark.parametrize("kind", [lambda build: build, vector])
@pytest.mark.parametrize(
    ("plain", "wrapped", "inputs"),
    [(pole, stacked_pole, {"frames": 3}), (codes, classes, {"one_hot": 4})],
)
def test_it_trains_and_plays_as_on_the_wrapped_env(plain, wrapped, inputs, kind, tmp_path):
    options = {"evaluation": rk.Evaluation(4)}
    ours = rk.train(kind(plain), None, LEARNER.replace(**inputs), **options)
    theirs = rk.train(kind(wrapped), None, LEARNER, **options)
    assert np.array_equal(ours.policy.model.weights, theirs.policy.model.weights)
    assert np.array_equal(ours.evaluation.lengths, theirs.evaluation.lengths)
    ours.policy.save(tmp_path / "policy")
    loaded, stock = rk.load_policy(tmp_path / "policy"), theirs.policy
    for env, policy in ((plain(), loaded), (wrapped(), stock)):
        seen = [env.reset(seed=1)[0], env.step(0)[0]]
        policy.rows = [policy.encode(obs) for obs in seen]
    assert np.array_equal(loaded.rows, stock.rows)


def test_an_exported_policy_reads_encoded_frames():
    policy = rk.train(pole, None, LEARNER.replace(frames=2, normalize=True)).policy
    stock, seen = policy.to_sb3(), np.random.default_rng(0).normal(size=(20, 4))
    ours = [policy(obs, deterministic=True) for obs in seen]
    policy.reset()
    assert [int(stock.predict(policy.encode(obs), deterministic=True)[0]) for obs in seen] == ours
    with pytest.raises(rk.InputError, match="frames=1"):
        LEARNER.replace(frames=2).to_sb3()


def test_each_agent_has_frames_of_its_own():
    policy = rk.train(
        lambda: dilemma.parallel_env(agents=2), None, LEARNER.replace(frames=2)
    ).policy
    obs = dilemma.parallel_env(agents=2).reset(seed=0)[0]["agent_0"]
    first, second = (policy.encode(obs, "agent_0") for _ in range(2))
    assert (
        np.array_equal(policy.encode(obs, "agent_1"), first) and second.sum() == 2 * first.sum() > 0
    )


def test_a_lengthened_run_is_the_longer_run_unless_a_schedule_follows_the_length():
    reward, longer = rk.Reward({"new": rk.Exploration()}), LEARNER.replace(steps=500)
    training = LEARNER.start(Task(pole), reward, 0)
    training.advance()
    assert training.lengthen(longer)
    run, whole = training.advance(), rk.train(pole, reward, longer)
    assert np.array_equal(run.policy.model.weights, whole.policy.model.weights)
    assert (run.steps, run.step_budget, run.progress) == (512, 500, 1)
    fading = rk.Reward({"new": rk.Scheduled(rk.Exploration(), fraction=0.5)})
    assert not LEARNER.start(Task(pole), fading, 0).lengthen(longer)
    annealed = LEARNER.replace(learning_rate=lambda left: left / 1000)
    assert not annealed.start(Task(pole), reward, 0).lengthen(longer)


def test_one_hot_is_a_count_of_at_least_two_classes():
    assert LEARNER.replace(one_hot=rk.Range(2, 8)).one_hot == rk.Range(2, 8, integer=True)
    with pytest.raises(rk.InputError, match="number of classes"):
        LEARNER.replace(one_hot=1)


@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode))
def test_a_vector_envs_copies_play_the_episodes_that_one_env_plays_on_their_seeds(mode):
    def build():
        return gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * 2, autoreset_mode=mode)

    evaluation = rk.Evaluation(5, deterministic=True)
    run = rk.train(build, None, LEARNER.replace(frames=2), evaluation=evaluation)
    env, returns = gym.make("CartPole-v1"), []
    for seed in run.evaluation.seeds.tolist():
        obs, done, _ = env.reset(seed=seed)[0], False, run.policy.reset()
        returns.append(0)
        while not done:
            obs, reward, *ends, _ = env.step(run.policy(obs, deterministic=True))
            returns[-1], done = returns[-1] + reward, any(ends)
    assert run.evaluation.returns.tolist() == run.evaluation.lengths.tolist() == returns
    assert len(set(returns)) > 1


def test_an_envpool_trains_by_its_seed_and_plays_each_episode_on_its_own():
    envpool = pytest.importorskip("envpool")
    learner, evaluation = LEARNER.replace(copies=1), rk.Evaluation(20, deterministic=True)
    run, again = rk.evaluate("envpool:CartPole-v1", None, learner, [3, 3], evaluation=evaluation)
    assert run.steps == 16 * learner.n_steps
    assert np.array_equal(run.policy.model.weights, again.policy.model.weights)
    for seed, length in zip(run.evaluation.seeds.tolist(), run.evaluation.lengths, strict=True):
        env = envpool.make_gymnasium("CartPole-v1", seed=seed)
        obs, steps, done = env.reset()[0], 0, False
        while not done:
            obs, _, *ends, _ = env.step(np.array([run.policy(obs[0], deterministic=True)]))
            steps, done = steps + 1, np.any(ends)
        assert steps == length
