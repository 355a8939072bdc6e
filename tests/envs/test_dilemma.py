import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test

import reward_kernels as rk
from reward_kernels import kernels
from reward_kernels.envs import dilemma


def payoffs(actions, **options):
    env = dilemma.parallel_env(agents=len(actions), **options)
    env.reset()
    return np.array(list(env.step(dict(zip(env.agents, actions, strict=True)))[1].values()))


def test_the_default_is_sixteen_unequal_agents_for_sixteen_rounds():
    env = rk.Env("reward_kernels/Dilemma-v0")()
    env.reset()
    steps = [env.step(dict.fromkeys(env.agents, 1)) for _ in range(16)]
    assert list(steps[0][1].values()) == [2.0, 5.0] * 8
    assert [all(step[3].values()) for step in steps] == [False] * 15 + [True]
    assert not any(any(step[2].values()) for step in steps)
    assert not env.agents


@pytest.mark.parametrize(("heterogeneous", "welfare"), [(False, 2.0), (True, 3.5)])
def test_defecting_is_dominant_and_cooperating_is_best_for_all(heterogeneous, welfare):
    assert payoffs([1] * 16, heterogeneous=heterogeneous).mean() == welfare
    for others in range(16):
        rest = [1] * others + [0] * (15 - others)
        defect, cooperate = (payoffs([*rest, a], heterogeneous=heterogeneous)[-1] for a in (0, 1))
        assert defect > cooperate


def test_the_sparse_pot_needs_everyone():
    assert payoffs([1, 1, 0], sparse=True).tolist() == [-1.0, -1.0, 0.0]
    assert payoffs([1, 1, 1], sparse=True).tolist() == [2.0, 5.0, 2.0]


def test_a_thousand_agents_need_no_table_of_joint_actions():
    assert payoffs([1, 0] * 500)[:2].tolist() == [0.5, 3.0]


@pytest.mark.parametrize(("share", "seen"), [(False, [1, 0, 1]), (True, [[1, 2], [0, 2], [1, 2]])])
def test_an_agent_observes_its_own_last_action(share, seen):
    env = dilemma.parallel_env(agents=3, observe_share=share)
    env.reset()
    observations = env.step({"agent_0": 1, "agent_1": 0, "agent_2": 1})[0]
    assert np.array(list(observations.values())).tolist() == seen
    assert all(obs in env.observation_space(agent) for agent, obs in observations.items())


@pytest.mark.filterwarnings("ignore:.*bservation.*")
def test_the_interfaces_pass_pettingzoos_checks():
    parallel_api_test(dilemma.parallel_env(agents=3, observe_share=True), 40)
    api_test(dilemma.env(agents=3, observe_share=True), 40)


@pytest.mark.parametrize("options", [{"agents": 1}, {"rounds": 0}, {"sparse": "yes"}])
def test_bad_options_are_named(options):
    with pytest.raises(rk.InputError, match=next(iter(options))):
        dilemma.parallel_env(**options)


def test_a_reward_for_cooperating_ends_the_dilemma():
    incentive = rk.Reward({"flat": rk.Feature(kernels.Played(1), 1.5)})
    learner = rk.QLearning(alpha=0.2, gamma=0.5, epsilon_decay=0.95, episodes=100)
    plain, governed = (rk.train(dilemma.parallel_env, r, learner) for r in (None, incentive))
    assert plain.metrics["cooperation"][-1] < 0.3
    assert governed.metrics["cooperation"][-1] > 0.9
    assert governed.metrics["welfare"] == pytest.approx(governed.returns / 16)
