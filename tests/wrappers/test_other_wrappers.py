"""Other libraries' wrappers that change rewards, steps or episode ends, on both sides of ours."""

import pickle
from functools import partial
from types import SimpleNamespace

import cloudpickle
import gymnasium as gym
import numpy as np
import pettingzoo.utils.wrappers as zoo
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from pettingzoo.utils import parallel_to_aec
from stable_baselines3 import DQN
from stable_baselines3.common import atari_wrappers as atari
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from supersuit import black_death_v3, clip_reward_v0, frame_skip_v0, reward_lambda_v0

import reward_kernels as rk
from tests.wrappers.playing import play
from tests.wrappers.stubs import Agents, ParallelEnv, Walk

GAMMA = 0.5
FEE = rk.Feature(rk.Constant(), -0.25)
COST = rk.Reward({"fee": FEE})
REWARD = rk.Reward({"fee": FEE, "phi": rk.Potential(lambda s: 1 + s.obs[0])})
shape = partial(rk.shape, reward=REWARD, gamma=GAMMA)


class Game(Walk):
    """Six steps with a reward of 5 each. It has Atari's lives, and loses one at the fourth."""

    def __init__(self):
        super().__init__(6)
        self.ale = SimpleNamespace(lives=lambda: 2 - (self.obs[0] >= 4))

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs.copy(), 5.0, *rest


class Team(Agents, ParallelEnv):
    """`Game` for two agents."""

    def __init__(self, terminated=True):
        self.metadata, self.ends_itself = {"name": "team"}, terminated
        self.possible_agents, self.np_random = ["a", "b"], np.random.default_rng(0)
        self.observation_spaces = dict.fromkeys("ab", Walk.observation_space)
        self.action_spaces = dict.fromkeys("ab", Walk.action_space)

    def both(self, *values):
        return [dict.fromkeys(self.agents, value) for value in values]

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["a", "b"]
        return self.both(np.float32([0]), {})

    def step(self, actions):
        self.t += 1
        over = self.t == 6
        flags = over and self.ends_itself, over and not self.ends_itself
        results = self.both(np.float32([self.t]), 5.0, *flags, {})
        self.agents = [] if over else self.agents
        return results


def turns():
    return parallel_to_aec(Team())


def gym_vector():
    return SyncVectorEnv([Game] * 2)


class OwnSkip(gym.Wrapper):
    def step(self, action):
        first = self.env.step(action)[1]
        obs, second, *rest = self.env.step(action)
        return obs, first + second, *rest


def episode(env):
    """The rewards and the infos of one agent's first episode."""
    rows = play(env, 12)
    if not isinstance(env, gym.Env):
        rows = rows[::2]
    last = next(i for i, row in enumerate(rows) if row.terminated or row.truncated)
    return [row.reward for row in rows[: last + 1]], [row.info for row in rows[: last + 1]]


def column(infos, key):
    return [info[key] if key in info else info["reward_terms"][key] for info in infos]


def potential(*places):
    """The rewards of "phi" along these places, of which the last is terminal."""
    phi = np.array([1.0 + place for place in places[:-1]] + [0.0])
    return GAMMA * phi[1:] - phi[:-1]


EVERY_STEP = potential(*range(7))


def table(**rows):
    return pytest.mark.parametrize(("make", "wrap"), rows.values(), ids=rows)


NORMALIZERS = {
    "NormalizeReward": (Game, wrappers.NormalizeReward),
    "vector_NormalizeReward": (gym_vector, wrappers.vector.NormalizeReward),
}
CLIPS = {
    "ClipReward": (Game, partial(wrappers.ClipReward, max_reward=1)),
    "vector_ClipReward": (gym_vector, partial(wrappers.vector.ClipReward, max_reward=1)),
    "ClipRewardEnv": (Game, atari.ClipRewardEnv),
    "clip_reward": (Game, clip_reward_v0),
    "clip_reward_parallel": (Team, clip_reward_v0),
    "clip_reward_aec": (turns, clip_reward_v0),
    "ClipRewardParallelV1": (Team, zoo.ClipRewardParallelV1),
    "ClipRewardV1": (turns, zoo.ClipRewardV1),
}
TRANSFORMS = {
    "TransformReward": (Game, partial(wrappers.TransformReward, func=lambda r: 2 * r)),
    "vector": (gym_vector, partial(wrappers.vector.TransformReward, func=lambda r: 2 * r)),
    "reward_lambda": (Game, lambda env: reward_lambda_v0(env, lambda r: 2 * r)),
    "reward_lambda_parallel": (Team, lambda env: reward_lambda_v0(env, lambda r: 2 * r)),
}
SKIPS = {
    "MaxAndSkipObservation": (Game, partial(wrappers.MaxAndSkipObservation, skip=2)),
    "RepeatAction": (Game, partial(wrappers.RepeatAction, num_repeats=2)),
    "MaxAndSkipEnv": (Game, partial(atari.MaxAndSkipEnv, skip=2)),
    "frame_skip": (Game, partial(frame_skip_v0, num_frames=2)),
    "frame_skip_parallel": (Team, partial(frame_skip_v0, num_frames=2)),
    "frame_skip_aec": (turns, partial(frame_skip_v0, num_frames=2)),
    "FrameSkipParallelV1": (Team, partial(zoo.FrameSkipParallelV1, num_frames=2)),
    "FrameSkipV1": (turns, partial(zoo.FrameSkipV1, num_frames=2)),
    "a_users_own": (Game, OwnSkip),
}


