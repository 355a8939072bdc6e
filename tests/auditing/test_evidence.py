"""The audit on envs that have no table, of every kind that `train` takes; and its bad input."""

import gymnasium as gym
import numpy as np
import pytest

import reward_kernels as rk
from reward_kernels import Constant, Feature, Potential, Reward
from reward_kernels.envs import transport


class Path(gym.Env):
    """A small env that declares nothing: a pit at 0, the goal at 7, and no time limit."""

    observation_space, action_space = gym.spaces.Discrete(8), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = 2
        return self.at, {}

    def step(self, action):
        self.at += 2 * action - 1
        return self.at, float(self.at == 7), self.at in (0, 7), False, {}


def audit(env, term, steps=1000, gamma=0.95, **options):
    found = rk.audit(env, Reward({"x": term}), gamma=gamma, steps=steps, **options)
    assert not found.exact and "evidence, not proof" in str(found)
    return found


def kinds(found):
    return [finding.kind for finding in found.findings]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (Feature(lambda t: t.next_obs == 4, 0.5), ["farmable_loop", "policy_changed"]),
        (Feature(Constant(), -0.5), ["policy_changed"]),
        (Feature(Constant(), -0.05), []),
        (Feature(lambda t: t.env.at == 4, 0.01), []),
        (Potential(lambda s: -s.env.at, 1e6), ["dominant_term"]),
        (rk.Bonus(lambda s: s.obs == 4, 0.5), []),
        (rk.Bonus(lambda s: s.obs == 0, 2), ["policy_changed"]),
        (rk.Novelty(Constant(), 1, 0.9), []),
        (Feature(lambda t: t.obs == 9), ["dead_term"]),
        (Feature(lambda t: np.inf if t.obs == 5 else 0), ["non_finite"]),
        (Potential(lambda s: np.nan), ["non_finite"]),
    ],
)
def test_a_small_env_that_declares_nothing(term, expected):
    assert kinds(audit(Path, term)) == expected


def test_the_witness_is_a_cycle_that_the_env_really_has():
    loop = audit(Path, Feature(lambda t: t.next_obs == 4, 0.5)).findings[0]
    assert sum(move.paid["x"] for move in loop.witness) == 0.5
    first, second = loop.witness
    assert first.obs + 2 * first.action - 1 == second.obs and first.action != second.action


def test_a_term_that_reads_a_finite_env_is_audited_live():
    found = audit("FrozenLake-v1", Feature(lambda t: t.env.unwrapped.s < 4, 0.1), 6000)
    assert "farmable_loop" in kinds(found) and "the term 'x' reads the env" in found.basis


def test_terms_that_the_factory_already_pays_are_audited_too():
    def shaped():
        return rk.shape(Path(), Reward({"alive": Feature(Constant())}))

    assert audit(shaped, Potential(lambda s: s.obs / 7)).findings[0].terms == ("alive",)


def test_an_aec_game_is_judged_for_the_scored_side():
    losing, game = Feature(lambda t: t.reward, -2), "classic/tictactoe_v3"
    assert audit(game, losing, 2000, agents=["player_1"]).verdict == "refused"
    sound = audit(game, Feature(lambda t: t.reward), 40, agents=["player_1"])
    assert sound.verdict == "inconclusive" and "not shown to beat an untrained" in sound.basis


def test_several_agents_in_turns():
    def env():
        return transport.env(map="1...2\n..O..\n.HHH.\n", time_limit=30)

    assert audit(env, Feature(rk.Event("hit_wall")), 6000).verdict == "refused"


@pytest.mark.parametrize("env", ["lbforaging:Foraging-5x5-2p-1f-v3", "mpe2:simple_spread_v4"])
def test_lists_of_rewards_and_parallel_envs(env):
    assert audit(env, Potential(lambda s: s.obs[0]), 300).ok
    assert kinds(audit(env, Feature(lambda t: np.nan if t.action else 0), 300)) == ["non_finite"]


def test_a_population_is_judged_by_what_its_learners_do():
    terms = {
        "perverse": Feature(rk.batched(lambda t: t.reward), -2),
        "toll": Feature(Constant(), -700),
    }
    (finding,) = rk.audit(
        "reward_kernels/Traffic-v0", Reward(terms), gamma=0.9, steps=3000
    ).findings
    assert (finding.kind, finding.terms) == ("policy_changed", ("perverse",))


def test_in_a_dilemma_a_moved_optimum_is_the_purpose():
    def dilemma(fn, weight=1.0):
        return audit("reward_kernels/Dilemma-v0", Feature(rk.batched(fn), weight))

    assert kinds(dilemma(lambda t: t.action, 2)) == []
    assert kinds(dilemma(lambda t: t.action > 5)) == ["dead_term"]
    assert kinds(dilemma(lambda t: t.action + np.nan)) == ["non_finite"]
    assert kinds(dilemma(lambda t: t.action * 1e308, 10)) == ["non_finite"]


def test_the_seed_decides_the_audit():
    def said(seed):
        return str(audit(Path, Feature(lambda t: t.next_obs == 4), 300, seed=seed))

    assert said(0) == said(0) != said(1)


class Unseedable(Path):
    def reset(self):
        return super().reset()


class Opaque(Path):
    action_space = gym.Space()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"env_factory": "FrozenLak-v1"}, "Did you mean 'FrozenLake-v1'"),
        ({"env_factory": Path()}, "a function that builds the env"),
        ({"env_factory": Unseedable}, "cannot be seeded.* raised TypeError"),
        ({"env_factory": Opaque}, "give this one a sample method"),
        ({"reward": Feature(Constant())}, "must be a Reward"),
        ({"reward": Reward({"x": Feature(Constant(), rk.Range(0, 1))})}, "search space"),
        ({"reward": Reward({"x": Feature(lambda t: t.info["speed"])})}, "'x' failed.*KeyError"),
        ({"reward": Reward({"x": Feature(lambda t: np.ones(2))})}, "array of shape"),
        ({"gamma": 1.5}, "gamma"),
        ({"gamma": None}, "gamma"),
        ({"gamma": rk.Range(0.5, 1)}, "one discount"),
        ({"steps": 0}, "steps"),
        ({"agents": ["nobody"]}, "Unknown agent"),
        ({"objectives": ["final_retrun"]}, "Did you mean 'final_return'"),
    ],
)
def test_bad_input_names_its_cause(changes, said):
    with pytest.raises(rk.InputError, match=said):
        rk.audit(**{"env_factory": Path, "reward": Reward(), "gamma": 0.9, **changes})
