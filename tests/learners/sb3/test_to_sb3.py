import os
import sys
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

import reward_kernels as rk
from tests.wrappers.interfaces import ALL, foraging, spread, spread_in_turns
from tests.wrappers.playing import GAMMA, REWARD, assert_shaped_correctly, digest, play
from tests.wrappers.stubs import Echo, Forgetful, Relay, Visitors


def shaped(make):
    return lambda: rk.shape(make(), REWARD, gamma=GAMMA)


def steps(env, count):
    return [env.step(np.zeros(env.num_envs, int)) for _ in range(count)]


def test_each_slot_follows_its_agent_in_a_bare_env_across_resets():
    env, rng = rk.to_sb3(spread, 2), np.random.default_rng(0)
    assert isinstance(env, VecEnv) and env.slot_agents == 2 * spread().possible_agents
    bare = spread()
    bare.reset(seed=env.seed(5)[3])
    env.reset()
    for step in range(1, 12):
        actions = rng.integers(5, size=6)
        batch, rewards, dones, infos = env.step(actions)
        seen, received, *_ = bare.step(dict(zip(bare.agents, actions[3:], strict=True)))
        assert dones.tolist() == [step % 5 == 0] * 6
        if dones[0]:
            assert infos[4]["TimeLimit.truncated"] is True
            assert np.array_equal(infos[4]["terminal_observation"], seen["agent_1"])
            seen, _ = bare.reset()
        assert np.array_equal(batch[3:], list(seen.values()))
        assert rewards[3:] == pytest.approx(list(received.values()))


@pytest.mark.parametrize("make", [spread, spread_in_turns, foraging, ALL["blackjack"], Visitors])
def test_it_passes_on_the_wrappers_rewards(make):
    for row in play(rk.to_sb3(shaped(make)), 15):
        assert row.reward == pytest.approx(sum(row.info["reward_terms"].values()), abs=1e-5)
    if make is not ALL["blackjack"]:
        assert_shaped_correctly(play(rk.to_sb3(shaped(make)), 15), play(rk.to_sb3(make), 15))


def test_neighbouring_seeds_share_no_copy():
    env = rk.to_sb3(spread, 4)
    starts = []
    for seed in (0, 1, 2, 0):
        env.seed(seed)
        starts += [digest(obs) for obs in env.reset()[::3]]
    assert len(set(starts)) == 12 and starts[:4] == starts[12:]


def test_ppo_with_one_seed_gives_equal_weights():
    def weights(seed):
        env = rk.to_sb3(shaped(spread), 2)
        model = PPO("MlpPolicy", env, n_steps=8, batch_size=48, n_epochs=2, seed=seed).learn(96)
        return torch.nn.utils.parameters_to_vector(model.policy.parameters())

    assert torch.equal(weights(3), weights(3)) and not torch.equal(weights(3), weights(4))


def test_attributes_and_methods_reach_through_wrappers():
    env = rk.to_sb3(lambda: BaseParallelWrapper(shaped(Visitors)()), 2)
    env.set_attr("mood", "wild", indices=4)
    env.set_options({"level": 2})
    env.reset()
    assert env.get_attr("mood") == ["calm"] * 3 + ["wild"] * 3
    assert [bare.mood for bare in env.get_attr("unwrapped", [0, 5])] == ["calm", "wild"]
    assert env.get_attr("seeded", 0) == [(None, {"level": 2})]
    assert len(env.env_method("step", {"stays": 0, "returns": 0})) == 6
    assert env.get_attr("t") == [1] * 6
    assert env.has_attr("mood") and not env.has_attr("temper")
    assert env.env_is_wrapped(BaseParallelWrapper, 0) + env.env_is_wrapped(Relay, 0) == [
        True,
        False,
    ]