@table(**NORMALIZERS, **CLIPS)
def test_under_shape_a_conditioner_changes_the_learners_reward_but_not_the_score(make, wrap):
    conditioned, _ = episode(wrap(make()))
    assert conditioned != [5] * 6
    rewards, infos = episode(shape(wrap(make()), reward=REWARD.replace(env_weight=3)))
    assert column(infos, "env_reward") == [5] * 6
    assert rewards == pytest.approx(3 * np.array(conditioned) - 0.25 + EVERY_STEP)
    assert rewards == pytest.approx([sum(info["reward_terms"].values()) for info in infos])


@table(**NORMALIZERS, **TRANSFORMS)
def test_around_shape_a_change_of_scale_leaves_the_info_alone(make, wrap):
    _, infos = episode(wrap(shape(make())))
    assert column(infos, "env_reward") == [5] * 6
    assert column(infos, "phi") == pytest.approx(EVERY_STEP)


@table(**CLIPS)
def test_around_shape_a_clip_is_refused_only_with_a_potential(make, wrap):
    with pytest.raises(rk.InputError, match=r"clips the shaped reward.*'phi'"):
        episode(wrap(shape(make())))
    rewards, infos = episode(wrap(rk.shape(make(), COST)))
    assert (rewards, column(infos, "env_reward")) == ([1] * 6, [5] * 6)


@table(**TRANSFORMS)
def test_under_shape_a_users_function_defines_the_task(make, wrap):
    assert column(episode(shape(wrap(make())))[1], "env_reward") == [10] * 6


@pytest.mark.parametrize("wrap", [wrappers.TransformReward, reward_lambda_v0])
@pytest.mark.parametrize("function", [np.tanh, np.log, lambda r: min(r, 10)])
def test_around_a_potential_a_nonlinear_function_is_refused(wrap, function):
    with pytest.raises(rk.InputError, match=r"nonlinear function.*'phi'"):
        wrap(shape(Game()), function).reset()
    assert episode(wrap(rk.shape(Game(), COST), function))[0] == [function(4.75)] * 6


def test_episodes_are_joined_inside_a_potential_but_not_around_it():
    rows = play(shape(zoo.MultiEpisodeParallelEnv(Team(), 2)), 6)
    assert rows[-1].info["reward_terms"]["phi"] == GAMMA * 1 - 6
    with pytest.raises(rk.InputError, match="changes where episodes end"):
        zoo.MultiEpisodeParallelEnv(shape(Team()), 2).reset()


def test_a_users_function_over_a_conditioner():
    def own(conditioner):
        env = wrappers.TransformReward(conditioner(Game()), lambda r: min(r, 10) + 1)
        return column(episode(shape(env))[1], "env_reward")

    assert own(wrappers.NormalizeReward) == [5] * 6
    assert own(atari.ClipRewardEnv) == [2] * 6


@table(**SKIPS)
@pytest.mark.parametrize("side", ["inside", "outside", "between", "outside two"])
def test_a_frame_skip_keeps_every_frames_reward_and_discounts_once(make, wrap, side):
    phi = partial(shape, reward=rk.Reward({"phi": REWARD.terms["phi"]}))
    env, fee = {
        "inside": lambda: (shape(wrap(make())), -0.25),
        "outside": lambda: (wrap(shape(make())), -0.5),
        "between": lambda: (rk.shape(wrap(phi(make())), COST), -0.25),
        "outside two": lambda: (wrap(rk.shape(phi(make()), COST)), -0.5),
    }[side]()
    rewards, infos = episode(env)
    assert column(infos, "env_reward") == [10] * 3
    assert column(infos, "phi") == pytest.approx(potential(0, 2, 4, 6))
    assert rewards == pytest.approx(10 + fee + potential(0, 2, 4, 6))
    assert rewards == pytest.approx([sum(info["reward_terms"].values()) for info in infos])


