"""`Exploration` against a count by hand, on every interface."""

import pickle
import subprocess
import sys
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

import reward_kernels as rk
from reward_kernels.envs import dilemma


class Script(gym.Env):
    """Shows what its action says. `outcomes` maps an action to a reward, an ending and an info."""

    observation_space = action_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, outcomes=None, usual=0.0):
        self.outcomes, self.usual = outcomes or {}, usual

    def reset(self, *, seed=None, options=None):
        return np.zeros(2), {}

    def step(self, action):
        reward, ended, info = self.outcomes.get(tuple(action), (self.usual, False, {}))
        return np.array(action, float), reward, ended, False, info


def bonuses(env, *episodes):
    found = []
    for actions in episodes:
        env.reset()
        found.append([100 * env.step(action)[4]["reward_terms"]["new"] for action in actions])
    return found


def shaped(env, **options):
    return rk.shape(env, rk.Reward({"new": rk.Exploration(**options)}))


def test_only_an_episodes_first_visit_counts_and_less_in_each_episode():
    walk = [(1, 0), (0, 0), (1, 0), (1, 1)]
    assert bonuses(shaped(Script(), decay=1), walk, walk) == [[1, 0, 0, 1], [0.5, 0, 0, 0.5]]
    assert bonuses(shaped(Script(), decay=0), walk, walk) == [[1, 0, 0, 1]] * 2


def test_a_window_counts_entries_and_the_rarest_new_one_decides():
    env = shaped(Script(), window=1, decay=1)
    assert bonuses(env, [(1, 0), (0, 1), (1, 1)], [(1, 2), (2, 1), (1, 1)]) == [
        [1, 1, 0],
        [1, 1, 0],
    ]
    assert bonuses(env, [(1, 1)]) == [[pytest.approx(1 / 3)]]


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e4 + 0.3])
def test_real_entries_are_cut_into_cells_whatever_their_unit(unit):
    sweep = [(unit * x, 0) for x in np.linspace(0.001, 1.499, 3000)]
    _, again = bonuses(shaped(Script(), bins=16, decay=0), sweep, sweep)
    assert 16 / 2 - 1 <= np.count_nonzero(again) <= 16


GOAL = (9, 9)


@pytest.mark.parametrize(
    ("outcome", "usual", "fades"),
    [
        ((1.0, False, {}), 0.0, True),
        ((-1.0, True, {}), -1.0, True),
        ((0.0, False, {"is_success": True}), -1.0, True),
        ((5.0, True, {"success": 0.0}), 0.0, False),
        ((0.0, True, {"is_success": None}), 0.0, False),
        ((0.0, True, {"is_success": np.nan}), 0.0, False),
        ((0.0, True, {"success": np.array([True])}), 0.0, True),
        ((5.0, True, {"success": np.array([False])}), 0.0, False),
        ((0.0, True, {}), 0.0, False),
        ((-1.0, True, {}), 0.0, False),
        ((-100.0, True, {}), -1.0, False),
    ],
)
def test_it_fades_with_success_and_not_with_failure(outcome, usual, fades):
    env = shaped(Script({GOAL: outcome}, usual), decay=0, half_life=10)
    first, *_, last = bonuses(env, *[[(1, 0), GOAL]] * 200)
    assert first[0] == 1
    assert last[0] < 1e-4 if fades else last[0] == 1


def test_a_batch_reads_flags_in_arrays_of_one_entry():
    outcomes = {GOAL: (0.0, False, {"success": np.array([True])})}
    envs = gym.vector.SyncVectorEnv([lambda: Script(outcomes)] * 2)
    envs = shaped(envs, weight=100, decay=0, half_life=0.02)
    envs.reset()
    assert envs.step(np.array([GOAL] * 2))[1] == pytest.approx([1, 0.5])


def test_a_flag_of_several_entries_is_named():
    env = shaped(Script({GOAL: (0.0, True, {"success": [True, False]})}))
    with pytest.raises(rk.TermError, match=r"'success' has 2 entries.*Give succeeded"):
        bonuses(env, [GOAL])