def test_processes_change_nothing_and_report_their_errors():
    env = rk.to_sb3(shaped(spread), 3, processes=2)
    try:
        assert len({os.getpid(), *env.apply(lambda bare: os.getpid())}) == 3
        with pytest.raises(AttributeError, match="temper"):
            env.get_attr("temper")
        env.set_attr("max_cycles", 4, indices=8)
        assert env.get_attr("max_cycles", [0, 8]) == [5, 4]
        env.set_attr("max_cycles", 5)
        rk.set_weights(env, {"height": 0})
        assert env.get_attr("shaping", 8)[0].terms["height"].weight == 0
        rk.set_weights(env, {"height": 2})
        assert_shaped_correctly(play(env, 12), play(rk.to_sb3(spread, 3), 12))
    finally:
        env.close()


def test_a_process_that_fails_or_dies_is_an_error():
    with pytest.raises(rk.InputError, match="Unknown env id"):
        rk.to_sb3("Nowhere-v0", 1, processes=2)
    env = rk.to_sb3(Visitors, 1, processes=2)
    with pytest.raises(RuntimeError, match="has died"):
        env.apply(lambda bare: os._exit(1))
    env.close()


def test_agents_that_leave_early_keep_their_own_returns():
    env = VecMonitor(rk.to_sb3(Visitors))
    env.reset()
    ends = [
        (slot, info["episode"]["r"], info["TimeLimit.truncated"], info["terminal_observation"][0])
        for *_, infos in steps(env, 12)
        for slot, info in enumerate(infos)
        if "episode" in info
    ]
    assert ends == 2 * [(1, 2, False, 3), (2, 3, True, 5), (1, 2, False, 6), (0, 6, True, 7)]


def test_an_env_that_goes_on_listing_ended_agents_is_still_reset():
    env = rk.to_sb3(Forgetful)
    env.reset()
    _, _, dones, infos = zip(*steps(env, 6), strict=True)
    assert np.transpose(dones).tolist() == [2 * [1, 0, 0], 2 * [0, 0, 1]]
    assert ["idle" in info[0] for info in infos] == 2 * [False, True, True]
    run = rk.train(Forgetful, None, rk.SB3("A2C", steps=6, n_steps=3))
    assert (run.returns.tolist(), run.lengths.tolist()) == ([2, 2], [3, 3])


@pytest.mark.parametrize("skip", [True, False])
def test_skip_idle_leaves_only_real_steps_to_train_on(skip):
    callback = [rk.SkipIdle()] if skip else []
    rollout = A2C("MlpPolicy", rk.to_sb3(Visitors), n_steps=12).learn(36, callback).rollout_buffer
    assert rollout.observations.all() == skip
    model = DQN("MlpPolicy", rk.to_sb3(Visitors), buffer_size=30, n_steps=2, gamma=1)
    batch = model.learn(48, callback).replay_buffer.sample(200)
    assert batch.observations.all() == skip
    assert torch.equal(batch.next_observations - batch.observations, batch.rewards) == skip


BOX, WIDE = spaces.Box(1, 2, (2,)), spaces.Box(-5, -3, (3,))
GRID = spaces.Box(0, 9, (2, 2), np.uint8)
MIXED = [
    ([BOX, WIDE], [spaces.Discrete(2), spaces.Discrete(5, start=3)]),
    ([spaces.Discrete(2, start=-1), spaces.Discrete(4)], [BOX, WIDE]),
    ([GRID, BOX], [spaces.Discrete(3), WIDE]),
    (
        [GRID, spaces.Box(0, 9, (1, 3), np.uint8)],
        [spaces.MultiDiscrete([2, 3]), spaces.Discrete(4)],
    ),
    ([spaces.Dict(a=BOX), spaces.Dict(a=WIDE, b=spaces.Discrete(2))], [spaces.MultiBinary(2)] * 2),
    (
        [spaces.Dict(a=BOX, b=spaces.Discrete(3))] * 2,
        [spaces.MultiBinary(2), spaces.MultiBinary(3)],
    ),
    ([spaces.Tuple([BOX, spaces.Discrete(2)])] * 2, [spaces.Discrete(2, start=1)] * 2),
    ([BOX] * 2, [spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]), spaces.Discrete(4)]),
    ([BOX] * 2, [spaces.Dict(aim=WIDE, how=spaces.Tuple([spaces.MultiDiscrete([2, 3])]))] * 2),
]


