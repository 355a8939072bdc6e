"""Terms on whole batches, against shaping each copy alone."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import reward_kernels as rk
from reward_kernels.kernels import Entries, Linear, Position

COPIES = 9


class Drift(gym.Env):
    """Its episodes end or are cut at random, and only some infos have each key."""

    action_space = gym.spaces.Box(-1, 1, (2,))
    observation_space = gym.spaces.Dict(
        place=gym.spaces.Box(-9, 9, (2,), np.float64), mood=gym.spaces.Discrete(3)
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 2)
        return {"place": self.place, "mood": 0}, {"fuel": 1.0}

    def step(self, action):
        self.place = self.place + action / 2
        luck = self.np_random.random(4)
        info = {"fuel": luck[2], **({"is_success": True} if luck[3] < 0.7 else {})}
        obs = {"place": self.place, "mood": int(3 * luck[3])}
        return obs, float(luck[2]), bool(luck[0] < 0.15), bool(luck[1] < 0.1), info


@rk.batched
def east(s):
    return s.obs["place"][..., 0]


@rk.batched
def moved(t):
    north = t.next_obs["place"][..., 1] - t.obs["place"][..., 1]
    return north + t.reward * (t.truncated > t.terminated) + t.step


@rk.batched
def reversed_thrust(t):
    return 7.0 if t.previous_action is None else (t.action * t.previous_action)[..., 0] < 0


HILL = Linear(Position(Entries([0, 1], "place"), [9, 9], -9))
BATCHED = {
    "potential": rk.Potential(east, 2, 0.5),
    "kernels": rk.Potential(HILL + HILL.replace(anchor=[1, 2])),
    "plain position": rk.Feature(Linear(Position(lambda s: s.obs["place"], [9, 9], -9))),
    "moved": rk.Feature(moved),
    "thrust": rk.Feature(reversed_thrust),
    "rate": rk.Feature(rk.ActionRate(), -0.1),
    "near": rk.Feature(rk.Tolerance(east, (0, 0.5), 1)),
    "flag": rk.FirstActive({"won": rk.Feature(rk.Info("is_success", 0), 3)}, -1, rk.Info("fuel")),
    "once": rk.Once(rk.batched(lambda s: s.obs["mood"] == 2)),
    "stages": rk.Stages(
        {"out": rk.batched(lambda s: east(s) > 0.3), "late": lambda s: s.step > 2},
        progress={"late": rk.Info("fuel")},
    ),
    "bonus": rk.Bonus(rk.Info("fuel"), decay=0.5, place=lambda s: s.obs["mood"]),
    "novelty": rk.Novelty(rk.Constant(), decay=0.9, place=lambda s: s.obs["mood"]),
    "fading": rk.Scheduled(rk.Potential(east), steps=20, delay=3),
    "by episode": rk.Scheduled(rk.Feature(moved), episodes=5, curve="cosine"),
    "gated": rk.Scheduled(rk.Potential(east), success=0.1, steps=9),
}
REWARDS = {
    "batched": rk.Reward(BATCHED, env_weight=0.5),
    "mixed": rk.Reward({"plain": rk.Feature(lambda t: t.action[0]), **BATCHED}),
}


def shaped(env, reward):
    return rk.shape(env, reward, gamma=0.9)


def actions(steps=50):
    return np.random.default_rng(0).uniform(-1, 1, (steps, COPIES, 2)).astype(np.float32)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", [*REWARDS, "stacked"])
def test_a_vector_env_gives_what_its_copies_give_alone(name, mode):
    reward = REWARDS.get(name, REWARDS["batched"])
    below = rk.Reward({"below": rk.Feature(rk.Constant())})
    make = (lambda: shaped(Drift(), below)) if name == "stacked" else Drift
    whole = shaped(SyncVectorEnv([make] * COPIES, autoreset_mode=mode), reward)
    each = SyncVectorEnv([lambda: shaped(make(), reward)] * COPIES, autoreset_mode=mode)
    for envs in (whole, each):
        envs.reset(seed=0)
    for number, action in enumerate(actions()):
        (_, ours, *flags, told), (_, theirs, *_) = whole.step(action), each.step(action)
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)
        parts = [part for key, part in told["reward_terms"].items() if key[0] != "_"]
        np.testing.assert_allclose(sum(parts), ours, atol=1e-12)
        for envs in (whole, each):
            if mode is AutoresetMode.DISABLED and (ended := flags[0] | flags[1]).any():
                envs.reset(options={"reset_mask": ended})
            if number == 25:
                rk.set_weights(envs, {"potential": -1, "flag.won": 2})


@pytest.mark.parametrize("name", REWARDS)
def test_a_vec_env_gives_what_its_copies_give_alone(name):
    from stable_baselines3.common.vec_env import DummyVecEnv

    whole = shaped(DummyVecEnv([Drift] * COPIES), REWARDS[name])
    each = DummyVecEnv([lambda: shaped(Drift(), REWARDS[name])] * COPIES)
    for envs in (whole, each):
        envs.seed(0)
        envs.reset()
    for action in actions():
        ours, theirs = whole.step(action), each.step(action)
        for one, other in zip(ours[3], theirs[3], strict=True):
            # A VecEnv has rounded the env's reward to float32.
            assert one["reward_terms"] == pytest.approx(other["reward_terms"], abs=1e-6)


def test_a_function_is_not_read_on_rows_where_an_earlier_one_guards_it():
    won, flag = rk.Info("is_success", 0), rk.Info("is_success")
    lost = rk.Feature(rk.batched(lambda t: won(t) == 0))
    reward = rk.Reward({"first": rk.FirstActive({"lost": lost, "won": rk.Feature(flag, 2)})})
    envs = shaped(SyncVectorEnv([Drift] * COPIES), reward)
    envs.reset(seed=0)
    info = envs.step(actions()[0])[4]
    assert info["reward_terms"]["first"].tolist() == (1 + info["_is_success"]).tolist()
    assert 0 < info["_is_success"].sum() < COPIES


def test_a_stage_that_fails_before_it_is_reached_trains_live():
    stages = {"moved": lambda s: s.obs > 0, "far": lambda s: 1 // s.obs == 0}
    lake = rk.Env("FrozenLake-v1", {"is_slippery": False})
    learner = rk.QLearning(episodes=1, max_length=1)
    run = rk.train(lake, rk.Reward({"task": rk.Stages(stages)}), learner)
    assert run.why == "the term 'task' has a function that fails where it is not needed"


@pytest.mark.parametrize(
    ("copies", "fn"), [(16, lambda t: np.linalg.norm(t.next_obs)), (4, lambda s: s.obs[2])]
)
def test_a_function_for_one_row_that_is_marked_as_batched_is_refused(copies, fn):
    reward = rk.Reward({"bad": rk.Feature(rk.batched(fn))})
    envs = shaped(gym.make_vec("CartPole-v1", copies), reward)
    envs.reset(seed=0)
    with pytest.raises(rk.TermError, match="first axis of every field is the copy"):
        envs.step(np.zeros(copies, int))


def test_observations_that_gymnasium_cannot_stack_are_batched_as_a_tuple():
    space = gym.spaces.Sequence(gym.spaces.Discrete(3))

    def make():
        return gym.wrappers.TransformObservation(Drift(), lambda obs: (1,) * obs["mood"], space)

    term = rk.Potential(rk.Tolerance(lambda s: len(s.obs), (2, 2), 1))
    mode, reward = AutoresetMode.SAME_STEP, rk.Reward({"long": term})
    whole = shaped(SyncVectorEnv([make] * COPIES, autoreset_mode=mode), reward)
    each = SyncVectorEnv([lambda: shaped(make(), reward)] * COPIES, autoreset_mode=mode)
    whole.reset(seed=0), each.reset(seed=0)
    for action in actions(10):
        np.testing.assert_allclose(whole.step(action)[1], each.step(action)[1])


class Doubled(Linear):
    def __call__(self, step):
        return 2 * super().__call__(step)


class Rounded(rk.Info):
    def __call__(self, step):
        return round(super().__call__(step))


@pytest.mark.parametrize("fn", [Doubled(Position(east, 9, -9)), Rounded("fuel")])
def test_a_batch_form_that_a_subclass_only_inherits_is_not_used(fn):
    reward = rk.Reward({"own": rk.Potential(fn)})
    whole = shaped(SyncVectorEnv([Drift] * COPIES), reward)
    each = SyncVectorEnv([lambda: shaped(Drift(), reward)] * COPIES)
    whole.reset(seed=0), each.reset(seed=0)
    np.testing.assert_allclose(*(envs.step(actions()[0])[1] for envs in (whole, each)))


def test_batched_functions_are_called_once_a_step_and_plain_ones_for_each_copy():
    calls = {"feature": 0, "potential": 0, "position": 0, "plain": 0}

    def counted(name, fn):
        def call(shown):
            calls[name] += 1
            return fn(shown)

        return call if name == "plain" else rk.batched(call)

    position = Position(counted("position", lambda s: s.obs[:, :2]), [5, 5], -5)
    terms = {
        "feature": rk.Feature(counted("feature", lambda t: t.action)),
        "potential": rk.Potential(counted("potential", lambda s: s.obs[:, 0])),
        "kernels": rk.Potential(sum(Linear(position, anchor=[k, 0]) for k in range(3))),
        "plain": rk.Feature(counted("plain", lambda t: t.action)),
    }
    envs = shaped(gym.make_vec("CartPole-v1", COPIES), rk.Reward(terms))
    envs.reset(seed=0)
    envs.action_space.seed(0)
    ends = [envs.step(envs.action_space.sample())[2].sum() for _ in range(40)]
    assert sum(ends) > 5
    plain = 40 * COPIES - sum(ends[:-1])
    assert calls == {"feature": 40, "potential": 41, "position": 41, "plain": plain}


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda t: t.obs, r"shape \(3, 4\) for a batch of 3 rows"),
        (lambda t: t.obs[0], r"shape \(4,\) for a batch of 3 rows"),
        (lambda t: t.obs[:, :1], r"shape \(3, 1\) for a batch of 3 rows"),
        (lambda t: t.reward * np.array([1, np.nan, 1]), "returned nan"),
        (lambda t: None, "returned None"),
        (lambda t: t.env, "reads the env"),
    ],
)
def test_a_bad_batched_function_is_named(fn, cause):
    envs = shaped(gym.make_vec("CartPole-v1", 3), rk.Reward({"bad": rk.Feature(rk.batched(fn))}))
    envs.reset(seed=0)
    with pytest.raises(rk.TermError, match=f"Term 'bad' failed.*{cause}"):
        envs.step(np.zeros(3, int))