def test_rare_successes_fade_it_far_less_than_as_many_in_a_row():
    def left(failures):
        env = shaped(Script({GOAL: (1.0, True, {})}), decay=0, half_life=20)
        return bonuses(env, *([[GOAL]] + [[(1, 0)]] * failures) * 100, [(1, 0)])[-1][0]

    assert left(0) < 0.2 and left(19) > 0.8


def test_the_user_may_say_what_a_success_is():
    env = shaped(Script(usual=1.0), decay=0, half_life=1, succeeded=lambda t: t.next_obs[1] == 9)
    assert bonuses(env, *[[(1, 0)]] * 50)[-1] == [1]
    assert bonuses(env, *[[GOAL]] * 50)[-1][0] < 0.01


def lake():
    return gym.make("FrozenLake-v1", max_episode_steps=7)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("each_copy", [False, True])
def test_a_runs_copies_share_their_counts(mode, each_copy):
    reward = rk.Reward({"new": rk.Exploration(weight=100, half_life=None)})
    shared = reward.for_run()
    build = (lambda: rk.shape(lake(), shared)) if each_copy else lake
    envs = gym.vector.SyncVectorEnv([build] * 3, autoreset_mode=mode)
    envs = envs if each_copy else rk.shape(envs, reward)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    counts, seen, is_over = Counter(), [{0}, {0}, {0}], np.zeros(3, bool)
    for _ in range(200):
        obs, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
        for i, ended in enumerate(terminated | truncated):
            cell = info["final_obs"][i] if ended and mode is AutoresetMode.SAME_STEP else obs[i]
            is_new = cell not in seen[i] and not is_over[i]
            counts[cell] += is_new
            assert rewards[i] == pytest.approx(
                float(cell == 15) + (is_new and counts[cell] ** -0.5)
            )
            seen[i] = {0} if ended else seen[i] | {cell}
            is_over[i] = ended and mode is AutoresetMode.NEXT_STEP


def test_two_wrappers_of_one_reward_share_nothing():
    first = shaped(Script(), decay=1)
    others = rk.shape(Script(), first.shaping), rk.shape(Script(), first.shaping.for_run())
    assert [bonuses(env, [(1, 0)]) for env in (first, *others)] == [[[1]]] * 3


def test_counts_outlast_a_change_of_weight_and_a_pickle():
    env = shaped(Script(), decay=1)
    bonuses(env, [(1, 0)])
    rk.set_weights(env, {"new": 4})
    assert bonuses(pickle.loads(pickle.dumps(env)), [(1, 0)]) == [[2]]


def test_agents_share_counts_and_have_episodes_of_their_own():
    env = shaped(dilemma.parallel_env(agents=2), decay=1, half_life=None)
    env.reset(seed=0)
    infos = env.step({"agent_0": 1, "agent_1": 1})[4]
    assert [info["reward_terms"]["new"] for info in infos.values()] == [0.01, 0.005]


def dict_with_a_text():
    return gym.make("minigrid:MiniGrid-Fetch-5x5-N2-v0")


