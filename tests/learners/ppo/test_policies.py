"""`PPO` with several policies, and with a central critic."""

import pickle
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

import reward_kernels as rk
from reward_kernels.testing import check_learner
from reward_kernels.tuning.proposal import propose

QUICK = {"n_steps": 32, "copies": 2, "batch_size": 32, "n_epochs": 4, "learning_rate": 0.01}
ROCK, PAPER = 0, 1
TWO, LINE = spaces.Discrete(2), spaces.Box(-1, 1, (1,))
FEE = rk.Reward({"fee": rk.Feature(rk.Constant(), -0.1)})
LIKES_ROCK = rk.Reward({"rock": rk.Feature(lambda t: float(t.action == ROCK), 5.0)})
ONE_LIKES_ROCK = rk.Reward(per_agent={"player_0": LIKES_ROCK})


class Team(ParallelEnv):
    """One step, in which all get 1 if the first agent's secret is 1. `own` has their spaces."""

    def __init__(self, ending="terminated", **own):
        self.own = own or dict.fromkeys(("red_0", "red_1", "blue_0"), (TWO, TWO))
        self.metadata, self.possible_agents, self.ending = {}, list(self.own), ending
        self.render_mode = None

    def observation_space(self, agent):
        return self.own[agent][0]

    def action_space(self, agent):
        return self.own[agent][1]

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None and "rng" in vars(self) else np.random.default_rng(seed)
        self.agents, self.secret = self.possible_agents[:], int(self.rng.integers(2))
        return self.look(), {agent: {} for agent in self.own}

    def look(self):
        shown = [self.secret] + [0] * (len(self.own) - 1)
        return {
            agent: np.full(seen.shape, number, seen.dtype)[()]
            for (agent, (seen, _)), number in zip(self.own.items(), shown, strict=True)
        }

    def step(self, actions):
        assert all(self.action_space(agent).contains(actions[agent]) for agent in self.own)
        self.agents, each = [], partial(dict.fromkeys, self.own)
        ends = each(self.ending == "terminated"), each(self.ending == "truncated")
        return self.look(), each(float(self.secret)), *ends, {agent: {} for agent in self.own}


class Stateful(Team):
    """Only the state shows the secret."""

    def look(self):
        return dict.fromkeys(self.own, 0)

    def state(self):
        return np.eye(2)[self.secret]


class StateAsData(Team):
    state = np.zeros(3)


def in_turns(**options):
    env = parallel_to_aec(Team(**options))
    env.metadata["is_parallelizable"] = False
    return env


def mixed():
    return Team(talker=(TWO, TWO), walker=(spaces.Box(0, 1, (3,)), LINE))


def trained(env, reward=None, steps=64, **settings):
    return rk.train(env, reward, rk.PPO(steps=steps, **QUICK | settings)).policy


def groups(policy):
    return [one.spaces.agents for one in getattr(policy, "policies", {"": policy}).values()]


@pytest.mark.parametrize(
    ("env", "reward", "policies", "expected"),
    [
        (Team, FEE, None, [["red_0", "red_1", "blue_0"]]),
        (Team, rk.Reward(per_agent={"red_*": FEE}), None, [["red_0", "red_1"], ["blue_0"]]),
        (Team, FEE.replace(per_agent={"red_0": FEE}), None, [["red_0", "red_1", "blue_0"]]),
        (mixed, None, None, [["talker"], ["walker"]]),
        ("classic/tictactoe_v3", None, None, [["player_1"], ["player_2"]]),
        ("classic/tictactoe_v3", None, "shared", [["player_1", "player_2"]]),
        (Team, None, "each", [["red_0"], ["red_1"], ["blue_0"]]),
        (Team, None, {"a": "*_0", "b": ["red_1"]}, [["red_0", "blue_0"], ["red_1"]]),
    ],
)
def test_who_shares_a_policy(env, reward, policies, expected):
    assert groups(trained(env, reward, policies=policies)) == expected


def test_the_opponent_of_a_player_rewarded_for_rock_learns_paper():
    policy = trained("classic/rps_v2", ONE_LIKES_ROCK, steps=2048, gamma=0.5)
    for last_move in (ROCK, PAPER):
        assert policy(last_move, agent="player_0", deterministic=True) == ROCK
    assert policy(ROCK, agent="player_1", deterministic=True) == PAPER