@pytest.mark.parametrize(("observations", "actions"), MIXED)
def test_any_mix_of_spaces_trains_and_each_agent_acts_in_its_own(observations, actions):
    env = rk.to_sb3(partial(Echo, observations, actions))
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    trained = env.policy(A2C(policy, env).learn(10))
    assert all(trained(observations[i].sample(), agent=i) in actions[i] for i in range(2))
    env.action_space.seed(0)
    for _ in range(20):
        batch = env.step(np.array([env.action_space.sample() for _ in range(2)]))[0]
        assert batch in batch_space(env.observation_space, 2)
        assert all(given in actions[agent] for agent, given in env.get_attr("given")[0].items())


def test_the_parts_of_a_nested_action_are_laid_end_to_end():
    nested = spaces.Dict(aim=WIDE, how=spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]))
    env = rk.to_sb3(partial(Echo, [BOX], [nested]))
    env.reset()
    env.step(np.array([[-4, 0, -9, 0.1, 0.5, 0.9, 0, -1]]))
    given = env.get_attr("given")[0][0]
    assert (given["aim"].tolist(), given["how"]) == ([-4, -3, -5], (1, 0))


def test_observations_are_padded_with_zeros():
    env = rk.to_sb3(partial(Echo, *MIXED[0]))
    batch, shown = env.reset(), env.get_attr("shown")[0]
    assert batch.tolist() == [[*shown[0], 0], [*shown[1]]]


def test_in_a_turn_based_game_a_step_runs_to_the_agents_next_turn():
    env = rk.to_sb3(partial(Relay, "aabab"), others=lambda obs: 1)
    assert env.slot_agents == ["a", "b"] and env.reset().tolist() == [0, 2]
    seen, rewards, dones, _ = map(np.array, zip(*steps(env, 3), strict=True))
    assert seen.T.tolist() == [[1, 3, 0], [4, 2, 4]]
    assert np.allclose(rewards.T, [[0, 0.1, 0.1], [0.1, 0, 0.1]])
    assert dones.T.tolist() == [[False, False, True], [False, True, False]]


def test_it_renders_each_copy_once():
    env = rk.to_sb3(partial(spread, render_mode="rgb_array"), 2)
    env.reset()
    height, width, _ = env.get_images()[0].shape
    assert env.render().shape == (2 * height, width, 3)
    env.close()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rk.to_sb3(Visitors()), "function that builds the env"),
        (lambda: rk.to_sb3(Visitors, 0), "copies must be at least 1"),
        (lambda: rk.to_sb3(dict), "Expected a Gymnasium env"),
        (lambda: rk.to_sb3(partial(lambda env: env, Visitors()), 2), "same env twice"),
        (lambda: rk.to_sb3(Relay), "take turns.*others="),
        (lambda: rk.to_sb3(partial(Relay, "aa"), others=lambda obs: 0).reset(), "'b' had no turn"),
        (lambda: rk.to_sb3(ALL["generated agents"]), "possible_agents"),
        (lambda: rk.to_sb3(partial(Echo, [BOX], [spaces.Text(3)])), "cannot act in Text"),
        (lambda: rk.to_sb3(partial(Echo, [spaces.Sequence(BOX)], [BOX])), "fixed size"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(rk.InputError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: rk.to_sb3(Visitors),
        lambda: rk.train(Visitors, None, rk.SB3("PPO", steps=1)),
        lambda: rk.ShapingCallback,
        lambda: rk.wrappers.ShapedVecEnv,
    ],
)
def test_a_missing_extra_gives_the_install_command(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(ImportError, match=r"pip install .*\[sb3\]"):
        call()