def sequence():
    space = gym.spaces.Sequence(gym.spaces.Discrete(16))
    return gym.wrappers.TransformObservation(
        gym.make("FrozenLake-v1"), lambda cell: (cell // 4, cell % 4), space
    )


@pytest.mark.parametrize(
    ("build", "window", "steps"), [(dict_with_a_text, 3, 150), (sequence, None, 60)]
)
def test_observations_count_alike_in_a_batch_and_alone(build, window, steps):
    reward = rk.Reward({"new": rk.Exploration(window=window, decay=0, half_life=None)})
    batch = rk.shape(gym.vector.SyncVectorEnv([build] * 2), reward)
    alone = gym.vector.SyncVectorEnv([lambda: rk.shape(build(), reward)] * 2)
    actions, played = np.random.default_rng(0).integers(4, size=(steps, 2)), []
    for envs in (batch, alone):
        envs.reset(seed=0)
        played.append([envs.step(row)[1] for row in actions])
    assert np.array_equal(*played) and np.count_nonzero(played[0]) > 20


def test_each_run_of_tabular_q_has_counts_of_its_own():
    reward = rk.Reward({"new": rk.Exploration(50)}).for_run()
    first, again = rk.evaluate("FrozenLake-v1", reward, rk.QLearning(episodes=20), [0, 0])
    assert first.lengths.tolist() == again.lengths.tolist()
    assert not reward.terms["new"].run_counts


def test_it_works_on_an_sb3_vec_env_and_under_a_schedule():
    from stable_baselines3.common.vec_env import DummyVecEnv

    term = rk.Exploration(weight=100, decay=1)
    for one, factor in ((term, 1), (rk.Scheduled(term, start=0.5, end=0.5, steps=1), 0.5)):
        envs = rk.shape(DummyVecEnv([Script] * 2), rk.Reward({"new": one}))
        envs.reset()
        assert envs.step(np.ones((2, 2)))[1].tolist() == [factor, factor / 2]


def test_its_memory_is_bounded():
    env, rng = shaped(Script(), bins=1e6), np.random.default_rng(0)
    bonuses(env, rng.random((10, 2)))
    size = len(pickle.dumps(env))
    bonuses(env, rng.random((5000, 2)))
    assert len(pickle.dumps(env)) < size + 100 < 5e6


def test_a_saved_reward_holds_no_counts(tmp_path):
    reward = rk.Reward({"new": rk.Exploration(0.5, window=2, half_life=None)})
    reward.for_run().save(tmp_path / "reward.json")
    loaded = rk.Reward.load(tmp_path / "reward.json")
    assert loaded == reward and loaded.terms["new"].run_counts is None


def test_shaping_with_it_does_not_load_numba():
    code = (
        "import sys, gymnasium as gym, reward_kernels as rk\n"
        "rk.shape(gym.make('CartPole-v1'), rk.Reward({'new': rk.Exploration()}))\n"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


class Corridor(gym.Env):
    """The reward lies 30 steps to the right. Four of five actions lead left.

    The way changes at step 15, so that a policy which drifts to one action does not get there.
    """

    observation_space, action_space = spaces.Box(0, 30, (1,)), spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        self.at = self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        right = 3 if self.at < 15 else 1
        self.at, self.steps = max(self.at + (1 if action == right else -1), 0), self.steps + 1
        return np.float32([self.at]), float(self.at == 30), self.at == 30, self.steps == 50, {}


def test_ppo_finds_a_reward_with_it_that_it_misses_without():
    learner = rk.PPO(steps=16_000, copies=4, n_steps=64, learning_rate=3e-3, normalize=True)
    reward = rk.Reward({"new": rk.Exploration(half_life=10)})
    # About one run in ten goes the other way, and which one depends on the processor's rounding.
    shaped, unshaped = (rk.evaluate(Corridor, one, learner, range(7)) for one in (reward, None))
    assert np.median([run.returns[-20:].mean() for run in shaped]) > 0.9
    assert np.median([run.returns[-20:].mean() for run in unshaped]) < 0.1
    assert np.median([run.terms["new"][-1] for run in shaped]) < 1e-3
    assert np.array_equal(rk.train(Corridor, reward, learner).terms["new"], shaped[0].terms["new"])


@pytest.mark.parametrize(
    "bad",
    [
        {"window": 0},
        {"window": 1.5},
        {"window": rk.Range(1, 4)},
        {"decay": 2},
        {"bins": 0},
        {"half_life": 0},
    ],
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(rk.InputError, match=next(iter(bad))):
        rk.Exploration(**bad)


def test_an_agent_that_leaves_with_no_observation_earns_nothing_for_it():
    env = dilemma.parallel_env(agents=2)
    step = env.step

    def leaving(actions):
        seen, rewards, terminations, *others = step(actions)
        env.agents = ["agent_0"]
        return {"agent_0": seen["agent_0"]}, rewards, terminations | {"agent_1": True}, *others

    env.step = leaving
    game = shaped(env)
    game.reset(seed=0)
    infos = game.step({"agent_0": 1, "agent_1": 1})[4]
    assert [info["reward_terms"]["new"] for info in infos.values()] == [0.01, 0]