def test_a_frame_skip_is_followed_when_added_later_and_after_pickling():
    inner = shape(Game())
    inner.reset(), inner.step(0)
    env = Monitor(OwnSkip(inner))
    env.reset()
    assert env.step(0)[4]["env_reward"] == 10
    assert pickle.loads(cloudpickle.dumps(env)).step(0)[4]["env_reward"] == 10
    assert inner.step(0)[4]["env_reward"] == 5


@pytest.mark.parametrize("inside", [True, False])
def test_terms_see_a_time_limit(inside):
    reward = rk.Reward({"cut": rk.Feature(lambda t: t.truncated)}, env_weight=0)
    limit = partial(wrappers.TimeLimit, max_episode_steps=3)
    env = rk.shape(limit(Game()), reward) if inside else limit(rk.shape(Game(), reward))
    assert [row.reward for row in play(env, 6)] == [0, 0, 1] * 2


@pytest.mark.parametrize("inside", [True, False])
def test_the_step_that_only_resets_is_no_transition(inside):
    env = shape(wrappers.Autoreset(Game())) if inside else wrappers.Autoreset(shape(Game()))
    env.reset()
    once = [*(4.75 + EVERY_STEP), 0]
    assert [env.step(0)[1] for _ in range(14)] == pytest.approx(once * 2)


def test_a_lost_life_ends_a_potential_or_is_refused():
    _, infos = episode(shape(atari.EpisodicLifeEnv(Game())))
    assert column(infos, "phi") == pytest.approx(potential(0, 1, 2, 3, 4))
    with pytest.raises(rk.InputError, match="EpisodicLifeEnv changes where episodes end"):
        episode(atari.EpisodicLifeEnv(shape(Game())))


@pytest.mark.parametrize("inside", [True, False])
def test_under_black_death_a_potential_sums_to_minus_its_first_phi(inside):
    reward = rk.Reward({"phi": REWARD.terms["phi"]}, env_weight=0)
    team, dying = Team(terminated=False), black_death_v3
    env = shape(dying(team), reward=reward) if inside else dying(shape(team, reward=reward))
    env.reset()
    rewards = []
    while env.agents:
        rewards.append(env.step({"a": 0, "b": 0})[1]["a"])
    assert np.polyval(rewards[::-1], GAMMA) == pytest.approx(-1)


def clipped():
    return atari.ClipRewardEnv(Game())


@pytest.mark.parametrize(
    "make",
    [
        partial(DummyVecEnv, [clipped] * 2),
        partial(SyncVectorEnv, [clipped] * 2),
        partial(SyncVectorEnv, [clipped] * 2, autoreset_mode="SameStep"),
        partial(rk.to_sb3, clipped, 2),
    ],
)
def test_the_own_reward_is_read_inside_the_copies_of_a_vector_env(make):
    rewards, infos = episode(rk.shape(make(), COST))
    assert (rewards, column(infos, "env_reward")) == ([0.75] * 6, [5] * 6)


@pytest.mark.parametrize("kind", [partial(SubprocVecEnv, start_method="fork"), AsyncVectorEnv])
def test_a_conditioner_in_another_process_is_refused(kind):
    env = kind([clipped])
    with pytest.raises(rk.InputError, match=r"under ClipRewardEnv.*Shape each copy"):
        rk.shape(env, COST)
    env.close()


def test_vec_normalize_gives_the_same_on_either_side_and_stays_unshaped_itself():
    bare = VecNormalize(DummyVecEnv([Game] * 2))
    phi = rk.Reward({"phi": REWARD.terms["phi"]})
    inside = rk.shape(shape(bare, reward=phi), COST)
    rewards, infos = episode(VecNormalize(shape(DummyVecEnv([Game] * 2))))
    assert episode(inside)[0] == pytest.approx(rewards)
    assert column(infos, "env_reward") == [5] * 6
    model = DQN("MlpPolicy", inside, gamma=GAMMA, buffer_size=12, seed=0).learn(12)
    assert model.replay_buffer.rewards[:, 0] == pytest.approx(4.75 + EVERY_STEP)
    bare.reset(), bare.step(np.zeros(2, int))
    assert bare.get_original_reward().tolist() == [5, 5]


@pytest.mark.parametrize("wrap", [wrappers.NormalizeReward, atari.ClipRewardEnv])
@pytest.mark.parametrize("learner", [rk.QLearning(episodes=2), rk.SB3("A2C", steps=10)], ids=repr)
def test_a_factorys_conditioner_does_not_change_the_score(wrap, learner):
    def make():
        space = gym.spaces.Discrete(7)
        return wrap(wrappers.TransformObservation(Game(), lambda obs: int(obs[0]), space))

    assert set(rk.train(make, COST, learner).returns) == {30}