def test_sb3_refuses_to_carry_one_sides_shaping_to_the_other():
    learner = rk.SB3("PPO", steps=16, n_steps=16, batch_size=16, n_epochs=1)
    with pytest.raises(rk.InputError, match=r"'player_0' and 'player_1'.*Use the PPO learner"):
        rk.train("classic/rps_v2", ONE_LIKES_ROCK, learner)
    for env, reward in ("classic/rps_v2", FEE), (Team, rk.Reward(per_agent={"red_0": FEE})):
        assert rk.train(env, reward, learner).steps == 16


@pytest.mark.parametrize(
    ("env", "states"),
    [
        (Stateful, np.eye(2)),
        (Team, [[1, 0, 1, 0, 1, 0], [0, 1, 1, 0, 1, 0]]),
        (StateAsData, [[1, 0, 1, 0, 1, 0], [0, 1, 1, 0, 1, 0]]),
        (in_turns, [[1, 0, 1, 0, 1, 0], [0, 1, 1, 0, 1, 0]]),
    ],
)
@pytest.mark.parametrize(("ending", "values"), [("terminated", [0, 1]), ("truncated", [0, 2])])
def test_a_central_critic_values_what_its_agent_cannot_see(env, states, ending, values):
    linear = {"net_arch": [], "ortho_init": False}
    settings = {"gamma": 0.5, "learning_rate": 0.03, "policy_kwargs": linear}
    policy = trained(
        partial(env, ending=ending), None, 1536, critic="state", policies="each", **settings
    )
    weights = policy.policies["blue_0"].model.parameters()
    rows = np.array([[1, 0, *state, 1] for state in states])
    learned = rows @ weights["value_net.weight"][0] + weights["value_net.bias"][0]
    np.testing.assert_allclose(learned, values, atol=0.1)


@pytest.mark.parametrize("env", [mixed, "classic/tictactoe_v3"])
def test_several_policies_meet_the_learner_contract(env):
    check_learner(rk.PPO(steps=256, normalize=True, critic="state", **QUICK), env)


def test_a_policy_may_have_no_step_in_a_rollout():
    policy = trained("classic/tictactoe_v3", n_steps=1, copies=2, critic="state")
    assert all(np.isfinite(one.model.weights).all() for one in policy.policies.values())


def test_several_policies_are_saved_pickled_and_exported(tmp_path):
    policy = trained(mixed, critic="state", normalize=True)
    policy.save(tmp_path)
    obs = np.full(3, 0.5, np.float32)
    action = policy(obs, agent="walker")
    for other in rk.load_policy(tmp_path), pickle.loads(pickle.dumps(policy)):
        assert other(obs, agent="walker") == action
        for name, one in policy.policies.items():
            np.testing.assert_equal(other.policies[name].model.arrays(), one.model.arrays())
    exported, _ = policy.to_sb3("walker").predict(obs, deterministic=True)
    np.testing.assert_allclose(exported, action, atol=1e-5)
    with pytest.raises(rk.InputError, match="agent='talker'"):
        policy(obs)
    with pytest.raises(rk.InputError, match="Did you mean 'walker'"):
        policy(obs, agent="waker")


def test_a_proposed_study_takes_ppo_for_images_of_unequal_sizes():
    small, large = (spaces.Box(0, 255, (side, side, 1), np.uint8) for side in (36, 40))
    study, _ = propose(lambda: Team(near=(small, LINE), far=(large, LINE)))
    assert isinstance(study.learner, rk.PPO)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Team, {"policies": {"a": "*", "b": "green_*"}}, r"policies\['b'\]: 'green_\*'"),
        (Team, {"policies": {"a": "red_*", "b": "*_0"}}, "'red_0' is in two policies, 'a' and 'b'"),
        (Team, {"policies": {"a": "red_*"}}, "'blue_0' is in none"),
        (mixed, {"policies": "shared"}, "'talker' and 'walker' cannot share"),
        (partial(Team, a=(TWO, TWO), b=(TWO, spaces.Text(3))), {"policies": "shared"}, "agent 'b'"),
        (Team, {"policies": "all"}, "policies must be"),
        (Team, {"policies": {}}, "policies must be"),
        (Team, {"critic": "central"}, "Known: local, state"),
    ],
)
def test_bad_input_is_named(env, settings, message):
    with pytest.raises(rk.InputError, match=message):
        trained(env, **settings)


def test_only_one_policy_with_a_local_critic_has_an_sb3_learner():
    assert rk.PPO(steps=64, policies="shared").to_sb3() == rk.SB3("PPO", steps=64)
    for settings in {"policies": "each"}, {"critic": "state"}:
        with pytest.raises(rk.InputError, match="one policy for all agents"):
            rk.PPO(steps=64, **settings).to_sb3()
